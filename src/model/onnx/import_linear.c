/* Matrix products, batch norm, and arithmetic. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/onnx/operators.h"

double decimal_of(double rounded)
{
    char text[32];
    snprintf(text, sizeof text, "%.6g", rounded);
    const double decimal = strtod(text, NULL);
    return (float)decimal == (float)rounded ? decimal : rounded;
}

/* One number for every channel: that of channel c is at[c * step]. */
typedef struct {
    const double *at;
    int64_t step;
} channel_numbers;

static pleat_status read_channel_numbers(importer *im, value *constant, const value *x,
                                         channel_numbers *numbers, pleat_error *error)
{
    TRY(require_numbers(im, constant, error));
    const onnx_shape *s = &constant->shape;
    /* Shapes line up at their ends, unless a node from before opset 7 names the axis. */
    const int64_t first = int_attribute(im, "axis", x->shape.rank - s->rank);
    const int64_t count = shape_count(s);
    const bool fits = first >= 0 && first <= x->shape.rank - s->rank;
    const bool by_channel = fits && first <= 1 && first + s->rank > 1 &&
                            s->dims[1 - first] == count && count == x->shape.dims[1];
    if (!fits || (count != 1 && !by_channel))
        return UNSUPPORTED(error, "'%s' is %s, which is not one number for each channel of %s",
                           constant->name, format_value(constant).chars, format_value(x).chars);
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(constant->numbers[i]))
            return UNSUPPORTED(error, "'%s' is not finite", constant->name);
    *numbers = (channel_numbers){constant->numbers, count > 1};
    return PLEAT_OK;
}

/* Gives the result's layer a scale or a shift that changes nothing, unless it has one. */
static pleat_status start_channels(importer *im, double **numbers, double neutral,
                                   pleat_error *error)
{
    if (*numbers)
        return PLEAT_OK;
    value made;
    TRY(new_constant(im, (onnx_shape){1, {im->result.shape.dims[1]}}, false, &made, error));
    for (int64_t c = 0; c < made.shape.dims[0]; c++)
        made.numbers[c] = neutral;
    *numbers = made.numbers;
    return PLEAT_OK;
}

/* These two change a result whose layer is arithmetic. */

static pleat_status scale_result(importer *im, channel_numbers by, bool divide, pleat_error *error)
{
    layer_weights *w = &im->weights[im->result.layer];
    TRY(start_channels(im, &w->scale, 1, error));
    for (int64_t c = 0; c < im->result.shape.dims[1]; c++) {
        const double number = by.at[c * by.step];
        if (divide && number == 0)
            return UNSUPPORTED(error, "it divides by zero");
        w->scale[c] *= divide ? 1 / number : number;
        if (w->shift)
            w->shift[c] *= divide ? 1 / number : number;
    }
    return PLEAT_OK;
}

static pleat_status shift_result(importer *im, channel_numbers by, double times, pleat_error *error)
{
    layer_weights *w = &im->weights[im->result.layer];
    TRY(start_channels(im, &w->shift, 0, error));
    for (int64_t c = 0; c < im->result.shape.dims[1]; c++)
        w->shift[c] += times * by.at[c * by.step];
    return PLEAT_OK;
}

/* A dense layer's weights are units x features, which is ONNX's B transposed. */
static pleat_status add_dense(importer *im, bool transposed, pleat_error *error)
{
    const value *x = im->inputs[0];
    TRY(require_image(x, error));
    TRY(require_constant(im->inputs[1], error));
    value *matrix = pool_copy(&im->memory, im->inputs[1], 1, sizeof *matrix);
    if (!matrix)
        return FAIL_MEMORY(error, sizeof *matrix, "the graph");
    if (x->shape.rank != 2 || matrix->shape.rank != 2 ||
        matrix->shape.dims[transposed] != x->shape.dims[1])
        return MALFORMED(error, "an input of %s does not fit weights of %s", format_value(x).chars,
                         format_value(matrix).chars);
    if (!transposed)
        TRY(transpose_matrix(im, matrix, error));
    node n = layer_on(&op_dense, x);
    n.attributes.outputs = matrix->shape.dims[0];
    n.attributes.bias = 0;
    return add_weighted_layer(im, &n, 2, &matrix, error);
}

