/* Tiles for the usual filters on a stage, where every address within a line is a constant. */
#include "kernels/isa/narrow/instances.h"

INLINE void run_tiles(tile_shape shape, const tiled_box *box, const tile_column *column,
                      const narrow_vector *v)
{
    run_place at = place_of_run(box, column, v);
    at.source = (const float *)v->source + column->runs->source + column->shift * LANES;
    run_column(shape, box, column, v, at, one_run);
}

#define STYLE TILE_DENSE
#define WIDTHS(X, taps) X(taps, 1, 4) X(taps, 1, 5) X(taps, 1, 7) X(taps, 1, 8) X(taps, 1, 14)
#define SHAPES(X) WIDTHS(X, 5) X(5, 1, 10) WIDTHS(X, 7) X(5, 2, 7) X(5, 2, 8) X(3, 1, 14)

TILE_FINDER(find_dense_tiles, SHAPES)
