/* Whole-array operations on a device. */
#pragma once

#include "backend/gpu/gpu.h"
#include "kernels/kernels.h"
#include "tensor/layout.h"

void gpu_fill(gpu *g, float *to, float value, int64_t count);

/* y = f(x + addend). The addend is optional, and any of the three may be the same array. */
void gpu_activate(gpu *g, activation kind, activation_settings s, const float *x,
                  const float *addend, float *y, int64_t count);
void gpu_activate_backward(gpu *g, activation kind, activation_settings s, const float *at,
                           const float *dy, float *dx, int64_t count);

static inline void gpu_copy(gpu *g, const float *from, float *to, int64_t count)
{
    gpu_activate(g, ACTIVATION_NONE, NO_SETTINGS, from, NULL, to, count);
}

/* Between NHWC and NCHW, for `n` images. */
void gpu_to_nchw(gpu *g, int64_t n, tensor_shape shape, const float *from, float *nchw);
void gpu_from_nchw(gpu *g, int64_t n, tensor_shape shape, const float *nchw, float *to);

/* Whether the two orders are the same. */
static inline bool nhwc_is_nchw(tensor_shape shape)
{
    return shape.c == 1 || shape_pixels(shape) == 1;
}

/* The sum of `parts` arrays of `count` floats that follow each other. Change the fields for more.
 */
sum_params plain_sum(int64_t parts, int64_t count);

/* The threads of a group that should share each sum, where the terms of so many sums lie side by
 * side. A power of two. */
int gpu_lanes_of_sum(int64_t terms, int64_t neighbours);

/* It chooses the lanes. The bias is optional. */
void gpu_sum(gpu *g, sum_params p, const float *parts, const float *bias, float *sums);

typedef enum { SUMS_OF_VALUES, SUMS_ADDED_ON, SUMS_OF_SQUARES } channel_sums_kind;

/* The sum of each channel over `n` images. */
int64_t gpu_channel_sums_scratch(int64_t channels);
void gpu_channel_sums(gpu *g, tensor_layout layout, const float *images, int64_t n,
                      tensor_shape shape, channel_sums_kind kind, float *sums, float *scratch);
