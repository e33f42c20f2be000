/* Planar tiles. Their weights are single floats, but their gradients are summed in whole vectors.
 */
#include "kernels/isa/narrow_tiles.h"

INLINE void run_tiles(tile_shape shape, const tiled_box *box, const tile_column *column,
                      const narrow_vector *v)
{
    run_place at = place_of_run(box, column, v);
    at.tap_step = multiples_of(box->tap_step * (int64_t)sizeof(float));
    float *result = (float *)v->result + column->result;
    for (int64_t plane = 0; plane < v->count; plane++) {
        at.lines_end = box->lines;
        for (const result_row *strip = box->rows; strip < box->rows_end; strip++) {
            fetch_beside(v->upcoming, (int64_t)shape.width * strip->lanes);
            at.lines = at.lines_end;
            at.lines_end = strip->lines_end;
            tile_results results;
            begin_tile(shape, box, result + strip->result, strip->lanes,
                       v->bias ? vec_set(v->bias[plane]) : vec_zero(), results);
            apply_run(shape, at, results);
            end_tile(shape, box, v, result + strip->result, strip->lanes, results);
        }
        at.source += box->next_source;
        at.filters += box->next_filters;
        result += box->next_result;
    }
}

#define STYLE TILE_PLANAR
/* Without masked loads, transposing is always faster. */
#if LANES >= 8
#define HEIGHTS(X, taps) X(taps, 1, 1) X(taps, 1, 4) X(taps, 1, 7) X(taps, 1, 14)
#define SHAPES(X) X(1, 1, 1) HEIGHTS(X, 3) X(3, 1, 8) HEIGHTS(X, 5)
#else
#define SHAPES(X) X(3, 1, 1)
#endif

TILE_FINDER(find_planar_tiles, SHAPES)

void KERNEL(sum_lanes)(const float *vectors, float *sums, int64_t count)
{
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const float *from = vectors + i * LANES;
        const float4 four =
            vec_sum4(vec_load(from), vec_load(from + LANES), vec_load(from + 2 * (int64_t)LANES),
                     vec_load(from + 3 * (int64_t)LANES));
        memcpy(sums + i, &four, sizeof four);
    }
    for (; i < count; i++)
        sums[i] = vec_sum(vec_load(vectors + i * LANES));
}
