/* Exact tiles for a local network. All have one size, which differs from the scan's by a multiple
 * of the network's stride. They start on such multiples, and none passes the scan's edges, so each
 * layer pads just where it would on the whole scan. */
#pragma once

#include "infer/windows/placing.h"
#include "infer/windows/windows.h"

typedef enum {
    TILES_PLANNED,
    TILES_ENLARGED,  /* planned too, but the patch in the options was too small for the halo */
    TILES_TOO_LARGE, /* for the memory limit */
    TILES_IMPOSSIBLE /* the network takes no other size, or does not keep that of its input */
} tile_verdict;

/* Leaves out the axes' `results`. A scan of a size that the network does not take gets zeros after
 * its ends. */
pleat_status plan_tiles(const pleat_windows *w, tensor_shape input, axis_plan axes[SPATIAL_AXES],
                        tile_verdict *verdict, pleat_error *error);
