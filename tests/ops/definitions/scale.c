#include "definition.h"

static void forward(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = *at(call->x[0], p) * call->params[WEIGHT][p.c] +
                          (setting_of(call, "bias") ? call->params[BIAS][p.c] : 0);
}

static const op_example examples[] = {{"19x9x7", "", .result = "19x9x7"},
                                      {"3x9x7", "bias=yes", .result = "3x9x7"},
                                      {"1x4x3", "constant_weight=yes", .result = "1x4x3"},
                                      {"37", "start=1e-6", .result = "37", .onnx_respells = true},
                                      {"3x11", "bias=yes", .result = "3x11"},
                                      {"2x3x4x5", "", .result = "2x3x4x5"},
                                      {0}};

DEFINE_OP(scale, forward, examples)
