/* Moving a box of tiles between a tensor and its points. A row of pixels is staged and transformed
 * along W while it is in L1. The other axes follow in place. */
#include "base/memory.h"
#include "conv/phases/phases.h"

static line_function *function_of(const line_transform *transform, staging_step step)
{
    return step == STAGE_SOURCES     ? transform->data
           : step == STAGE_GRADIENTS ? transform->evaluate
                                     : transform->interpolate;
}

/* The axes before this one hold pixels, and those after it points. */
static void transform_axis(const phases_job *job, staging_step step, const point_array *array,
                           int axis)
{
    const int64_t *points = array->points,
                  strides[] = {points[AXIS_H] * points[AXIS_W], points[AXIS_W], 1};
    const line_pass pass = {.pixels = array->pixels[axis],
                            .floats = array->floats,
                            .runs = strides[axis],
                            .pixel = strides[axis] * array->stride,
                            .point = strides[axis] * array->stride,
                            .pixel_run = array->stride,
                            .point_run = array->stride,
                            .turns = job->turns};
    line_function *transform = function_of(job->p.axes[axis].transform, step);
    for (int64_t d = 0; d < (axis > AXIS_D ? array->pixels[AXIS_D] : 1); d++) {
        for (int64_t h = 0; h < (axis > AXIS_H ? array->pixels[AXIS_H] : 1); h++) {
            float *at = array->start + (d * strides[AXIS_D] + h * strides[AXIS_H]) * array->stride;
            transform(&pass, at, at);
        }
    }
}

void transform_array(const phases_job *job, staging_step step, const point_array *array)
{
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const int axis = step == UNSTAGE_RESULTS ? i : AXIS_W - i;
        if (array->points[axis] > 1 && (axis != AXIS_W || array->with_w))
            transform_axis(job, step, array, axis);
    }
}

typedef struct {
    const phases_job *job;
    staging_step step;
    const staged_side *side;
    const tile_box *box;
    int64_t block;
    const void *tensor;
    int thread; /* whose block it is */
    /* The work comes in *stretches* of at most row_slots slots along W. */
    int64_t slots, stretches[BOX_AXES], tasks;
} move_job;

/* What one copy takes of a row of the tensor. Late phases need a second one. */
typedef struct {
    staged_row row;
    int64_t first_value, first_staged;
    int64_t start;         /* the position of the first staged pixel */
    range periods, phases; /* of the first pixel inside, and of the one after the last */
} row_copy;

/* A stretch along W, in one sub-image. */
typedef struct {
    int64_t image_value, origins[SPATIAL_AXES];
    int64_t slots, pixels; /* pixels: staged */
    range covered;         /* the staged pixels that have all their phases */
    int copy_count;
    row_copy copies[2];
} slot_stretch;

static row_copy copy_of(const move_job *move, slot_stretch *s, int64_t start, int64_t first_phase)
{
    const phases_job *job = move->job;
    const staged_side *side = move->side;
    const side_axis *a = &side->axes[AXIS_W];
    const int64_t spacing = job->p.axes[AXIS_W].spacing, all = s->pixels * a->stride,
                  first = min64(ceil_div(max64(-start, 0), spacing), all),
                  end = clamp64(ceil_div(max64(a->extent - start, 0), spacing), first, all);
    s->covered.first = max64(s->covered.first, ceil_div(first, a->stride));
    s->covered.end = min64(s->covered.end, end / a->stride);
    return (row_copy){{.pixels = end - first,
                       .channels = side->by_plane ? 1 : side->channels,
                       .pixel = spacing * side->tensor.along[AXIS_W],
                       .channel = side->by_plane ? 1 : side->tensor.channel,
                       .phase = first % a->stride,
                       .period = a->stride,
                       .major = side->slot[AXIS_W],
                       .minor = side->by_plane ? 1 : side->phase,
                       .ahead = side->ahead,
                       .bias = job->call->bias,
                       .relu = job->plan->task.relu,
                       .stream = job->stream},
                      (start + first * spacing) * side->tensor.along[AXIS_W],
                      first / a->stride * side->slot[AXIS_W] + first_phase * side->phase,
                      start,
                      {first / a->stride, end / a->stride},
                      {first % a->stride, end % a->stride}};
}

