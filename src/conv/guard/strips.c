/* Judging the forward pass and the input gradient. A strip is a row of tiles, or a part of a long
 * one, with the tiles of all sub-images that lie between them. Most pass on the survey and the
 * median alone. In the others, each tile's error is held against each of its results' S. */
#include "conv/guard/internal.h"
#include "conv/rounding.h"

/* Deviations by which a result's S may be under its estimate. */
#define DEVIATIONS 3.0

/* Pixels of a row that are turned from NCHW at a time, and their most floats. */
enum { TURNED_PIXELS = 64, TURNED_FLOATS = 8192 };

static int64_t tiles_along(const conv_plan *plan, int axis)
{
    const conv_rounding *r = &plan->needs.rounding;
    return ceil_div(ceil_div(results_along(&plan->whole, axis), r->spacing[axis]) + r->shift[axis],
                    r->step[axis]);
}

/* Of all sub-images, and not clipped. */
static range tile_places(const conv_plan *plan, int axis, range tiles, int64_t margin)
{
    const conv_rounding *r = &plan->needs.rounding;
    return (range){(tiles.first * r->step[axis] - r->shift[axis] - margin) * r->spacing[axis],
                   (tiles.end * r->step[axis] - r->shift[axis] + margin) * r->spacing[axis]};
}

static range tile_results(const conv_plan *plan, int axis, range tiles)
{
    return range_overlap(tile_places(plan, axis, tiles, 0),
                         (range){0, results_along(&plan->whole, axis)});
}

static range tile_sources(const conv_plan *plan, int axis, range tiles)
{
    return sources_of_results(&plan->whole, axis,
                              tile_places(plan, axis, tiles, plan->needs.rounding.margin[axis]));
}

/* Along a strip, so that the scratch does not grow with the image. */
static int64_t tiles_together(const conv_plan *plan)
{
    enum { LEAST_COLUMNS = 256, RESULTS = 4096 };
    const int64_t lines = range_size(tile_places(plan, AXIS_D, (range){0, 1}, 0)) *
                          range_size(tile_places(plan, AXIS_H, (range){0, 1}, 0));
    return ceil_div(max64(RESULTS / lines, LEAST_COLUMNS),
                    range_size(tile_places(plan, AXIS_W, (range){0, 1}, 0)));
}

static int64_t strips_across(const conv_plan *plan)
{
    return ceil_div(tiles_along(plan, AXIS_W), tiles_together(plan));
}

int64_t image_strips(const conv_plan *plan)
{
    return tiles_along(plan, AXIS_D) * tiles_along(plan, AXIS_H) * strips_across(plan);
}

static int64_t most_sources(const conv_plan *plan, int axis, int64_t tiles)
{
    const conv_axis *a = &plan->whole.geometry.axes[axis];
    const int64_t results = min64(
        range_size(tile_places(plan, axis, (range){0, tiles}, plan->needs.rounding.margin[axis])),
        MAX_DIMENSION);
    return is_grad_input(&plan->whole) ? min64(results + axis_reach(a) - 1, a->out)
                                       : min64((results - 1) * a->stride + axis_reach(a), a->in);
}

static int64_t turned_pixels(const conv_task *task)
{
    return clamp64(TURNED_FLOATS / source_side(task).channels, LINE, TURNED_PIXELS);
}

int64_t judge_strips_scratch(const conv_plan *plan)
{
    const conv_task *task = &plan->whole;
    return round_up(
        3 * most_sources(plan, AXIS_D, 1) * most_sources(plan, AXIS_H, 1) *
                most_sources(plan, AXIS_W, tiles_together(plan)) +
            (task->layout == LAYOUT_NCHW ? turned_pixels(task) * source_side(task).channels : 0),
        LINE);
}

double relative_error(const conv_plan *plan, double square)
{
    return plan->needs.rounding.error *
           sqrt(square + (double)source_side(&plan->whole).channels * LEAST_SQUARE);
}

