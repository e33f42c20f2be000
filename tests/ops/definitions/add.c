#include "definition.h"

static void forward(const op_call *call)
{
    FOR_EACH (p, call->y)
        for (int i = 0; i < call->node->input_count; i++)
            *at(call->y, p) += *at(call->x[i], p);
}

static const op_example examples[] = {{"19x9x5,19x9x5", "", .result = "19x9x5"},
                                      {"37,37,37", "", .result = "37"},
                                      {"3x11,3x11", "", .result = "3x11"},
                                      {"2x3x4x5,2x3x4x5", "", .result = "2x3x4x5"},
                                      {"3x4x5,3x1x1", "", .refusal = "cannot add 3x1x1 to 3x4x5"},
                                      {0}};

DEFINE_OP(add, forward, examples)
