/* The cost of a narrow variant. *Chores* are counted in cycles, as found by reading the kernels. */
#include "conv/cost.h"

#include <math.h>

#include "conv/narrow/narrow.h"

/* The taps that a result has along an axis, on average, without those in the padding. */
static double mean_taps(const conv_task *task, int axis)
{
    const conv_axis *a = &task->geometry.axes[axis];
    int64_t terms = 0;
    for (int64_t tap = 0; tap < a->taps; tap++)
        terms += range_size(axis_outputs_of_tap(a, tap));
    return (double)terms / (double)results_along(task, axis);
}

static double source_channels_each(const narrow_job *job)
{
    return (double)job->source.channels / (double)job->result.channels;
}

/* The vectors that L1 can hold of what the kernels read. In place, pixels that lie a power of two
 * apart fall into only a few of its sets. */
static double l1_vectors(const narrow_job *job)
{
    enum { SETS = 64, LINE_BYTES = 64 };
    const double room = 0.7 * (double)narrow_cache_bytes(&job->plan->cpu, 0);
    if (job->stages_source)
        return room / sizeof(float) / (double)job->lanes.lanes;
    const int64_t step =
        value_bytes(job->plan->task.type, job->source.channels) * job->pattern.source_step;
    return room /
           (double)max64(greatest_common_divisor(step, (int64_t)SETS * LINE_BYTES), LINE_BYTES);
}

/* This and the next two are for one vector of one box. */
static double sweep_chores(const narrow_job *job)
{
    const int64_t stride = job->plan->task.geometry.cols.stride,
                  tallest = stride == 1 && job->lanes.lanes != 8 ? 4 : 2;
    const double strips = (double)ceil_div(job->box[AXIS_H], tallest),
                 rows = (double)(job->box[AXIS_H] * stride) + strips * (double)(3 - stride);
    return 25 * strips + (job->stages_source ? 0.2 : 0.6) * rows * (double)job->source_box[AXIS_W];
}

static double tile_chores(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const lane_plan *l = &job->lanes;
    const row_pattern *p = &job->pattern;
    const int64_t cols = job->box[AXIS_W], phases = min64(p->phases, cols),
                  columns = phases * ceil_div(ceil_div(cols, phases), WIDEST_NARROW_TILE);
    const double width = (double)cols / (double)columns,
                 tiles = (double)(columns * job->box[AXIS_D] * job->box[AXIS_H]),
                 lines = mean_taps(task, AXIS_D) * mean_taps(task, AXIS_H);
    const double taps = (double)task->geometry.cols.taps /
                        (double)(is_grad_input(task) ? task->geometry.cols.stride : 1),
                 chains = is_grad_input(task) ? 1 : fmin(taps, (double)p->tap_step),
                 runs = p->has_runs ? chains * ceil(taps / chains / LONGEST_TAP_RUN) : taps;
    /* A line is bound by its multiply-adds, its loads, or the latency of a narrow tile. */
    const double sources = runs * (width - 1) + taps, loads = sources + (1 + job->gradient) * taps,
                 line = runs + fmax(fmax(0.7 * loads, 2 * taps) - 0.5 * width * taps, 0);
    const double window = (double)l->sheets * lines * sources,
                 fresh = window / (double)task->geometry.rows.taps,
                 misses = window > l1_vectors(job) ? window * (double)l->turns
                          : job->stages_source     ? 0
                                                   : fresh;
    return 25 * (double)columns +
           tiles * (8 + (double)l->source_group * (2 * runs + lines * line) + 0.6 * misses);
}

static double staging_chores(const narrow_job *job)
{
    const bool planes = job->plan->task.layout == LAYOUT_NCHW;
    const int64_t lanes = job->lanes.lanes;
    double chores = 0, vectors = 0;
    for (int side = 0; side < job->stages_source + job->stages_result; side++) {
        const int64_t *box = side ? job->box : job->source_box,
                      *whole = side ? job->result.size : job->source.size;
        const int64_t run = box[AXIS_W] < whole[AXIS_W]   ? box[AXIS_W]
                            : box[AXIS_H] < whole[AXIS_H] ? box[AXIS_H] * box[AXIS_W]
                                                          : box_pixels(box);
        const double copies = side ? 1 : (double)job->lanes.sheets,
                     runs = (double)box_pixels(box) / (double)run,
                     each = planes                          ? 3.5 * (double)round_up(run, lanes)
                            : side || job->lanes.is_aligned ? 1.5 * (double)run
                                                            : 3 * (double)run;
        chores += copies * (30 + runs * (8 + each));
        vectors += copies * (double)box_pixels(box);
    }
    return chores + 2 * fmax(vectors - l1_vectors(job), 0);
}

