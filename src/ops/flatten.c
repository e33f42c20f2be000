/* An image as one pixel of c * h * w channels, in PyTorch's order. */
#include "backend/cpu/arrays.h"
#include "graph/op.h"

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    n->shape = image_shape(shape_values(inputs[0]), 1, 1);
    n->flat = true;
    return PLEAT_OK;
}

static bool is_identity(const node *n, tensor_shape input, bool training)
{
    return same_shape(n->shape, input);
}

static void forward(const layer *l, const layer_call *call)
{
    array_to_nchw(&l->device.cpu, l->layout, call->n, l->inputs[0], call->x[0], call->y);
}

static void backward(const layer *l, const layer_call *call)
{
    array_from_nchw(&l->device.cpu, l->layout, call->n, l->inputs[0], call->dy, call->dx[0]);
}

const op op_flatten = {.name = "flatten",
                       .settings = "",
                       .reach = REACH_IMAGE,
                       .infer = infer,
                       .is_identity = is_identity,
                       .forward = forward,
                       .backward = backward};
