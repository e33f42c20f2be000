/* Judging the forward pass and the input gradient. A strip is a row of tiles. Most pass on the
 * survey and the median alone. In the others, each tile's error is held against each of its
 * results' S. */
#include "conv/guard/internal.h"
#include "tensor/span.h"

/* Deviations by which a result's S may be under its estimate. */
#define DEVIATIONS 3.0

static const conv_axis *axis_of(const conv_plan *plan, int axis)
{
    return axis == 0 ? &plan->task.geometry.rows : &plan->task.geometry.cols;
}

static range tile_sources(const conv_plan *plan, int axis, int64_t tile)
{
    const conv_rounding *r = &plan->needs.rounding;
    const range felt = {tile * r->step[axis] - r->margin[axis],
                        (tile + 1) * r->step[axis] + r->margin[axis]};
    return (is_transposed(&plan->task) ? axis_outputs : axis_inputs)(axis_of(plan, axis), felt);
}

static int64_t most_source_rows(const conv_plan *plan)
{
    const conv_rounding *r = &plan->needs.rounding;
    const conv_axis *rows = axis_of(plan, 0);
    const int64_t stride = is_transposed(&plan->task) ? 1 : rows->stride;
    return min64((r->step[0] + 2 * r->margin[0]) * stride + axis_reach(rows),
                 source_side(&plan->task).h);
}

int64_t judge_strips_scratch(const conv_plan *plan)
{
    return 3 * most_source_rows(plan) * source_side(&plan->task).w;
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
    return !isnan(total) && is_tame(check, peak);
}

bool all_stretches_are_tame(const correlation_check *check)
{
    return stretches_are_tame(check, (range){0, check->survey->stretches});
}

/* For each pixel of some rows of the source, sums over its channels. */
typedef struct {
    range rows;
    int64_t w;
    float *squares, *scaled_sums, *scaled_squares;
} pixel_sizes;

/* The greatest mean over a row of the tile, as in the survey; 0 only if all its pixels are. */
static double tile_square(const pixel_sizes *sizes, range cols)
{
    double peak = 0;
    for (int64_t row = 0; row < range_size(sizes->rows); row++) {
        double sum = 0;
        for (int64_t at = row * sizes->w + cols.first; at < row * sizes->w + cols.end; at++)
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
        int64_t at = (rows->src + i * rows->src_tap - sizes->rows.first) * sizes->w + cols->src +
                     member * cols->src_step,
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
    return size - DEVIATIONS * check->profile->deviation * sqrt(square);
}

static bool row_bears(const correlation_check *check, const pixel_sizes *sizes, int64_t row,
                      range results, double error)
{
    const conv_task *task = &check->plan->task;
    span rows = {0};
    span_next(&task->geometry.rows, is_transposed(task), (range){row, row + 1}, &rows);
    for (span cols = {0}; span_next(&task->geometry.cols, is_transposed(task), results, &cols);)
        for (int64_t i = 0; i < cols.count; i++)
            if (!(error <= guard_tolerance(task) * least_size(check, sizes, &rows, &cols, i)))
                return false;
    return true;
}

static range doubtful_rows(const correlation_check *check, const pixel_sizes *sizes, range rows)
{
    const conv_plan *plan = check->plan;
    const int64_t step = plan->needs.rounding.step[1], width = result_side(&plan->task).w;
    range doubtful = {rows.end, rows.first};
    for (int64_t tile = 0; tile * step < width; tile++) {
        const double square = tile_square(sizes, tile_sources(plan, 1, tile)),
                     error = relative_error(plan, square);
        if (square == 0 || is_tame(check, square))
            continue;
        /* A pixel's sum over all channels says nothing of one group's S. */
        if (plan->task.geometry.groups > 1 || !is_tolerable(check->profile->gain * error, INFINITY))
            return rows;
        for (int64_t row = rows.first; row < rows.end; row++)
            if ((row < doubtful.first || row >= doubtful.end) &&
                !row_bears(check, sizes, row, block_range(tile, step, width), error))
                doubtful = (range){min64(doubtful.first, row), max64(doubtful.end, row + 1)};
    }
    return doubtful.first < doubtful.end ? doubtful : (range){0, 0};
}

typedef struct {
    const correlation_check *check;
    range strips;
    range *doubtful;
    float *scratch;
} strip_job;

static void judge_strip(const void *shared, int64_t item, int thread)
{
    const strip_job *job = shared;
    const correlation_check *check = job->check;
    const conv_plan *plan = check->plan;
    const conv_task *task = &plan->task;
    const tensor_side side = source_side(task);
    const int64_t image = (job->strips.first + item) / image_strips(plan),
                  strip = (job->strips.first + item) % image_strips(plan);
    const range rows = tile_sources(plan, 0, strip);
    const int64_t first = (image * side.h + rows.first) * side.w, count = range_size(rows) * side.w;
    job->doubtful[item] = (range){0, 0};
    if (count == 0 ||
        stretches_are_tame(check, (range){first / check->survey->stretch,
                                          ceil_div(first + count, check->survey->stretch)}))
        return;
    float *own = job->scratch + thread * judge_strips_scratch(plan);
    const pixel_sizes sizes = {rows, side.w, own, own + count, own + 2 * count};
    const value_matrix pixels = {
        value_at(task->type, call_source(task, check->call), first * side.channels), task->type,
        count, side.channels, side.channels};
    plan_tensor_kernels(plan)->row_magnitudes(&pixels, NULL, NULL, sizes.squares);
    plan_tensor_kernels(plan)->row_magnitudes(&pixels, profile_scales(task, check->profile),
                                              sizes.scaled_sums, sizes.scaled_squares);
    job->doubtful[item] = doubtful_rows(
        check, &sizes, block_range(strip, plan->needs.rounding.step[0], result_side(task).h));
}

void judge_strips(const correlation_check *check, range strips, range *doubtful, float *scratch)
{
    const strip_job job = {check, strips, doubtful, scratch};
    parallel_for(check->plan->cpu.threads, range_size(strips), judge_strip, &job);
}
