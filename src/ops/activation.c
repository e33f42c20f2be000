/* The activations that other layers can end with. Most become part of such a neighbour. */
#include <float.h>

#include "ops/onnx/views.h"

extern const op op_relu, op_relu6, op_silu, op_sigmoid, op_tanh;

static void forward(const layer *l, const layer_call *call)
{
    device_activate(&l->device, l->type, l->node->op->fusion.function, call->x[0], call->y,
                    layer_values(l, call->n));
}

static void backward(const layer *l, const layer_call *call)
{
    device_activate_backward(&l->device, l->type, l->node->op->fusion.function,
                             l->backward_reads.output ? call->y : call->x[0], call->dy, call->dx[0],
                             layer_values(l, call->n));
}

static const op_runner runner = {.takes_lanes = takes_any_layout,
                                 .choose_type = keeps_its_input_type,
                                 .forward = forward,
                                 .backward = backward};

static pleat_status import_relu(importer *im, pleat_error *error)
{
    return add_plain_layer(im, &op_relu, error);
}

static pleat_status import_sigmoid(importer *im, pleat_error *error)
{
    return add_plain_layer(im, &op_sigmoid, error);
}

static pleat_status import_tanh(importer *im, pleat_error *error)
{
    return add_plain_layer(im, &op_tanh, error);
}

static pleat_status import_swish(importer *im, pleat_error *error)
{
    return float_attribute(im, "alpha", 1) == 1 ? add_plain_layer(im, &op_silu, error)
                                                : UNSUPPORTED(error, "attribute 'alpha' must be 1");
}

static pleat_status import_clip(importer *im, pleat_error *error)
{
    double low = -FLT_MAX, high = FLT_MAX;
    TRY(number_setting(im, "min", 1, &low, error));
    TRY(number_setting(im, "max", 2, &high, error));
    if (low <= -FLT_MAX && high >= FLT_MAX)
        return import_identity(im, error);
    if (low == 0 && (high == 6 || high >= FLT_MAX))
        return add_plain_layer(im, high == 6 ? &op_relu6 : &op_relu, error);
    return UNSUPPORTED(error, "min %g and max %g are neither ReLU nor ReLU6", low, high);
}

/* The input of Mul that the other is the sigmoid of, or NULL. */
static const value *gated_input(const importer *im)
{
    for (int i = 0; i < 2; i++) {
        const value *x = im->inputs[i], *gate = im->inputs[!i];
        if (x->kind != VALUE_IMAGE || gate->kind != VALUE_IMAGE ||
            x->shape.rank != gate->shape.rank || !same_view(&x->view, &gate->view) ||
            memcmp(x->shape.dims, gate->shape.dims, (size_t)x->shape.rank * sizeof(int64_t)) != 0)
            return NULL;
        const node *made_by = &im->draft.nodes[gate->layer];
        if (made_by->op == &op_sigmoid && made_by->inputs[0] == x->layer)
            return x;
    }
    return NULL;
}

static bool is_gated(importer *im)
{
    return gated_input(im);
}

static pleat_status import_gated(importer *im, pleat_error *error)
{
    node n = layer_on(&op_silu, gated_input(im));
    return add_elementwise_layer(im, &n, im->inputs[0], error);
}

static void write_relu6(layer_writer *l, const char *op_type)
{
    add_scalar_operand(l, "min", 0);
    add_scalar_operand(l, "max", 6);
    write_main(l, op_type);
}

static void write_silu(layer_writer *l, const char *op_type)
{
    l->operands[l->operand_count++] = write_part(l, "Sigmoid", "gate", l->operands, 1);
    write_main(l, op_type);
}

static const onnx_forms relu_in_onnx = {
    (const onnx_operator[]){{"Relu", import_relu, 1, 1, .attributes = ""}, {0}},
    .written_as = "Relu"};

static const onnx_forms relu6_in_onnx = {
    (const onnx_operator[]){{"Clip", import_clip, 1, 3, .attributes = "min:f max:f"}, {0}},
    .written_as = "Clip", .write = write_relu6};

static const onnx_forms silu_in_onnx = {
    (const onnx_operator[]){{"Swish", import_swish, 1, 1, .attributes = "alpha:f"},
                            {"Mul", import_gated, 2, 2, BROADCAST_ATTRIBUTES, is_gated},
                            {0}},
    .written_as = "Mul", .write = write_silu};

static const onnx_forms sigmoid_in_onnx = {
    (const onnx_operator[]){{"Sigmoid", import_sigmoid, 1, 1, .attributes = ""}, {0}},
    .written_as = "Sigmoid"};

static const onnx_forms tanh_in_onnx = {
    (const onnx_operator[]){{"Tanh", import_tanh, 1, 1, .attributes = ""}, {0}},
    .written_as = "Tanh"};

#define ACTIVATION(word, kind)                                                        \
    .name = #word, .fusion.function = (kind), .onnx = &word##_in_onnx,                \
    .has_in_place_gradient = true, .split = {.by_pixels = true, .by_channels = true}, \
    .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner}

const op op_relu = {ACTIVATION(relu, ACTIVATION_RELU), .backward_reads.output = true,
                    .rectifies = true, .result_range = range_of_inputs};
const op op_relu6 = {ACTIVATION(relu6, ACTIVATION_RELU6), .backward_reads.output = true,
                     .rectifies = true, .result_range = range_of_inputs};
const op op_silu = {ACTIVATION(silu, ACTIVATION_SILU), .backward_reads.inputs = INPUT(0),
                    .rectifies = true};
const op op_sigmoid = {ACTIVATION(sigmoid, ACTIVATION_SIGMOID), .backward_reads.output = true};
const op op_tanh = {ACTIVATION(tanh, ACTIVATION_TANH), .backward_reads.output = true};
