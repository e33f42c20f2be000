/* The GPU kernels that pools of windows and of whole channels share. They take images. */
#pragma once

#include "backend/gpu/gpu.h"
#include "graph/layer.h"

/* `p` has its axes and options. This sets what follows from the tensor that is written. */
static inline pool_params gpu_pool_writing(pool_params p, int64_t n, tensor_shape written)
{
    p.channels = divisor_of(written.c);
    p.width = divisor_of(written.w);
    p.height = divisor_of(written.h);
    p.count = (int)(n * shape_values(written));
    return p;
}

static inline void gpu_average_pool(const layer *l, pool_params p, const float *x, float *y)
{
    GPU_LAUNCH(l->device.gpu, kernel_in("pool", "average_pool"), grid_of_threads(p.count), p, x, y);
}

/* Of a max pool if there is an `argmax`, and otherwise of an average. */
static inline void gpu_pool_backward(const layer *l, pool_params p, const float *dy,
                                     const float *argmax, float *dx)
{
    GPU_LAUNCH(l->device.gpu, kernel_in("pool", "pool_backward"), grid_of_threads(p.count), p, dy,
               argmax, dx);
}