/* Makes the result a layer of arithmetic that equals `x`: x's own if nothing else reads that. */
static pleat_status start_arithmetic(importer *im, value x, pleat_error *error)
{
    im->result = x;
    return x.exclusive && im->weights[x.layer].is_arithmetic ? PLEAT_OK
                                                             : add_arithmetic_layer(im, &x, error);
}

/* A number for each output of a layer that has no bias yet is that layer's bias. */
static bool is_bias_of(const importer *im, const value *x, const value *constant)
{
    const node *n = &im->draft.nodes[x->layer];
    return x->exclusive && (n->op == &op_conv || n->op == &op_dense) && !n->attributes.bias &&
           constant->shape.rank > 0 && shape_count(&constant->shape) == n->shape.c;
}

static void set_bias(importer *im, const value *x, value *bias)
{
    im->draft.nodes[x->layer].attributes.bias = 1;
    im->weights[x->layer].tensors[BIAS] = bias;
    im->result = *x;
}

static pleat_status set_scaled_bias(importer *im, value *bias, double times, pleat_error *error)
{
    value *scaled = times == 1 ? bias : pool_alloc(&im->memory, 1, sizeof *scaled);
    if (!scaled)
        return FAIL_MEMORY(error, sizeof *scaled, "the graph");
    if (scaled != bias) {
        TRY(new_constant(im, bias->shape, false, scaled, error));
        scaled->origin = bias->origin;
        scaled->from_initializer = bias->from_initializer;
        for (int64_t i = 0; i < shape_count(&bias->shape); i++)
            scaled->numbers[i] = times * bias->numbers[i];
    }
    set_bias(im, &im->result, scaled);
    return PLEAT_OK;
}

/* As alpha (A B + beta / alpha C), so that alpha stays a constant. */
pleat_status import_gemm(importer *im, pleat_error *error)
{
    if (int_attribute(im, "transA", 0))
        return UNSUPPORTED(error, "attribute 'transA' is not supported");
    TRY(add_dense(im, int_attribute(im, "transB", 0) != 0, error));
    const double alpha = float_attribute(im, "alpha", 1), beta = float_attribute(im, "beta", 1);
    value *addend = im->inputs[2];
    channel_numbers numbers = {0};
    if (addend)
        TRY(read_channel_numbers(im, addend, &im->result, &numbers, error));
    if (addend && alpha != 0 && beta != 0 && is_bias_of(im, &im->result, addend)) {
        TRY(set_scaled_bias(im, addend, beta / alpha, error));
        addend = NULL;
    }
    if (alpha == 1 && !addend)
        return PLEAT_OK;
    TRY(start_arithmetic(im, im->result, error));
    TRY(scale_result(im, (channel_numbers){&alpha, 0}, false, error));
    return addend ? shift_result(im, numbers, beta, error) : PLEAT_OK;
}

pleat_status import_matmul(importer *im, pleat_error *error)
{
    const value *a = im->inputs[0], *b = im->inputs[1];
    return a->kind != VALUE_CONSTANT && a->shape.rank == 2 && b->shape.rank == 2
               ? add_dense(im, false, error)
               : import_averaging_product(im, error);
}

