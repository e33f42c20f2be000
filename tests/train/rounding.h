/* How far apart rounding can take two correct computations of one gradient. */
#pragma once

#include <math.h>

#include "graph/graph.h"

#define FP32_ROUNDOFF 0x1p-24
#define BF16_ROUNDOFF 0x1p-8

/* Relative, in the L2 norm, and to first order. A sum of k terms in any order is off by at most k
 * roundoffs. A weight's gradient lies at the end of a chain of sums: over each layer's fan-in on
 * the way forward, over its fan-out on the way back, and last over all samples and pixels. That
 * last sum is long and its errors independent, so it counts by its square root. Each of the two
 * computations may be off by that much. */
static inline double gradient_rounding(const graph *g, int64_t samples)
{
    double chain = 0, pixels = 1;
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++) {
        const parameter *w = &n->params[WEIGHT];
        const double fan_out = w->fan_in ? (double)w->size / (double)w->shape[1] : 1;
        chain += fmax((double)w->fan_in, 1) + fan_out;
        pixels = fmax(pixels, (double)shape_pixels(n->shape));
    }
    return 2 * (chain + sqrt((double)samples * pixels)) * FP32_ROUNDOFF;
}

/* The same where every layer also rounds its result, and its gradient, to bf16. Those errors are
 * independent, and even over one roundoff to either side at most. */
static inline double gradient_rounding_in_bf16(const graph *g, int64_t samples)
{
    return gradient_rounding(g, samples) + sqrt(2.0 * 2 * g->count / 3) * BF16_ROUNDOFF;
}

static inline double relative_distance(const float *actual, const float *expected, int64_t count)
{
    double difference = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        difference += pow((double)actual[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return sqrt(difference / norm);
}
