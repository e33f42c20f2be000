/* The sum of tensors of one shape: a residual connection. */
#include "ops/onnx/views.h"

extern const op op_add;

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    for (int i = 1; i < n->input_count; i++)
        if (!same_shape(inputs[i], inputs[0]))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "cannot add %s to %s",
                        format_shape(inputs[i]).chars, format_shape(inputs[0]).chars);
    return PLEAT_OK;
}

static value_range range_of_sum(const node *n, const float *weights, const value_range *inputs)
{
    value_range sum = {0};
    for (int i = 0; i < n->input_count; i++)
        sum = (value_range){sum.low + inputs[i].low, sum.high + inputs[i].high};
    return sum;
}

static void forward(const layer *l, const layer_call *call)
{
    for (int i = 1; i < l->input_count; i++)
        device_add(&l->device, l->type, i == 1 ? call->x[0] : call->y, call->x[i], call->y,
                   layer_values(l, call->n),
                   i + 1 == l->input_count ? l->activation : ACTIVATION_NONE);
}

static void backward(const layer *l, const layer_call *call)
{
    for (int i = 0; i < l->input_count; i++)
        if (call->dx[i] && call->dx[i] != call->dy)
            device_copy(&l->device, l->type, call->dy, call->dx[i], layer_values(l, call->n));
}

static const op_runner runner = {.takes_lanes = takes_any_layout,
                                 .choose_type = keeps_its_input_type,
                                 .forward = forward,
                                 .backward = backward};

static pleat_status import_add(importer *im, pleat_error *error)
{
    if (im->input_count == 1)
        return import_identity(im, error);
    for (int i = 0; i < im->input_count; i++) {
        const value *first = im->inputs[0], *x = im->inputs[i];
        TRY(require_layer(im, im->inputs[i], error));
        if (x->shape.rank != first->shape.rank || !same_shape(image_of(x), image_of(first)))
            return UNSUPPORTED(error, "broadcasting between images of %s and %s is not supported",
                               format_value(first).chars, format_value(x).chars);
    }
    node n;
    TRY(layer_on_all_inputs(im, &op_add, &n, error));
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

static void write_add(layer_writer *l, const char *op_type)
{
    write_main(l, l->operand_count > 2 ? "Sum" : op_type);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Add", import_add, 2, 2, .attributes = BROADCAST_ATTRIBUTES},
                            {"Sum", import_add, 1, MAX_INPUTS, .attributes = ""},
                            {0}},
    .written_as = "Add", .write = write_add};

const op op_add = {
    .name = "add",
    .arity = SEVERAL_INPUTS,
    .infer = infer,
    .has_in_place_gradient = true,
    .split = {.by_pixels = true, .by_channels = true},
    .fusion = {.is_sum = true, .activations = ENDS_WITH(ACTIVATION_RELU)},
    .result_range = range_of_sum,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner},
};
