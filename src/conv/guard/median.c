/* The typical S of the forward pass or the input gradient, from a fixed sample of its results. */
#include "base/random.h"
#include "conv/guard/internal.h"
#include "tensor/span.h"

/* The least of a quick sample is over the median once in 1,000 times, as is the quantile of a
 * thorough one. That matters only if the S fall into two far-apart halves. */
enum { QUICK_SAMPLE = 10, THOROUGH_SAMPLE = 64, TRIES_PER_VALUE = 16 };
#define THOROUGH_QUANTILE 0.3

double quantile(double *values, int64_t count, double share)
{
    /* There are few, and qsort may allocate. */
    for (int64_t i = 1; i < count; i++) {
        const double value = values[i];
        int64_t at = i;
        for (; at > 0 && values[at - 1] > value; at--)
            values[at] = values[at - 1];
        values[at] = value;
    }
    return count ? values[(int64_t)(share * (double)count)] : 0;
}

int64_t low_median_scratch(const conv_task *task)
{
    return 2 * task->geometry.cols.taps;
}

/* Writes the scaled sums of some channels for each pixel that a span of one row reads. */
static void measure_pixels(const conv_plan *plan, const void *source, int64_t image, int64_t row,
                           const span *cols, range channels, const float *scales, float *sums)
{
    const conv_task *task = &plan->whole;
    const tensor_side side = source_side(task);
    if (task->layout == LAYOUT_NHWC) {
        const value_matrix pixels = {
            value_at(task->type, source,
                     pixel_offset(side, image, row, cols->src) + channels.first),
            task->type, cols->taps, range_size(channels), cols->src_tap * side.channels};
        plan_tensor_kernels(plan)->row_magnitudes(&pixels, scales + channels.first, sums,
                                                  sums + cols->taps);
        return;
    }
    const float *start =
        (const float *)source + pixel_offset(side, image, 0, 0) + row * side.w + cols->src;
    for (int64_t i = 0; i < cols->taps; i++) {
        float sum = 0;
        for (int64_t c = channels.first; c < channels.end; c++)
            sum += scales[c] * fabsf(start[c * side.h * side.w + i * cols->src_tap]);
        sums[i] = sum;
    }
}

static double draw_size(const conv_plan *plan, const conv_call *whole,
                        const filter_profile *profile, rng *r, float *sums)
{
    const conv_task *task = &plan->whole;
    const conv_geometry *g = &task->geometry;
    const tensor_side to = result_side(task);
    const int64_t image = rng_below(r, whole->n), row = rng_below(r, to.h),
                  col = rng_below(r, to.w), channel = rng_below(r, to.channels);
    const range sources =
        share_range(channel / (to.channels / g->groups), g->groups, source_side(task).channels);
    const float *factors = profile_factors(task, profile) + channel * geometry_taps(g);
    span rows = {0}, cols = {0};
    span_next(&g->rows, is_transposed(task), (range){row, row + 1}, &rows);
    span_next(&g->cols, is_transposed(task), (range){col, col + 1}, &cols);
    double size = 0;
    for (int64_t i = 0; i < rows.taps; i++) {
        measure_pixels(plan, call_source(task, whole), image, rows.src + i * rows.src_tap, &cols,
                       sources, profile_scales(task, profile), sums);
        const float *along = factors + (rows.tap + i * rows.tap_step) * g->cols.taps + cols.tap;
        for (int64_t j = 0; j < cols.taps; j++)
            size += (double)along[j * cols.tap_step] * sums[j];
    }
    return size;
}

double low_median(const conv_plan *plan, const conv_call *whole, const filter_profile *profile,
                  bool thorough, float *scratch)
{
    const int64_t wanted = thorough ? THOROUGH_SAMPLE : QUICK_SAMPLE;
    double sizes[THOROUGH_SAMPLE];
    int64_t count = 0;
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    for (int64_t tries = 0; count < wanted && tries < wanted * TRIES_PER_VALUE; tries++) {
        sizes[count] = draw_size(plan, whole, profile, &r, scratch);
        count += sizes[count] > 0 && isfinite(sizes[count]);
    }
    if (count < QUICK_SAMPLE)
        return 0;
    return quantile(sizes, count, count == THOROUGH_SAMPLE ? THOROUGH_QUANTILE : 0);
}
