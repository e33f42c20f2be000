/* The sum of tensors of one shape: a residual connection. */
#include "ops/onnx/forms.h"
#include "ops/onnx/order.h"

extern const op op_add;

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    for (int i = 1; i < n->input_count; i++)
        if (!same_shape(inputs[i], inputs[0]))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "cannot add %s to %s; broadcast_add takes shapes that differ",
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

/* onnx/arithmetic.c reads all other sums. */
static bool has_many_alike(importer *im)
{
    const value *first = im->inputs[0];
    for (int i = 0; i < im->input_count; i++) {
        const value *x = im->inputs[i];
        if (x->kind != VALUE_IMAGE || x->shape.rank != first->shape.rank ||
            memcmp(x->shape.dims, first->shape.dims, (size_t)x->shape.rank * sizeof(int64_t)) != 0)
            return false;
    }
    return im->input_count > 2;
}

static pleat_status import_sum(importer *im, pleat_error *error)
{
    axis_order order;
    TRY(require_one_order(im, im->inputs, im->input_count, 0, &order, error));
    node n = node_of(&op_add, 0);
    for (n.input_count = 0; n.input_count < im->input_count; n.input_count++)
        n.inputs[n.input_count] = im->inputs[n.input_count]->layer;
    return add_elementwise_layer(im, &n, im->inputs[0], error);
}

static void write_add(layer_writer *l, const char *op_type)
{
    write_main(l, l->operand_count > 2 ? "Sum" : op_type);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Sum", import_sum, 1, MAX_INPUTS, "", has_many_alike}, {0}},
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
