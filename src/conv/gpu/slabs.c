/* Keeping each launch within its 32-bit indices. */
#include <math.h>

#include "conv/gpu/gpu.h"
#include "conv/tuner.h"

/* Every position that a kernel computes along the axis, whether or not it holds a pixel. */
static double padded_extent(const conv_axis *a, bool has_strips)
{
    enum { OVERHANG = 32 };
    if (a->in == 1 && a->out == 1 && a->taps == 1 && a->pad == 0 && !has_strips)
        return 1;
    return fmax((double)(a->in + a->pad), (double)a->out * (double)a->stride) +
           OVERHANG * (double)a->stride + (double)axis_reach(a) + STRIP_TAPS * (double)a->dilation;
}

const char *gpu_conv_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    /* How far past the start of a sample of x, or of y, a kernel may compute an address. */
    double in_x = 0, in_y = 0;
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++) {
        const double extent = padded_extent(a, a == &g->cols) - 1;
        in_x = in_x * (double)a->in + extent;
        in_y = in_y * (double)a->out + extent / (a == &g->cols ? 1 : (double)a->stride);
    }
    const double most = (double)GPU_MAX_FLOATS, c = (double)g->c, k = (double)g->k;
    if (task->layout == LAYOUT_LANES)
        return "a device has no lane layout";
    if (geometry_taps(g) >= MIB || geometry_w_size(g) > GPU_MAX_FLOATS / 4)
        return "a device takes filters of under 2^20 taps, and 2^28 weights in all";
    return in_x * c > most || in_y * k > most ? "a device takes images of under 2^30 values" : NULL;
}

conv_geometry gpu_slab(const conv_task *task)
{
    conv_geometry g = task->geometry;
    /* Phases round an axis up to no more than twice its size. */
    int64_t image = max64(geometry_x_size(&g), geometry_y_size(&g));
    for (const conv_axis *a = g.axes; a < g.axes + SPATIAL_AXES; a++)
        image *= a->stride > 1 ? 2 : 1;
    g.n = even_block(g.n, task->device.gpu->max_floats / image);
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
            gpu_channel_sums(plan->task.device.gpu, plan->task.layout,
                             plan->task.transposed ? slab.x : slab.dy, slab.n,
                             bias_summed_shape(&plan->task),
                             first > 0 ? SUMS_ADDED_ON : SUMS_OF_VALUES, call->dbias, scratch);
    }
}

int64_t gpu_bias_scratch(const conv_task *task)
{
    return gpu_channel_sums_scratch(bias_summed_shape(task).c);
}

double gpu_cycles(const conv_task *task, double slab_seconds)
{
    return slab_seconds * (double)task->geometry.n / (double)gpu_slab(task).n * CYCLES_PER_SECOND;
}
