/* Judging the forward pass and the input gradient, a strip at a time. Most pass on the survey and
 * the median alone. In the others, each tile's error is held against each of its results' S. */
#include "conv/guard/pixels.h"
#include "conv/guard/tiles.h"
#include "conv/rounding.h"

int64_t judge_strips_scratch(const conv_plan *plan)
{
    return round_up(measure_box_scratch(&plan->whole, strip_sources(plan)), LINE);
}

double relative_error(const conv_plan *plan, double square)
{
    return plan->needs.rounding.error *
           sqrt(square + (double)source_side(&plan->whole).channels * LEAST_SQUARE);
}

bool is_tame(const correlation_check *check, double square)
{
    return is_tolerable(check->profile->gain * relative_error(check->plan, square),
                        guard_tolerance(&check->plan->whole) * check->median);
}

/* By the survey of the stretches that hold any of a box of the source. */
static bool box_is_tame(const correlation_check *check, int64_t image,
                        const range box[SPATIAL_AXES])
{
    const tensor_side side = source_side(&check->plan->whole);
    const int64_t each = check->survey->stretch;
    for (int64_t plane = box[AXIS_D].first; plane < box[AXIS_D].end; plane++) {
        const int64_t top = (image * side.d + plane) * side.h,
                      first = (top + box[AXIS_H].first) * side.w + box[AXIS_W].first,
                      end = (top + box[AXIS_H].end - 1) * side.w + box[AXIS_W].end;
        const double peak = survey_peak(check->survey, (range){first / each, ceil_div(end, each)});
        if (!is_tame(check, peak * check->profile->heaviest))
            return false;
    }
    return true;
}

/* A strip that is being judged. */
typedef struct {
    const correlation_check *check;
    pixel_sizes sizes;
    double bearable; /* the error that the median allows, over a filter's gain */
    strip_verdict *verdict;
} hearing;

static range widened(range r, int64_t place)
{
    return (range){min64(r.first, place), max64(r.end, place + 1)};
}

static void doubt(const hearing *h, int64_t plane, int64_t row, int64_t col)
{
    const tensor_side side = result_side(&h->check->plan->whole);
    strip_verdict *verdict = h->verdict;
    range *box = verdict->box.along;
    if (verdict->count < LISTED_PIXELS)
        verdict->pixels[verdict->count] =
            ((box[BOX_IMAGES].first * side.d + plane) * side.h + row) * side.w + col;
    verdict->count++;
    box[AXIS_D] = widened(box[AXIS_D], plane);
    box[AXIS_H] = widened(box[AXIS_H], row);
}

/* `error` is the tile's, over a filter's gain. */
static void judge_row(const hearing *h, int64_t plane, int64_t row, range results, double error)
{
    const conv_plan *plan = h->check->plan;
    const conv_task *task = &plan->whole;
    const int64_t spacing = plan->needs.rounding.spacing[AXIS_W];
    const double in_row = error * transform_error_share(plan, AXIS_D, plane) *
                          transform_error_share(plan, AXIS_H, row);
    if (in_row <= h->bearable)
        return;
    result_window w = {
        .spans = {span_of_result(task, AXIS_D, plane), span_of_result(task, AXIS_H, row)}};
    span *cols = &w.spans[AXIS_W];
    while (span_next(&task->geometry.cols, is_grad_input(task), results, cols)) {
        const int64_t skipped =
            starting_like((range){cols->dst, 0}, results.first, spacing).first - cols->dst;
        for (int64_t i = skipped; i < cols->count; i += spacing) {
            const int64_t col = cols->dst + i * cols->dst_step;
            const double own = in_row * transform_error_share(plan, AXIS_W, col);
            if (!(own <= h->bearable ||
                  (!isnan(own) &&
                   own <= guard_tolerance(task) * least_size(h->check, &h->sizes, &w, i))))
                doubt(h, plane, row, col);
        }
    }
}

static void judge_tile(const hearing *h, const spaced_tile *tile)
{
    const conv_plan *plan = h->check->plan;
    const conv_rounding *r = &plan->needs.rounding;
    const double square = tile_square(&h->sizes, tile->sources, r->spacing),
                 error = relative_error(plan, square);
    if (square == 0 || is_tame(h->check, square))
        return;
    /* A pixel's sum over all channels says nothing of one group's S. */
    const bool hopeless =
        plan->whole.geometry.groups > 1 || !is_tolerable(h->check->profile->gain * error, INFINITY);
    const range planes = tile->results[AXIS_D], rows = tile->results[AXIS_H];
    for (int64_t plane = planes.first; plane < planes.end; plane += r->spacing[AXIS_D])
        for (int64_t row = rows.first; row < rows.end; row += r->spacing[AXIS_H])
            judge_row(h, plane, row, tile->results[AXIS_W], hopeless ? NAN : error);
}

static void judge_tiles(const hearing *h, const range tiles[SPATIAL_AXES], int64_t results)
{
    const conv_plan *plan = h->check->plan;
    int64_t sub_images[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        sub_images[axis] =
            min64(plan->needs.rounding.spacing[axis], results_along(&plan->whole, axis));
    spaced_tile tile;
    for (int64_t i = 0; i < sub_images[AXIS_D] * sub_images[AXIS_H]; i++) {
        place_tile(plan, AXIS_D, tiles[AXIS_D].first, i / sub_images[AXIS_H], &tile);
        place_tile(plan, AXIS_H, tiles[AXIS_H].first, i % sub_images[AXIS_H], &tile);
        for (int64_t j = 0; j < range_size(tiles[AXIS_W]) * sub_images[AXIS_W]; j++) {
            place_tile(plan, AXIS_W, tiles[AXIS_W].first + j / sub_images[AXIS_W],
                       j % sub_images[AXIS_W], &tile);
            judge_tile(h, &tile);
            if (h->verdict->count > LISTED_PIXELS && box_pixels(&h->verdict->box) == results)
                return;
        }
    }
}

typedef struct {
    const correlation_check *check;
    range strips;
    strip_verdict *verdicts;
    float *scratch;
} strip_job;

static void judge_strip(const void *shared, int64_t item, int thread)
{
    const strip_job *job = shared;
    const correlation_check *check = job->check;
    const conv_plan *plan = check->plan;
    const tile_strip strip = strip_at(plan, job->strips.first + item);
    const result_box sources = strip.sources, results = strip.results;
    const int64_t image = results.along[BOX_IMAGES].first;
    strip_verdict *verdict = &job->verdicts[item];
    verdict->count = 0;
    if (box_pixels(&sources) == 0 || box_is_tame(check, image, sources.along))
        return;
    verdict->box = results;
    for (int axis = 0; axis < AXIS_W; axis++)
        verdict->box.along[axis] = (range){results.along[axis].end, results.along[axis].first};
    const hearing h = {check,
                       measure_box(check, image, sources.along,
                                   job->scratch + thread * judge_strips_scratch(plan)),
                       guard_tolerance(&plan->whole) * check->median / check->profile->gain,
                       verdict};
    judge_tiles(&h, strip.tiles, box_pixels(&results));
}

void judge_strips(const correlation_check *check, range strips, strip_verdict *verdicts,
                  float *scratch)
{
    const strip_job job = {check, strips, verdicts, scratch};
    parallel_for(check->plan->cpu.threads, range_size(strips), judge_strip, &job);
}
