/* Which kernels can do a task, and how their tiles cover a row. */
#include "conv/narrow/narrow.h"

/* Narrower phases gain less from runs than they lose to small tiles. */
enum { LEAST_PHASE_COLS = 4 };

/* Whether no window has more than half of its taps in the padding at one end of an axis. In the
 * input gradient, the axis has no stride. */
static bool has_modest_padding(const conv_task *task, int axis)
{
    const conv_axis *a = &task->geometry.axes[axis];
    const int64_t first = is_grad_input(task) ? a->pad - (axis_reach(a) - 1) : -a->pad,
                  end = first + (results_along(task, axis) - 1) * a->stride + axis_reach(a),
                  half = a->taps / 2 * a->dilation;
    return -first <= half && end - sources_along(task, axis) <= half;
}

/* With a dilation, each of its phases is an image of its own. */
static bool is_3x3(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    const int64_t stride = g->cols.stride, dilation = g->cols.dilation;
    bool is = dilation > 1
                  ? stride == 1 && results_along(task, AXIS_W) >= LEAST_PHASE_COLS * dilation
                  : stride <= (is_grad_input(task) ? 1 : 2);
    for (int axis = AXIS_H; axis <= AXIS_W; axis++) {
        const conv_axis *a = &g->axes[axis];
        is = is && a->taps == 3 && a->stride == stride && a->dilation == dilation &&
             has_modest_padding(task, axis);
    }
    return is;
}

bool narrow_can_sweep(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    return is_3x3(task) && g->cols.dilation == 1 && results_along(task, AXIS_W) > 1 &&
           source_side(task).channels == g->groups && g->planes.taps == 1 &&
           g->planes.stride == 1 && g->planes.pad == 0 && g->planes.in == g->planes.out;
}

static bool spreads(const conv_task *task)
{
    const conv_axis *a = &task->geometry.cols;
    return is_grad_input(task) && a->stride == 2 && a->dilation == 1 &&
           (a->taps == 3 || a->taps == 5) && a->pad >= 0 &&
           (a->in - 1 + a->pad) / 2 - (a->out - 1) <= a->taps / 2;
}

bool narrow_can_broadcast(const conv_task *task)
{
    return is_3x3(task) || (spreads(task) && task->geometry.cols.taps == 3);
}

bool narrow_can_be_planar(const conv_task *task, const cpu_team *cpu)
{
    const conv_geometry *g = &task->geometry;
    if (task->layout != LAYOUT_NCHW || !geometry_is_depthwise(g))
        return false;
    const narrow_kernels *kernels = narrow_kernels_for(cpu->kernels, VALUES_FP32);
    if (g->cols.stride > 1 || g->rows.stride > 1)
        return is_3x3(task) && kernels->find_tiles[TILE_PLANAR_3X3](3, 2, 1, false);
    return (g->rows.dilation == 1 || g->rows.taps == 1) && has_modest_padding(task, AXIS_H) &&
           kernels->find_tiles[TILE_PLANAR](g->rows.taps, 1, 1, false);
}

/* NULL unless a box is one whole small plane, which keeps its size. */
static tile_kernel *find_folded(const narrow_job *job, const narrow_kernels *kernels)
{
    const conv_geometry *g = &job->plan->task.geometry;
    bool can = job->lanes.is_planar && !geometry_has_depth(g) && box_pixels(job->cuts) == 1 &&
               g->rows.in <= FOLDED_ROWS;
    for (const conv_axis *a = g->axes + AXIS_H; a < g->axes + SPATIAL_AXES; a++)
        can = can && a->in == a->out && a->taps == g->rows.taps && a->pad == a->taps / 2 &&
              a->dilation == 1 && a->stride == 1;
    return can ? kernels->find_tiles[TILE_FOLDED](g->rows.taps, 1, g->cols.in, job->gradient)
               : NULL;
}

