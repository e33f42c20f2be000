/* The passes that turn one rank's graph into the one that runs. Each takes a graph, which must
 * outlive its result, and fills another that starts as {0}. Free that even on failure. */
#pragma once

#include "compile/setup.h"
#include "graph/graph.h"

typedef pleat_status graph_pass(const graph *from, const net_setup *setup, graph *to,
                                pleat_error *error);

/* Marks what learns and where gradients pass, drops the nodes that change nothing, and gives each
 * node the op that runs it best. */
graph_pass simplify_nodes;

/* Merges chains of nodes into one, so that the values between them never go to memory. */
graph_pass fuse_nodes;

/* Gives each node its type, and adds a conversion wherever neighbours differ. */
graph_pass choose_types;
