/* The op of a block: see conv/bands/block.h. It stands for several nodes of an earlier graph, whose
 * parameters it reads. */
#pragma once

#include "conv/bands/block.h"
#include "graph/graph.h"
#include "graph/op.h"

/* The settings of a block: the node of each stage, or NULL. */
typedef struct {
    const node *stages[BLOCK_STAGES];
    const node *pool; /* an average after `project`; optional */
} block_nodes;

/* If a block can start with the node at `place`, makes its node, whose inputs are places in `g`,
 * sets `taken` for the nodes that it stands for, and returns the place of the last of them.
 * Otherwise it returns 0. `uses` counts the inputs and outputs that read each node. */
int find_block(const graph *g, const int *uses, int place, const compute_device *device, node *made,
               bool *taken);
