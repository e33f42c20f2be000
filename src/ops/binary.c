/* Arithmetic between two tensors, each of which is repeated along any axis where it has a size of
 * 1. The sum of tensors of one shape is in add.c, and the ONNX forms are in onnx/arithmetic.c. */
#include <math.h>

#include "ops/onnx/arithmetic.h"
#include "ops/swept.h"

/* What a term of a gradient reads. NOTHING ends the list. */
typedef enum { NOTHING, X0, X1, DY } operand;

typedef struct {
    term_kind term;
    operand operands[TERM_OPERANDS];
    float times;
} gradient_rule;

static const struct {
    const op *kind;
    term_kind term;
    gradient_rule gradients[2];
} rules[] = {
    {&op_broadcast_add, TERM_SUM, {{TERM_FIRST, {DY}, 1}, {TERM_FIRST, {DY}, 1}}},
    {&op_sub, TERM_DIFFERENCE, {{TERM_FIRST, {DY}, 1}, {TERM_FIRST, {DY}, -1}}},
    {&op_mul, TERM_PRODUCT, {{TERM_PRODUCT, {DY, X1}, 1}, {TERM_PRODUCT, {DY, X0}, 1}}},
    {&op_div, TERM_QUOTIENT, {{TERM_QUOTIENT, {DY, X1}, 1}, {TERM_DIVISOR_SLOPE, {X0, X1, DY}, 1}}},
    {&op_pow,
     TERM_POWER,
     {{TERM_BASE_SLOPE, {X0, X1, DY}, 1}, {TERM_EXPONENT_SLOPE, {X0, X1, DY}, 1}}},
    {&op_min,
     TERM_LESSER,
     {{TERM_IF_GREATER, {X1, X0, DY}, 1}, {TERM_IF_GREATER, {X0, X1, DY}, 1}}},
    {&op_max,
     TERM_GREATER,
     {{TERM_IF_GREATER, {X0, X1, DY}, 1}, {TERM_IF_GREATER, {X1, X0, DY}, 1}}},
};

static int rule_of(const layer *l)
{
    int index = 0;
    while (rules[index].kind != l->node->op)
        index++;
    return index;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    for (int axis = 0; axis < LAYER_AXES; axis++) {
        const int64_t a = *shape_axis(&inputs[0], axis), b = *shape_axis(&inputs[1], axis);
        if (a != b && a != 1 && b != 1)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "cannot broadcast %s with %s: sizes that differ must include a 1",
                        format_shape(inputs[0]).chars, format_shape(inputs[1]).chars);
        *shape_axis(&n->shape, axis) = max64(a, b);
    }
    return PLEAT_OK;
}

static value_range range_of_product(const node *n, const float *weights, const value_range *inputs)
{
    const value_range a = inputs[0], b = inputs[1];
    return (value_range){fmin(a.low * b.high, a.high * b.low),
                         fmax(a.low * b.low, a.high * b.high)};
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    l->backward_reads.inputs = 0;
    for (int i = 0; i < 2; i++) {
        const operand *reads = rules[rule_of(l)].gradients[i].operands;
        for (int j = 0; j < TERM_OPERANDS && l->needs_dx[i]; j++)
            l->backward_reads.inputs |= reads[j] == X0 ? INPUT(0) : reads[j] == X1 ? INPUT(1) : 0;
        if (l->needs_dx[i] && same_shape(l->inputs[i], l->node->shape))
            l->in_place_gradient_input = i;
    }
    return PLEAT_OK;
}

static void forward(const layer *l, const layer_call *call)
{
    SWEEP(l, call, rules[rule_of(l)].term, like_input(l, 0, call->x[0]),
          like_input(l, 1, call->x[1]), .result = like_result(l, call->y));
}

static void write_gradient(const layer *l, const layer_call *call, int input)
{
    const gradient_rule *rule = &rules[rule_of(l)].gradients[input];
    const swept_tensor tensors[] = {[X0] = like_input(l, 0, call->x[0]),
                                    [X1] = like_input(l, 1, call->x[1]),
                                    [DY] = like_result(l, call->dy)};
    if (call->dx[input])
        SWEEP(l, call, rule->term, tensors[rule->operands[0]], tensors[rule->operands[1]],
              tensors[rule->operands[2]], like_input(l, input, call->dx[input]), FOLD_SUM,
              rule->times);
}

/* The gradient that replaces dy comes last. */
static void backward(const layer *l, const layer_call *call)
{
    const int last = l->in_place_gradient_input == 1;
    write_gradient(l, call, !last);
    write_gradient(l, call, last);
}

static const op_runner runner = {.choose_type = keeps_its_input_type,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

static const op_runner in_floats = {.prepare = prepare, .forward = forward, .backward = backward};

#define BINARY(word, operator, on_device, ...)                                                 \
    const op op_##word = {.name = #word,                                                       \
                          .version = 2,                                                        \
                          .arity = TWO_INPUTS,                                                 \
                          .infer = infer,                                                      \
                          .split = {.by_pixels = true, .by_channels = true},                   \
                          .onnx = &(const onnx_forms){.written_as = (operator)},               \
                          .run = {[BACKEND_CPU] = &(on_device), [BACKEND_GPU] = &(on_device)}, \
                          __VA_ARGS__}

#define READS_BOTH .backward_reads = {.inputs = INPUT(0) | INPUT(1)}

BINARY(broadcast_add, "Add", runner, .backward_reads.inputs = 0);
BINARY(sub, "Sub", runner, .backward_reads.inputs = 0);
BINARY(mul, "Mul", runner, READS_BOTH, .result_range = range_of_product);
BINARY(div, "Div", in_floats, READS_BOTH);
BINARY(pow, "Pow", in_floats, READS_BOTH);
BINARY(min, "Min", runner, READS_BOTH, .result_range = range_of_inputs);
BINARY(max, "Max", runner, READS_BOTH, .result_range = range_of_inputs);
