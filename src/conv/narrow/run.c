/* Taking the boxes through the kernels. */
#include "base/memory.h"
#include "conv/narrow/narrow.h"

typedef struct {
    narrow_job job;
    const conv_call *call;
    const narrow_kernels *of_tensors, *of_floats;
    const void *source;
    void *result;
    const float *bias;
    side_steps source_steps, result_steps;
    bool stream;
    float *scratch;
} narrow_pass;

/* What a thread knows of the box that it is on. */
typedef struct {
    float *scratch;
    narrow_box box;
    box_steps steps;
    tiled_box tiled;
    swept_box swept;
    stage_copy source_copy, result_copy;
    int32_t channels[MOST_LANES];
    const void *staged_source;
    fetch_list upcoming;
} box_work;

static side_steps stage_steps(const lane_plan *l, const range along[SPATIAL_AXES])
{
    const int64_t row = range_size(along[AXIS_W]) * l->lanes,
                  plane = range_size(along[AXIS_H]) * row, all = range_size(along[AXIS_D]) * plane;
    return (side_steps){.channel = l->is_planar ? all : odd_lines(all),
                        .along = {plane, row, l->lanes}};
}

static stage_copy copy_of(const narrow_pass *pass, const side_steps *tensor,
                          const side_steps *stage, const range along[SPATIAL_AXES])
{
    strided_loop loops[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        loops[axis] =
            (strided_loop){range_size(along[axis]), tensor->along[axis], stage->along[axis]};
    join_two_loops(&loops[AXIS_H], &loops[AXIS_D]);
    /* Planes must keep their step of 1, even where a row is one pixel. */
    if (loops[AXIS_H].a == loops[AXIS_W].count * loops[AXIS_W].a) {
        loops[AXIS_W].count *= loops[AXIS_H].count;
        loops[AXIS_H] = ONCE;
    }
    return (stage_copy){.inner = loops[AXIS_W],
                        .middle = loops[AXIS_H],
                        .outer = loops[AXIS_D],
                        .channel_step = tensor->channel,
                        .lanes = used_lanes(&pass->job.lanes),
                        .stage_floats = stage->channel,
                        .stream = pass->stream};
}

static void describe_box(const narrow_pass *pass, box_work *w)
{
    const narrow_job *job = &pass->job;
    w->steps = (box_steps){pass->source_steps, pass->result_steps};
    if (job->stages_source) {
        w->steps.source = stage_steps(&job->lanes, w->box.sources);
        w->source_copy = copy_of(pass, &pass->source_steps, &w->steps.source, w->box.sources);
    }
    if (job->stages_result) {
        w->steps.result = stage_steps(&job->lanes, w->box.results);
        w->result_copy = copy_of(pass, &pass->result_steps, &w->steps.result, w->box.results);
        w->result_copy.stage = w->scratch + job->layout.result_stage;
    }
    if (job->sweeps)
        w->swept = swept_box_of(job, &w->box, &w->steps);
    else
        w->tiled = tiled_box_of(job, &w->box, &w->steps, w->scratch);
}

static void to_stage(const narrow_pass *pass, const stage_copy *copy)
{
    (pass->job.plan->task.layout == LAYOUT_NCHW ? pass->of_tensors->planes_to_stage
                                                : pass->of_tensors->pixels_to_stage)(copy);
}

/* `source` is the first sheet of the first of `count` vectors, at the box's first pixel. */
static void stage_source(const narrow_pass *pass, box_work *w, int64_t vector, int64_t count,
                         void *source)
{
    const conv_task *task = &pass->job.plan->task;
    const lane_plan *l = &pass->job.lanes;
    stage_copy *copy = &w->source_copy;
    if (!l->is_aligned) {
        find_source_channels(l, vector, w->channels);
        copy->channels = w->channels;
    }
    const bool at_once = l->is_aligned && task->layout == LAYOUT_NHWC;
    copy->vectors = at_once ? count * l->sheets : 1;
    for (int64_t sheet = 0; sheet < (at_once ? 1 : l->sheets); sheet++) {
        copy->tensor = value_at(task->type, source, sheet * l->turns * copy->channel_step);
        copy->stage = w->scratch + pass->job.layout.source_stage + sheet * copy->stage_floats;
        to_stage(pass, copy);
    }
}

static void from_stage(const narrow_pass *pass, stage_copy *copy)
{
    const conv_task *task = &pass->job.plan->task;
    if (task->layout == LAYOUT_NCHW) {
        (pass->job.lanes.is_planar ? pass->of_tensors->stream_planes
                                   : pass->of_tensors->planes_from_stage)(copy);
        return;
    }
    const int64_t bytes = value_bytes(task->type, copy->vectors * copy->lanes);
    copy->stream = pass->stream && ((intptr_t)copy->tensor | bytes) % float_bytes(LINE) == 0;
    pass->of_tensors->pixels_from_stage(copy);
}

static void run_kernels(const narrow_pass *pass, const box_work *w, const narrow_vector *v)
{
    const narrow_job *job = &pass->job;
    if (job->sweeps)
        (job->stages_source ? pass->of_floats : pass->of_tensors)
            ->sweep[job->gradient](&w->swept, v);
    else
        for (const tile_column *column = w->tiled.columns; column < w->tiled.columns_end; column++)
            column->kernel(&w->tiled, column, v);
}

/* `v` has the first of `count` vectors, in the tensors. */
static void run_bundle(const narrow_pass *pass, box_work *w, int64_t vector, int64_t count,
                       narrow_vector v)
{
    const narrow_job *job = &pass->job;
    const lane_plan *l = &job->lanes;
    if (job->stages_source) {
        /* The vectors of a wide group have the same sources. */
        if (!l->is_aligned || v.source != w->staged_source)
            stage_source(pass, w, vector, count, v.source);
        w->staged_source = v.source;
        v.source = w->scratch + job->layout.source_stage;
    }
    if (job->stages_result) {
        w->result_copy.tensor = v.result;
        w->result_copy.vectors = count;
        v.result = w->result_copy.stage;
        if (job->gradient)
            to_stage(pass, &w->result_copy);
    }
    for (int64_t i = 0; i < (job->sweeps ? count : 1); i++) {
        run_kernels(pass, w, &v);
        v.source = (float *)v.source + (job->stages_source ? w->steps.source.channel : l->lanes);
        v.result = (float *)v.result + (job->stages_result ? w->steps.result.channel : l->lanes);
        v.filters += l->vector_floats;
        v.bias = v.bias ? v.bias + l->lanes : NULL;
    }
    if (job->stages_result && !job->gradient)
        from_stage(pass, &w->result_copy);
}

/* `filters` are those of the box's first vector. */
static void run_box(const narrow_pass *pass, box_work *w, float *filters)
{
    const narrow_job *job = &pass->job;
    const conv_task *task = &job->plan->task;
    const lane_plan *l = &job->lanes;
    const narrow_box *box = &w->box;
    const int64_t source = box_offset(&pass->source_steps, box->image, box->sources),
                  result = box_offset(&pass->result_steps, box->image, box->results),
                  whole_end = min64(box->vectors.end, l->channels / l->lanes);
    narrow_vector v = {
        .relu = task->relu,
        .stream = pass->stream && !job->stages_result,
        .upcoming = w->upcoming.count > 0 ? &w->upcoming : NULL,
    };
    w->source_copy.upcoming = w->result_copy.upcoming = v.upcoming;
    w->staged_source = NULL;
    for (int64_t vector = box->vectors.first, count; vector < box->vectors.end; vector += count) {
        const int64_t first = first_channel(l, vector);
        v.count = count = clamp64(whole_end - vector, 1, job->bundle);
        v.filters = filters + (vector - box->vectors.first) * l->vector_floats;
        v.bias = pass->bias ? pass->bias + first : NULL;
        v.source = value_at(task->type, pass->source,
                            source + first_source_channel(l, vector) * pass->source_steps.channel);
        v.result = value_at(task->type, pass->result, result + first * pass->result_steps.channel);
        if (job->stages_source || job->stages_result)
            run_bundle(pass, w, vector, count, v);
        else
            run_kernels(pass, w, &v);
    }
}

/* A thread's way through the boxes [index, end), of which `next` is the first. */
typedef struct {
    int64_t index, end;
    narrow_box next;
    box_work work;
} box_walk;

static void run_next_box(const narrow_pass *pass, box_walk *walk, float *filters)
{
    box_work *w = &walk->work;
    const bool is_alike = memcmp(w->box.results, walk->next.results, sizeof w->box.results) == 0;
    w->box = walk->next;
    if (!is_alike)
        describe_box(pass, w);
    w->upcoming.count = 0;
    if (++walk->index < walk->end) {
        walk->next = box_at(&pass->job, walk->index);
        if (pass->job.fetches)
            w->upcoming = fetch_list_of(&pass->job, &w->box, &walk->next, pass->source,
                                        pass->stream ? NULL : pass->result, w->scratch);
    }
    run_box(pass, w, filters);
    parallel_poll();
}

/* These two take the walk up to box `end`, within one block. A thread packs its own filters, which
 * costs less than to hand them from core to core. */
static void correlate_share(const narrow_pass *pass, box_walk *walk, int64_t end)
{
    const narrow_job *job = &pass->job;
    const conv_task *task = &job->plan->task;
    const range vectors = walk->next.vectors, held = walk->work.box.vectors;
    float *filters = walk->work.scratch + job->layout.filters;
    if (task->packed_once || job->lanes.is_planar)
        filters = (float *)pass->call->packed + vectors.first * job->lanes.vector_floats;
    else if (held.end != vectors.end)
        move_filters(task, &job->lanes, pass->of_floats, vectors, (float *)pass->call->packed,
                     filters);
    while (walk->index < end)
        run_next_box(pass, walk, filters);
}

static void sum_share(const narrow_pass *pass, box_walk *walk, int64_t end, int64_t part)
{
    const narrow_job *job = &pass->job;
    const range vectors = walk->next.vectors;
    const int64_t floats = range_size(vectors) * job->lanes.vector_floats;
    float *band = walk->work.scratch + job->layout.band,
          *totals = job->parts == 1 ? walk->work.scratch + job->layout.filters
                                    : pass->scratch + part * job->packed_floats +
                                          vectors.first * job->lanes.vector_floats;
    for (float *sums = totals; walk->index < end; sums = band) {
        floats_zero(sums, floats);
        for (int64_t pixels = 0; pixels < band_pixels(job) && walk->index < end;) {
            pixels += ranges_pixels(walk->next.results);
            run_next_box(pass, walk, sums);
        }
        if (sums == band)
            job->plan->cpu.kernels->add(totals, band, totals, floats, false);
    }
    if (job->parts == 1)
        move_filters(&job->plan->task, &job->lanes, pass->of_floats, vectors, pass->call->dw,
                     totals);
}

static int64_t first_box_of_share(const narrow_job *job, int64_t share)
{
    return share / job->parts * job->block_boxes +
           share_range(share % job->parts, job->parts, job->block_boxes).first;
}

static void run_task(const void *shared, int64_t item, int thread)
{
    const narrow_pass *pass = shared;
    const narrow_job *job = &pass->job;
    const range shares = spread_range(item, job->tasks, job->blocks * job->parts);
    box_walk walk = {.index = first_box_of_share(job, shares.first),
                     .end = first_box_of_share(job, shares.end),
                     .work.scratch = pass->scratch + job->totals_floats + thread * job->layout.end};
    walk.next = box_at(job, walk.index);
    for (int64_t share = shares.first; share < shares.end; share++) {
        if (job->gradient)
            sum_share(pass, &walk, first_box_of_share(job, share + 1), share % job->parts);
        else
            correlate_share(pass, &walk, first_box_of_share(job, share + 1));
    }
    if (pass->stream)
        pass->of_floats->end_streaming();
}

/* Tasks for adding up the parts of a weight gradient. */
static int64_t finishing_tasks(const narrow_job *job)
{
    enum { TASK_FLOATS = 32768 };
    return min64(ceil_div(job->totals_floats, TASK_FLOATS), whole_vectors(&job->lanes));
}

static void finish_gradient(const void *shared, int64_t item, int thread)
{
    const narrow_pass *pass = shared;
    const narrow_job *job = &pass->job;
    const range vectors = block_vectors(&job->lanes, item, finishing_tasks(job));
    float *totals = pass->scratch + vectors.first * job->lanes.vector_floats;
    job->plan->cpu.kernels->sum_rows(totals + job->packed_floats, job->parts - 1,
                                     job->packed_floats, totals,
                                     range_size(vectors) * job->lanes.vector_floats, true);
    move_filters(&job->plan->task, &job->lanes, pass->of_floats, vectors, pass->call->dw, totals);
}

void narrow_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_task *task = &plan->task;
    narrow_pass pass = {.job = narrow_job_of(plan, call->n),
                        .call = call,
                        .of_tensors = narrow_kernels_for(plan->cpu.kernels, task->type),
                        .of_floats = narrow_kernels_for(plan->cpu.kernels, VALUES_FP32),
                        .source = call_source(task, call),
                        .source_steps = steps_of_side(source_side(task), task->layout),
                        .result_steps = steps_of_side(result_side(task), task->layout),
                        .scratch = scratch};
    const narrow_job *job = &pass.job;
    pass.result = job->gradient ? (float *)call->dy : call_result(task, call);
    pass.stream = narrow_may_stream(job) && ((job->lanes.is_planar && job->stages_result) ||
                                             (intptr_t)pass.result % float_bytes(LINE) == 0);
    /* A bias is read in whole vectors. */
    float few_biases[MOST_LANES] = {0};
    pass.bias = job->gradient ? NULL : call->bias;
    if (pass.bias && job->lanes.channels < job->lanes.lanes)
        pass.bias = memcpy(few_biases, pass.bias, (size_t)float_bytes(job->lanes.channels));
    parallel_for(plan->cpu.threads, job->tasks, run_task, &pass);
    if (job->gradient && job->parts > 1)
        parallel_for(plan->cpu.threads, finishing_tasks(job), finish_gradient, &pass);
}
