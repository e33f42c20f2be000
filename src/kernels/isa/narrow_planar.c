/* Planar tiles. Their weights are single floats, but their gradients are summed in whole vectors.
 */
#include "kernels/isa/narrow_tiles.h"

INLINE void run_tiles(tile_shape shape, const tiled_box *box, const tile_column *column,
                      const narrow_vector *v)
{
    const int64_t size = sizeof(float);
    run_place at = {.source = (const float *)v->source + column->runs->source +
                              column->shift * box->source_step,
                    .filters = v->filters,
                    .source_step = hidden_multiples_of(box->source_step * size),
                    .tap_step = multiples_of(box->tap_step * size),
                    .inside = inside_of(column->runs, column)};
    float *result = (float *)v->result + column->result;
    for (int64_t plane = 0; plane < v->planes; plane++) {
        at.lines_end = box->lines;
        for (const result_row *strip = box->rows; strip < box->rows_end; strip++) {
            fetch_beside(v->upcoming, shape.width * strip->lanes);
            at.lines = at.lines_end;
            at.lines_end = strip->lines_end;
            tile_results results;
            begin_tile(shape, result + strip->result, hidden_multiples_of(box->result_step * size),
                       strip->lanes, v->bias ? vec_set(v->bias[plane]) : vec_zero(), results);
            apply_run(shape, at, results);
            end_tile(shape, v, result + strip->result, hidden_multiples_of(box->result_step * size),
                     strip->lanes, results);
        }
        at.source += box->source_plane;
        at.filters += box->plane_filters;
        result += box->result_plane;
    }
}

/* Without masked loads, transposing is always faster. */
#if LANES >= 8
#define WIDTHS(X, taps) X(TILE_PLANAR, taps, 1) X(TILE_PLANAR, taps, 4) X(TILE_PLANAR, taps, 7)
#define SHAPES(X)        \
    X(TILE_PLANAR, 1, 1) \
    WIDTHS(X, 3) X(TILE_PLANAR, 3, 8) X(TILE_PLANAR, 3, 14) WIDTHS(X, 5) X(TILE_PLANAR, 5, 14)
#else
#define SHAPES(X) X(TILE_PLANAR, 3, 1)
#endif

SHAPES(TILE_KERNELS)

tile_kernel *KERNEL(find_planar_tiles)(int64_t taps, int64_t width, bool gradient)
{
    static tile_table table = {SHAPES(TILE_ROW)};
    return find_in(table, taps, 1, width, gradient);
}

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
