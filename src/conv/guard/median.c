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

/* The sum of |w||x| over `count` channels of one pixel. */
static float size_of_pixel(value_type type, const void *x, int64_t x_step, const float *w,
                           int64_t w_step, int64_t count)
{
    float sum = 0;
    if (type == VALUES_BF16) {
        for (int64_t i = 0; i < count; i++)
            sum += fabsf(bf16_to_float(((const bf16 *)x)[i * x_step]) * w[i * w_step]);
        return sum;
    }
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += fabsf(((const float *)x)[i * x_step] * w[i * w_step]);
    return sum;
}

static double draw_size(const conv_task *task, const conv_call *whole, const float *w, rng *r)
{
    const conv_geometry *g = &task->geometry;
    const tensor_side from = source_side(task), to = result_side(task);
    const bool transposed = is_grad_input(task), planar = task->layout == LAYOUT_NCHW;
    const int64_t image = rng_below(r, whole->n), row = rng_below(r, to.h),
                  col = rng_below(r, to.w), channel = rng_below(r, to.channels);
    const int64_t sources = from.channels / g->groups, results = to.channels / g->groups,
                  first = channel / results * sources, taps = geometry_taps(g),
                  pixel_step = planar ? 1 : from.channels,
                  channel_step = planar ? from.h * from.w : 1;
    const float *filter =
        w + (transposed ? first * results + channel % results : channel * sources) * taps;
    span rows = {0}, cols = {0};
    span_next(&g->rows, transposed, (range){row, row + 1}, &rows);
    span_next(&g->cols, transposed, (range){col, col + 1}, &cols);
    double size = 0;
    for (int64_t i = 0; i < rows.taps; i++) {
        for (int64_t j = 0; j < cols.taps; j++) {
            const int64_t pixel =
                              (rows.src + i * rows.src_tap) * from.w + cols.src + j * cols.src_tap,
                          tap = (rows.tap + i * rows.tap_step) * g->cols.taps + cols.tap +
                                j * cols.tap_step,
                          at = pixel_offset(from, image, 0, 0) + pixel * pixel_step +
                               first * channel_step;
            size += size_of_pixel(task->type, value_at(task->type, call_source(task, whole), at),
                                  channel_step, filter + tap, transposed ? results * taps : taps,
                                  sources);
        }
    }
    return size;
}

double low_median(const conv_plan *plan, const conv_call *whole, const float *w, bool thorough)
{
    const int64_t wanted = thorough ? THOROUGH_SAMPLE : QUICK_SAMPLE;
    double sizes[THOROUGH_SAMPLE] = {0};
    int64_t count = 0;
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    for (int64_t tries = 0; count < wanted && tries < wanted * TRIES_PER_VALUE; tries++) {
        sizes[count] = draw_size(&plan->whole, whole, w, &r);
        count += sizes[count] > 0 && isfinite(sizes[count]);
    }
    if (count < QUICK_SAMPLE)
        return 0;
    return quantile(sizes, count, count == THOROUGH_SAMPLE ? THOROUGH_QUANTILE : 0);
}
