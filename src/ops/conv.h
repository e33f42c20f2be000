/* What transposed convolutions share with plain ones, and what reports need to know. */
#pragma once

#include "conv/deferred.h"
#include "conv/plan.h"
#include "graph/op.h"

/* Filters have the axes of their input. Those of a vector have an image's. */
static inline int first_filter_axis(const node *n)
{
    return n->spatial_axes > 0 ? SPATIAL_AXES - n->spatial_axes : AXIS_H;
}

typedef struct {
    conv_plan plans[3]; /* by the layer's own pleat_pass */
    conv_plan both;     /* gradients at once; it has no algorithm unless that is cheaper */
} conv_state;

static inline bool only_rectifies(const layer *l)
{
    return layer_rectifies(l) && !l->node->fused.has_residual;
}

/* Makes the layer's state, with a plan for each pass that it runs, and sets its scratch. */
pleat_status plan_conv_passes(layer *l, const layer_budget *budget, conv_task task,
                              pleat_error *error);

/* The input for the forward pass. If it is deferred, that is only room, and *source, which starts
 * as {0}, gets a count. */
const float *input_of_conv(const layer *l, const layer_call *call, deferred_source *source);

/* Runs one of a plain convolution's plans, with the call's two inputs for x if they are joined. */
void run_conv_pass(const layer *l, const conv_plan *plan, const layer_call *call, conv_call run);

/* False unless the node is a convolution that the public problem can describe. */
bool conv_node_problem(const node *n, tensor_shape input, int64_t batch,
                       pleat_conv_problem *problem);

/* Of a prepared layer; NULL if it runs no convolution in that pass. */
const conv_plan *conv_layer_plan(const layer *l, pleat_pass pass);
