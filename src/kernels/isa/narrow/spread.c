/* Tiles for the input gradient of a stride of 2, which take both phases of a row at once. */
#include "kernels/isa/narrow/instances.h"

INLINE void run_tiles(tile_shape shape, const tiled_box *box, const tile_column *column,
                      const narrow_vector *v)
{
    run_column(shape, box, column, v, place_of_run(box, column, v), one_run);
}

/* Wide tiles start at a result that the middle tap reaches, as with the usual padding. */
#define WIDTHS(X, taps, usual) \
    X(taps, 1, 1) X(taps, 2, 1) X(taps, usual, 2) X(taps, usual, 8) X(taps, usual, 14)

#define STYLE TILE_SPREAD
#define SHAPES(X) WIDTHS(X, 3, 1) WIDTHS(X, 5, 2)
TILE_FINDER(find_spread_tiles, SHAPES)
#undef STYLE
#undef SHAPES

#define STYLE TILE_SPREAD_BROADCAST
#define SHAPES(X) WIDTHS(X, 3, 1)
TILE_FINDER(find_spread_broadcast_tiles, SHAPES)
