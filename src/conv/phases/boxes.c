/* Boxes of tiles, and the pixels under them. */
#include "conv/phases/phases.h"

/* The axes of a box, from the one that is nearest in memory. */
static const int inner_first[BOX_AXES] = {AXIS_W, AXIS_H, AXIS_D, AXIS_IMAGES};

tile_box box_of_all_tiles(const phasing *p, int64_t n)
{
    tile_box box = {.along[AXIS_IMAGES] = {0, n}};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        box.along[axis].end = p->tiles[axis];
        box.along[AXIS_IMAGES].end *= p->axes[axis].sub_images;
    }
    return box;
}

int64_t tile_box_count(const tile_box *whole, const int64_t sizes[BOX_AXES])
{
    int64_t count = 1;
    for (int axis = 0; axis < BOX_AXES; axis++)
        count *= ceil_div(range_size(whole->along[axis]), sizes[axis]);
    return count;
}

tile_box tile_box_at(const tile_box *whole, const int64_t sizes[BOX_AXES], int64_t index)
{
    tile_box box = *whole;
    for (int i = 0; i < BOX_AXES; i++) {
        range *along = &box.along[inner_first[i]];
        const int64_t size = sizes[inner_first[i]];
        if (range_size(*along) <= size)
            continue;
        const int64_t count = ceil_div(range_size(*along), size);
        along->first += index % count * size;
        along->end = min64(along->first + size, along->end);
        index /= count;
    }
    return box;
}

/* The pixels under a box, as runs that are each in the order of memory. There are none if it is
 * dilated, since they would lie too far apart to be worth it. */
typedef struct {
    range along[BOX_AXES];
    int64_t at[BOX_AXES];
    int joined;     /* inner axes that a run covers */
    int64_t pixels; /* of a run */
    bool done;
} pixel_runs;

/* `owned`: without the pixels that the next tiles also read, and regardless of the padding. */
static pixel_runs runs_under(const phasing *p, const staged_side *side, const tile_box *box,
                             bool owned)
{
    pixel_runs runs = {.along[AXIS_IMAGES] = box->along[AXIS_IMAGES], .pixels = 1};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const side_axis *a = &side->axes[axis];
        const range tiles = box->along[axis];
        const int64_t step = p->axes[axis].step * a->stride,
                      first = tiles.first * a->advance * step + (owned ? 0 : a->origin),
                      count = owned ? range_size(tiles) * a->advance * step
                                    : (slots_for(a, range_size(tiles)) - 1) * step +
                                          a->span * a->stride;
        const int64_t end = owned && tiles.end == p->tiles[axis] ? a->extent : first + count;
        runs.along[axis] = (range){clamp64(first, 0, a->extent), clamp64(end, 0, a->extent)};
        runs.done = runs.done || range_size(runs.along[axis]) == 0 || p->axes[axis].spacing > 1;
    }
    for (int axis = 0; axis < BOX_AXES; axis++)
        runs.at[axis] = runs.along[axis].first;
    for (bool whole = true; whole && runs.joined < SPATIAL_AXES; runs.joined++) {
        const int axis = inner_first[runs.joined];
        runs.pixels *= range_size(runs.along[axis]);
        whole = range_size(runs.along[axis]) == side->axes[axis].extent;
    }
    return runs;
}

static void next_run(pixel_runs *runs)
{
    for (int i = runs->joined; i < BOX_AXES; i++) {
        const int axis = inner_first[i];
        if (++runs->at[axis] < runs->along[axis].end)
            return;
        runs->at[axis] = runs->along[axis].first;
    }
    runs->done = true;
}

void survey_tile_box(const phasing *p, const staged_side *side, const tile_box *box,
                     const tensor_survey *survey)
{
    if (!survey)
        return;
    for (pixel_runs runs = runs_under(p, side, box, true); !runs.done; next_run(&runs)) {
        int64_t first = runs.at[AXIS_IMAGES], image_pixels = 1;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            first = first * side->axes[axis].extent + runs.at[axis];
            image_pixels *= side->axes[axis].extent;
        }
        survey_parts(survey, (range){first, first + runs.pixels}, image_pixels);
    }
}

enum { LINE_BYTES = LINE * sizeof(float) };

static fetch_queue queue_of(line_runs *first, line_runs *end, int64_t register_tiles)
{
    enum { MOST_QUOTA = 96 };
    int64_t lines = 0;
    for (const line_runs *runs = first; runs < end; runs++)
        lines += runs->lines * runs->runs;
    return (fetch_queue){first, end, 0, min64(ceil_div(lines, register_tiles), MOST_QUOTA)};
}

/* What stands for some runs of x, from its value `first` on. Returns the end of the list. */
static line_runs *add_deferred_runs(const deferred_source *source, int64_t channels, int64_t first,
                                    line_runs of_x, line_runs *end)
{
    for (const deferred_tensor *t = source->tensors; t < source->tensors + source->count; t++)
        *end++ = (line_runs){(const char *)(t->values + first / channels * t->channels),
                             of_x.lines * t->channels / channels, of_x.line_step, of_x.runs,
                             of_x.run_step / channels * t->channels};
    return end;
}

fetch_queue queue_tile_box(const phases_job *job, const staged_side *side, const tile_box *box,
                           const void *tensor, int64_t register_tiles,
                           line_runs room[MOST_FETCHED_RUNS])
{
    const value_type type = job->plan->task.type;
    const side_steps *steps = &side->tensor;
    const deferred_source *deferred = side == &job->p.source ? still_deferred(job->call) : NULL;
    pixel_runs runs = runs_under(&job->p, side, box, false);
    line_runs each = {.lines =
                          value_bytes(type, runs.pixels * steps->along[AXIS_W]) / LINE_BYTES + 1,
                      .line_step = LINE_BYTES,
                      .runs = side->channels,
                      .run_step = value_bytes(type, steps->channel)},
              *end = room;
    if (steps->channel == 1) {
        /* Without planes to repeat over, an entry takes in one more axis. */
        const int axis = inner_first[runs.joined++];
        each.runs = range_size(runs.along[axis]);
        each.run_step = value_bytes(type, axis == AXIS_IMAGES ? steps->image : steps->along[axis]);
    }
    for (; !runs.done && end + MOST_DEFERRED <= room + MOST_FETCHED_RUNS; next_run(&runs)) {
        int64_t first = runs.at[AXIS_IMAGES] * steps->image;
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            first += runs.at[axis] * steps->along[axis];
        each.start = value_at(type, tensor, first);
        if (deferred)
            end = add_deferred_runs(deferred, side->channels, first, each, end);
        else
            *end++ = each;
    }
    return queue_of(room, end, register_tiles);
}

fetch_queue queue_point(const staged_side *side, const float *point, int64_t channels,
                        int64_t register_tiles, line_runs room[MOST_FETCHED_RUNS])
{
    const int64_t pixel = side->slot[AXIS_W];
    const int64_t phases = pixel < LINE ? 0 : min64(side_phases(side), MOST_FETCHED_RUNS);
    for (int64_t phase = 0; phase < phases; phase++)
        room[phase] =
            (line_runs){(const char *)(point + phase * side->phase), side->point / pixel,
                        value_bytes(VALUES_FP32, pixel), ceil_div(channels, LINE), LINE_BYTES};
    return queue_of(room, room + phases, register_tiles);
}
