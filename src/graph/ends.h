/* An *end* is an input or an output of a graph. Callers hold its values as NC[D]HW, unless it says
 * otherwise here. */
#pragma once

#include <pleat/data.h>

#include "graph/node.h"

typedef struct {
    bool channels_last; /* the values come in the order N[D]HWC */
    bool has_no_batch;  /* an array is one sample, and has no axis to count them */
    /* Whether callers see a sample with these sizes, in place of the node's own. */
    bool is_reshaped;
    int rank;
    int64_t sizes[PLEAT_MAX_RANK];
} graph_end;

static inline bool end_is_plain(const graph_end *end)
{
    return !end->channels_last && !end->has_no_batch && !end->is_reshaped;
}

/* Lists the channels and the spatial axes of a node, and returns how many sizes those are. */
int node_sizes(const node *n, bool channels_last, int64_t *sizes);

/* The same for one sample as callers see it. `n` is the end's node. */
int end_sizes(const graph_end *end, const node *n, int64_t sizes[PLEAT_MAX_RANK]);

/* Has callers see a sample with these sizes, which hold as many values as the node. The end's
 * order must have been set. */
void graph_declare_end(graph_end *end, const node *n, int rank, const int64_t *sizes);

/* The shape with 1 to 4 sizes: C, CxW, CxHxW or CxDxHxW. */
tensor_shape shape_of_sizes(const int64_t *sizes, int count);
