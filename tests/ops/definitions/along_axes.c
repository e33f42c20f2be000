/* Reductions, softmax and argmax. `at` takes every place along a reduced axis to the one result. */
#include "definition.h"
#include "tensor/view.h"

/* y starts as `start`, and then becomes an expression of y and each x. */
#define DEFINE_FOLD(name, start, expression)                          \
    static void name(const op_call *call)                             \
    {                                                                 \
        FOR_EACH (p, call->y)                                         \
            *at(call->y, p) = (start);                                \
        FOR_EACH (p, call->x[0]) {                                    \
            const double x = *at(call->x[0], p), y = *at(call->y, p); \
            *at(call->y, p) = (expression);                           \
        }                                                             \
    }                                                                 \
    DEFINE_OP(name, name, reductions)

static const op_example reductions[] = {{"3x9x5", "axes=c", .result = "1x9x5"},
                                        {"19x9x2", "axes=h", .result = "19x1x2"},
                                        {"3x2x3", "axes=chw", .result = "1x1x1"},
                                        {"19", "axes=c", .result = "1"},
                                        {"3x11", "axes=w", .result = "3x1"},
                                        {"2x3x4x2", "axes=dw", .result = "2x1x4x1"},
                                        {"3x4x5", "axes=wc", .refusal = "one of: c d cd"},
                                        {0}};

DEFINE_FOLD(reduce_sum, 0, y + x)
DEFINE_FOLD(reduce_mean, 0,
            y + x * (double)tensor_count(call->y) / (double)tensor_count(call->x[0]))
DEFINE_FOLD(reduce_max, -INFINITY, fmax(y, x))
DEFINE_FOLD(reduce_min, INFINITY, fmin(y, x))
DEFINE_FOLD(reduce_prod, 1, (y * x))
DEFINE_FOLD(reduce_l2, 0, hypot(y, x))

static int64_t length_of_axis(const op_call *call)
{
    return *shape_axis(&call->x[0].shape, (int)setting_of(call, "axis"));
}

static double along_axis(const op_call *call, position p, int64_t index)
{
    const int axis = (int)setting_of(call, "axis");
    *(axis == LAYER_CHANNELS ? &p.c : &p.along[axis - LAYER_PIXELS]) = index;
    return *at(call->x[0], p);
}

static void log_softmax(const op_call *call)
{
    FOR_EACH (p, call->y) {
        double sum = 0;
        for (int64_t i = 0, length = length_of_axis(call); i < length; i++)
            sum += exp(along_axis(call, p, i) - *at(call->x[0], p));
        *at(call->y, p) = -log(sum);
    }
}

static void softmax(const op_call *call)
{
    log_softmax(call);
    FOR_EACH (p, call->y)
        *at(call->y, p) = exp(*at(call->y, p));
}

static const op_example softmaxes[] = {{"3x9x2", "", .result = "3x9x2"},
                                       {"5x4x2", "axis=h", .result = "5x4x2"},
                                       {"19", "", .result = "19"},
                                       {"3x11", "axis=w", .result = "3x11"},
                                       {"2x3x2x2", "axis=d", .result = "2x3x2x2"},
                                       {0}};

DEFINE_OP(softmax, softmax, softmaxes)
DEFINE_OP(log_softmax, log_softmax, softmaxes)

static void find_places(const op_call *call, double sign)
{
    FOR_EACH (p, call->y) {
        int64_t best = 0;
        for (int64_t i = 1; i < length_of_axis(call); i++) {
            const double gain = sign * (along_axis(call, p, i) - along_axis(call, p, best));
            best = gain > 0 || (gain == 0 && setting_of(call, "last")) ? i : best;
        }
        *at(call->y, p) = (double)best;
    }
}

static void argmax(const op_call *call)
{
    find_places(call, 1);
}

static void argmin(const op_call *call)
{
    find_places(call, -1);
}

/* A tie has no gradient to check, and these have none. */
static const op_example places[] = {{"19x9x2", "axis=h", .result = "19x1x2"},
                                    {"3x2x2", "last=yes", .result = "1x2x2"},
                                    {"19", "", .result = "1"},
                                    {"3x11", "axis=w last=yes", .result = "3x1"},
                                    {"2x3x4x2", "axis=d", .result = "2x1x4x2"},
                                    {0}};

DEFINE_OP(argmax, argmax, places)
DEFINE_OP(argmin, argmin, places)
