/* The cost of a narrow variant: its multiply-adds, its chores and its traffic. */
#include "conv/cost.h"

#include <math.h>

#include "conv/narrow/narrow.h"

static double mean_taps_along(const conv_task *task, int axis)
{
    const conv_axis *a = &task->geometry.axes[axis];
    int64_t terms = 0;
    for (int64_t tap = 0; tap < a->taps; tap++)
        terms += range_size(axis_outputs_of_tap(a, tap));
    return (double)terms / (double)results_along(task, axis);
}

/* How often memory gives each source. Along the first axis that is cut, the next box finds its halo
 * in cache. */
static double source_visits(const narrow_job *job)
{
    double visits = 1;
    bool is_cut = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const double read = (double)(job->cuts[axis] * job->source_box[axis]);
        visits *= is_cut ? fmax(read / (double)job->source.size[axis], 1) : 1;
        is_cut = is_cut || job->cuts[axis] > 1;
    }
    return visits;
}

/* The bytes of a box's results that follow each other in memory. */
static double run_bytes(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const bool channels_last = task->layout == LAYOUT_NHWC;
    const int64_t channels = job->largest_block * job->lanes.lanes;
    int64_t values = channels_last ? channels : 1;
    bool is_whole = !channels_last || job->blocks == 1;
    for (int axis = AXIS_W; axis >= 0 && is_whole; axis--) {
        values *= job->box[axis];
        is_whole = job->cuts[axis] == 1;
    }
    return (double)value_bytes(task->type, is_whole && !channels_last ? values * channels : values);
}

/* Memory is slower in short runs. A task's first box is not fetched ahead, and a result that is not
 * streamed is read before it is written. */
static double cost_memory(const narrow_job *job)
{
    const double sources = (double)(side_pixels(job->source) * job->source.channels);
    const double results = (double)(side_pixels(job->result) * job->result.channels);
    const double result_visits =
        job->fetches && !job->gradient && !narrow_may_stream(job) ? 1.8 : 1;
    const double visits =
        (source_visits(job) * sources + result_visits * results) / (sources + results);
    const double waited =
        job->fetches ? (double)job->tasks / (double)(job->blocks * job->block_boxes) : 0;
    return cost_tensors(job->plan, PRICE_FETCHED) * visits * (1 + 512 / run_bytes(job)) *
           (0.7 + waited);
}

/* A box, its filters and what is fetched beside them should fit in L2. Without fetching, only the
 * filters matter much. */
static double cost_overflow(const narrow_job *job)
{
    const double sources =
        (double)(box_pixels(job->source_box) * job->source.channels) / (double)job->result.channels;
    const double channels =
        (double)floats_holding(job->plan->task.type, job->largest_block * job->lanes.lanes);
    const double box = channels * (sources + (double)box_pixels(job->box));
    const double filters = (double)(job->largest_block * job->lanes.vector_floats);
    const double moved =
        (double)(job->blocks * job->block_boxes) * ((job->fetches ? 1 : 0.1) * box + filters);
    return cost_traffic(&job->plan->cpu, PRICE_SWEPT, moved,
                        (working_set){(job->fetches ? 3 : 1) * box + filters, 0});
}

static double all_chores(const narrow_job *job, const double mean_taps[SPATIAL_AXES])
{
    const lane_plan *l = &job->lanes;
    /* Boxes are not all of the largest size. */
    const double filled =
        (double)side_pixels(job->result) / (double)(box_pixels(job->box) * box_pixels(job->cuts));
    const int64_t table_rows = job->sweeps ? 0 : job->box[AXIS_D] * job->box[AXIS_H];
    const int64_t describing = 200 + table_rows * (15 + (l->broadcasts ? 2 * l->source_group : 0));
    return (double)(job->block_boxes * l->vectors) * narrow_box_chores(job, mean_taps) *
               (0.2 + 0.8 * filled) +
           (double)(job->blocks * job->block_boxes) * (double)describing +
           (double)(job->parts * l->vectors) * narrow_packing_chores(job);
}

/* The longest task over the mean one. */
static double unevenness(const narrow_job *job)
{
    const int64_t whole = whole_vectors(&job->lanes), boxes = job->blocks * job->block_boxes;
    if (job->parts > 1)
        return (double)round_up(boxes, job->tasks) / (double)boxes;
    const int64_t most_vectors = ceil_div(ceil_div(job->blocks, job->tasks) * whole, job->blocks);
    return (double)(most_vectors * job->tasks) / (double)whole;
}

double narrow_cycles(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const cpu_team *cpu = &job->plan->cpu;
    const lane_plan *l = &job->lanes;
    const double vectors =
        (double)(task->geometry.n * side_pixels(job->result) * l->vectors * l->lanes) /
        (double)cpu->kernels->lanes;
    double mean_taps[SPATIAL_AXES], multiplies = vectors * (double)l->source_group;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        mean_taps[axis] = mean_taps_along(task, axis);
        multiplies *= mean_taps[axis];
    }
    const double swaps = l->broadcasts ? 0 : vectors * (double)(l->turns - 1);
    const double work = price(cpu, PRICE_NARROW_MULTIPLY) * multiplies +
                        price(cpu, PRICE_NARROW_TURN) * swaps +
                        price(cpu, PRICE_NARROW_CHORE) * all_chores(job, mean_taps) +
                        cost_memory(job) + cost_overflow(job);
    return cost_shared(cpu, work * unevenness(job), job->tasks) +
           cost_crossing(cpu, PRICE_SHARED_LINE, (double)job->totals_floats);
}
