#include "definition.h"

static void prelu(const op_call *call)
{
    const bool shared = setting_of(call, "shared") != 0;
    FOR_EACH (p, call->y) {
        const double x = *at(call->x[0], p);
        *at(call->y, p) = x > 0 ? x : call->params[WEIGHT][shared ? 0 : p.c] * x;
    }
}

static const op_example prelu_examples[] = {
    {"19x9x7", "", .result = "19x9x7"},
    {"19x9x7", "shared=yes", .result = "19x9x7"},
    {"3x64x61", "", .result = "3x64x61"}, /* several parts, runs and chunks to a sum */
    {"3x64x61", "shared=yes", .result = "3x64x61"},
    {"1x9x5", "", .result = "1x9x5"},
    {"2x9x5", "shared=yes", .result = "2x9x5"},
    {"5x9x5", "constant_weight=yes", .result = "5x9x5"},
    {"261", "", .result = "261"},
    {"37", "shared=yes", .result = "37"},
    {"3x11", "", .result = "3x11"},
    {"2x3x4x5", "", .result = "2x3x4x5"},
    {0}};

DEFINE_OP(prelu, prelu, prelu_examples)
