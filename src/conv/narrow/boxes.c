/* Describing a box to the kernels. */
#include "conv/narrow/narrow.h"

/* Planes vary fastest, and then rows, so that neighbours in this order share the most sources. */
narrow_box box_at(const narrow_job *job, int64_t index)
{
    narrow_box box = {.vectors = block_vectors(&job->lanes, index / job->block_boxes, job->blocks)};
    index %= job->block_boxes;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t cuts = job->cuts[axis];
        box.results[axis] = (range){0, job->result.size[axis]};
        if (cuts > 1) {
            box.results[axis] = spread_range(index % cuts, cuts, job->result.size[axis]);
            index /= cuts;
        }
        range *sources = &box.sources[axis];
        *sources = sources_of_results(&job->plan->task, axis, box.results[axis]);
        sources->end = min64(sources->end, sources->first + job->source_box[axis]);
    }
    box.image = index;
    return box;
}

int64_t box_offset(const side_steps *steps, int64_t image, const range along[SPATIAL_AXES])
{
    int64_t offset = image * steps->image;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        offset += along[axis].first * steps->along[axis];
    return offset;
}

/* Whether a tap takes any source to a result; if so, which, counted from the box's first. It may be
 * in the padding. */
static bool find_source(const narrow_job *job, const narrow_box *box, int axis, int64_t result,
                        int64_t tap, int64_t *source)
{
    const conv_axis *a = &job->plan->task.geometry.axes[axis];
    int64_t at = axis_input(a, result, tap);
    if (is_grad_input(&job->plan->task)) {
        at = result + a->pad - tap * a->dilation;
        if (a->stride > 1 && at % a->stride != 0)
            return false;
        at = a->stride > 1 ? at / a->stride : at;
    }
    *source = at - box->sources[axis].first;
    return true;
}

static bool find_real_source(const narrow_job *job, const narrow_box *box, int axis, int64_t result,
                             int64_t tap, int64_t *source)
{
    return find_source(job, box, axis, result, tap, source) && *source >= 0 &&
           *source < range_size(box->sources[axis]);
}

swept_box swept_box_of(const narrow_job *job, const narrow_box *box, const box_steps *steps)
{
    const bool flipped = is_grad_input(&job->plan->task);
    const int64_t first_tap = flipped ? 2 : 0, last_tap = 2 - first_tap;
    const range rows = box->results[AXIS_H], cols = box->results[AXIS_W];
    int64_t source;
    return (swept_box){
        .rows = range_size(rows),
        .cols = range_size(cols),
        .stride = job->plan->task.geometry.cols.stride,
        .source_row = steps->source.along[AXIS_H],
        .source_col = steps->source.along[AXIS_W],
        .result_row = steps->result.along[AXIS_H],
        .result_col = steps->result.along[AXIS_W],
        .top = !find_real_source(job, box, AXIS_H, rows.first, first_tap, &source),
        .bottom = !find_real_source(job, box, AXIS_H, rows.end - 1, last_tap, &source),
        .left = !find_real_source(job, box, AXIS_W, cols.first, first_tap, &source),
        .right = !find_real_source(job, box, AXIS_W, cols.end - 1, last_tap, &source),
        .flipped = flipped};
}

/* These two return the end of what they have listed. */
static tap_line *list_lines(const narrow_job *job, const narrow_box *box, const side_steps *steps,
                            int64_t plane, int64_t row, tap_line *line)
{
    const conv_geometry *g = &job->plan->task.geometry;
    for (int64_t t = 0, source_plane, source_row; t < g->planes.taps; t++) {
        if (!find_real_source(job, box, AXIS_D, plane, t, &source_plane))
            continue;
        for (int64_t r = 0; r < g->rows.taps; r++)
            if (find_real_source(job, box, AXIS_H, row, r, &source_row))
                *line++ = (tap_line){source_plane * steps->along[AXIS_D] +
                                         source_row * steps->along[AXIS_H],
                                     (t * g->rows.taps + r) * g->cols.taps * job->lanes.lanes};
    }
    return line;
}

/* Of the lengths that the kernels have, and leaving no very short one. */
static int64_t next_run_taps(int64_t left)
{
    return left == 6 || left == 8 ? left / 2 : left == 9 ? 5 : min64(left, LONGEST_TAP_RUN);
}

static tap_run *list_runs(const narrow_job *job, const narrow_box *box, const side_steps *steps,
                          int64_t col, tap_run *run)
{
    const row_pattern *p = &job->pattern;
    const lane_plan *l = &job->lanes;
    const int64_t taps = job->plan->task.geometry.cols.taps,
                  apart = p->has_runs ? min64(max64(p->tap_step, -p->tap_step), taps) : taps,
                  cols = range_size(box->sources[AXIS_W]);
    for (int64_t start = 0, source; start < apart; start++) {
        int64_t tap = p->tap_step < 0 ? taps - 1 - start : start;
        if (!find_source(job, box, AXIS_W, col, tap, &source))
            continue;
        for (int64_t left = ceil_div(taps - start, apart), count; left > 0; left -= count) {
            count = next_run_taps(left);
            const range inside = {-floor_div(source, p->source_step),
                                  -floor_div(source - cols, p->source_step)};
            for (int64_t sheet = 0; sheet < l->sheets; sheet++)
                *run++ = (tap_run){count, source * steps->along[AXIS_W] + sheet * steps->channel,
                                   (sheet * l->taps + tap) * l->lanes, inside};
            tap += count * p->tap_step;
            source += count * p->source_step;
        }
    }
    return run;
}

