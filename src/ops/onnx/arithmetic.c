#include "ops/onnx/arithmetic.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "ops/moves/constant.h"
#include "ops/moves/tile.h"
#include "ops/onnx/channel_constants.h"
#include "ops/onnx/constants.h"
#include "ops/onnx/functions.h"

static const op *op_between(const importer *im, char operation, const value *a, const value *b)
{
    static const char operations[] = "+-*/^<>";
    static const op *const kinds[] = {&op_broadcast_add, &op_sub, &op_mul, &op_div,
                                      &op_pow,           &op_min, &op_max};
    if (operation == '+' && !is_marked_as(im, &op_broadcast_add) &&
        same_shape(im->draft.nodes[a->layer].shape, im->draft.nodes[b->layer].shape))
        return &op_add;
    return kinds[strchr(operations, operation) - operations];
}

/* The operands lie in this order. A constant among them gets a layer that never learns. */
static pleat_status add_binary_layer(importer *im, char operation, value *const operands[2],
                                     const axis_order *order, pleat_error *error)
{
    bool has_constant = false;
    for (int i = 0; i < 2; i++) {
        const bool is_constant = operands[i]->kind == VALUE_CONSTANT;
        TRY(require_computed(im, operands[i], order, error));
        im->weights[operands[i]->layer].is_arithmetic |= is_constant;
        has_constant |= is_constant;
    }
    for (int i = 0; i < 2; i++)
        skip_repeats(im, operands[i], operands[!i]);
    node n = layer_on(op_between(im, operation, operands[0], operands[1]), operands[0]);
    n.inputs[n.input_count++] = operands[1]->layer;
    for (int i = 0; i < 2 && n.op == &op_add && !has_constant; i++)
        TRY(find_layer_scale(im, operands[i], error));
    TRY(add_layer(im, &n, order->rank, error));
    result_in_order(im, order);
    return PLEAT_OK;
}

/* One number needs no order, and with it most operations are functions of one value. */
static pleat_status combine_with_number(importer *im, char operation, value *x,
                                        const value *constant, bool comes_first, bool *done,
                                        pleat_error *error)
{
    const double number = decimal_of(constant->numbers[0]);
    *done = true;
    if (suits_channels(operation, constant, comes_first))
        return combine_by_channel(im, operation, x, constant, comes_first, error);
    if (operation == '^' && !comes_first && fabs(number) <= FLT_MAX)
        return apply_function(im, ACTIVATION_POWER, (function_settings){number, 0}, x, error);
    if (operation == '>' && number == 0)
        return apply_function(im, ACTIVATION_RELU, WITHOUT_SETTINGS, x, error);
    *done = false;
    return PLEAT_OK;
}

static pleat_status fold_power(const importer *im, const double *numbers, double *result,
                               pleat_error *error)
{
    *result = pow(numbers[0], numbers[1]);
    if (im->result.integer)
        *result = trunc(*result);
    const bool is_unknown =
        isnan(numbers[0] + numbers[1]) && (im->inputs[0]->integer || im->inputs[1]->integer);
    return is_unknown ? refuse_batch_size(error) : PLEAT_OK;
}

static pleat_status fold_extreme(const importer *im, const double *numbers, double *result,
                                 pleat_error *error)
{
    const bool least = strcmp(im->node->op_type, "Min") == 0;
    *result =
        numbers[isnan(numbers[1]) || (least ? numbers[1] < numbers[0] : numbers[1] > numbers[0])];
    return im->result.integer && isnan(*result) ? refuse_batch_size(error) : PLEAT_OK;
}

/* The operands stand in for the node's inputs. */
static pleat_status fold_values(importer *im, char operation, value *const operands[2],
                                pleat_error *error)
{
    value *const before[] = {im->inputs[0], im->inputs[1]};
    const int count = im->input_count;
    memcpy(im->inputs, operands, sizeof before);
    im->input_count = 2;
    const pleat_status status =
        strchr("+-*/", operation)
            ? fold_arithmetic(im, operation, error)
            : fold_elements(im, operands[0]->integer, operation == '^' ? fold_power : fold_extreme,
                            error);
    memcpy(im->inputs, before, sizeof before);
    im->input_count = count;
    return status;
}

pleat_status combine_values(importer *im, char operation, value a, value b, pleat_error *error)
{
    value *const operands[] = {&a, &b};
    const bool comes_first = a.kind == VALUE_CONSTANT;
    value *x = operands[comes_first], *other = operands[!comes_first];
    if (x->kind == VALUE_CONSTANT)
        return fold_values(im, operation, operands, error);
    const bool has_constant = other->kind == VALUE_CONSTANT;
    TRY(require_image(x, error));
    if (has_constant && other->integer && operation == '/')
        return UNSUPPORTED(error, "division of integers is supported only between constants");
    if (has_constant)
        TRY(require_numbers(im, other, error));
    bool done = false;
    if (has_constant && shape_count(&other->shape) == 1 && other->shape.rank <= x->shape.rank)
        TRY(combine_with_number(im, operation, x, other, comes_first, &done, error));
    if (done)
        return PLEAT_OK;

    onnx_shape shape_before;
    if (merge_like_axes(im, operands, 2, &(unsigned){0}, &shape_before)) {
        TRY(combine_values(im, operation, a, b, error));
        im->result.shape = shape_before;
        return PLEAT_OK;
    }
    axis_order order;
    TRY(require_one_order(im, operands, 2, 0, &order, error));
    if (has_constant && suits_channels(operation, other, comes_first)) {
        value laid;
        tensor_shape shape;
        TRY(constant_in_order(im, other, &order, &laid, &shape, error));
        if (same_shape(shape, vector_shape(im->draft.nodes[x->layer].shape.c)))
            return combine_by_channel(im, operation, x, other, comes_first, error);
    }
    return add_binary_layer(im, operation, operands, &order, error);
}

