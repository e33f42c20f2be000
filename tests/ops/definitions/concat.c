#include "definition.h"

static void forward(const op_call *call)
{
    FOR_EACH (p, call->y) {
        position from = p;
        const fp64_tensor *x = call->x;
        for (; from.c >= x->shape.c; x++)
            from.c -= x->shape.c;
        *at(call->y, p) = *at(*x, from);
    }
}

static const op_example examples[] = {{"17x9x5,3x9x5,1x9x5", "", .result = "21x9x5"},
                                      {"3x8x7,3x8x7", "", .result = "6x8x7"},
                                      {"37,2", "", .result = "39"},
                                      {"3x11,2x11", "", .result = "5x11"},
                                      {"2x3x4x5,1x3x4x5", "", .result = "3x3x4x5"},
                                      {"3x4x5,3x5x4", "", .refusal = "their sizes differ"},
                                      {0}};

DEFINE_OP(concat, forward, examples)
