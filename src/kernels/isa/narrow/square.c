/* Tiles of 3x3 for groups that share a vector. */
#include "kernels/isa/narrow/square.h"

#define STYLE TILE_3X3
#define SHAPES(X) SHAPES_OF_3X3(X) X(3, 1, 5)

TILE_FINDER(find_3x3_tiles, SHAPES)