static bool is_tame(const correlation_check *check, double square)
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

/* For each pixel of a box of the source, sums over its channels. */
typedef struct {
    int64_t origin, steps[SPATIAL_AXES]; /* a pixel's place is the origin, and so many steps */
    float *squares, *scaled_sums, *scaled_squares;
} pixel_sizes;

/* `pixel` is of its image, and `at` its place among the sizes. */
static void measure_run(const correlation_check *check, int64_t image, int64_t pixel, int64_t count,
                        const pixel_sizes *sizes, int64_t at, float *turned)
{
    const conv_task *task = &check->plan->whole;
    const tensor_kernels *kernels = plan_tensor_kernels(check->plan);
    const tensor_side side = source_side(task);
    const side_steps steps = steps_of_side(side, task->layout);
    value_matrix pixels = {value_at(task->type, call_source(task, check->call),
                                    image * steps.image + pixel * steps.along[AXIS_W]),
                           task->type, count, side.channels, side.channels};
    if (task->layout == LAYOUT_NCHW) {
        const transposition t =
            plain_transposition(side.channels, count, steps.channel, side.channels);
        check->plan->cpu.kernels->to_lines(&t, pixels.start, turned);
        pixels.start = turned;
    }
    kernels->row_magnitudes(&pixels, NULL, NULL, sizes->squares + at);
    kernels->row_magnitudes(&pixels, profile_scales(task, check->profile), sizes->scaled_sums + at,
                            sizes->scaled_squares + at);
}

static pixel_sizes measure_box(const correlation_check *check, int64_t image,
                               const range box[SPATIAL_AXES], float *scratch)
{
    const conv_task *task = &check->plan->whole;
    const tensor_side side = source_side(task);
    const int64_t cols = range_size(box[AXIS_W]), rows = range_size(box[AXIS_H]),
                  count = range_size(box[AXIS_D]) * rows * cols;
    const pixel_sizes sizes = {
        -((box[AXIS_D].first * rows + box[AXIS_H].first) * cols + box[AXIS_W].first),
        {rows * cols, cols, 1},
        scratch,
        scratch + count,
        scratch + 2 * count};
    /* Whole rows follow each other. */
    const int64_t run = cols == side.w ? rows * cols : cols, most = turned_pixels(task);
    for (int64_t at = 0; at < count; at += run) {
        const int64_t plane = box[AXIS_D].first + at / cols / rows,
                      row = box[AXIS_H].first + at / cols % rows,
                      pixel = (plane * side.h + row) * side.w + box[AXIS_W].first;
        for (int64_t i = 0; i < run; i += most)
            measure_run(check, image, pixel + i, min64(most, run - i), &sizes, at + i,
                        scratch + 3 * count);
    }
    /* A pixel counts for more where its large values are in channels with large weights. */
    for (int64_t i = 0; i < count; i++) {
        const float weighted = sizes.scaled_squares[i] * check->profile->heaviest;
        sizes.squares[i] = weighted > sizes.squares[i] ? weighted : sizes.squares[i];
    }
    return sizes;
}

/* One tile. Along each axis it has the first place of a range, and those a spacing apart from it.
 */
typedef struct {
    range results[SPATIAL_AXES], sources[SPATIAL_AXES];
} spaced_tile;

/* From the first place that leaves the same remainder as `member`. */
static range starting_like(range places, int64_t member, int64_t spacing)
{
    return (range){member - floor_div(member - places.first, spacing) * spacing, places.end};
}

static void place_tile(const conv_plan *plan, int axis, int64_t index, int64_t sub_image,
                       spaced_tile *tile)
{
    const int64_t spacing = plan->needs.rounding.spacing[axis],
                  pad = plan->whole.geometry.axes[axis].pad;
    const range one = {index, index + 1};
    tile->results[axis] = starting_like(tile_results(plan, axis, one), sub_image, spacing);
    tile->sources[axis] =
        starting_like(tile_sources(plan, axis, one),
                      sub_image + (is_grad_input(&plan->whole) ? pad : -pad), spacing);
}

