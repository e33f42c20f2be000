/* The sum of tensors of one shape: a residual connection. */
#include "backend/cpu/arrays.h"
#include "graph/op.h"

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    for (int i = 1; i < n->input_count; i++)
        if (!same_shape(inputs[i], inputs[0]))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "cannot add %s to %s",
                        format_shape(inputs[i]).chars, format_shape(inputs[0]).chars);
    return PLEAT_OK;
}

static void forward(const layer *l, const layer_call *call)
{
    const int last = l->node->input_count - 1;
    for (int i = 1; i <= last; i++)
        array_add(&l->device.cpu, l->type, i == 1 ? call->x[0] : call->y, call->x[i], call->y,
                  layer_values(l, call->n), layer_rectifies(l) && i == last);
}

static void backward(const layer *l, const layer_call *call)
{
    for (int i = 0; i < l->node->input_count; i++)
        if (call->dx[i] && call->dx[i] != call->dy)
            array_copy(&l->device.cpu, l->type, call->dy, call->dx[i], layer_values(l, call->n));
}

const op op_add = {.name = "add",
                   .settings = "",
                   .joins = true,
                   .reuses_dy = true,
                   .in_lanes = true,
                   .fuses = 1U << ACTIVATION_RELU,
                   .infer = infer,
                   .takes_bf16 = takes_any_type,
                   .forward = forward,
                   .backward = backward};
