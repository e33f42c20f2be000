/* What other parts of the network need to know of a convolution node. */
#pragma once

#include "conv/plan.h"
#include "graph/op.h"

pleat_conv_problem conv_node_problem(const node *n, tensor_shape input, int64_t batch);
pleat_status conv_node_geometry(const node *n, tensor_shape input, int64_t batch,
                                conv_geometry *geometry, pleat_error *error);

/* Whether each filter covers the whole image once, which makes the layer a dense one. */
bool conv_node_is_dense(const graph *g, const node *n);

/* Of a prepared layer of op_conv; NULL for a pass that it does not run. */
const conv_plan *conv_layer_plan(const layer *l, pleat_pass pass);