pleat_status import_batch_norm(importer *im, pleat_error *error)
{
    /* Each of these has been the way to ask for the statistics of the batch. */
    if (int_attribute(im, "training_mode", 0) || !int_attribute(im, "is_test", im->opset >= 7) ||
        (im->opset < 14 && im->node->n_output > 1 && im->node->output[1][0]))
        return UNSUPPORTED(error, "training_mode is not supported; export the model for inference");
    if (!int_attribute(im, "spatial", 1))
        return UNSUPPORTED(error, "attribute 'spatial' must be 1");
    TRY(require_layer(im, im->inputs[0], error));
    node n = layer_on(&op_batchnorm, im->inputs[0]);
    n.attributes.epsilon = decimal_of(float_attribute(im, "epsilon", 1e-5F));
    /* ONNX's momentum is the share of the old statistics; PyTorch's is that of the new. */
    n.attributes.momentum = decimal_of(1 - decimal_of(float_attribute(im, "momentum", 0.9F)));
    return add_weighted_layer(im, &n, im->inputs[0]->shape.rank, im->inputs + 1, error);
}

/* For two inputs, of which at least one is a constant. */
static pleat_status import_with_constant(importer *im, char operation, pleat_error *error)
{
    const bool reversed = im->inputs[0]->kind == VALUE_CONSTANT;
    value *x = im->inputs[reversed], *constant = im->inputs[!reversed];
    if (x->kind == VALUE_CONSTANT)
        return fold_arithmetic(im, operation, error);
    if (reversed && operation == '/')
        return UNSUPPORTED(error, "dividing by an image is not supported");
    channel_numbers numbers;
    TRY(require_layer(im, x, error));
    TRY(read_channel_numbers(im, constant, x, &numbers, error));
    if (operation == '+' && is_bias_of(im, x, constant)) {
        set_bias(im, x, constant);
        return PLEAT_OK;
    }
    TRY(start_arithmetic(im, *x, error));
    if (operation == '*' || operation == '/')
        return scale_result(im, numbers, operation == '/', error);
    if (reversed && operation == '-')
        TRY(scale_result(im, (channel_numbers){&(double){-1}, 0}, false, error));
    return shift_result(im, numbers, operation == '-' && !reversed ? -1 : 1, error);
}

static bool has_constant(const importer *im)
{
    return im->inputs[0]->kind == VALUE_CONSTANT || im->inputs[1]->kind == VALUE_CONSTANT;
}

static pleat_status require_alike_layers(importer *im, pleat_error *error)
{
    const value *first = im->inputs[0];
    for (int i = 0; i < im->input_count; i++) {
        value *x = im->inputs[i];
        TRY(require_layer(im, x, error));
        if (x->shape.rank != first->shape.rank || !same_shape(image_of(x), image_of(first)))
            return UNSUPPORTED(error, "broadcasting between images of %s and %s is not supported",
                               format_value(first).chars, format_value(x).chars);
    }
    return PLEAT_OK;
}

pleat_status import_add(importer *im, pleat_error *error)
{
    if (im->input_count == 1)
        return import_identity(im, error);
    if (im->input_count == 2 && has_constant(im))
        return import_with_constant(im, '+', error);
    TRY(require_alike_layers(im, error));
    node n = layer_on(&op_add, im->inputs[0]);
    for (; n.input_count < im->input_count; n.input_count++)
        n.inputs[n.input_count] = im->inputs[n.input_count]->layer;
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

pleat_status import_mul(importer *im, pleat_error *error)
{
    if (has_constant(im))
        return import_with_constant(im, '*', error);
    TRY(require_alike_layers(im, error));
    for (int i = 0; i < 2; i++) {
        const value *x = im->inputs[i];
        const node *gate = &im->draft.nodes[im->inputs[!i]->layer];
        if (gate->op == &op_sigmoid && gate->inputs[0] == x->layer) {
            node n = layer_on(&op_silu, x);
            return add_layer(im, &n, x->shape.rank, error);
        }
    }
    return UNSUPPORTED(error, "a product of two images is supported only as x * Sigmoid(x)");
}

pleat_status import_sub(importer *im, pleat_error *error)
{
    return has_constant(im) ? import_with_constant(im, '-', error)
                            : UNSUPPORTED(error, "a difference of two images is not supported");
}

pleat_status import_div(importer *im, pleat_error *error)
{
    return has_constant(im) ? import_with_constant(im, '/', error)
                            : UNSUPPORTED(error, "dividing by an image is not supported");
}
