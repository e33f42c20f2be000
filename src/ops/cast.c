/* Only the output of a conversion has the layer's type. */
#include "ops/cast.h"

#include "backend/cpu/arrays.h"

static void convert_forward(const layer *l, const layer_call *call)
{
    array_convert(&l->device.cpu, l->type, call->x[0], call->y, layer_values(l, call->n));
}

static void convert_backward(const layer *l, const layer_call *call)
{
    array_convert(&l->device.cpu, l->type == VALUES_BF16 ? VALUES_FP32 : VALUES_BF16, call->dy,
                  call->dx[0], layer_values(l, call->n));
}

static void copy_forward(const layer *l, const layer_call *call)
{
    device_copy(&l->device, l->type, call->x[0], call->y, layer_values(l, call->n));
}

static void copy_backward(const layer *l, const layer_call *call)
{
    device_copy(&l->device, l->type, call->dy, call->dx[0], layer_values(l, call->n));
}

static const op_runner converter = {.forward = convert_forward, .backward = convert_backward},
                       copier = {.forward = copy_forward, .backward = copy_backward};

static const op to_bf16 = {.name = "to_bf16", .run = {[BACKEND_CPU] = &converter}},
                to_fp32 = {.name = "to_fp32", .run = {[BACKEND_CPU] = &converter}},
                copy = {.name = "copy", .run = {[BACKEND_CPU] = &copier, [BACKEND_GPU] = &copier}};

node conversion_of(const node *source, int place, value_type type)
{
    node n = node_of(type == source->type  ? &copy
                     : type == VALUES_BF16 ? &to_bf16
                                           : &to_fp32,
                     place);
    memcpy(n.name, source->name, sizeof n.name);
    n.number = source->number;
    n.shape = source->shape;
    n.spatial_axes = source->spatial_axes;
    n.share = (node_share){.whole = source->share.whole, .held = source->share.held};
    n.needs_gradient = source->needs_gradient;
    n.type = type;
    return n;
}

bool is_conversion(const node *n)
{
    return n->op == &to_bf16 || n->op == &to_fp32;
}
