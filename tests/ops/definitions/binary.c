#include "definition.h"

/* y is an expression of a and b. */
#define DEFINE_BINARY(name, expression, examples)                        \
    static void y_of_##name(const op_call *call)                         \
    {                                                                    \
        FOR_EACH (p, call->y) {                                          \
            const double a = *at(call->x[0], p), b = *at(call->x[1], p); \
            *at(call->y, p) = (expression);                              \
        }                                                                \
    }                                                                    \
    DEFINE_OP(name, y_of_##name, examples)

/* All share their loops, so only the product meets every way of broadcasting. */
static const op_example products[] = {
    {"19x9x5,19x9x5", "", .result = "19x9x5"},
    {"19x9x5,19x1x1", "", .result = "19x9x5"},
    {"1x9x5,37x9x5", "", .result = "37x9x5"},
    {"5x1x1,1x9x5", "", .result = "5x9x5"},
    {"1x1x1,3x9x5", "", .result = "3x9x5"},
    {"3x9x1,3x1x5", "", .result = "3x9x5"},
    {"37,37", "", .result = "37"},
    {"3x11,1x11", "", .result = "3x11"},
    {"2x3x4x5,1x3x1x5", "", .result = "2x3x4x5"},
    {"3x4x5,3x4x2", "", .refusal = "cannot broadcast 3x4x5 with 3x4x2"},
    {0}};

#define EXAMPLES(name, positive)                                                 \
    static const op_example name[] = {                                           \
        {"5x9x3,5x1x3", "", .result = "5x9x3", .is_positive = (positive)},       \
        {"37,37", "", .result = "37", .is_positive = (positive)},                \
        {"1x11,3x11", "", .result = "3x11", .is_positive = (positive)},          \
        {"2x1x4x1,1x3x1x5", "", .result = "2x3x4x5", .is_positive = (positive)}, \
        {0}}

EXAMPLES(plain, false);
EXAMPLES(above_zero, true);

DEFINE_BINARY(broadcast_add, a + b, plain)
DEFINE_BINARY(sub, a - b, plain)
DEFINE_BINARY(mul, (a * b), products)
DEFINE_BINARY(div, a / b, plain)
DEFINE_BINARY(pow, pow(a, b), above_zero)
DEFINE_BINARY(min, fmin(a, b), plain)
DEFINE_BINARY(max, fmax(a, b), plain)
