#include "conv/tiled/axis.h"

/* The input gradient is a correlation too, with the filter turned round. */
static int64_t source_pad(const conv_task *task, const conv_axis *a)
{
    return is_grad_input(task) ? axis_reach(a) - 1 - a->pad : a->pad;
}

tile_axis transformed_axis(const conv_task *task, int axis, int64_t size, bool circular)
{
    const conv_axis *a = &task->geometry.axes[axis];
    const int64_t taps = phase_taps(a), pad = source_pad(task, a),
                  dilation = a->taps > 1 ? a->dilation : 1, results = results_along(task, axis);
    if (taps > size)
        return (tile_axis){0};
    /* In a circular correlation, the leading zeros also serve as the trailing ones. */
    const int64_t longest = ceil_div(results, dilation), span = size * dilation;
    const bool wraps = circular && longest <= size && pad + sources_along(task, axis) <= span &&
                       longest + taps - 1 - size <= floor_div(pad, dilation);
    const int64_t step = wraps ? longest : size - taps + 1, round = step * dilation;
    return (tile_axis){.transformed = true,
                       .size = size,
                       .step = step,
                       .count = results / round * dilation + min64(results % round, dilation),
                       .stride = a->stride,
                       .dilation = dilation,
                       .pad = pad,
                       .summed = a->stride};
}

tile_axis untransformed_axis(const conv_task *task, int axis, int64_t most)
{
    const conv_axis *a = &task->geometry.axes[axis];
    const int64_t results = results_along(task, axis), step = even_block(results, most);
    return (tile_axis){.size = (step - 1) * a->stride + a->taps,
                       .step = step,
                       .count = ceil_div(results, step),
                       .stride = a->stride,
                       .dilation = 1,
                       .pad = source_pad(task, a),
                       .summed = a->taps};
}

/* A tile that is larger than the image may hold sources that no result reads, and the zeros that
 * fill up the last phases make a filter reach one result further. */
int64_t tile_margin(const conv_task *task, int axis, const tile_axis *a)
{
    const int64_t room = a->size - phase_taps(&task->geometry.axes[axis]) + 1;
    return max64(room - a->step, 0) + (a->stride > 1);
}
