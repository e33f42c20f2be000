/* Which region of each node's result each part computes, as far as the op's row allows.
 *
 * A result with enough rows is cut into strips by the spatial split, and its channels into slices
 * by the filter split, unless it is a volume whose filters outweigh it. All parts share out the
 * channels of any other, so that no rank repeats another's work. This is arithmetic alone, and the
 * same on every rank. */
#pragma once

#include "ops/ranks/spread.h"

typedef struct {
    tensor_cut result;
    enum {
        READS_REGIONS,  /* each input is brought to the region that the row asks for */
        READS_IN_PLACE, /* it works on whatever the part has of its input */
        FETCHES_HALO    /* likewise, and its neighbours' rows come while it computes */
    } reading;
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

/* The floats of the whole parameter that a part holds. */
range partition_floats(const partition *p, const node *n, const parameter *w, int part);

/* A node's *team* is the ranks that share its channels and sum its gradients: the grid's `replicas`
 * if it is in strips, and else `data`. Each of the first so many parts is in another team. */
int partition_teams(const partition *p, const node *n);

static inline bool partition_has_strips(const partition *p, const node *n)
{
    return p->nodes[n->number].result.in_strips;
}

/* Whether several teams hold the parameter, so that their sums must then be added up. */
bool partition_sums_over_parts(const partition *p, const node *n, const parameter *w);

/* Cuts the graph's parameters down to those of one part of one stage; see split_holder_at. */
pleat_status graph_keep_part(graph *g, rank_split split, int holder, pleat_error *error);
