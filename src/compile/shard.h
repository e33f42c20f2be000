/* One rank's own graph: each node cut down to the rank's part, with exchanges in between. It takes
 * whole images and gives whole outputs, so it runs like any other graph. */
#pragma once

#include "compile/partition.h"
#include "ops/ranks/ops.h"

typedef struct {
    partition partition;
    graph graph;
    strip_plan *plans; /* by node of `graph`; an exchange has only the first field */
} shard;

typedef struct {
    bool local_statistics; /* batch norm looks only at the images of the rank's own parts */
    int64_t halo_overlap_ratio;
} shard_options;

/* `whole` has the part's parameters, and the grid must stay in place. Call shard_free even on
 * failure. */
pleat_status shard_create(const graph *whole, const rank_grid *grid, shard_options options,
                          shard *made, pleat_error *error);
void shard_free(shard *s);
