#include "ops/onnx/arithmetic.h"

#include <math.h>

#include "ops/list.h"
#include "ops/onnx/constants.h"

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

static const setting *setting_of(const node *n, const char *key)
{
    return setting_named(n->op->settings, slice_of(key));
}

/* A batch norm that is never measured scales each channel, and for inference folds into a
 * convolution before it. On the input, a convolution lets a small network keep its faster layout.
 */
static pleat_status add_arithmetic_layer(importer *im, const value *x, pleat_error *error)
{
    node n = layer_on(op_named(slice_of(x->layer == 0 ? "conv" : "batchnorm")), x);
    if (x->layer == 0)
        *setting_number(setting_of(&n, "filters"), &n) =
            *setting_number(setting_of(&n, "groups"), &n) = x->shape.dims[1];
    else
        *setting_real(setting_of(&n, "eps"), &n) = 0;
    TRY(add_layer(im, &n, x->shape.rank, error));
    im->weights[im->result.layer].is_arithmetic = true;
    return PLEAT_OK;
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
    const setting *bias = n->op ? setting_of(n, "bias") : NULL;
    return x->exclusive && bias && !*setting_number(bias, n) && constant->shape.rank > 0 &&
           shape_count(&constant->shape) == n->shape.c;
}

static void set_bias(importer *im, const value *x, value *bias)
{
    node *n = &im->draft.nodes[x->layer];
    *setting_number(setting_of(n, "bias"), n) = 1;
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
pleat_status scale_and_shift_result(importer *im, double alpha, double beta, value *addend,
                                    pleat_error *error)
{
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

static bool has_constant(importer *im)
{
    return im->inputs[0]->kind == VALUE_CONSTANT || im->inputs[1]->kind == VALUE_CONSTANT;
}

static pleat_status import_add(importer *im, pleat_error *error)
{
    return import_with_constant(im, '+', error);
}

static pleat_status import_mul(importer *im, pleat_error *error)
{
    return import_with_constant(im, '*', error);
}

static pleat_status import_sub(importer *im, pleat_error *error)
{
    return has_constant(im) ? import_with_constant(im, '-', error)
                            : UNSUPPORTED(error, "a difference of two images is not supported");
}

static pleat_status import_div(importer *im, pleat_error *error)
{
    return has_constant(im) ? import_with_constant(im, '/', error)
                            : UNSUPPORTED(error, "dividing by an image is not supported");
}

const onnx_operator arithmetic_operators[] = {
    {"Add", import_add, 2, 2, BROADCAST_ATTRIBUTES, has_constant},
    {"Sum", import_add, 2, 2, "", has_constant},
    {"Mul", import_mul, 2, 2, BROADCAST_ATTRIBUTES, has_constant},
    {"Sub", import_sub, 2, 2, .attributes = BROADCAST_ATTRIBUTES},
    {"Div", import_div, 2, 2, .attributes = BROADCAST_ATTRIBUTES},
    {0}};
