/* What the algorithms of a GPU share. They take NHWC and NCHW alike, through strides. */
#pragma once

#include "backend/gpu/arrays.h"
#include "backend/gpu/product.h"
#include "conv/algorithm.h"

extern const conv_algorithm conv_gpu_direct, conv_gpu_depthwise, conv_gpu_winograd, conv_gpu_fft;

/* Why no kernel can index this task, or NULL. */
const char *gpu_conv_declines(const conv_task *task);

/* The geometry of as many images as one launch can index. */
conv_geometry gpu_slab(const conv_task *task);

/* Runs the plan's algorithm a slab at a time, and sums the bias's gradient. */
void gpu_conv_run(const conv_plan *plan, const conv_call *call, float *scratch);

int64_t gpu_bias_scratch(const conv_task *task);

/* An estimate for one slab, as the whole task's in the unit that plans are ranked by. */
double gpu_cycles(const conv_task *task, double slab_seconds);

/* The *standby* is the direct convolution that takes over a run which the plan's own algorithm
 * cannot do. It reads call->w, and needs so much scratch. */
int64_t gpu_standby_floats(const conv_plan *plan);
void gpu_run_standby(const conv_plan *plan, conv_call call, float *scratch);
