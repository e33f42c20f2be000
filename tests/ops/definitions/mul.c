#include "definition.h"

static void forward(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = *at(call->x[0], p) * *at(call->x[1], p);
}

static const op_example examples[] = {
    {"19x9x5,19x9x5", "", .result = "19x9x5"},
    {"19x9x5,19x1x1", "", .result = "19x9x5"},
    {"1x9x5,37x9x5", "", .result = "37x9x5"},
    {"5x1x1,1x9x5", "", .result = "5x9x5"},
    {"1x1x1,3x9x5", "", .result = "3x9x5"},
    {"37,37", "", .result = "37"},
    {"3x11,1x11", "", .result = "3x11"},
    {"2x3x4x5,2x1x1x1", "", .result = "2x3x4x5"},
    {"3x4x5,3x4x1", "", .refusal = "cannot multiply 3x4x5 by 3x4x1"},
    {0}};

DEFINE_OP(mul, forward, examples)
