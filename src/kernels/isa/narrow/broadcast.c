/* Tiles of 3x3 for groups of whole vectors. */
#include "kernels/isa/narrow/square.h"

#define STYLE TILE_3X3_BROADCAST

TILE_FINDER(find_broadcast_tiles, SHAPES_OF_3X3)
