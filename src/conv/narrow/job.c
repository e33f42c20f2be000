/* What follows from a variant's knobs: its boxes, its tasks and its scratch. */
#include "conv/narrow/narrow.h"

int64_t narrow_cache_bytes(const cpu_team *cpu, int level)
{
    static const cache_sizes usual = {{32 * KIB, MIB, 32 * MIB}};
    return cpu->caches.bytes[level] > 0 ? cpu->caches.bytes[level] : usual.bytes[level];
}

bool narrow_can_sweep(const conv_task *task, const lane_plan *l)
{
    const conv_geometry *g = &task->geometry;
    const int64_t stride = g->cols.stride;
    bool can = l->source_group == 1 && l->taps == 9 && g->planes.stride == 1 &&
               g->planes.pad == 0 && g->planes.in == g->planes.out &&
               stride <= (is_grad_input(task) ? 1 : 2) && results_along(task, AXIS_W) > 1;
    for (int axis = AXIS_H; axis <= AXIS_W; axis++) {
        const conv_axis *a = &g->axes[axis];
        const int64_t first = is_grad_input(task) ? a->pad - 2 : -a->pad,
                      last = first + (results_along(task, axis) - 1) * stride + 2;
        can = can && a->taps == 3 && a->dilation == 1 && a->stride == stride && first >= -1 &&
              last <= sources_along(task, axis);
    }
    return can;
}

row_pattern row_pattern_of(const conv_task *task, int64_t box_cols)
{
    /* Narrower phases gain less from runs than they lose to small tiles. */
    enum { LEAST_PHASE_COLS = 4 };
    const conv_axis *a = &task->geometry.cols;
    const int64_t common = greatest_common_divisor(a->stride, a->dilation),
                  by_stride = is_grad_input(task) ? a->stride : 1,
                  by_dilation = a->dilation / common;
    const bool has_runs =
        by_dilation == 1 || (a->taps > 1 && box_cols / by_stride / by_dilation >= LEAST_PHASE_COLS);
    const int64_t spread = has_runs ? by_dilation : 1;
    return (row_pattern){by_stride * spread, is_grad_input(task) ? spread : spread * a->stride,
                         (is_grad_input(task) ? -a->stride : a->stride) / common, has_runs};
}

/* Sets aside room for `count` items, and returns where it starts. */
static int64_t reserve(thread_layout *l, int64_t count, size_t item_bytes)
{
    const int64_t start = l->end;
    l->end += round_up(ceil_div(count * (int64_t)item_bytes, sizeof(float)), LINE);
    return start;
}

static thread_layout layout_of(const narrow_job *job)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const lane_plan *lanes = &job->lanes;
    const size_t vector = (size_t)lanes->lanes * sizeof(float);
    const int64_t filters = job->largest_block * lanes->vector_floats,
                  rows = job->sweeps ? 0 : job->box[AXIS_D] * job->box[AXIS_H],
                  phases = job->sweeps ? 0 : min64(job->pattern.phases, job->box[AXIS_W]);
    thread_layout l = {0};
    l.filters = reserve(&l, job->plan->task.packed_once ? 0 : filters, sizeof(float));
    l.band = reserve(&l, job->gradient ? filters : 0, sizeof(float));
    l.source_stage =
        reserve(&l, job->stages_source ? lanes->sheets * box_pixels(job->source_box) : 0, vector);
    l.result_stage = reserve(&l, job->stages_result ? box_pixels(job->box) : 0, vector);
    l.rows = reserve(&l, rows, sizeof(result_row));
    l.lines = reserve(&l, rows * g->planes.taps * g->rows.taps, sizeof(tap_line));
    l.phases = reserve(&l, phases, sizeof(result_phase));
    l.runs = reserve(&l, phases * lanes->sheets * g->cols.taps, sizeof(tap_run));
    l.chunks = reserve(&l, job->fetches ? MOST_FETCHED_CHUNKS : 0, sizeof(void *));
    return l;
}

