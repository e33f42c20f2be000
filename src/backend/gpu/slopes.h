/* A rectifier with slopes on a GPU. Values are floats, channels-last, and at most GPU_MAX_FLOATS.
 * There is one slope, or one for each channel. */
#pragma once

#include "backend/gpu/gpu.h"
#include "kernels/slopes.h"

/* In floats, for a gradient from `count` values or fewer. */
int64_t gpu_slopes_scratch(int64_t count, int64_t slope_count);

/* The gradient is optional. */
void gpu_apply_slopes(gpu *g, const sloped_values *s, const float *slopes, int64_t slope_count,
                      float *gradient, float *scratch);