static slot_stretch stretch_at(const move_job *move, int64_t image, int64_t index)
{
    const phasing *p = &move->job->p;
    const staged_side *side = move->side;
    const range slots = block_range(index, side->row_slots, move->slots);
    slot_stretch s = {.slots = range_size(slots)};
    image += move->box->along[AXIS_IMAGES].first;
    for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
        const side_axis *a = &side->axes[axis];
        const phased_axis *cut = &p->axes[axis];
        const int64_t slot =
            move->box->along[axis].first * a->advance + (axis == AXIS_W ? slots.first : 0);
        s.origins[axis] = slot * cut->step * a->stride * cut->spacing + a->origin;
        if (cut->sub_images > 1) {
            s.origins[axis] += image % cut->sub_images;
            image /= cut->sub_images;
        }
    }
    const side_axis *across = &side->axes[AXIS_W];
    s.image_value = image * side->tensor.image;
    s.covered.end = s.pixels = (s.slots - 1) * p->axes[AXIS_W].step + across->span;
    s.copy_count = across->phases > across->stride ? 2 : 1;
    for (int i = 0; i < s.copy_count; i++)
        s.copies[i] = copy_of(move, &s, s.origins[AXIS_W] + i, i);
    return s;
}

/* The tensor's position of the first phase of a staged plane or row. */
static int64_t position_of(const move_job *move, const slot_stretch *s, int axis, int64_t pixel)
{
    return s->origins[axis] +
           pixel * move->side->axes[axis].stride * move->job->p.axes[axis].spacing;
}

static range phases_inside(const side_axis *a, int64_t position)
{
    return (range){clamp64(-position, 0, a->phases), clamp64(a->extent - position, 0, a->phases)};
}

static void clear_padding(const move_job *move, const slot_stretch *s, bool has_all_rows,
                          float *row)
{
    const staged_side *side = move->side;
    const int64_t pixel = side->slot[AXIS_W];
    /* Dots also multiply the lanes after the last channel. */
    const bool has_gaps = !has_all_rows || (move->job->p.dots && side->phase > side->channels);
    if (!has_gaps && range_size(s->covered) == s->pixels)
        return;
    if (has_gaps || side->by_plane || range_size(s->covered) <= 0) {
        floats_zero(row, side->by_plane ? side->slot[AXIS_H] : s->pixels * pixel);
        return;
    }
    floats_zero(row, s->covered.first * pixel);
    floats_zero(row + s->covered.end * pixel, (s->pixels - s->covered.end) * pixel);
}

/* A phase of the stride after another. */
static void stage_deferred(const phases_job *job, const staged_row *row, int64_t first_value,
                           float *staged)
{
    const int64_t channels = job->p.source.channels, step = row->pixel / channels;
    for (int64_t i = 0; i < min64(row->period, row->pixels); i++) {
        const int64_t place = row->phase + i;
        const strided_loop run = {ceil_div(row->pixels - i, row->period), row->period * step,
                                  row->major};
        raise_source_peak(job->call->deferred,
                          make_pixels(job->plan, job->call->deferred,
                                      first_value / channels + i * step, run,
                                      staged + place / row->period * row->major +
                                          place % row->period * row->minor));
    }
}

static void copy_phase(const move_job *move, const slot_stretch *s, int64_t first_value,
                       float *staged)
{
    const staged_side *side = move->side;
    const phases_kernels *kernels = move->job->kernels;
    const conv_call *call = move->job->call;
    for (const row_copy *copy = s->copies; copy < s->copies + s->copy_count; copy++) {
        for (int64_t c = 0; copy->row.pixels > 0 && c < side->channels; c += copy->row.channels) {
            void *values = value_at(move->job->plan->task.type, move->tensor,
                                    first_value + copy->first_value + c * side->tensor.channel);
            if (move->step == UNSTAGE_RESULTS && call->moments)
                gather_pixels(move->job->plan, call, move->block, staged + copy->first_staged,
                              (strided_loop){copy->row.pixels, copy->row.pixel, copy->row.major},
                              values, copy->row.stream);
            else if (move->step == STAGE_SOURCES && still_deferred(call))
                stage_deferred(move->job, &copy->row, first_value + copy->first_value,
                               staged + copy->first_staged);
            else if (move->step == UNSTAGE_RESULTS)
                kernels->unstage(&copy->row, staged + copy->first_staged, values);
            else
                kernels->stage(&copy->row, values, staged + copy->first_staged + c * side->channel);
        }
    }
}

