/* NCHW for algorithms that know only NHWC. The tensors are cut into slabs of images, rows or
 * columns, each an ordinary small problem, so the converted copies stay small however large the
 * whole. */
#pragma once

#include "conv/types.h"

/* The NHWC task of one slab, whose buffers take about `bytes`, or the least that they can. */
conv_task nchw_slab_task(const conv_task *whole, int64_t bytes);

/* The cost of the whole task, from that of one slab. */
double nchw_cycles(const conv_plan *plan);

int64_t nchw_buffer_floats(const conv_task *slab);
void nchw_run(const conv_plan *plan, const conv_call *call, float *scratch, float *buffers);
