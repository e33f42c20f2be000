/* The functions of one value, which share all but a row of the table at the end. Most activations
 * become part of a neighbour. onnx/functions.c has their ONNX forms. */
#include <float.h>
#include <math.h>

#include "ops/onnx/functions.h"

/* clang-format off */
#define FIRST(key, ...) {key, SETTING_REAL, SETTING_AT(function_settings, alpha), __VA_ARGS__}
#define SECOND(key, ...) {key, SETTING_REAL, SETTING_AT(function_settings, beta), __VA_ARGS__}
#define SETTINGS(...) .settings = (const setting[]){__VA_ARGS__, {0}}, .infer = check_settings
/* clang-format on */

static pleat_status check_settings(node *n, const tensor_shape *inputs, pleat_error *error)
{
    for (const setting *s = n->op->settings; s->key; s++)
        if (!isfinite((float)*setting_real(s, n)))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "the %s must be finite as a float, so within %.2g of 0", s->key, FLT_MAX);
    if (n->op->fusion.function == ACTIVATION_CELU && node_activation_settings(n).alpha == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "alpha must not be 0");
    return PLEAT_OK;
}

static value_range range_of_leaky(const node *n, const float *weights, const value_range *inputs)
{
    const double end = SETTINGS_OF(n, function_settings)->alpha * inputs->low;
    return (value_range){fmin(0, end), fmax(inputs->high, end)};
}

static value_range range_of_clip(const node *n, const float *weights, const value_range *inputs)
{
    const function_settings *ends = SETTINGS_OF(n, function_settings);
    return (value_range){fmin(0, fmin(fmax(inputs->low, ends->alpha), ends->beta)),
                         fmax(0, fmin(fmax(inputs->high, ends->alpha), ends->beta))};
}

static activation kind_of(const layer *l)
{
    return l->node->op->fusion.function;
}

/* The next layer is likely to keep y anyway. */
static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    if (derives_from_output(kind_of(l), node_activation_settings(l->node)))
        l->backward_reads = (tensor_set){.output = true};
    return PLEAT_OK;
}

static void forward(const layer *l, const layer_call *call)
{
    device_activate(&l->device, l->type, kind_of(l), node_activation_settings(l->node), call->x[0],
                    call->y, layer_values(l, call->n));
}

static void backward(const layer *l, const layer_call *call)
{
    device_activate_backward(&l->device, l->type, kind_of(l), node_activation_settings(l->node),
                             l->backward_reads.output ? call->y : call->x[0], call->dy, call->dx[0],
                             layer_values(l, call->n));
}

static const op_runner runner = {.takes_lanes = takes_any_layout,
                                 .choose_type = keeps_its_input_type,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

/* For functions with steps or poles, which bf16 would move, and a spare lane's 0 could hit. */
static const op_runner in_floats = {.prepare = prepare, .forward = forward, .backward = backward};

#define UNARY(word, KIND, on_device, ...)                                                \
    const op op_##word = {                                                               \
        .name = #word,                                                                   \
        .backward_reads = {ALWAYS_DERIVES_FROM_OUTPUT(ACTIVATION_##KIND) ? 0 : INPUT(0), \
                           ALWAYS_DERIVES_FROM_OUTPUT(ACTIVATION_##KIND)},               \
        .has_in_place_gradient = true,                                                   \
        .split = {.by_pixels = true, .by_channels = true},                               \
        .fusion.function = ACTIVATION_##KIND,                                            \
        .onnx = &function_forms[ACTIVATION_##KIND],                                      \
        .run = {[BACKEND_CPU] = &(on_device), [BACKEND_GPU] = &(on_device)},             \
        __VA_ARGS__}

#define RECTIFIER(word, KIND, ...) UNARY(word, KIND, runner, .rectifies = true, __VA_ARGS__)

RECTIFIER(relu, RELU, .result_range = range_of_inputs);
RECTIFIER(relu6, RELU6, .result_range = range_of_inputs);
RECTIFIER(silu, SILU, .version = 1);
RECTIFIER(leaky_relu, LEAKY_RELU, .version = 2, SETTINGS(FIRST("slope", .usual = 0.01)),
          .result_range = range_of_leaky);
RECTIFIER(hard_swish, HARD_SWISH, .version = 2);
RECTIFIER(gelu, GELU, .version = 2);
RECTIFIER(gelu_tanh, GELU_TANH, .version = 2);
RECTIFIER(mish, MISH, .version = 2);
RECTIFIER(elu, ELU, .version = 2, SETTINGS(FIRST("alpha", .usual = 1)));
RECTIFIER(celu, CELU, .version = 2, SETTINGS(FIRST("alpha", .usual = 1)));
RECTIFIER(softplus, SOFTPLUS, .version = 2);

UNARY(sigmoid, SIGMOID, runner, .version = 1);
UNARY(tanh, TANH, runner, .version = 1);
UNARY(clip, CLIP, runner, .version = 2,
      SETTINGS(FIRST("min", .usual = -FLT_MAX), SECOND("max", .usual = FLT_MAX)),
      .result_range = range_of_clip);
UNARY(hard_sigmoid, HARD_SIGMOID, runner, .version = 2,
      SETTINGS(FIRST("alpha", .usual = 1.0F / 6), SECOND("beta", .usual = 0.5)));
UNARY(selu, SELU, runner, .version = 2,
      SETTINGS(FIRST("alpha", .usual = 1.67326319F), SECOND("gamma", .usual = 1.05070102F)));
UNARY(softsign, SOFTSIGN, runner, .version = 2);
UNARY(abs, ABS, runner, .version = 2);
UNARY(neg, NEG, runner, .version = 2);

UNARY(sqrt, SQRT, in_floats, .version = 2);
UNARY(reciprocal, RECIPROCAL, in_floats, .version = 2);
UNARY(power, POWER, in_floats, .version = 2, SETTINGS(FIRST("exponent", .is_required = true)));
UNARY(exp, EXP, in_floats, .version = 2);
UNARY(log, LOG, in_floats, .version = 2);
UNARY(erf, ERF, in_floats, .version = 2);
UNARY(sin, SIN, in_floats, .version = 2);
UNARY(cos, COS, in_floats, .version = 2);
UNARY(floor, FLOOR, in_floats, .version = 2);
UNARY(ceil, CEIL, in_floats, .version = 2);
UNARY(round, ROUND, in_floats, .version = 2);
UNARY(sign, SIGN, in_floats, .version = 2);
