/* Where a box lies, and what to fetch ahead of it. */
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
    const int64_t pixels =
        (1 + (job->stages_result && !l->is_planar)) * ranges_pixels(box->results) +
        job->stages_source * l->sheets * ranges_pixels(box->sources);
    return (fetch_list){
        .chunks = chunks,
        .count = count,
        .due_a_pixel = ceil_div(count << FETCH_FRACTION_BITS, pixels * range_size(box->vectors))};
}
