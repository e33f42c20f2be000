/* Winograd transforms along one axis only, for layers too thin to repay those of two. */
#include "kernels/isa/winograd_1d.h"

INLINE void transform_column(winograd_step step, bool whole, const strip_view *strip,
                             const float *from, float *to, vec bias, vec floor)
{
    const bool inverse = is_inverse(step);
    vec in[MAX_TILE], out[MAX_TILE];
    FOR_UNROLLED (i, inverse ? step.t : step.n) {
        in[i] = vec_zero();
        if (inverse || whole || i < strip->rows) {
            in[i] = vec_load(from);
            from += inverse ? strip->point : strip->row;
            OPAQUE(from);
        }
    }
    apply_step(step, in, out);
    FOR_UNROLLED (i, inverse ? step.n : step.t) {
        if (inverse && !whole && i >= strip->rows)
            break;
        if (step.kind == INTERPOLATE)
            out[i] = vec_max(floor, out[i] + bias);
        if (step.kind == DATA_TRANSPOSED)
            out[i] += vec_load(to);
        vec_store(to, out[i]);
        to += inverse ? strip->row : strip->point;
        OPAQUE(to);
    }
}

INLINE void transform_strip(winograd_step step, const strip_view *view, const float *from,
                            float *to)
{
    const strip_view strip = *view;
    const vec floor = vec_set(strip.relu ? 0 : -__builtin_inff());
    for (int64_t plane = 0; plane < strip.planes; plane++) {
        const vec bias = vec_set(strip.bias ? strip.bias[plane] : 0);
        if (strip.rows >= step.n)
            for (int64_t col = 0; col < strip.cols; col += LANES)
                transform_column(step, true, &strip, from + col, to + col, bias, floor);
        else
            for (int64_t col = 0; col < strip.cols; col += LANES)
                transform_column(step, false, &strip, from + col, to + col, bias, floor);
        from += is_inverse(step) ? strip.point_plane : strip.plane;
        to += is_inverse(step) ? strip.plane : strip.point_plane;
    }
}

#define INSTANCE(name, ...)                                                 \
    static void name(const strip_view *strip, const float *from, float *to) \
    {                                                                       \
        transform_strip((winograd_step){__VA_ARGS__}, strip, from, to);     \
    }
#define INSTANCES(m, r)                                           \
    INSTANCE(data_##m##_##r, DATA, (m) + (r)-1, (m) + (r)-1)      \
    INSTANCE(filter_##m##_##r, EVALUATE_SCALED, (m) + (r)-1, r)   \
    INSTANCE(output_##m##_##r, INTERPOLATE, (m) + (r)-1, m)       \
    INSTANCE(gradient_##m##_##r, EVALUATE_SCALED, (m) + (r)-1, m) \
    INSTANCE(weights_##m##_##r, INTERPOLATE, (m) + (r)-1, r)      \
    INSTANCE(spread_##m##_##r, EVALUATE, (m) + (r)-1, m)          \
    INSTANCE(collect_##m##_##r, DATA_TRANSPOSED, (m) + (r)-1, (m) + (r)-1)
#define ROW(m, r)                                                                               \
    {                                                                                           \
        (m) + (r)-1, r, data_##m##_##r, filter_##m##_##r, output_##m##_##r, gradient_##m##_##r, \
            weights_##m##_##r, spread_##m##_##r, collect_##m##_##r                              \
    }

/* clang-format off */
INSTANCES(4, 3) INSTANCES(6, 3) INSTANCES(4, 5) INSTANCES(5, 5)

const strip_transform KERNEL(winograd_strips)[] = {ROW(4, 3), ROW(6, 3), ROW(4, 5), ROW(5, 5), {0}};
/* clang-format on */
