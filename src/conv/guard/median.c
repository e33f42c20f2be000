/* The typical S of the forward pass or the input gradient, from a fixed sample of its results. */
#include "base/random.h"
#include "conv/guard/internal.h"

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

typedef struct {
    const conv_task *task;
    const void *source;
    const float *w;
    double enough;
    int64_t round;
    double *sizes;
} sample_job;

/* A few channels at a time, whose weights stay in cache from tap to tap. */
static double size_of_result(const sample_job *job, const result_window *window, int64_t channel)
{
    const conv_task *task = job->task;
    const conv_geometry *g = &task->geometry;
    const side_steps steps = steps_of_side(source_side(task), task->layout);
    const int64_t sources = source_side(task).channels / g->groups,
                  results = result_side(task).channels / g->groups,
                  first = channel / results * sources, taps = geometry_taps(g),
                  w_step = is_grad_input(task) ? results * taps : taps;
    const float *filter =
        job->w +
        (is_grad_input(task) ? first * results + channel % results : channel * sources) * taps;
    const span *cols = &window->spans[AXIS_W];
    double size = 0;
    for (int64_t c = 0; c < sources; c += LINE) {
        const int64_t start = window->image * steps.image + (first + c) * steps.channel;
        for (int64_t i = 0; i < window_lines(window); i++) {
            const window_line line = line_of_window(g, window, i, steps.along);
            for (int64_t j = 0; j < cols->taps; j++)
                size += size_of_pixel(
                    task->type,
                    value_at(task->type, job->source,
                             start + line.source + j * cols->src_tap * steps.along[AXIS_W]),
                    steps.channel, filter + c * w_step + line.tap + j * cols->tap_step, w_step,
                    min64(LINE, sources - c));
            if (size > job->enough)
                return size;
        }
    }
    return size;
}

static void draw_size(const void *shared, int64_t item, int thread)
{
    const sample_job *job = shared;
    const tensor_side to = result_side(job->task);
    rng r = rng_stream(0, RNG_SYNTHETIC, (uint64_t)(job->round * THOROUGH_SAMPLE + item));
    const result_window window =
        window_of(job->task, rng_below(&r, job->task->geometry.n * side_pixels(to)));
    job->sizes[item] = size_of_result(job, &window, rng_below(&r, to.channels));
}

double low_median(const conv_plan *plan, const conv_call *call, const float *w, bool thorough,
                  double enough)
{
    enum { TERMS_WORTH_THREADS = 8192 };
    conv_task task = plan->whole;
    task.geometry.n = call->n;
    const int64_t wanted = thorough ? THOROUGH_SAMPLE : QUICK_SAMPLE;
    const int threads = wanted * window_floats(&task) / task.geometry.groups < TERMS_WORTH_THREADS
                            ? 1
                            : plan->cpu.threads;
    double sizes[THOROUGH_SAMPLE] = {0}, drawn[THOROUGH_SAMPLE];
    sample_job job = {&task, call_source(&task, call), w, enough, 0, drawn};
    int64_t count = 0;
    for (; count < wanted && job.round < TRIES_PER_VALUE; job.round++) {
        parallel_for(threads, wanted, draw_size, &job);
        for (int64_t i = 0; i < wanted && count < wanted; i++) {
            sizes[count] = drawn[i];
            count += drawn[i] > 0 && isfinite(drawn[i]);
        }
    }
    if (count < QUICK_SAMPLE)
        return 0;
    return quantile(sizes, count, count == THOROUGH_SAMPLE ? THOROUGH_QUANTILE : 0);
}
