/* Activations as layers of their own. A ReLU usually becomes part of its neighbour instead. */
#include "nn/arrays.h"
#include "nn/op.h"

static activation kind_of(const layer *l)
{
    return l->op == &op_relu ? ACTIVATION_RELU : ACTIVATION_TANH;
}

static void forward(const layer *l, const layer_call *call)
{
    array_activate(&l->cpu, kind_of(l), call->x[0], call->y, layer_floats(l, call->n));
}

static void backward(const layer *l, const layer_call *call)
{
    array_activate_backward(&l->cpu, kind_of(l), call->y, call->dy, call->dx[0],
                            layer_floats(l, call->n));
}

const op op_relu = {
    .name = "relu", .settings = "", .needs_y = true, .forward = forward, .backward = backward};
const op op_tanh = {
    .name = "tanh", .settings = "", .needs_y = true, .forward = forward, .backward = backward};
