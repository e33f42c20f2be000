/* Elementwise multiplication with broadcasting, and its gradients. */
#pragma once

#include "kernels/family.h"

/* Which axes of [sample][pixel][channel] a tensor has, besides the samples. */
typedef enum { AXES_NEITHER, AXES_PIXELS, AXES_CHANNELS, AXES_BOTH } broadcast_axes;

/* result = a * b, summed in a fixed order over the axes that the result lacks. An operand is
 * repeated along those that it lacks. So the gradient of one operand is the product of dy and the
 * other. A result with both axes may be an operand that has both. No size is 0. */
typedef struct {
    int64_t n, pixels, channels;
    const void *a, *b;
    void *result;
    broadcast_axes a_axes, b_axes, result_axes;
} multiplication;

/* In values; 0 along an axis that the tensor lacks. */
typedef struct {
    int64_t sample, pixel, channel;
} broadcast_strides;

static inline broadcast_strides multiplication_strides(const multiplication *m, broadcast_axes axes)
{
    const int64_t channels = axes & AXES_CHANNELS ? m->channels : 1;
    return (broadcast_strides){axes & AXES_PIXELS ? m->pixels * channels : channels,
                               axes & AXES_PIXELS ? channels : 0, axes & AXES_CHANNELS ? 1 : 0};
}

typedef struct multiply_kernels {
    /* Writes the results for these pixels and channels of one sample. A range must be all of an
     * axis that the result lacks, and a range of channels at most MAX_SUMMED_CHANNELS long if the
     * result has only that axis. */
    void (*multiply)(const multiplication *m, int64_t sample, range pixels, range channels);
} multiply_kernels;

enum { MAX_SUMMED_CHANNELS = 128 };

static inline const multiply_kernels *multiply_kernels_for(const kernel_table *table,
                                                           value_type type)
{
    return kernels_of_family(table, type, "multiply");
}
