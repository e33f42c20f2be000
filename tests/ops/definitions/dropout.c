#include "base/random.h"
#include "definition.h"

/* Each sample of each layer has a stream, with a number for each value in channels-last order. */
static void forward(const op_call *call)
{
    const double rate = call->training ? setting_of(call, "rate") : 0;
    const tensor_shape s = call->y.shape;
    FOR_EACH (p, call->y) {
        const rng stream =
            rng_stream(call->noise, RNG_DROPOUT, (uint64_t)(p.n * MAX_NODES + call->node->number));
        rng r = rng_after(stream, ((p.d * s.h + p.h) * s.w + p.w) * s.c + p.c);
        if ((double)rng_next(&r) / 0x1p64 >= rate)
            *at(call->y, p) = *at(call->x[0], p) / (1 - rate);
    }
}

static const op_example examples[] = {
    {"19x9x5", "rate=0.3", .result = "19x9x5"}, {"37", "", .result = "37"},
    {"3x11", "rate=0", .result = "3x11"},       {"2x3x4x5", "rate=0.75", .result = "2x3x4x5"},
    {"3", "rate=1", .refusal = "under 1"},      {0}};

DEFINE_OP(dropout, forward, examples)