/* Memory is slower in short runs, and gives a box's halo again along all but the first axis that is
 * cut. Whatever a task's first box reads is waited for. */
static double cost_memory(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    double halo = 1, run = (double)value_bytes(task->type, 1);
    bool is_cut = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (is_cut)
            halo *= fmax((double)(job->cuts[axis] * job->source_box[axis]) /
                             (double)job->source.size[axis],
                         1);
        is_cut = is_cut || job->cuts[axis] > 1;
    }
    const double channels = (double)(job->largest_block * job->lanes.lanes);
    bool is_whole = task->layout == LAYOUT_NCHW || job->blocks == 1;
    run *= task->layout == LAYOUT_NHWC ? channels : 1;
    for (int axis = AXIS_W; axis >= 0 && is_whole; axis--) {
        run *= (double)job->box[axis];
        is_whole = job->cuts[axis] == 1;
    }
    run *= is_whole && task->layout == LAYOUT_NCHW ? channels : 1;
    const double waited = (double)job->tasks / (double)(job->blocks * job->block_boxes);
    return cost_tensors(job->plan, PRICE_FETCHED) * (0.5 + 0.5 * halo) * (1 + 512 / run) *
           (1 + waited);
}

double narrow_cycles(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const cpu_team *cpu = &job->plan->cpu;
    const lane_plan *l = &job->lanes;
    const double results = (double)(task->geometry.n * side_pixels(job->result) * l->vectors),
                 boxes = (double)(job->blocks * job->block_boxes),
                 visits = (double)(job->block_boxes * l->vectors),
                 multiplies = results * (double)l->source_group * mean_taps(task, AXIS_D) *
                              mean_taps(task, AXIS_H) * mean_taps(task, AXIS_W);
    /* A box, the next one and their filters should fit in L2. */
    const double channels = (double)(job->largest_block * l->lanes),
                 box_floats = (double)value_bytes(task->type, 1) / sizeof(float) * channels *
                              (source_channels_each(job) * (double)box_pixels(job->source_box) +
                               (double)box_pixels(job->box)),
                 filter_floats = (double)(job->largest_block * l->vector_floats),
                 held = (job->fetches ? 3 : 1) * box_floats + filter_floats;
    const double packings =
                     task->packed_once ? 0 : (double)(job->parts * l->vectors * l->source_group),
                 box_rows = (double)(job->box[AXIS_D] * job->box[AXIS_H]);
    const double chores =
        visits * (15 + (job->sweeps ? sweep_chores(job) : tile_chores(job)) + staging_chores(job) +
                  0.7 * (double)(l->source_group * l->taps)) +
        boxes * (200 + (job->sweeps ? 0 : 15 * box_rows)) +
        packings * (25 + 3 * (double)round_up(l->taps, l->lanes));
    const double work = price(cpu, PRICE_NARROW_MULTIPLY) * multiplies +
                        price(cpu, PRICE_NARROW_TURN) * results * (double)(l->turns - 1) +
                        price(cpu, PRICE_NARROW_CHORE) * chores + cost_memory(job) +
                        cost_traffic(cpu, PRICE_SCATTERED, boxes * (box_floats + filter_floats),
                                     (working_set){held, 0});
    /* The longest task sets the time. */
    const double tasks = (double)job->tasks, whole = (double)whole_vectors(l),
                 blocks_each = (double)job->blocks / tasks,
                 uneven = job->parts == 1 ? ceil(ceil(blocks_each) * whole / (double)job->blocks) *
                                                tasks / whole
                                          : ceil(boxes / tasks) * tasks / boxes;
    return cost_shared(cpu, work * uneven, job->tasks) +
           cost_crossing(cpu, PRICE_SHARED_LINE, (double)job->totals_floats);
}
