/* The typical S of a pass, from a fixed sample of its results. */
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

typedef struct sample_job {
    const conv_task *task;
    const conv_call *call;
    /* The S of a random result; a NaN if that does not count towards the median. */
    double (*draw)(const struct sample_job *job, rng *r);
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
            for (int64_t j = 0; j < cols->taps; j++) {
                const int64_t at = start + line.source + j * cols->src_tap * steps.along[AXIS_W];
                const void *x = value_at(task->type, call_source(task, job->call), at);
                float made[LINE];
                if (still_deferred(job->call)) {
                    deferred_values(task, job->call->deferred, at, LINE, made);
                    x = made;
                }
                size += size_of_pixel(task->type, x, steps.channel,
                                      filter + c * w_step + line.tap + j * cols->tap_step, w_step,
                                      min64(LINE, sources - c));
            }
            if (size > job->enough)
                return size;
        }
    }
    return size;
}

static double draw_result(const sample_job *job, rng *r)
{
    const tensor_side to = result_side(job->task);
    const result_window window = window_of(job->task, rng_below(r, job->call->n * side_pixels(to)));
    const double size = size_of_result(job, &window, rng_below(r, to.channels));
    return size > 0 ? size : NAN;
}

/* A weight's terms are taken in runs along the rows: all of them, or if there are too many, one run
 * of each stratum. Taking off the norm then leaves nothing of a sum that one run rules. */
static double draw_weight(const sample_job *job, rng *r)
{
    enum { RUN_TERMS = 16, SAMPLED_RUNS = 96, MOST_RUNS = 128 };
    const conv_geometry *g = &job->task->geometry;
    const side_steps x = steps_of_side(x_side(g), job->task->layout),
                     dy = steps_of_side(y_side(g), job->task->layout);
    const int64_t k = rng_below(r, g->k), sources = g->c / g->groups,
                  c = k / (g->k / g->groups) * sources + rng_below(r, sources);
    const tap_terms terms = terms_of_tap(g, job->call->n, rng_below(r, geometry_taps(g)));
    const int64_t width = range_size(terms.outputs[AXIS_W]), across = ceil_div(width, RUN_TERMS);
    if (terms.count == 0)
        return NAN;
    const int64_t runs = terms.count / width * across,
                  taken = runs > MOST_RUNS ? SAMPLED_RUNS : runs;
    /* All weights get nearly the same places, which then stay in cache. */
    rng places = rng_stream(0, RNG_SYNTHETIC, 0);
    double sum = 0, square = 0;
    for (int64_t i = 0; i < taken; i++) {
        const range stratum = share_range(i, taken, runs);
        const int64_t run =
            taken < runs ? stratum.first + rng_below(&places, range_size(stratum)) : i;
        const range cols = block_range(run % across, RUN_TERMS, width);
        int64_t at[2];
        place_term(job->task, &terms, run / across * width + cols.first, at);
        const double size = size_of_pixel(
            VALUES_FP32, job->call->x + at[X] + c * x.channel, g->cols.stride * x.along[AXIS_W],
            job->call->dy + at[DY] + k * dy.channel, dy.along[AXIS_W], range_size(cols));
        sum += size;
        square += size * size;
    }
    if (taken == runs)
        return sum > 0 ? sum : NAN;
    return (sum - sqrt(square)) * (double)runs / (double)taken;
}

static void draw_size(const void *shared, int64_t item, int thread)
{
    const sample_job *job = shared;
    rng r = rng_stream(0, RNG_SYNTHETIC, (uint64_t)(job->round * THOROUGH_SAMPLE + item));
    job->sizes[item] = job->draw(job, &r);
}

static double sample_median(sample_job job, int64_t wanted, int threads)
{
    double sizes[THOROUGH_SAMPLE] = {0}, drawn[THOROUGH_SAMPLE];
    job.sizes = drawn;
    int64_t count = 0;
    for (; count < wanted && job.round < TRIES_PER_VALUE; job.round++) {
        /* What is missing, and as many more as were lost before. */
        const int64_t tries = min64((wanted - count) << job.round, THOROUGH_SAMPLE);
        parallel_for(threads, tries, draw_size, &job);
        for (int64_t i = 0; i < tries && count < wanted; i++) {
            sizes[count] = drawn[i];
            count += isfinite(drawn[i]) != 0;
        }
    }
    if (count < QUICK_SAMPLE)
        return 0;
    return quantile(sizes, count, count == THOROUGH_SAMPLE ? THOROUGH_QUANTILE : 0);
}

double low_median(const conv_plan *plan, const conv_call *call, const float *w, bool thorough,
                  double enough)
{
    enum { TERMS_WORTH_THREADS = 8192 };
    const conv_task *task = &plan->whole;
    const int64_t wanted = thorough ? THOROUGH_SAMPLE : QUICK_SAMPLE,
                  terms = wanted * window_floats(task) / task->geometry.groups;
    return sample_median(
        (sample_job){.task = task, .call = call, .draw = draw_result, .w = w, .enough = enough},
        wanted, terms < TERMS_WORTH_THREADS ? 1 : plan->cpu.threads);
}

double low_weight_median(const conv_plan *plan, const conv_call *call)
{
    return sample_median((sample_job){.task = &plan->whole, .call = call, .draw = draw_weight},
                         THOROUGH_SAMPLE, plan->cpu.threads);
}

bool source_is_spiky(const conv_plan *plan, const conv_call *call)
{
    enum { SAMPLE = 512, CONTRAST = 16 };
    const conv_task *task = &plan->whole;
    const tensor_side side = source_side(task);
    const float *source = call_source(task, call);
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    double squares[SAMPLE], sum = 0;
    for (int i = 0; i < SAMPLE; i++) {
        const double value = source[rng_below(&r, call->n * side_pixels(side) * side.channels)];
        sum += squares[i] = value * value;
    }
    int balance = 0;
    for (int i = 0; i < SAMPLE; i++)
        if (squares[i] > 0)
            balance += squares[i] * CONTRAST * CONTRAST < sum / SAMPLE ? 1 : -1;
    return balance > 0;
}
