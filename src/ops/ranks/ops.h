/* The ops that only a rank's own graph has. Their plan is in the node's `share`. */
#pragma once

#include "graph/op.h"
#include "ops/ranks/exchange.h"

/* Moves its input from one spread to another. The plan is an exchange_plan. */
extern const op op_exchange;

/* Stands for a node of which this rank has no channels. */
extern const op op_absent;

/* Runs a convolution or a pooling on a strip while the halo is on its way. */
extern const op op_strip;

typedef struct {
    exchange_plan halo; /* from the strip to the STRIP_READS of the node's window */
    int64_t pad_bottom; /* of the whole image */
} strip_plan;

/* The node that makes only `results` from only the rows `inputs`, and takes all others for padding.
 * `pad_bottom` is the whole image's. */
node node_for_rows(const node *n, const conv_axis *window, int64_t pad_bottom, range inputs,
                   range results);
