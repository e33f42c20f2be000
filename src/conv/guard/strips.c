/* Judging the forward pass and the input gradient. A strip is a row of tiles. Most pass on the
 * survey and the median alone. In the others, each tile's error is held against each of its
 * results' S. */
#include "conv/guard/internal.h"
#include "conv/rounding.h"
#include "tensor/span.h"

/* Deviations by which a result's S may be under its estimate. */
#define DEVIATIONS 3.0

static range tile_results(const conv_plan *plan, int axis, int64_t tile)
{
    const conv_rounding *r = &plan->needs.rounding;
    const int64_t first = tile * r->step[axis] - r->shift[axis];
    return (range){max64(first, 0), min64(first + r->step[axis], results_along(&plan->task, axis))};
}

static range tile_sources(const conv_plan *plan, int axis, range tiles)
{
    const conv_rounding *r = &plan->needs.rounding;
    const range felt = {tiles.first * r->step[axis] - r->shift[axis] - r->margin[axis],
                        tiles.end * r->step[axis] - r->shift[axis] + r->margin[axis]};
    return (is_grad_input(&plan->task) ? axis_outputs
                                       : axis_inputs)(&plan->task.geometry.axes[axis], felt);
}

/* A strip is measured some tiles at a time, so that the scratch does not grow with the image. */
static int64_t tiles_together(const conv_plan *plan)
{
    enum { COLUMNS = 512 };
    return ceil_div(COLUMNS, plan->needs.rounding.step[AXIS_W]);
}

static int64_t most_sources(const conv_plan *plan, int axis, int64_t tiles)
{
    const conv_rounding *r = &plan->needs.rounding;
    const conv_axis *a = &plan->task.geometry.axes[axis];
    const int64_t results = tiles * r->step[axis] + 2 * r->margin[axis];
    return is_grad_input(&plan->task) ? min64(results + axis_reach(a), a->out)
                                      : min64(results * a->stride + axis_reach(a), a->in);
}

int64_t judge_strips_scratch(const conv_plan *plan)
{
    return 3 * most_sources(plan, AXIS_H, 1) * most_sources(plan, AXIS_W, tiles_together(plan));
}

/* The error of a tile whose pixels' squares add up to this on average, over a filter's gain. */
static double relative_error(const conv_plan *plan, double square)
{
    return plan->needs.rounding.error *
           sqrt(square + (double)source_side(&plan->task).channels * LEAST_SQUARE);
}

static bool is_tame(const correlation_check *check, double square)
{
    return is_tolerable(check->profile->gain * relative_error(check->plan, square),
                        guard_tolerance(&check->plan->task) * check->median);
}

static bool stretches_are_tame(const correlation_check *check, range stretches)
{
    float peak = 0, total = 0;
    for (int64_t i = stretches.first; i < stretches.end; i++) {
        peak = check->survey->squares[i] > peak ? check->survey->squares[i] : peak;
        total += check->survey->squares[i];
    }
    return !isnan(total) && is_tame(check, (double)peak * check->profile->heaviest);
}

bool all_stretches_are_tame(const correlation_check *check)
{
    return stretches_are_tame(check, (range){0, check->survey->stretches});
}

/* For each pixel of a box of the source, sums over its channels. */
typedef struct {
    range rows, cols;
    float *squares, *scaled_sums, *scaled_squares;
} pixel_sizes;

static int64_t place_of(const pixel_sizes *sizes, int64_t row, int64_t col)
{
    return (row - sizes->rows.first) * range_size(sizes->cols) + col - sizes->cols.first;
}

static pixel_sizes measure_box(const correlation_check *check, int64_t image, range rows,
                               range cols, float *scratch)
{
    const conv_task *task = &check->plan->task;
    const tensor_kernels *kernels = plan_tensor_kernels(check->plan);
    const tensor_side side = source_side(task);
    const int64_t count = range_size(rows) * range_size(cols);
    const pixel_sizes sizes = {rows, cols, scratch, scratch + count, scratch + 2 * count};
    for (int64_t row = rows.first; row < rows.end; row++) {
        const int64_t at = place_of(&sizes, row, cols.first);
        const value_matrix pixels = {value_at(task->type, call_source(task, check->call),
                                              pixel_offset(side, image, row, cols.first)),
                                     task->type, range_size(cols), side.channels, side.channels};
        kernels->row_magnitudes(&pixels, NULL, NULL, sizes.squares + at);
        kernels->row_magnitudes(&pixels, profile_scales(task, check->profile),
                                sizes.scaled_sums + at, sizes.scaled_squares + at);
    }
    /* A pixel counts for more where its large values are in channels with large weights. */
    for (int64_t i = 0; i < count; i++) {
        const float weighted = sizes.scaled_squares[i] * check->profile->heaviest;
        sizes.squares[i] = weighted > sizes.squares[i] ? weighted : sizes.squares[i];
    }
    return sizes;
}

/* The greatest mean over a row of the tile, as in the survey; 0 only if all its pixels are. */
static double tile_square(const pixel_sizes *sizes, range cols)
{
    double peak = 0;
    for (int64_t row = sizes->rows.first; row < sizes->rows.end; row++) {
        double sum = 0;
        for (int64_t at = place_of(sizes, row, cols.first); at < place_of(sizes, row, cols.end);
             at++)
            sum += sizes->squares[at] + (sizes->scaled_sums[at] > 0 ? LEAST_SQUARE : 0);
        if (isnan(sum))
            return NAN;
        peak = sum > peak ? sum : peak;
    }
    return peak / (double)max64(range_size(cols), 1);
}

