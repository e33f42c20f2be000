/* What follows from a variant's knobs: its boxes, its tasks and its scratch. */
#include "base/memory.h"
#include "conv/cost.h"
#include "conv/narrow/narrow.h"

int64_t sets_reached(value_type type, int64_t step)
{
    const int64_t line = float_bytes(LINE), way = L1_SETS * line;
    return way / max64(greatest_common_divisor(value_bytes(type, step), way), line);
}

bool narrow_has_large_result(const conv_task *task, const cpu_team *cpu)
{
    const tensor_side result = result_side(task);
    return task->pass != PLEAT_GRAD_WEIGHT &&
           value_bytes(task->type, task->geometry.n * side_pixels(result) * result.channels) >
               cache_bytes(cpu, CACHE_LEVELS - 1) / 4;
}

bool narrow_may_stream(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const int64_t pixels = side_pixels(job->result), channels = job->result.channels,
                  step = value_bytes(task->type, task->layout == LAYOUT_NCHW ? pixels : channels),
                  stored = value_bytes(task->type, job->lanes.lanes) *
                           (job->stages_result ? job->bundle : 1);
    const bool has_lines =
        job->lanes.is_planar
            ? job->stages_result || (job->tiles.style == TILE_PLANAR && has_strips_of_lines(job))
            : step % float_bytes(LINE) == 0 && stored >= float_bytes(LINE);
    return has_lines && narrow_has_large_result(task, &job->plan->cpu);
}

/* Whether tiles work in place on filters that need little of L1. */
static bool has_light_tiles(const narrow_job *job)
{
    return job->plan->variant.knobs[KNOB_KIND] == 0 && job->lanes.source_group == 1 &&
           job->lanes.taps <= (IS_SPREAD(job->tiles.style) ? 27 : 9);
}

/* Copies and tiles take whole cache lines, from enough sets of L1 to keep many misses in flight.
 * Light tiles gain from still longer runs of memory. */
static int64_t bundle_of(const narrow_job *job)
{
    enum { ENOUGH_SETS = 16, MOST_LINES = 8, PLANAR_PIXELS = 2048 };
    const conv_task *task = &job->plan->task;
    const lane_plan *l = &job->lanes;
    if (l->is_planar)
        return clamp64(PLANAR_PIXELS / box_pixels(job->box), 1, job->largest_block);
    if (task->layout != LAYOUT_NHWC || job->plan->variant.knobs[KNOB_KIND] == NARROW_SWEEPS ||
        l->source_group != l->turns || l->result_group != l->turns)
        return 1;
    const int64_t line_vectors = float_bytes(LINE) / value_bytes(task->type, l->lanes);
    if (has_light_tiles(job))
        return even_block(job->largest_block, (MOST_LINES + 1) * line_vectors);
    const int64_t lines =
        clamp64(ENOUGH_SETS / sets_reached(task->type, l->channels), 1, MOST_LINES);
    return min64(lines * line_vectors, job->largest_block);
}

static int64_t tensor_bytes(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    return value_bytes(task->type, g->n * (geometry_x_size(g) + geometry_y_size(g)));
}

/* While the tensors are in the last level of cache, the processor's own prefetching is faster. It
 * keeps up longest with light tiles on long pixels. */
static bool is_worth_fetching(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const int64_t share = task->training                                       ? 8
                          : has_light_tiles(job) && g->c >= 16 * (int64_t)LINE ? 1
                                                                               : 2;
    return tensor_bytes(task) > cache_bytes(&job->plan->cpu, CACHE_LEVELS - 1) / share;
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
    const bool planar = lanes->is_planar;
    const int64_t *box = job->box, filters = job->largest_block * lanes->vector_floats,
                  strips = planar ? ceil_div(box[AXIS_W], strip_lanes(job)) : 0,
                  rows = job->sweeps ? 0 : box[AXIS_D] * (planar ? strips : box[AXIS_H]),
                  lines = (lanes->broadcasts ? lanes->source_group : lanes->sheets) *
                          g->planes.taps * (planar ? g->cols.taps : g->rows.taps),
                  columns = job->sweeps ? 0 : box[planar ? AXIS_H : AXIS_W] + 1,
                  source_stages = job->stages_source ? job->bundle * lanes->sheets : 0,
                  result_stages = job->stages_result ? job->bundle : 0;
    thread_layout l = {0};
    l.filters = reserve(&l, job->plan->task.packed_once ? 0 : filters, sizeof(float));
    l.band = reserve(&l, job->gradient ? filters : 0, sizeof(float));
    l.source_stage = reserve(
        &l, source_stages * odd_lines(box_pixels(job->source_box) * lanes->lanes), sizeof(float));
    l.result_stage =
        reserve(&l, result_stages * odd_lines(box_pixels(box) * lanes->lanes), sizeof(float));
    l.rows = reserve(&l, rows, sizeof(result_row));
    l.lines = reserve(&l, rows * lines, sizeof(tap_line));
    l.columns = reserve(&l, columns, sizeof(tile_column));
    l.runs =
        reserve(&l, min64(job->pattern.phases, columns) * g->cols.taps + columns, sizeof(tap_run));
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

/* Work that fits in L2 stays on one core from run to run. Longer work is cut finer than the threads
 * need, as far as that leaves few boxes, those that begin a task, unfetched. */
static void share_out(narrow_job *job, int64_t n)
{
    enum { TASK_BOXES = 24, MOST_TASKS_EACH = 4, PART_PIXELS = 1 << 21 };
    const cpu_team *cpu = &job->plan->cpu;
    const int64_t in_all = job->fetches
                               ? job->blocks * job->block_boxes / TASK_BOXES
                               : tensor_bytes(&job->plan->task) / (2 * cache_bytes(cpu, 1)),
                  each = clamp64(in_all / cpu->workers, 1, MOST_TASKS_EACH);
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
                      .lanes = lane_plan_of(task, plan->cpu.kernels->lanes, kind & NARROW_PLANAR),
                      .source = source_side(task),
                      .result = result_side(task),
                      .gradient = task->pass == PLEAT_GRAD_WEIGHT,
                      .sweeps = kind & NARROW_SWEEPS,
                      .stages_source = kind & NARROW_STAGES_SOURCE,
                      .stages_result = kind & NARROW_STAGES_RESULT};
    const conv_geometry *g = &task->geometry;
    cut_into_boxes(&job, g->n);
    job.pattern = row_pattern_of(task, job.box[AXIS_W]);
    if (!job.sweeps)
        job.tiles = tile_set_of(&job);
    job.bundle = bundle_of(&job);
    job.fetches = is_worth_fetching(&job);
    share_out(&job, g->n);
    job.packed_floats = round_up(job.lanes.vectors * job.lanes.vector_floats, LINE);
    job.totals_floats = job.gradient && job.parts > 1 ? job.parts * job.packed_floats : 0;
    job.layout = layout_of(&job);
    /* A smaller batch has the same parts as the plan's, as far as its boxes go. */
    job.block_boxes = n * box_pixels(job.cuts);
    job.parts = min64(job.parts, job.block_boxes);
    job.tasks = min64(job.tasks, job.blocks * job.parts);
    return job;
}
