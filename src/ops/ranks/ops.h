/* The ops that only a rank's own graph has. Their exchange_plan is in the node's `share`. */
#pragma once

#include "graph/op.h"
#include "ops/ranks/exchange.h"

/* A node that reads `source`, which is at `place`, and gives what the plan's part wants of it.
 * Plans must stay in place. */
node exchange_node(const node *source, int place, const exchange_plan *plan);
bool is_exchange(const node *n);

/* For a node of which this rank computes nothing. It keeps its inputs and parameters. */
void make_absent(node *n);

/* Makes a node with windows run on its strip while the halo is on its way. The plan leads from the
 * strips of the input to what they read. */
void overlap_halo(node *n, const exchange_plan *plan);

/* The most rows in an edge of any strip; or -1 if the reader cannot run on the strips of `held` as
 * they lie, with padding in the place of their neighbours. */
int64_t strip_edge_rows(const tensor_cut *held, const spread *wanted, rank_split split);