/* The greatest mean over a row of the tile, as in the survey; 0 only if all its pixels are. */
static double tile_square(const pixel_sizes *sizes, const range box[SPATIAL_AXES],
                          const int64_t spacing[SPATIAL_AXES])
{
    double peak = 0;
    for (int64_t plane = box[AXIS_D].first; plane < box[AXIS_D].end; plane += spacing[AXIS_D]) {
        for (int64_t row = box[AXIS_H].first; row < box[AXIS_H].end; row += spacing[AXIS_H]) {
            const int64_t line =
                sizes->origin + plane * sizes->steps[AXIS_D] + row * sizes->steps[AXIS_H];
            double sum = 0;
            for (int64_t at = line + box[AXIS_W].first; at < line + box[AXIS_W].end;
                 at += spacing[AXIS_W])
                sum += sizes->squares[at] + (sizes->scaled_sums[at] > 0 ? LEAST_SQUARE : 0);
            if (isnan(sum))
                return NAN;
            peak = sum > peak ? sum : peak;
        }
    }
    return peak / (double)ceil_div(max64(range_size(box[AXIS_W]), 1), spacing[AXIS_W]);
}

/* What any filter's S over its gain is very likely to reach, in one window of a span of columns. */
static double least_size(const correlation_check *check, const pixel_sizes *sizes,
                         const result_window *w, int64_t member)
{
    const conv_task *task = &check->plan->whole;
    const span *cols = &w->spans[AXIS_W];
    const float *shares = profile_shares(task, check->profile);
    double size = 0, square = 0, least = INFINITY, spare_share = check->profile->whole_share;
    for (int64_t i = 0; i < window_lines(w); i++) {
        const window_line line = line_of_window(&task->geometry, w, i, sizes->steps);
        int64_t at = sizes->origin + line.source + member * cols->src_step, tap = line.tap;
        for (int64_t j = 0; j < cols->taps; j++, at += cols->src_tap, tap += cols->tap_step) {
            size += (double)shares[tap] * sizes->scaled_sums[at];
            square += sizes->scaled_squares[at];
            spare_share -= shares[tap];
            least = sizes->scaled_sums[at] < least ? sizes->scaled_sums[at] : least;
        }
    }
    /* Wherever a filter has the rest of its weight, that meets at least the least pixel. */
    const int64_t met = window_lines(w) * cols->taps;
    if (met == geometry_taps(&task->geometry))
        size += fmax(spare_share, 0) * least;
    /* By Cauchy and Schwarz, a filter's blind terms hold no more of the window than this. */
    const double taps = (double)geometry_taps(&task->geometry),
                 blind = check->profile->whole_share / taps *
                         sqrt(check->profile->blind_terms * (double)met / taps);
    return size - fmax(DEVIATIONS * check->profile->deviation, blind) * sqrt(square);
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
    const int64_t index = job->strips.first + item, image = index / image_strips(plan),
                  line = index % image_strips(plan) / strips_across(plan),
                  down = tiles_along(plan, AXIS_H);
    const range tiles[SPATIAL_AXES] = {
        {line / down, line / down + 1},
        {line % down, line % down + 1},
        block_range(index % strips_across(plan), tiles_together(plan), tiles_along(plan, AXIS_W))};
    result_box sources = {.along[BOX_IMAGES] = {image, image + 1}}, results = sources;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        sources.along[axis] = tile_sources(plan, axis, tiles[axis]);
        results.along[axis] = tile_results(plan, axis, tiles[axis]);
    }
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
    judge_tiles(&h, tiles, box_pixels(&results));
}

void judge_strips(const correlation_check *check, range strips, strip_verdict *verdicts,
                  float *scratch)
{
    const strip_job job = {check, strips, verdicts, scratch};
    parallel_for(check->plan->cpu.threads, range_size(strips), judge_strip, &job);
}
