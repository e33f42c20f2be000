/* Average pooling to a given size, with PyTorch's windows, which may differ in size and overlap. */
#include "base/memory.h"
#include "graph/op.h"

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    n->shape.h = n->op == &op_global_avgpool ? 1 : n->attributes.size[0];
    n->shape.w = n->op == &op_global_avgpool ? 1 : n->attributes.size[1];
    return PLEAT_OK;
}

static bool is_identity(const node *n, tensor_shape input, bool training)
{
    return same_shape(n->shape, input);
}

static range window(int64_t index, int64_t outputs, int64_t inputs)
{
    return (range){index * inputs / outputs, ceil_div((index + 1) * inputs, outputs)};
}

typedef struct {
    const layer *l;
    const layer_call *call;
    bool backward;
} pool_job;

static void pool_image(const void *shared, int64_t image, int thread)
{
    const pool_job *job = shared;
    const layer_call *call = job->call;
    const tensor_shape in = job->l->inputs[0], out = job->l->node->shape;
    const bool overlap = in.h % out.h != 0 || in.w % out.w != 0;
    if (job->backward && overlap)
        floats_zero(call->dx[0] + image * shape_values(in), shape_values(in));
    for (int64_t i = 0; i < shape_pixels(out); i++) {
        const range rows = window(i / out.w, out.h, in.h), cols = window(i % out.w, out.w, in.w);
        const pool_block block = {.out_rows = 1,
                                  .out_cols = 1,
                                  .window_rows = range_size(rows),
                                  .window_cols = range_size(cols),
                                  .channels = in.c,
                                  .x_row = in.w * in.c,
                                  .x_col = in.c,
                                  .scale = 1 / (float)(range_size(rows) * range_size(cols)),
                                  .accumulate = overlap};
        const int64_t x = ((image * in.h + rows.first) * in.w + cols.first) * in.c;
        const int64_t y = image * shape_values(out) + i * in.c;
        if (job->backward)
            layer_kernels(job->l)->average_pool_backward(&block, call->dy + y, call->dx[0] + x);
        else
            layer_kernels(job->l)->average_pool(&block, call->x[0] + x, call->y + y);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    parallel_for(l->device.cpu.threads, call->n, pool_image, &(pool_job){l, call, false});
}

static void backward(const layer *l, const layer_call *call)
{
    parallel_for(l->device.cpu.threads, call->n, pool_image, &(pool_job){l, call, true});
}

const op op_global_avgpool = {.name = "global_avgpool",
                              .settings = "",
                              .reach = REACH_PLANE,
                              .infer = infer,
                              .is_identity = is_identity,
                              .forward = forward,
                              .backward = backward};

const op op_adaptive_avgpool = {.name = "adaptive_avgpool",
                                .settings = "size!",
                                .reach = REACH_PLANE,
                                .infer = infer,
                                .is_identity = is_identity,
                                .forward = forward,
                                .backward = backward};