/* Transforms the phases of one row of the tensor, or zeros if it is not `inside`. */
static void transform_unstaged(const move_job *move, const slot_stretch *s, line_pass pass,
                               bool inside, int64_t first_value, float *points)
{
    const phases_job *job = move->job;
    const staged_side *side = move->side;
    const phased_axis *across = &job->p.axes[AXIS_W];
    const int64_t stride = side->axes[AXIS_W].stride,
                  apart = across->spacing * side->tensor.along[AXIS_W];
    const bool back = move->step == UNSTAGE_RESULTS;
    pass.floats = side->channels;
    pass.pixel = stride * apart;
    pass.step = across->step;
    pass.pixel_run = pass.step * pass.pixel;
    pass.bias = back ? job->call->bias : NULL;
    pass.relu = back && job->plan->task.relu;
    pass.stream = job->stream;
    pass.ahead = job->stream && back ? 0 : side->ahead;
    for (const row_copy *copy = s->copies; copy < s->copies + s->copy_count; copy++) {
        float *pixels =
            (float *)move->tensor + first_value + copy->start * side->tensor.along[AXIS_W];
        for (int64_t phase = 0; phase < stride; phase++, pixels += apart, points += side->phase) {
            if (inside)
                pass.inside = (range){copy->periods.first + (phase < copy->phases.first),
                                      copy->periods.end + (phase < copy->phases.end)};
            if (!back)
                function_of(across->transform, move->step)(&pass, pixels, points);
            else if (inside)
                across->transform->interpolate(&pass, points, pixels);
        }
    }
}

/* Moves the staged row whose first phase is at this plane and row of the tensor. */
static void move_row(const move_job *move, const slot_stretch *s, int64_t plane, int64_t row,
                     float *points, float *room)
{
    const staged_side *side = move->side;
    const side_axis *axes = side->axes;
    const phased_axis *across = &move->job->p.axes[AXIS_W];
    const range planes = phases_inside(&axes[AXIS_D], plane),
                rows = phases_inside(&axes[AXIS_H], row);
    const int64_t inside = range_size(planes) * range_size(rows), pixel = side->slot[AXIS_W];
    const bool back = move->step == UNSTAGE_RESULTS;
    const line_pass pass = {.pixels = axes[AXIS_W].span,
                            .floats = side_phases(side) * side->phase,
                            .runs = s->slots,
                            .pixel = pixel,
                            .point = side->point,
                            .pixel_run = across->step * pixel,
                            .point_run = pixel,
                            .turns = move->job->turns};
    const bool unstaged = across->transform && side->unstaged,
               in_room = across->transform && !unstaged;
    float *staged = in_room ? room : points;
    if (!back && !unstaged)
        clear_padding(move, s, inside == axes[AXIS_D].phases * axes[AXIS_H].phases, staged);
    if (back && in_room && inside > 0)
        across->transform->interpolate(&pass, points, staged);
    float *phase = staged;
    for (int64_t d = 0; d < axes[AXIS_D].phases; d++) {
        for (int64_t h = 0; h < axes[AXIS_H].phases;
             h++, phase += axes[AXIS_W].phases * side->phase) {
            const bool exists =
                d >= planes.first && d < planes.end && h >= rows.first && h < rows.end;
            const int64_t first = exists
                                      ? s->image_value + (plane + d) * side->tensor.along[AXIS_D] +
                                            (row + h) * side->tensor.along[AXIS_H]
                                      : 0;
            if (unstaged)
                transform_unstaged(move, s, pass, exists, first, phase);
            else if (exists)
                copy_phase(move, s, first, phase);
        }
    }
    if (!back && in_room)
        function_of(across->transform, move->step)(&pass, staged, points);
}