row_pattern row_pattern_of(const conv_task *task, int64_t box_cols)
{
    const conv_axis *a = &task->geometry.cols;
    const int64_t common = greatest_common_divisor(a->stride, a->dilation),
                  by_stride = is_grad_input(task) ? a->stride : 1,
                  by_dilation = a->dilation / common;
    const bool has_runs = by_dilation == 1 || is_3x3(task) ||
                          (a->taps > 1 && box_cols / LEAST_PHASE_COLS / by_stride >= by_dilation);
    const int64_t spread = has_runs ? by_dilation : 1;
    return (row_pattern){by_stride * spread, is_grad_input(task) ? spread : spread * a->stride,
                         a->stride / common, has_runs};
}

static tile_style style_of(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const conv_axis *cols = &task->geometry.cols;
    const int64_t lanes = job->plan->cpu.kernels->lanes, width = job->box[AXIS_W];
    if (job->lanes.is_planar) {
        /* Strips with a halo are narrower, and so cannot be streamed as they are. */
        const bool streams = has_strips_of_lines(job) && !job->stages_result &&
                             narrow_has_large_result(task, &job->plan->cpu),
                   shifts = lanes >= 16 && is_3x3(task) && !streams &&
                            3 * ceil_div(width, lanes - 2) <= 4 * ceil_div(width, lanes);
        return shifts || cols->stride > 1 ? TILE_PLANAR_3X3 : TILE_PLANAR;
    }
    if (spreads(task))
        return job->lanes.broadcasts ? TILE_SPREAD_BROADCAST : TILE_SPREAD;
    if (is_3x3(task))
        return job->lanes.broadcasts ? TILE_3X3_BROADCAST : TILE_3X3;
    return job->stages_source && cols->dilation == 1 && (cols->stride == 1 || !is_grad_input(task))
               ? TILE_DENSE
               : TILE_GENERAL;
}

tile_set tile_set_of(const narrow_job *job)
{
    const narrow_kernels *kernels = narrow_kernels_for(job->plan->cpu.kernels, VALUES_FP32);
    tile_kernel *folded = find_folded(job, kernels);
    if (folded)
        return (tile_set){.folded = folded, .style = TILE_FOLDED};
    tile_set set = {.style = style_of(job)};
    const int axis = job->lanes.is_planar ? AXIS_H : AXIS_W;
    const conv_axis *a = &job->plan->task.geometry.axes[axis];
    const int64_t longest = min64(job->box[axis], LONGEST_COVERED);
    const int64_t stride = IS_SPREAD(set.style) ? 2 - a->taps / 2 % 2 : a->stride;
    if (IS_SPREAD(set.style))
        set.leading = kernels->find_tiles[set.style](a->taps, 3 - stride, 1, false);
    if (job->lanes.is_planar && a->taps == 1 && job->result.h == 1)
        set.signal = kernels->find_tiles[TILE_PLANAR](1, 1, SIGNAL_TILE, job->gradient);
    int costs[WIDEST_NARROW_TILE], least[LONGEST_COVERED + 1] = {0}, count = 0;
    uint8_t widths[WIDEST_NARROW_TILE] = {0};
    for (int width = (int)min64(longest, WIDEST_NARROW_TILE); width > 0; width--) {
        if (set.style != TILE_GENERAL)
            set.special[width] =
                kernels->find_tiles[set.style](a->taps, stride, width, job->gradient);
        /* The other styles have tiles of every width that they need. */
        if (set.style == TILE_GENERAL || set.style == TILE_DENSE)
            set.general[width] = kernels->find_tiles[TILE_GENERAL](1, 1, width, job->gradient);
        if (!set.special[width] && !set.general[width])
            continue;
        /* A tile takes about as long to start as for 4 results, and a general one is slower. */
        costs[count] = (set.special[width] ? 2 : 3) * (width + 4);
        widths[count++] = (uint8_t)width;
    }
    set.widest = widths[0];
    for (int results = 1; results <= longest; results++) {
        least[results] = INT32_MAX;
        for (int i = 0; i < count; i++) {
            if (widths[i] <= results && costs[i] + least[results - widths[i]] < least[results]) {
                least[results] = costs[i] + least[results - widths[i]];
                set.first_width[results] = widths[i];
            }
        }
    }
    return set;
}
