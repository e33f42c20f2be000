/* Which part of each layer each rank computes.
 *
 * A layer with enough rows is cut into strips by the spatial axis, and its channels into slices by
 * the filter axis. Any other is gathered, and all parts share out its channels, so that no rank
 * repeats another's work. This is arithmetic alone, and the same on every rank. */
#pragma once

#include "graph/graph.h"
#include "ops/ranks/spread.h"

typedef struct {
    spread result;
    spread operand;    /* where it needs its inputs */
    bool fetches_halo; /* its operand is a bare strip, and the rest comes while it computes */
} node_plan;

typedef struct {
    rank_split split;
    node_plan *nodes; /* by number */
} partition;

/* Halos are fetched during the work only where a strip has this many rows for each at its edge,
 * because those few rows are computed twice, and without Winograd's savings. */
#define HALO_OVERLAP_RATIO 16

/* Free made->nodes. */
pleat_status partition_create(const graph *g, rank_split split, int64_t halo_overlap_ratio,
                              partition *made, pleat_error *error);

/* The channels of a node's parameters that a part holds. */
range partition_channels(const partition *p, const node *n, int part);

/* Cuts the graph's parameters down to one part's. */
pleat_status graph_keep_part(graph *g, rank_split split, int part, pleat_error *error);
