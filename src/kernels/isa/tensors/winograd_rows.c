/* Winograd transforms down the rows alone. A tile is one column, whose "channels" are a run of
 * whole pixels, and no more of a point is written than that. */
#include <stddef.h>

#include "kernels/isa/values.h"
#include "kernels/isa/winograd_1d.h"

INLINE void forward_vector(winograd_step step, bool whole, const tile_view *tile,
                           const value *pixel, float *point, int64_t width)
{
    vec in[MAX_TILE], out[MAX_TILE];
    FOR_UNROLLED (i, step.n) {
        in[i] = vec_zero();
        if (whole || within(tile->rows, i)) {
            in[i] = values_load_n(pixel, width);
            pixel += tile->row;
            OPAQUE(pixel);
        }
    }
    apply_step(step, in, out);
    FOR_UNROLLED (i, step.t) {
        vec_store_n(point, out[i], width);
        point += tile->point;
        OPAQUE(point);
    }
}

INLINE void inverse_vector(winograd_step step, bool whole, const tile_view *tile,
                           const float *point, value *pixel, vec bias, int64_t width)
{
    const vec floor = vec_set(tile->relu ? 0 : -__builtin_inff());
    vec in[MAX_TILE], out[MAX_TILE];
    FOR_UNROLLED (i, step.t) {
        in[i] = vec_load_n(point, width);
        point += tile->point;
        OPAQUE(point);
    }
    apply_step(step, in, out);
    FOR_UNROLLED (i, step.n) {
        if (whole || i < tile->rows.end)
            values_store_n(pixel, vec_max(floor, out[i] + bias), width);
        pixel += tile->row;
        OPAQUE(pixel);
    }
}

INLINE void transform_vector(winograd_step step, bool whole, const tile_view *tile,
                             const void *from, void *to, int64_t at, int64_t width)
{
    if (is_inverse(step))
        inverse_vector(step, whole, tile, (const float *)from + at, (value *)to + at,
                       tile->bias ? vec_load_n(tile->bias + at, width) : vec_zero(), width);
    else
        forward_vector(step, whole, tile, (const value *)from + at, (float *)to + at, width);
}

INLINE void transform_rows(winograd_step step, const tile_view *view, const void *from, void *to)
{
    const tile_view tile = *view;
    int64_t at = 0;
    if (range_size(tile.rows) == step.n)
        for (; at + LANES <= tile.channels; at += LANES)
            transform_vector(step, true, &tile, from, to, at, LANES);
    for (; at + LANES <= tile.channels; at += LANES)
        transform_vector(step, false, &tile, from, to, at, LANES);
    if (at < tile.channels)
        transform_vector(step, false, &tile, from, to, at, tile.channels - at);
}

#define INSTANCE(name, ...)                                             \
    static void name(const tile_view *tile, const void *from, void *to) \
    {                                                                   \
        transform_rows((winograd_step){__VA_ARGS__}, tile, from, to);   \
    }
#define DATA_INSTANCE(t) INSTANCE(data_##t, DATA, t, t)
#define INSTANCES(t, n)                                 \
    INSTANCE(evaluate_##t##_##n, EVALUATE_SCALED, t, n) \
    INSTANCE(interpolate_##t##_##n, INTERPOLATE, t, n)
#define ROW(t, r, m)                                                                    \
    {                                                                                   \
        t, r, t, 0, 0, data_##t, OF_FILTERS(evaluate_##t##_##r), interpolate_##t##_##m, \
            evaluate_##t##_##m, OF_FILTERS(interpolate_##t##_##r)                       \
    }

/* clang-format off */
DATA_INSTANCE(9) INSTANCES(9, 7) INSTANCES(9, 8)
DATA_INSTANCE(10) INSTANCES(10, 6) INSTANCES(10, 7) INSTANCES(10, 8)
#ifndef BF16_VALUES
INSTANCES(9, 2) INSTANCES(9, 3) INSTANCES(10, 3) INSTANCES(10, 4) INSTANCES(10, 5)
#endif

const tile_transform TYPED(winograd_rows)[] = {
    ROW(9, 2, 8), ROW(9, 3, 7), ROW(10, 3, 8), ROW(10, 4, 7), ROW(10, 5, 6), {0},
};
/* clang-format on */
