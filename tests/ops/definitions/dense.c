#include "definition.h"

static void forward(const op_call *call)
{
    const int64_t features = shape_values(call->x[0].shape);
    FOR_EACH (p, call->y) {
        double sum = call->params[BIAS] ? call->params[BIAS][p.c] : 0;
        for (int64_t i = 0; i < features; i++)
            sum += call->params[WEIGHT][p.c * features + i] * call->x[0].values[p.n * features + i];
        *at(call->y, p) = sum;
    }
}

static const op_example examples[] = {{"3x9x5", "outputs=70", .result = "70"},
                                      {"1031", "outputs=33 bias=no", .result = "33"},
                                      {"3x11", "outputs=1", .result = "1"},
                                      {"2x3x4x5", "outputs=7", .result = "7"},
                                      {0}};

DEFINE_OP(dense, forward, examples)
