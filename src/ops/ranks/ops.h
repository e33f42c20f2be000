/* The ops that only a rank's own graph has. Their exchange_plan is in the node's `share`. */
#pragma once

#include "graph/op.h"
#include "ops/ranks/exchange.h"

/* Brings each part the region of a tensor that it wants. */
extern const op op_exchange;

/* Stands for a node of which this rank computes nothing. */
extern const op op_absent;

/* Runs an op with windows on a strip while the halo is on its way. The plan leads from the strips
 * of the input to what they read. */
extern const op op_strip;

/* The most rows in an edge of any strip; or -1 if the reader cannot run on the strips of `held` as
 * they lie, with padding in the place of their neighbours. */
int64_t strip_edge_rows(const tensor_cut *held, const spread *wanted, rank_split split);
