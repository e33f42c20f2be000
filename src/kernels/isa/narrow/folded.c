/* Planar 3x3 tiles for whole planes so narrow that a vector holds two of their rows. Each column of
 * taps is summed where its sources lie, and only the sum, or dy, is shifted across. */
#include "kernels/isa/narrow/parts.h"

enum { SIDE = 3, PAIRS = FOLDED_ROWS / 2, SOURCES = FOLDED_ROWS + 1 };

typedef struct {
    lane_mask sources[SOURCES]; /* source i is the rows i - 1 and i */
    ivec shifts[SIDE];          /* the last lane always holds 0, and stands for the padding */
} folded_plane;

INLINE void describe_plane(bool gradient, int64_t rows, int32_t cols, folded_plane *p)
{
    FOR_UNROLLED (i, SOURCES)
        p->sources[i] =
            mask_of_bits((1U << clamp64(rows + 1 - i, 0, 2) * cols) - (1U << (i == 0) * cols));
    ivec lane;
    FOR_UNROLLED (i, LANES)
        lane[i] = (int32_t)i;
    const ivec col = lane - ((lane >= cols) & cols);
    FOR_UNROLLED (across, SIDE) {
        const int32_t shift = (int32_t)(gradient ? 1 - across : across - 1);
        const ivec inside = (col + shift >= 0) & (col + shift < cols) & (col < cols);
        p->shifts[across] = (inside & (lane + shift)) | (~inside & (LANES - 1));
    }
}

INLINE vec shifted(const folded_plane *p, int64_t across, vec v)
{
    return across == 1 ? v : vec_permute(v, p->shifts[across]);
}

/* `step` leads from one tap to the next. */
INLINE void correlate_plane(const folded_plane *p, const vec x[SOURCES], const float *weights,
                            int64_t step, vec sums[PAIRS])
{
    FOR_UNROLLED (across, SIDE) {
        vec column[PAIRS];
        FOR_UNROLLED (down, SIDE) {
            const vec weight = vec_set(weights[(down * SIDE + across) * step]);
            FOR_UNROLLED (o, PAIRS)
                column[o] =
                    down > 0 ? vec_fma(x[2 * o + down], weight, column[o]) : x[2 * o] * weight;
        }
        FOR_UNROLLED (o, PAIRS)
            sums[o] += shifted(p, across, column[o]);
    }
}

INLINE void gradient_plane(const folded_plane *p, const vec x[SOURCES], float *totals,
                           const vec dy[PAIRS])
{
    FOR_UNROLLED (across, SIDE) {
        vec column[PAIRS];
        FOR_UNROLLED (o, PAIRS)
            column[o] = shifted(p, across, dy[o]);
        FOR_UNROLLED (down, SIDE) {
            float *total = totals + (down * SIDE + across) * LANES;
            vec sum = vec_load(total);
            FOR_UNROLLED (o, PAIRS)
                sum = vec_fma(x[2 * o + down], column[o], sum);
            vec_store(total, sum);
        }
    }
}

INLINE void run_planes(bool gradient, const tiled_box *given, int64_t rows, narrow_vector v)
{
    const tiled_box box = *given;
    const int64_t cols = box.source_step;
    const step_multiples row = hidden_multiples_of(cols * (int64_t)sizeof(float));
    folded_plane p;
    describe_plane(gradient, rows, (int32_t)cols, &p);
    const float *source = (const float *)v.source - cols;
    float *result = v.result;
    for (int64_t plane = 0; plane < v.count; plane++) {
        fetch_beside(v.upcoming, rows * cols);
        vec x[SOURCES], results[PAIRS];
        const char *pixel = (const char *)source;
        FOR_UNROLLED (i, SOURCES)
            x[i] = vec_load_masked(stepped(&pixel, i, row), p.sources[i]);
        FOR_UNROLLED (o, PAIRS)
            results[o] = gradient ? vec_load_masked(result + 2 * o * cols, p.sources[2 * o + 1])
                                  : vec_set(v.bias ? v.bias[plane] : 0);
        if (gradient)
            gradient_plane(&p, x, v.filters, results);
        else if (box.tap_step > 0)
            correlate_plane(&p, x, v.filters, 1, results);
        else
            correlate_plane(&p, x, v.filters + (SIDE * SIDE - 1), -1, results);
        FOR_UNROLLED (o, gradient ? 0 : PAIRS)
            if (2 * o < rows)
                vec_store_first(result + 2 * o * cols, v.relu ? vec_relu(results[o]) : results[o],
                                min64(rows - 2 * o, 2) * cols);
        source += box.next_source;
        result += box.next_result;
        v.filters += box.next_filters;
    }
}

static inline void correlate_planes(const tiled_box *box, const tile_column *column,
                                    const narrow_vector *v)
{
    run_planes(false, box, column->strips.end, *v);
}

static inline void gradient_planes(const tiled_box *box, const tile_column *column,
                                   const narrow_vector *v)
{
    run_planes(true, box, column->strips.end, *v);
}

/* `width` is that of the plane. */
tile_kernel *KERNEL(find_folded_tiles)(int64_t taps, int64_t stride, int64_t width, bool gradient)
{
    if (LANES < 16 || taps != SIDE || stride != 1 || 2 * width >= LANES)
        return NULL;
    return gradient ? gradient_planes : correlate_planes;
}
