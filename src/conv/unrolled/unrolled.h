/* Direct convolution for so few outputs that the filters outweigh all else. It unrolls the windows
 * of x in the order of a filter, whose channels and taps are its *features*. So w and dw are read
 * and written once, where they are, as plain matrices:
 *
 *   forward       y[k][output]         = w[k][feature]  U[feature][output]
 *   grad-input    dU[output][feature]  = dy[output][k]  w[k][feature]
 *   grad-weight   dw[k][feature]       = dy[k][output]  U[output][feature]
 *
 * Each thread has a *share* of the result's channels, which it makes alone, and it takes the
 * channels of x a *chunk* at a time. */
#pragma once

#include "conv/algorithm.h"
#include "kernels/windows.h"

typedef struct {
    int64_t outputs, pixels; /* of the whole batch, in y and in x */
    int64_t taps, features;
    int64_t chunk, shares;
    bool is_pointwise;   /* each window is its own pixel */
    bool reads_in_place; /* windows are copied straight from x */
    /* In the forward pass, the outputs that get a lane. The others are summed as dot products. */
    int64_t in_lanes;
    int64_t block; /* the filters that the input gradient takes at once */
    int64_t place_row, pixel_row, feature_row, y_row; /* strides */
    /* Where a thread's buffers start in its scratch, and their end. The places come first. */
    int64_t x_at, y_at, rows_at, panels_at, floats;
} unrolled_sizes;

/* For a batch of `n`, with the plan's chunks. */
unrolled_sizes unrolled_sizes_of(const conv_plan *plan, int64_t n);

void unrolled_run(const conv_plan *plan, const conv_call *call, float *scratch);