static void cut_into_boxes(narrow_job *job, int64_t n)
{
    const conv_task *task = &job->plan->task;
    const int64_t *knobs = job->plan->variant.knobs;
    const int64_t wanted[SPATIAL_AXES] = {knobs[KNOB_BOX_PLANES], knobs[KNOB_BOX_ROWS],
                                          knobs[KNOB_BOX_COLS]};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const conv_axis *a = &task->geometry.axes[axis];
        job->cuts[axis] = ceil_div(job->result.size[axis], wanted[axis]);
        job->box[axis] = ceil_div(job->result.size[axis], job->cuts[axis]);
        const int64_t spanned = is_grad_input(task)
                                    ? (job->box[axis] + axis_reach(a) - 2) / a->stride + 1
                                    : (job->box[axis] - 1) * a->stride + axis_reach(a);
        job->source_box[axis] = min64(spanned, job->source.size[axis]);
    }
    const int64_t whole = whole_vectors(&job->lanes);
    job->blocks = ceil_div(whole, knobs[KNOB_BLOCK_VECTORS]);
    job->largest_block = ceil_div(whole, job->blocks) + job->lanes.vectors - whole;
    job->block_boxes = n * box_pixels(job->cuts);
}

/* Every task starts with a box that nothing has fetched, so only long work is cut finer than the
 * threads need. */
static void share_out(narrow_job *job, int64_t n)
{
    enum { TASK_BOXES = 24, MOST_TASKS_EACH = 4, PART_PIXELS = 1 << 21 };
    const cpu_team *cpu = &job->plan->cpu;
    const int64_t each =
        clamp64(job->blocks * job->block_boxes / cpu->workers / TASK_BOXES, 1, MOST_TASKS_EACH);
    const int64_t wanted = each * cpu->workers;
    job->parts =
        job->blocks >= 4 * wanted ? 1 : wanted / greatest_common_divisor(wanted, job->blocks);
    if (job->gradient)
        job->parts = max64(job->parts, n * side_pixels(job->result) / PART_PIXELS);
    job->parts = min64(job->parts, job->block_boxes);
    job->tasks = min64(each * cpu->threads, job->blocks * job->parts);
}

narrow_job narrow_job_of(const conv_plan *plan, int64_t n)
{
    const conv_task *task = &plan->task;
    const int64_t kind = plan->variant.knobs[KNOB_KIND];
    narrow_job job = {.plan = plan,
                      .lanes = lane_plan_of(task, plan->cpu.kernels->lanes),
                      .source = source_side(task),
                      .result = result_side(task),
                      .gradient = task->pass == PLEAT_GRAD_WEIGHT,
                      .sweeps = kind & NARROW_SWEEPS,
                      .stages_source = kind & NARROW_STAGES};
    job.stages_result =
        job.stages_source && (task->layout == LAYOUT_NCHW || task->type != VALUES_FP32 ||
                              job.lanes.channels < job.lanes.lanes);
    const conv_geometry *g = &task->geometry;
    job.fetches = value_bytes(task->type, g->n * (geometry_x_size(g) + geometry_y_size(g))) >
                  plan->cpu.threads * narrow_cache_bytes(&plan->cpu, 1) * 3 / 4;
    /* A smaller batch has the same parts as the plan's, as far as its boxes go. */
    cut_into_boxes(&job, g->n);
    share_out(&job, g->n);
    job.packed_floats = round_up(job.lanes.vectors * job.lanes.vector_floats, LINE);
    job.totals_floats = job.gradient && job.parts > 1 ? job.parts * job.packed_floats : 0;
    job.block_boxes = n * box_pixels(job.cuts);
    job.parts = min64(job.parts, job.block_boxes);
    job.tasks = min64(job.tasks, job.blocks * job.parts);
    job.pattern = row_pattern_of(task, job.box[AXIS_W]);
    job.layout = layout_of(&job);
    return job;
}
