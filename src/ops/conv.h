/* What reports need to know of a convolution. */
#pragma once

#include "conv/plan.h"
#include "graph/op.h"

/* Filters have the axes of their input. Those of a vector have an image's. */
static inline int first_filter_axis(const node *n)
{
    return n->spatial_axes > 0 ? SPATIAL_AXES - n->spatial_axes : AXIS_H;
}

/* False unless the node is a convolution that the public problem can describe. */
bool conv_node_problem(const node *n, tensor_shape input, int64_t batch,
                       pleat_conv_problem *problem);

/* Of a prepared layer; NULL if it runs no convolution in that pass. */
const conv_plan *conv_layer_plan(const layer *l, pleat_pass pass);
