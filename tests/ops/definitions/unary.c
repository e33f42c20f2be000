#include "definition.h"

#define SETTING(key) setting_of(call, key)

/* y is an expression of x. */
#define DEFINE_FUNCTION(name, expression, examples) \
    static void y_of_##name(const op_call *call)    \
    {                                               \
        FOR_EACH (p, call->y) {                     \
            const double x = *at(call->x[0], p);    \
            *at(call->y, p) = (expression);         \
        }                                           \
    }                                               \
    DEFINE_OP(name, y_of_##name, examples)

/* The signal has the second settings, and the others the first. */
#define EXAMPLES(name, first, second, positive)                                             \
    static const op_example name[] = {                                                      \
        {"19x9x3", first, .result = "19x9x3", .input_scale = 4, .is_positive = (positive)}, \
        {"37", first, .result = "37", .is_positive = (positive)},                           \
        {"3x11", second, .result = "3x11", .is_positive = (positive)},                      \
        {"2x3x4x5", first, .result = "2x3x4x5", .is_positive = (positive)},                 \
        {0}}

EXAMPLES(plain, "", "", false);
EXAMPLES(above_zero, "", "", true);
EXAMPLES(clips, "min=-1 max=2", "min=0", false);
EXAMPLES(ramps, "", "alpha=0.25 beta=0.75", false);
EXAMPLES(alphas, "", "alpha=0.3", false);
EXAMPLES(gammas, "", "alpha=2 gamma=3", false);

static const op_example slopes[] = {{"19x9x7", "", .result = "19x9x7"},
                                    {"3x9x7", "slope=-1.5", .result = "3x9x7"},
                                    {"37", "slope=0", .result = "37"},
                                    {"3x11", "slope=3", .result = "3x11"},
                                    {"2x3x4x5", "slope=0.2", .result = "2x3x4x5"},
                                    {"37", "slope=1e39", .refusal = "must be finite"},
                                    {0}};

static const op_example powers[] = {
    {"19x9x3", "exponent=2", .result = "19x9x3"},
    {"37", "exponent=3", .result = "37"},
    {"3x11", "exponent=-1", .result = "3x11"},
    {"2x3x4x5", "exponent=0.75", .result = "2x3x4x5", .is_positive = true},
    {0}};

static double clamp(double x, double low, double high)
{
    return fmin(fmax(x, low), high);
}

DEFINE_FUNCTION(relu, fmax(x, 0), plain)
DEFINE_FUNCTION(relu6, clamp(x, 0, 6), plain)
DEFINE_FUNCTION(silu, x / (1 + exp(-x)), plain)
DEFINE_FUNCTION(sigmoid, 1 / (1 + exp(-x)), plain)
DEFINE_FUNCTION(tanh, tanh(x), plain)
DEFINE_FUNCTION(leaky_relu, x > 0 ? x : SETTING("slope") * x, slopes)
DEFINE_FUNCTION(clip, clamp(x, SETTING("min"), SETTING("max")), clips)
DEFINE_FUNCTION(hard_sigmoid, clamp(SETTING("alpha") * x + SETTING("beta"), 0, 1), ramps)
DEFINE_FUNCTION(hard_swish, clamp(x + 3, 0, 6) * x / 6, plain)
DEFINE_FUNCTION(gelu, x / 2 * (1 + erf(x / M_SQRT2)), plain)
DEFINE_FUNCTION(gelu_tanh, x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))), plain)
DEFINE_FUNCTION(mish, tanh(log1p(exp(x))) * x, plain)
DEFINE_FUNCTION(elu, x > 0 ? x : SETTING("alpha") * expm1(x), alphas)
DEFINE_FUNCTION(softplus, log1p(exp(x)), plain)
DEFINE_FUNCTION(selu, SETTING("gamma") * (x > 0 ? x : SETTING("alpha") * expm1(x)), gammas)
DEFINE_FUNCTION(celu, x > 0 ? x : SETTING("alpha") * expm1(x / SETTING("alpha")), alphas)
DEFINE_FUNCTION(softsign, x / (1 + fabs(x)), plain)
DEFINE_FUNCTION(abs, fabs(x), plain)
DEFINE_FUNCTION(neg, -x, plain)
DEFINE_FUNCTION(sqrt, sqrt(x), above_zero)
DEFINE_FUNCTION(reciprocal, 1 / x, plain)
DEFINE_FUNCTION(power, pow(x, SETTING("exponent")), powers)
DEFINE_FUNCTION(exp, exp(x), plain)
DEFINE_FUNCTION(log, log(x), above_zero)
DEFINE_FUNCTION(erf, erf(x), plain)
DEFINE_FUNCTION(sin, sin(x), plain)
DEFINE_FUNCTION(cos, cos(x), plain)
DEFINE_FUNCTION(floor, floor(x), plain)
DEFINE_FUNCTION(ceil, ceil(x), plain)
DEFINE_FUNCTION(round, rint(x), plain)
DEFINE_FUNCTION(sign, (x > 0) - (x < 0), plain)