tiled_box tiled_box_of(const narrow_job *job, const narrow_box *box, const box_steps *steps,
                       float *scratch)
{
    const row_pattern *p = &job->pattern;
    const int64_t *along = steps->result.along;
    result_row *row = (result_row *)(scratch + job->layout.rows);
    tap_line *line = (tap_line *)(scratch + job->layout.lines);
    result_phase *phase = (result_phase *)(scratch + job->layout.phases);
    tap_run *run = (tap_run *)(scratch + job->layout.runs);
    const range planes = box->results[AXIS_D], rows = box->results[AXIS_H],
                cols = box->results[AXIS_W];
    const int64_t phases = min64(p->phases, range_size(cols));
    const tiled_box tiled = {.rows = row,
                             .rows_end = row + range_size(planes) * range_size(rows),
                             .lines = line,
                             .phases = phase,
                             .phases_end = phase + phases,
                             .source_step = p->source_step * steps->source.along[AXIS_W],
                             .result_step = p->phases * along[AXIS_W],
                             .tap_step = p->tap_step * job->lanes.lanes,
                             .turns = job->lanes.turns,
                             .turn_floats = job->lanes.sheets * job->lanes.taps * job->lanes.lanes};
    for (int64_t d = 0; d < range_size(planes); d++) {
        for (int64_t h = 0; h < range_size(rows); h++) {
            line = list_lines(job, box, &steps->source, planes.first + d, rows.first + h, line);
            *row++ = (result_row){d * along[AXIS_D] + h * along[AXIS_H], line};
        }
    }
    for (int64_t w = 0; w < phases; w++) {
        phase[w] = (result_phase){w * along[AXIS_W], ceil_div(range_size(cols) - w, p->phases), run,
                                  list_runs(job, box, &steps->source, cols.first + w, run)};
        run += phase[w].runs_end - phase[w].runs;
    }
    return tiled;
}

/* Adds the chunks of part of an image to a list, in the order of memory, while there is room. */
static int64_t list_chunks(const conv_task *task, tensor_side side, const void *tensor,
                           int64_t image, const range along[SPATIAL_AXES], range channels,
                           const char **chunks, int64_t count)
{
    const side_steps steps = steps_of_side(side, task->layout);
    const int64_t size = value_bytes(task->type, 1);
    const char *start = value_at(task->type, tensor,
                                 box_offset(&steps, image, along) + channels.first * steps.channel);
    const int pixels_at = task->layout == LAYOUT_NHWC;
    strided_loop loops[SPATIAL_AXES + 1];
    loops[pixels_at ? 0 : SPATIAL_AXES] =
        (strided_loop){range_size(channels), steps.channel * size, 0};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        loops[pixels_at + AXIS_W - axis] =
            (strided_loop){range_size(along[axis]), steps.along[axis] * size, 0};
    int64_t run = size;
    for (int i = 0; i <= SPATIAL_AXES && loops[i].a == run; i++) {
        run *= loops[i].count;
        loops[i] = ONCE;
    }
    for (int64_t i = 0; i < loops[3].count; i++) {
        for (int64_t j = 0; j < loops[2].count; j++) {
            for (int64_t k = 0; k < loops[1].count; k++) {
                const char *at = start + i * loops[3].a + j * loops[2].a + k * loops[1].a;
                const int64_t end =
                    min64(count + ceil_div(run, FETCH_CHUNK_BYTES), MOST_FETCHED_CHUNKS);
                for (; count < end; at += FETCH_CHUNK_BYTES)
                    chunks[count++] = at;
            }
        }
    }
    return count;
}

fetch_list fetch_list_of(const narrow_job *job, const narrow_box *box, const narrow_box *next,
                         const void *source, const void *result, float *scratch)
{
    const conv_task *task = &job->plan->task;
    const lane_plan *l = &job->lanes;
    const range results = {first_channel(l, next->vectors.first),
                           min64(next->vectors.end * l->lanes, l->channels)},
                sources = {results.first / l->result_group * l->source_group,
                           ceil_div(results.end, l->result_group) * l->source_group};
    range fresh[SPATIAL_AXES];
    bool follows = box->image == next->image && box->vectors.first == next->vectors.first;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        fresh[axis] = next->sources[axis];
        if (follows && next->results[axis].first > box->results[axis].first)
            fresh[axis].first = clamp64(box->sources[axis].end, fresh[axis].first, fresh[axis].end);
        follows = follows && next->results[axis].first == box->results[axis].first;
    }
    const char **chunks = (const char **)(scratch + job->layout.chunks);
    int64_t count = list_chunks(task, job->source, source, next->image, fresh, sources, chunks, 0);
    if (result)
        count = list_chunks(task, job->result, result, next->image, next->results, results, chunks,
                            count);
    const int64_t pixels = (1 + job->stages_result) * ranges_pixels(box->results) +
                           job->stages_source * l->sheets * ranges_pixels(box->sources);
    return (fetch_list){
        .chunks = chunks,
        .count = count,
        .due_a_pixel = ceil_div(count << FETCH_FRACTION_BITS, pixels * range_size(box->vectors))};
}
