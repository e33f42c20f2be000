/* The GPU kernels that pools with fixed and with adaptive windows share. Each plane of a volume is
 * an image to them. */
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

static inline void gpu_average_pool(const layer *l, const layer_call *call, pool_params p)
{
    GPU_LAUNCH(l->device.gpu, kernel_in("pool", "average_pool"), grid_of_threads(p.count), p,
               call->x[0], call->y);
}

/* Of a max pool if the layer has saved where its maxima were, and otherwise of an average. */
static inline void gpu_pool_backward(const layer *l, const layer_call *call, pool_params p)
{
    GPU_LAUNCH(l->device.gpu, kernel_in("pool", "pool_backward"), grid_of_threads(p.count), p,
               call->dy, call->saved, call->dx[0]);
}
