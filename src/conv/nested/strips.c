/* Moving strips between tensors and blocks. NCHW is transposed into the block, or out of it, and
 * the transform then works in place. */
#include "base/memory.h"
#include "conv/ending.h"
#include "conv/nested/nested.h"

strip_place place_of_strip(const nesting *n, bool source, int64_t strip)
{
    const strip_layout *s = source ? &n->source : &n->result;
    const int64_t row = strip / n->segments, plane = row / n->axes[AXIS_H].count;
    strip_place p = {
        .image = plane / n->axes[AXIS_D].count,
        .tile = {plane % n->axes[AXIS_D].count, row % n->axes[AXIS_H].count, strip % n->segments}};
    const tile_axis whole_row = {.size = s->columns,
                                 .step = n->result.columns,
                                 .stride = 1,
                                 .dilation = 1,
                                 .pad = n->axes[AXIS_W].pad};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        p.real[axis] = tile_positions(axis == AXIS_W ? &whole_row : &n->axes[axis], source,
                                      p.tile[axis], 0, s->side.size[axis], &p.first[axis]);
    return p;
}

int64_t strip_offset(const nesting *n, bool source, const strip_place *p, int64_t channel)
{
    const side_steps *steps = source ? &n->source.steps : &n->result.steps;
    int64_t offset = p->image * steps->image + channel * steps->channel;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        offset += p->first[axis] * steps->along[axis];
    return offset;
}

static const float *tensor_in_role(const nesting *n, const conv_call *call, transform_role role)
{
    const conv_task *task = &n->plan->task;
    return role == OF_DATA     ? call_source(task, call)
           : role == TO_OUTPUT ? call_result(task, call)
           : does_both(n)      ? call->x
                               : call->dy;
}

/* NULL unless that tensor is x or dx, and is joined. */
static const conv_join *join_in_role(const nesting *n, const conv_call *call, transform_role role)
{
    return (role == OF_DATA) != is_grad_input(&n->plan->task) ? call->join : NULL;
}

/* At every outer point. */
static void clear_columns(const nesting *n, const strip_layout *s, int64_t parts, float *strip,
                          range columns)
{
    const axis_view nothing = {.channels = range_size(columns) * s->part,
                               .inner = {parts, 0, s->part_floats},
                               .outer = ONCE,
                               .point = s->point,
                               .size = n->points};
    if (nothing.channels > 0)
        n->clear(&nothing, strip, strip + columns.first * s->part);
}

/* `in_tensor` describes NCHW, and `in_block` the same pixels with their channels last. */
static void transpose_rows(const nesting *n, const strip_layout *s, const outer_view *in_tensor,
                           const outer_view *in_block, bool back, float *tensor, float *block)
{
    const kernel_table *kernels = n->plan->cpu.kernels;
    const int64_t rows = range_size(in_tensor->real[AXIS_H]), columns = in_tensor->columns.count;
    /* Rows that follow each other fill the vectors better together. */
    const int64_t together = in_tensor->pixel[AXIS_H] == columns ? rows : 1;
    const transposition t = {.rows = in_tensor->channels,
                             .cols = together * columns,
                             .row_stride = s->steps.channel,
                             .period = columns,
                             .major = in_block->pixel[AXIS_H],
                             .minor = s->part};
    for (int64_t i = 0; i < range_size(in_tensor->real[AXIS_D]); i++) {
        for (int64_t j = 0; j < rows; j += together) {
            float *matrix = tensor + i * in_tensor->pixel[AXIS_D] + j * in_tensor->pixel[AXIS_H],
                  *lines = block + i * in_block->pixel[AXIS_D] + j * in_block->pixel[AXIS_H];
            if (back)
                kernels->from_lines(&t, lines, matrix);
            else
                kernels->to_lines(&t, matrix, lines);
        }
    }
}

static void move_channels_first(const nesting *n, transform_role role, const strip_layout *s,
                                const outer_view *view, float *pixels, float *points)
{
    outer_view in_block = *view;
    in_block.pixel[AXIS_D] = n->axes[AXIS_H].size * s->point;
    in_block.pixel[AXIS_H] = s->point;
    in_block.columns.a = s->part;
    in_block.parts = ONCE;
    for (int64_t i = 0; i < view->parts.count;
         i++, pixels += view->parts.a, points += view->parts.b) {
        float *staged = points + view->real[AXIS_D].first * in_block.pixel[AXIS_D] +
                        view->real[AXIS_H].first * in_block.pixel[AXIS_H];
        if (role != TO_OUTPUT)
            transpose_rows(n, s, view, &in_block, false, pixels, staged);
        transform_outer(n, role, &in_block, staged, points);
        if (role == TO_OUTPUT)
            transpose_rows(n, s, view, &in_block, true, pixels, staged);
    }
}