static void move_stretch(const move_job *move, const slot_stretch *s, const int64_t at[BOX_AXES],
                         const workbench *bench)
{
    const staged_side *side = move->side;
    const phased_axis *cuts = move->job->p.axes;
    point_array array = {.start = move->step == STAGE_SOURCES ? bench->sources : bench->results,
                         .stride = side->point,
                         .floats = cuts[AXIS_W].transform ? s->slots * side->slot[AXIS_W]
                                                          : side->slot[AXIS_H],
                         .pixels = {side->axes[AXIS_D].span, side->axes[AXIS_H].span},
                         .points = {cuts[AXIS_D].points, cuts[AXIS_H].points, cuts[AXIS_W].points}};
    for (int axis = 0; axis < BOX_AXES; axis++)
        array.start += at[axis] * side->slot[axis] * (axis == AXIS_W ? side->row_slots : 1);
    if (move->step == UNSTAGE_RESULTS)
        transform_array(move->job, move->step, &array);
    for (int64_t d = 0; d < array.pixels[AXIS_D]; d++)
        for (int64_t h = 0; h < array.pixels[AXIS_H]; h++)
            move_row(move, s, position_of(move, s, AXIS_D, at[AXIS_D] * cuts[AXIS_D].step + d),
                     position_of(move, s, AXIS_H, at[AXIS_H] * cuts[AXIS_H].step + h),
                     array.start +
                         (d * array.points[AXIS_H] + h) * array.points[AXIS_W] * side->point,
                     bench->row);
    if (move->step != UNSTAGE_RESULTS)
        transform_array(move->job, move->step, &array);
}

static void move_stretches(const void *shared, int64_t task, int thread)
{
    /* The rows of one stretch come together, as they share its arithmetic. */
    static const int order[BOX_AXES] = {AXIS_H, AXIS_D, AXIS_W, AXIS_IMAGES};
    const move_job *move = shared;
    const workbench bench = phases_workbench(move->job, move->thread + thread);
    const range own = share_range(task, move->tasks, box_tiles(move->stretches));
    int64_t at[BOX_AXES] = {0};
    for (int64_t i = 0, rest = own.first; rest > 0; rest /= move->stretches[order[i++]])
        at[order[i]] = rest % move->stretches[order[i]];
    for (int64_t index = own.first; index < own.end;) {
        const slot_stretch s = stretch_at(move, at[AXIS_IMAGES], at[AXIS_W]);
        do {
            move_stretch(move, &s, at, &bench);
            for (int i = 0; i < BOX_AXES && ++at[order[i]] == move->stretches[order[i]]; i++)
                at[order[i]] = 0;
        } while (++index < own.end && at[AXIS_H] + at[AXIS_D] > 0);
    }
    if (move->job->stream && move->job->p.swept)
        move->job->kernels->end_stream();
}

void move_tile_box(const phases_job *job, staging_step step, const tile_box *box, int64_t block,
                   const void *tensor, int thread)
{
    const staged_side *side = step == STAGE_SOURCES ? &job->p.source : &job->p.result;
    move_job move = {job, step, side, box, block, tensor, thread, .tasks = 1};
    move.stretches[AXIS_IMAGES] = range_size(box->along[AXIS_IMAGES]);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        move.stretches[axis] = slots_for(&side->axes[axis], range_size(box->along[axis]));
    move.slots = move.stretches[AXIS_W];
    move.stretches[AXIS_W] = ceil_div(move.slots, side->row_slots);
    if (job->p.swept) {
        move.tasks = min64(box_tiles(move.stretches), (int64_t)8 * job->plan->cpu.threads);
        parallel_for(job->plan->cpu.threads, move.tasks, move_stretches, &move);
    } else {
        move_stretches(&move, 0, 0);
    }
}
