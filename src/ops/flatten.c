/* A sample as one vector of all its values, in PyTorch's order. */
#include "ops/onnx/forms.h"

extern const op op_flatten;

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    n->shape = vector_shape(shape_values(inputs[0]));
    n->spatial_axes = 0;
    return PLEAT_OK;
}

static void forward(const layer *l, const layer_call *call)
{
    device_to_nchw(&l->device, l->layout, call->n, l->inputs[0], call->x[0], call->y);
}

static void backward(const layer *l, const layer_call *call)
{
    device_from_nchw(&l->device, l->layout, call->n, l->inputs[0], call->dy, call->dx[0]);
}

static const op_runner runner = {.forward = forward, .backward = backward};

/* Any other Flatten is a view, which becomes a layer only when its reader needs one. */
static bool is_own_layer(importer *im)
{
    return im->inputs[0]->kind == VALUE_IMAGE && int_attribute(im, "axis", 1) == 1 &&
           is_marked_as(im, &op_flatten);
}

static pleat_status import_flatten(importer *im, pleat_error *error)
{
    TRY(require_layer(im, im->inputs[0], error));
    node n = layer_on(&op_flatten, im->inputs[0]);
    return add_layer(im, &n, 2, error);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Flatten", import_flatten, 1, 1, "axis:i", is_own_layer}, {0}},
    .written_as = "Flatten", .rank = FLATTENS};

const op op_flatten = {
    .name = "flatten",
    .infer = infer,
    .is_identity = keeps_its_shape,
    .split.input_region = region_of_whole_input,
    .picks_values = true,
    .result_range = range_of_inputs,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner},
};