static void end_strip(const nesting *n, const conv_call *call, const outer_view *view,
                      float *results)
{
    for (int64_t i = 0; i < range_size(view->real[AXIS_D]); i++)
        for (int64_t j = 0; j < range_size(view->real[AXIS_H]); j++)
            end_pixels(n->plan, call, results + i * view->pixel[AXIS_D] + j * view->pixel[AXIS_H],
                       view->columns.count, view->channels);
}

/* The parts must be equally wide. Returns their peak, if they are of a deferred source. */
static float move_strip(const nesting *n, const strip_move *move, int64_t strip, range parts)
{
    const conv_task *task = &n->plan->task;
    const bool source = move->role == OF_DATA, back = move->role == TO_OUTPUT;
    const strip_layout *s = source ? &n->source : &n->result;
    const strip_place p = place_of_strip(n, source, strip);
    const range channels = block_range(parts.first, s->part, s->channels), columns = p.real[AXIS_W];
    const int64_t channel = move->group * s->channels + channels.first;
    const int64_t offset = strip_offset(n, source, &p, channel);
    const conv_join *join = join_in_role(n, move->call, move->role);
    const void *pixels =
        join ? NULL : value_at(task->type, tensor_in_role(n, move->call, move->role), offset);
    float *points = move->points + (parts.first - move->parts.first) * s->part_floats +
                    (strip - move->strips.first) * s->columns * s->part;
    const bool aligned = (uintptr_t)(back ? pixels : points) % (LINE * sizeof(float)) == 0;
    const outer_view view = {
        .real = {p.real[AXIS_D], p.real[AXIS_H]},
        .pixel = {s->steps.along[AXIS_D] * n->axes[AXIS_D].dilation,
                  s->steps.along[AXIS_H] * n->axes[AXIS_H].dilation},
        .columns = {range_size(columns), s->steps.along[AXIS_W], s->part},
        .parts = {range_size(parts), s->part * s->steps.channel, s->part_floats},
        .channels = range_size(channels),
        .point = s->point,
        .typed = true,
        .bias = back && move->call->bias ? move->call->bias + channel : NULL,
        .relu = back && task->relu,
        .streams =
            aligned && (back ? n->streams_results && !has_ending(move->call) : n->streams_strips)};
    if (!back) {
        clear_columns(n, s, view.parts.count, points, (range){0, columns.first});
        clear_columns(n, s, view.parts.count, points, (range){columns.end, s->columns});
    }
    points += columns.first * s->part;
    if (source && still_deferred(move->call))
        return normalize_outer(n, move->call->deferred, offset, view, points);
    if (join)
        transform_joined(n, move->role, join, offset, &view, points);
    else if (back && move->call->moments)
        gather_outer(n, move->call, strip, channel, &view, (float *)pixels, points);
    else if (task->layout == LAYOUT_NCHW)
        move_channels_first(n, move->role, s, &view, (float *)pixels, points);
    else
        transform_outer(n, move->role, &view, pixels, points);
    if (back && !join && has_ending(move->call))
        end_strip(n, move->call, &view, (float *)pixels);
    return 0;
}

/* A strip tells of the rows that have the numbers of its results, and of its share of each. */
static void survey_strip(const nesting *n, const tensor_survey *survey, tensor_side side,
                         int64_t strip)
{
    const strip_place p = place_of_strip(n, false, strip);
    for (int64_t i = 0; i < p.real[AXIS_D].end; i++) {
        for (int64_t j = 0; j < p.real[AXIS_H].end; j++) {
            const int64_t plane = p.first[AXIS_D] + i * n->axes[AXIS_D].dilation,
                          row = p.first[AXIS_H] + j * n->axes[AXIS_H].dilation,
                          part = ((p.image * side.d + plane) * side.h + row) * n->segments +
                                 p.tile[AXIS_W];
            if (plane < side.d && row < side.h)
                survey_parts(survey, (range){part, part + 1}, side.d * side.h * n->segments);
        }
    }
}

void survey_strips(const nesting *n, const conv_call *call, transform_role role, range strips)
{
    const tensor_survey *survey = role == OF_DATA ? call_source_survey(&n->plan->task, call)
                                  : n->gradient   ? call->dy_survey
                                                  : NULL;
    for (int64_t strip = strips.first; survey && strip < strips.end; strip++)
        survey_strip(n, survey, role == OF_DATA ? n->source.side : n->result.side, strip);
}

