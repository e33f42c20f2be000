/* Activations as layers of their own. Most become part of a neighbour instead. */
#include "backend/cpu/arrays.h"
#include "graph/op.h"

static void forward(const layer *l, const layer_call *call)
{
    array_activate(&l->device.cpu, l->type, l->op->function, call->x[0], call->y,
                   layer_values(l, call->n));
}

static void backward(const layer *l, const layer_call *call)
{
    array_activate_backward(&l->device.cpu, l->type, l->op->function,
                            l->needs_x ? call->x[0] : call->y, call->dy, call->dx[0],
                            layer_values(l, call->n));
}

#define ACTIVATION(text, kind, reads)                                                             \
    {                                                                                             \
        .name = (text), .settings = "", .function = (kind), .reads = true, .in_lanes = true,      \
        .reuses_dy = true, .takes_bf16 = takes_any_type, .forward = forward, .backward = backward \
    }

const op op_relu = ACTIVATION("relu", ACTIVATION_RELU, needs_y);
const op op_relu6 = ACTIVATION("relu6", ACTIVATION_RELU6, needs_y);
const op op_silu = ACTIVATION("silu", ACTIVATION_SILU, needs_x);
const op op_sigmoid = ACTIVATION("sigmoid", ACTIVATION_SIGMOID, needs_y);
const op op_tanh = ACTIVATION("tanh", ACTIVATION_TANH, needs_y);
