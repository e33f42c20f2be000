#pragma once

#include "graph/graph.h"
#include "graph/op.h"

/* As find_block, for the layers of joined.h. */
int find_joined(const graph *g, const int *uses, int place, const compute_device *device,
                int64_t batch, node *made, bool *taken);
