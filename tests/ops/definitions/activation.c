#include "definition.h"

static void relu(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = fmax(*at(call->x[0], p), 0);
}

static void relu6(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = fmin(fmax(*at(call->x[0], p), 0), 6);
}

static void silu(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = *at(call->x[0], p) / (1 + exp(-*at(call->x[0], p)));
}

static void sigmoid(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = 1 / (1 + exp(-*at(call->x[0], p)));
}

static void hyperbolic_tangent(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = tanh(*at(call->x[0], p));
}

static const op_example examples[] = {{"19x9x7", "", .result = "19x9x7", .input_scale = 4},
                                      {"37", "", .result = "37"},
                                      {"3x11", "", .result = "3x11"},
                                      {"2x3x4x5", "", .result = "2x3x4x5"},
                                      {0}};

DEFINE_OP(relu, relu, examples)
DEFINE_OP(relu6, relu6, examples)
DEFINE_OP(silu, silu, examples)
DEFINE_OP(sigmoid, sigmoid, examples)
DEFINE_OP(tanh, hyperbolic_tangent, examples)