void move_strips(const nesting *n, const strip_move *move)
{
    const strip_layout *s = move->role == OF_DATA ? &n->source : &n->result;
    const range parts = move->parts;
    const int64_t full_end = clamp64(s->channels / s->part, parts.first, parts.end);
    /* The survey reads every channel. */
    const bool tells = n->plan->task.geometry.groups == 1 && !n->choice.thin && parts.first == 0 &&
                       parts.end * s->part >= s->channels;
    for (int64_t strip = move->strips.first; strip < move->strips.end; strip++) {
        float peak = 0;
        if (parts.first < full_end)
            peak += move_strip(n, move, strip, (range){parts.first, full_end});
        if (full_end < parts.end)
            peak += move_strip(n, move, strip, (range){full_end, parts.end});
        if (move->role == OF_DATA && still_deferred(move->call))
            raise_source_peak(move->call->deferred, peak);
        if (tells)
            survey_strips(n, move->call, move->role, (range){strip, strip + 1});
    }
}

void list_run(run_list *list, const void *first, int64_t bytes)
{
    if (list->count > 0 && list->runs[list->count - 1].end == first)
        list->runs[list->count - 1].end += bytes;
    else if (list->count < MOST_FETCHED_RUNS)
        list->runs[list->count++] = (byte_run){first, (const char *)first + bytes};
    else
        return;
    list->bytes += bytes;
}

/* Values of the tensor in a role, which may lie in two others. Those are listed by whole pixels. */
static void list_values(const nesting *n, const conv_call *call, transform_role role, range values,
                        run_list *list)
{
    const value_type type = n->plan->task.type;
    const deferred_source *deferred = role == OF_DATA ? still_deferred(call) : NULL;
    const conv_join *join = join_in_role(n, call, role);
    if (!deferred && !join) {
        list_run(list, value_at(type, tensor_in_role(n, call, role), values.first),
                 value_bytes(type, range_size(values)));
        return;
    }
    const int64_t all = (role == OF_DATA ? &n->source : &n->result)->channels;
    for (int i = 0; i < (join ? JOINED_TENSORS : deferred->count); i++) {
        const float *tensor = !join               ? deferred->tensors[i].values
                              : role == TO_OUTPUT ? join->dx[i]
                                                  : join->x[i];
        const int64_t channels = join ? join->channels[i] : deferred->tensors[i].channels;
        list_run(list, tensor + values.first / all * channels,
                 float_bytes(range_size(values) / all * channels));
    }
}

/* Rows that the strip above has just read are left out. */
static void list_strip(const nesting *n, const conv_call *call, transform_role role, int64_t strip,
                       run_list *list)
{
    const bool source = role == OF_DATA;
    const conv_task *task = &n->plan->task;
    const strip_layout *s = source ? &n->source : &n->result;
    const tile_axis *down = &n->axes[AXIS_H];
    strip_place p = place_of_strip(n, source, strip);
    if (source && down->dilation == 1 && p.tile[AXIS_H] > 0) {
        const int64_t shared = max64(down->size - down->step - p.real[AXIS_H].first, 0);
        p.real[AXIS_H].first += shared;
        p.first[AXIS_H] += shared;
    }
    int64_t rows = range_size(p.real[AXIS_H]),
            run = range_size(p.real[AXIS_W]) * s->steps.along[AXIS_W];
    if (rows > 0 && run == s->steps.along[AXIS_H] * down->dilation) {
        run *= rows;
        rows = 1;
    }
    for (int64_t c = 0; c < (task->layout == LAYOUT_NCHW ? s->channels : 1); c++) {
        for (int64_t i = 0; i < range_size(p.real[AXIS_D]); i++) {
            int64_t at = strip_offset(n, source, &p, c) +
                         i * s->steps.along[AXIS_D] * n->axes[AXIS_D].dilation;
            for (int64_t j = 0; j < rows; j++, at += s->steps.along[AXIS_H] * down->dilation)
                list_values(n, call, role, (range){at, at + run}, list);
        }
    }
}

void list_pixels(const nesting *n, const conv_call *call, transform_role role, range strips,
                 run_list *list)
{
    if (n->plan->task.geometry.groups > 1)
        return;
    for (int64_t strip = strips.first; strip < strips.end && list->count < MOST_FETCHED_RUNS;
         strip++)
        list_strip(n, call, role, strip, list);
}
