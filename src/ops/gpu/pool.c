/* Every kind of pooling on a GPU. */
#include "ops/gpu/layers.h"

static bool has_windows(const layer *l)
{
    return l->op->reach == REACH_WINDOW;
}

static pleat_status prepare(layer *l, pleat_error *error)
{
    const attributes *a = &l->node->attributes;
    for (int i = 0; i < 2 && has_windows(l); i++)
        if (max64(a->kernel[i] * a->dilation[i], a->stride[i]) > 16 * MIB)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "a device takes windows and strides of at most 2^24");
    return PLEAT_OK;
}

static pool_axis axis_of(const layer *l, int i)
{
    const attributes *a = &l->node->attributes;
    const int in = (int)(i ? l->inputs[0].w : l->inputs[0].h),
              out = (int)(i ? l->node->shape.w : l->node->shape.h);
    return has_windows(l) ? (pool_axis){in,
                                        out,
                                        (int)a->kernel[i],
                                        (int)a->dilation[i],
                                        (int)a->pad[i],
                                        (int)a->pad[i + 2],
                                        divisor_of(a->stride[i])}
                          : (pool_axis){.in = in, .out = out};
}

static pool_params params_of(const layer *l, int64_t n, tensor_shape written)
{
    return (pool_params){.rows = axis_of(l, 0),
                         .cols = axis_of(l, 1),
                         .channels = divisor_of(written.c),
                         .width = divisor_of(written.w),
                         .height = divisor_of(written.h),
                         .count = (int)(n * shape_values(written)),
                         .count_pad = (int)l->node->attributes.count_pad,
                         .relu = layer_rectifies(l)};
}

static void forward(const layer *l, const layer_call *call)
{
    const pool_params p = params_of(l, call->n, l->node->shape);
    if (l->op == &op_maxpool)
        GPU_LAUNCH(l->device.gpu, kernel_named(PROGRAM_POOL, "max_pool"), grid_of_threads(p.count),
                   p, call->x[0], call->y, call->saved);
    else
        GPU_LAUNCH(l->device.gpu, kernel_named(PROGRAM_POOL, "average_pool"),
                   grid_of_threads(p.count), p, call->x[0], call->y);
}

static void backward(const layer *l, const layer_call *call)
{
    const pool_params p = params_of(l, call->n, l->inputs[0]);
    GPU_LAUNCH(l->device.gpu, kernel_named(PROGRAM_POOL, "pool_backward"), grid_of_threads(p.count),
               p, call->dy, call->saved, call->dx[0]);
}

const gpu_layer gpu_pool = {prepare, forward, backward};
