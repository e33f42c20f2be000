/* Tiles for the usual filters on a stage, where every address within a line is a constant. */
#include "kernels/isa/narrow_tiles.h"

INLINE void one_run(tile_shape shape, const tiled_box *box, const tile_column *column, run_place at,
                    tile_results results)
{
    apply_run(shape, at, results);
}

INLINE void run_tiles(tile_shape shape, const tiled_box *box, const tile_column *column,
                      const narrow_vector *v)
{
    const run_place at = {.source = (const float *)v->source + column->runs->source +
                                    column->shift * LANES,
                          .filters = v->filters,
                          .inside = inside_of(column->runs, column)};
    run_column(shape, box, column, v, at, one_run);
}

#define WIDTHS(X, style, taps) \
    X(style, taps, 5) X(style, taps, 7) X(style, taps, 8) X(style, taps, 14)
#define SHAPES(X)                                                                         \
    WIDTHS(X, TILE_DENSE, 3)                                                              \
    X(TILE_DENSE, 3, 4) X(TILE_DENSE, 3, 10) WIDTHS(X, TILE_DENSE, 5) X(TILE_DENSE, 5, 4) \
        X(TILE_DENSE, 5, 10) WIDTHS(X, TILE_DENSE, 7) X(TILE_DENSE, 7, 4)                 \
            WIDTHS(X, TILE_DENSE_BY_2, 3) X(TILE_DENSE_BY_2, 5, 7) X(TILE_DENSE_BY_2, 5, 8)

SHAPES(TILE_KERNELS)

tile_kernel *KERNEL(find_dense_tiles)(int64_t taps, int64_t stride, int64_t width, bool gradient)
{
    static tile_table table = {SHAPES(TILE_ROW)};
    return find_in(table, taps, stride, width, gradient);
}
