/* The sweeps that train a batch norm, its activation f, and a squeeze-and-excite gate as one. They
 * take pixels of one sample, in floats. With xc = x - mean, z = xc scale + shift, and d = f'(z):
 *
 *   pool       sums[0] = the sum of f(z)
 *   gate       result = f(z) gate
 *   sums       the rows below
 *   backward   result = (dy gate + pull) d scale + xc second + first */
#pragma once

#include "kernels/family.h"

typedef enum { GATED_POOL, GATED_GATE, GATED_SUMS, GATED_BACKWARD } gated_sweep;

/* The sums of dy f(z), dy d, dy d xc, d and d xc. */
enum {
    SUM_OF_GATE,
    SUM_OF_DY,
    SUM_OF_DY_CENTRED,
    SUM_OF_SLOPE,
    SUM_OF_SLOPE_CENTRED,
    GATED_SUM_ROWS
};

typedef struct {
    norm_block norm;
    const float *gate, *pull; /* pull: the gradient that the pooling gives each pixel */
    float *sums;              /* rows of whole cache lines, which start as zeros */
} gated_block;

typedef struct gated_kernels {
    void (*sweep)(gated_sweep sweep, const gated_block *block);
} gated_kernels;

static inline bool gated_kernels_take(activation kind)
{
    return kind == ACTIVATION_RELU || kind == ACTIVATION_SILU || kind == ACTIVATION_HARD_SWISH;
}
