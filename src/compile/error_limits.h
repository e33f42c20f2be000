/* A deep network magnifies the rounding errors of its first layers, so those may not use the
 * largest Winograd tiles. The limits keep the outputs of networks with random weights, which are a
 * bad case, within 1e-4. */
#pragma once

#include "graph/graph.h"

/* For each node, the fewest and the most layers of weights on a way from it to an output. */
typedef struct {
    int16_t fewest[MAX_NODES], most[MAX_NODES];
} later_products;

void count_later_products(const graph *g, later_products *later);

/* The node's conv_task.error_limit in inference. `has_pixels` is of the outputs. */
double error_limit(const later_products *later, int place, bool has_pixels);
