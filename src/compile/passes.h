/* The passes that turn one rank's graph into the one that runs. Each reads the rewriter's first
 * graph, which must outlive the result, and fills its second. */
#pragma once

#include "compile/rewrite.h"
#include "compile/setup.h"

typedef pleat_status graph_pass(rewriter *r, const net_setup *setup, pleat_error *error);

/* Marks what learns and where gradients pass, drops the nodes that change nothing, and gives each
 * node the op that runs it best. */
graph_pass simplify_nodes;

/* That op: the one in the row, or another that does the same better. */
const struct op *op_that_runs(const graph *g, const node *n);

/* Merges chains of nodes into one, so that the values between them never go to memory. */
graph_pass fuse_nodes;

/* Where no gradient passes, merges the concats, slices and shuffles that move only channels. */
graph_pass merge_picks;

/* Merges the layers that can run back to back on a band of pixels, and those that train as one. */
graph_pass merge_blocks;

/* Moves the work of instance and group norm into the convolutions on either side. */
graph_pass defer_norms;

/* Gives each node its type, and adds a conversion wherever neighbours differ. */
graph_pass choose_types;
