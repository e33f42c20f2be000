/* Conversions between the types of neighbouring layers. */
#include "backend/cpu/arrays.h"
#include "graph/op.h"

static void forward(const layer *l, const layer_call *call)
{
    array_convert(&l->device.cpu, l->type, call->x[0], call->y, layer_values(l, call->n));
}

static void backward(const layer *l, const layer_call *call)
{
    array_convert(&l->device.cpu, l->type == VALUES_BF16 ? VALUES_FP32 : VALUES_BF16, call->dy,
                  call->dx[0], layer_values(l, call->n));
}

const op op_to_bf16 = {.name = "to_bf16", .forward = forward, .backward = backward};
const op op_to_fp32 = {.name = "to_fp32", .forward = forward, .backward = backward};