static pleat_status scale_value(importer *im, value x, double factor, pleat_error *error)
{
    im->result = x;
    if (factor == 1)
        return PLEAT_OK;
    value number;
    TRY(new_constant(im, (onnx_shape){0}, false, &number, error));
    number.numbers[0] = factor;
    TRY(combine_values(im, '*', x, number, error));
    if (x.kind == VALUE_CONSTANT) {
        im->result.origin = x.origin;
        im->result.from_initializer = x.from_initializer;
        im->result.name = x.name;
    }
    return PLEAT_OK;
}

/* A bias goes in as alpha (A B + beta / alpha C), so that alpha stays a constant. */
pleat_status scale_and_shift_result(importer *im, double alpha, double beta, value *addend,
                                    pleat_error *error)
{
    value product = im->result;
    if (!addend)
        return scale_value(im, product, alpha, error);
    if (addend->kind == VALUE_CONSTANT)
        TRY(require_numbers(im, addend, error));
    const bool is_bias = alpha != 0 && beta != 0 && addend->kind == VALUE_CONSTANT &&
                         is_bias_of(im, &product, addend);
    if (!is_bias) {
        /* Beside a beta of 0, even a number for each output is no bias. */
        product.exclusive = false;
        TRY(scale_value(im, product, alpha, error));
        product = im->result;
    }
    TRY(scale_value(im, *addend, is_bias ? beta / alpha : beta, error));
    TRY(combine_values(im, '+', product, im->result, error));
    return is_bias ? scale_value(im, im->result, alpha, error) : PLEAT_OK;
}

/* Shapes line up at their ends, unless a node from before opset 7 names the axis. */
static pleat_status align_to_axis(const importer *im, value *second, pleat_error *error)
{
    if (!find_attribute(im, "axis"))
        return PLEAT_OK;
    const int64_t axis = int_attribute(im, "axis", 0), rank = im->inputs[0]->shape.rank;
    if (axis < 0 || axis > rank - second->shape.rank)
        return MALFORMED(error, "'%s' does not fit from its 'axis' on", second->name);
    while (second->shape.rank < rank - axis)
        second->shape.dims[second->shape.rank++] = 1;
    return PLEAT_OK;
}

static char operation_of(const char *type)
{
    static const char *const types[] = {"Sub", "Mul", "Div", "Pow", "Min", "Max"};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strcmp(type, types[i]) == 0)
            return "-*/^<>"[i];
    return '+';
}

static pleat_status import_arithmetic(importer *im, pleat_error *error)
{
    /* Layers that share a constant must share its numbers, to be tied. */
    for (int i = 0; i < im->input_count; i++)
        if (im->inputs[i]->kind == VALUE_CONSTANT)
            TRY(require_numbers(im, im->inputs[i], error));
    im->result = *im->inputs[0];
    for (int i = 1; i < im->input_count; i++) {
        value next = *im->inputs[i];
        TRY(align_to_axis(im, &next, error));
        TRY(combine_values(im, operation_of(im->node->op_type), im->result, next, error));
    }
    return PLEAT_OK;
}

static pleat_status import_mean(importer *im, pleat_error *error)
{
    TRY(import_arithmetic(im, error));
    return scale_value(im, im->result, 1.0 / im->input_count, error);
}

const onnx_operator arithmetic_operators[] = {
    {"Add", import_arithmetic, 2, 2, .attributes = BROADCAST_ATTRIBUTES},
    {"Sub", import_arithmetic, 2, 2, .attributes = BROADCAST_ATTRIBUTES},
    {"Mul", import_arithmetic, 2, 2, .attributes = BROADCAST_ATTRIBUTES},
    {"Div", import_arithmetic, 2, 2, .attributes = BROADCAST_ATTRIBUTES},
    {"Pow", import_arithmetic, 2, 2, .attributes = BROADCAST_ATTRIBUTES},
    {"Sum", import_arithmetic, 1, MAX_INPUTS, .attributes = ""},
    {"Min", import_arithmetic, 1, MAX_INPUTS, .attributes = ""},
    {"Max", import_arithmetic, 1, MAX_INPUTS, .attributes = ""},
    {"Mean", import_mean, 1, MAX_INPUTS, .attributes = ""},
    {0}};
