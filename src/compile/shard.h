/* The first pass, which makes one rank's own graph: each node cut down to the rank's region, with
 * exchanges in between. It takes whole inputs, and unless asked gives whole outputs, so it runs
 * like any other. */
#pragma once

#include "compile/partition.h"
#include "ops/ranks/ops.h"

typedef struct {
    partition partition;
    graph graph;          /* an exchange has the number of the first node that needs it */
    exchange_plan *plans; /* by place in `graph` */
    tensor_cut output;    /* how the parts hold the first */
} shard;

typedef struct {
    bool local_statistics; /* batch norm looks only at the images of the rank's own parts */
    int64_t halo_overlap_ratio;
    bool keeps_strips; /* an output that is computed in strips stays so, with all its channels */
} shard_options;

/* To run, `whole` must have the part's parameters. It and the grid must stay in place. Nothing is
 * sent, so the grid needs only its sizes and ranks. Call shard_free even on failure. */
pleat_status shard_create(const graph *whole, const rank_grid *grid, shard_options options,
                          shard *made, pleat_error *error);
void shard_free(shard *s);
