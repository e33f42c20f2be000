/* Keeping each launch within its 32-bit indices. */
#include "conv/gpu/gpu.h"
#include "conv/tuner.h"

/* Every position that a kernel computes along the axis, whether or not it holds a pixel. */
static double padded_extent(const conv_axis *a)
{
    enum { OVERHANG = 32 };
    return (double)a->in + (double)a->pad + (double)axis_reach(a) +
           (double)(a->out + OVERHANG) * (double)a->stride + STRIP_TAPS * (double)a->dilation;
}

const char *gpu_conv_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (geometry_has_depth(g))
        return NEEDS_DEPTH_1;
    const double rows = padded_extent(&g->rows), cols = padded_extent(&g->cols);
    const double most = (double)GPU_MAX_FLOATS, c = (double)g->c, k = (double)g->k;
    if (task->layout == LAYOUT_LANES)
        return "a device has no lane layout";
    if (geometry_taps(g) >= MIB || geometry_w_size(g) > GPU_MAX_FLOATS / 4)
        return "a device takes filters of under 2^20 taps, and 2^28 weights in all";
    return (rows * (double)g->cols.in + cols) * c > most ||
                   (rows / (double)g->rows.stride * (double)g->cols.out + cols) * k > most
               ? "a device takes images of under 2^30 values"
               : NULL;
}

conv_geometry gpu_slab(const conv_task *task)
{
    conv_geometry g = task->geometry;
    /* Phases and strips round an axis up to no more than twice its size. */
    const int64_t image = max64(geometry_x_size(&g), geometry_y_size(&g));
    g.n = even_block(g.n, task->device.gpu->max_floats /
                              (g.rows.stride * g.cols.stride > 1 ? 4 : 1) / image);
    return g;
}

void gpu_conv_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_geometry g = gpu_slab(&plan->task);
    for (int64_t first = 0; first < call->n; first += g.n) {
        const int64_t x = first * geometry_x_size(&g), y = first * geometry_y_size(&g);
        conv_call slab = *call;
        slab.n = min64(g.n, call->n - first);
        slab.x = call->x ? call->x + x : NULL;
        slab.dx = call->dx ? call->dx + x : NULL;
        slab.y = call->y ? call->y + y : NULL;
        slab.dy = call->dy ? call->dy + y : NULL;
        slab.accumulate = first > 0;
        plan->variant.algorithm->run(plan, &slab, scratch);
        if (call->dbias)
            gpu_channel_sums(plan->task.device.gpu, plan->task.layout, slab.dy, slab.n,
                             geometry_y_shape(&g), slab.accumulate, call->dbias, scratch);
    }
}

int64_t gpu_bias_scratch(const conv_task *task)
{
    return gpu_channel_sums_scratch(task->geometry.k);
}

double gpu_cycles(const conv_task *task, double slab_seconds)
{
    return slab_seconds * (double)task->geometry.n / (double)gpu_slab(task).n * CYCLES_PER_SECOND;
}