/* What any filter's S over its gain is very likely to reach, in one window. */
static double least_size(const correlation_check *check, const pixel_sizes *sizes, const span *rows,
                         const span *cols, int64_t member)
{
    const conv_task *task = &check->plan->task;
    const float *shares = profile_shares(task, check->profile);
    double size = 0, square = 0, least = INFINITY, spare_share = check->profile->whole_share;
    for (int64_t i = 0; i < rows->taps; i++) {
        int64_t at = place_of(sizes, rows->src + i * rows->src_tap,
                              cols->src + member * cols->src_step),
                tap = (rows->tap + i * rows->tap_step) * task->geometry.cols.taps + cols->tap;
        for (int64_t j = 0; j < cols->taps; j++, at += cols->src_tap, tap += cols->tap_step) {
            size += (double)shares[tap] * sizes->scaled_sums[at];
            square += sizes->scaled_squares[at];
            spare_share -= shares[tap];
            least = sizes->scaled_sums[at] < least ? sizes->scaled_sums[at] : least;
        }
    }
    /* Wherever a filter has the rest of its weight, that meets at least the least pixel. */
    if (rows->taps * cols->taps == geometry_taps(&task->geometry))
        size += fmax(spare_share, 0) * least;
    /* By Cauchy and Schwarz, a filter's blind terms hold no more of the window than this. */
    const double taps = (double)geometry_taps(&task->geometry),
                 blind =
                     check->profile->whole_share / taps *
                     sqrt(check->profile->blind_terms * (double)(rows->taps * cols->taps) / taps);
    return size - fmax(DEVIATIONS * check->profile->deviation, blind) * sqrt(square);
}

static void doubt(strip_verdict *verdict, int64_t row, int64_t pixel)
{
    if (verdict->count < LISTED_PIXELS)
        verdict->pixels[verdict->count] = pixel;
    verdict->count++;
    verdict->rows = (range){min64(verdict->rows.first, row), max64(verdict->rows.end, row + 1)};
}

/* `error` is the tile's, and `bearable` what the median allows; both over a filter's gain. */
static void judge_row(const correlation_check *check, const pixel_sizes *sizes, int64_t row,
                      range results, double error, double bearable, strip_verdict *verdict)
{
    const conv_plan *plan = check->plan;
    const conv_task *task = &plan->task;
    const double in_row = error * transform_error_share(plan, AXIS_H, row);
    if (in_row <= bearable)
        return;
    span rows = {0};
    span_next(&task->geometry.rows, is_grad_input(task), (range){row, row + 1}, &rows);
    for (span cols = {0}; span_next(&task->geometry.cols, is_grad_input(task), results, &cols);) {
        for (int64_t i = 0; i < cols.count; i++) {
            const int64_t col = cols.dst + i * cols.dst_step;
            const double own = in_row * transform_error_share(plan, AXIS_W, col);
            if (!(own <= bearable ||
                  own <= guard_tolerance(task) * least_size(check, sizes, &rows, &cols, i)))
                doubt(verdict, row, row * result_side(task).w + col);
        }
    }
}

static void judge_tiles(const correlation_check *check, const pixel_sizes *sizes, range rows,
                        range tiles, strip_verdict *verdict)
{
    const conv_plan *plan = check->plan;
    const double bearable = guard_tolerance(&plan->task) * check->median / check->profile->gain;
    for (int64_t tile = tiles.first; tile < tiles.end; tile++) {
        const double square =
                         tile_square(sizes, tile_sources(plan, AXIS_W, (range){tile, tile + 1})),
                     error = relative_error(plan, square);
        if (square == 0 || is_tame(check, square))
            continue;
        const range cols = tile_results(plan, AXIS_W, tile);
        /* A pixel's sum over all channels says nothing of one group's S. */
        const bool hopeless =
            plan->task.geometry.groups > 1 || !is_tolerable(check->profile->gain * error, INFINITY);
        for (int64_t row = rows.first; row < rows.end; row++)
            judge_row(check, sizes, row, cols, hopeless ? NAN : error, bearable, verdict);
        if (verdict->count > LISTED_PIXELS && range_size(verdict->rows) == range_size(rows))
            return;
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
    const conv_task *task = &plan->task;
    const tensor_side side = source_side(task);
    const int64_t image = (job->strips.first + item) / tiles_along(plan, AXIS_H),
                  strip = (job->strips.first + item) % tiles_along(plan, AXIS_H);
    const range rows = tile_sources(plan, AXIS_H, (range){strip, strip + 1});
    const int64_t first = (image * side.h + rows.first) * side.w, count = range_size(rows) * side.w;
    strip_verdict *verdict = &job->verdicts[item];
    verdict->count = 0;
    if (count == 0 ||
        stretches_are_tame(check, (range){first / check->survey->stretch,
                                          ceil_div(first + count, check->survey->stretch)}))
        return;
    const int64_t across = tiles_along(plan, AXIS_W);
    const range results = tile_results(plan, AXIS_H, strip);
    verdict->rows = (range){results.end, results.first};
    for (int64_t block = 0; block * tiles_together(plan) < across; block++) {
        const range tiles = block_range(block, tiles_together(plan), across);
        const pixel_sizes sizes = measure_box(check, image, rows, tile_sources(plan, AXIS_W, tiles),
                                              job->scratch + thread * judge_strips_scratch(plan));
        judge_tiles(check, &sizes, results, tiles, verdict);
    }
}

void judge_strips(const correlation_check *check, range strips, strip_verdict *verdicts,
                  float *scratch)
{
    const strip_job job = {check, strips, verdicts, scratch};
    parallel_for(check->plan->cpu.threads, range_size(strips), judge_strip, &job);
}
