/* Estimating the factors of a weight gradient's S from a sample of its terms. */
#include "base/random.h"
#include "conv/guard/factors.h"
#include "conv/guard/pixels.h"

/* From the first tap that meets any pixel to the last. */
static range useful_taps(const conv_axis *a)
{
    range taps = {0, a->taps};
    while (taps.first < taps.end && range_size(axis_outputs_of_tap(a, taps.first)) == 0)
        taps.first++;
    while (taps.first < taps.end && range_size(axis_outputs_of_tap(a, taps.end - 1)) == 0)
        taps.end--;
    return taps;
}

/* A channel that holds a NaN or an infinity has a scale of 0, and adds nothing. */
static float scaled_sum(const factor *f, const float *pixel, range channels)
{
    const float *scales = f->scales;
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t c = channels.first; c < channels.end; c++) {
        const float term = scales[c] * fabsf(pixel[c]);
        sum += term > 0 ? term : 0;
    }
    return sum;
}

/* A channel counts only where the other tensor is large, so a masked dy gets no credit for x. */
static void add_terms(const gradient_check *check, const float *const pixels[2], float weight)
{
    for (int64_t group = 0; group < check->plan->whole.geometry.groups; group++) {
        range channels[2];
        float sums[2];
        for (int i = 0; i < 2; i++) {
            const factor *f = &check->factors[i];
            channels[i] = block_range(group, f->group_channels, f->side.channels);
            sums[i] = scaled_sum(f, pixels[i], channels[i]);
        }
        check->totals[group] += (double)sums[X] * sums[DY] * weight;
        for (int i = 0; i < 2; i++) {
            const factor *f = &check->factors[i];
            const float other = sums[1 - i] * weight;
#pragma omp simd
            for (int64_t c = channels[i].first; c < channels[i].end; c++) {
                const float term = f->scales[c] * fabsf(pixels[i][c]) * other;
                f->sums[c] += term;
                f->squares[c] += term * term;
            }
        }
    }
}

/* It stands for `weight` terms. */
static void add_term(const gradient_check *check, const tap_terms *terms, int64_t index,
                     float weight)
{
    const conv_task *task = &check->plan->whole;
    int64_t at[2];
    place_term(task, terms, index, at);
    const float *pixels[2];
    for (int i = 0; i < 2; i++) {
        const factor *f = &check->factors[i];
        pixels[i] = f->values + at[i];
        if (task->layout == LAYOUT_NCHW) {
            copy_spaced(f->pixel, 1, pixels[i], side_pixels(f->side), f->side.channels);
            pixels[i] = f->pixel;
        }
    }
    add_terms(check, pixels, weight);
}

/* Pixels of dy, counted through all images, and how many each stands for. */
typedef struct {
    int64_t count; /* 0 if each tap is to draw its own terms, all equally likely */
    int64_t pixels[LARGEST_SAMPLE];
    float weights[LARGEST_SAMPLE];
} pixel_sample;

enum { LONGEST_RUN = 256, LEAST_STRATUM = 16 };

typedef struct {
    const gradient_check *check;
    pixel_sample *sample;
} draw_job;

/* A few large pixels may make up most of S, and an even sample would miss them. So of a random run
 * in each stratum one pixel is drawn, with a chance that grows with its size. */
static void draw_pixel(const void *shared, int64_t item, int thread)
{
    const draw_job *job = shared;
    const factor *dy = &job->check->factors[DY];
    const int64_t each = side_pixels(dy->side);
    const range stratum = share_range(item, job->sample->count, job->check->call->n * each);
    rng random = rng_stream(0, RNG_SYNTHETIC, (uint64_t)item);
    const int64_t member = stratum.first + rng_below(&random, range_size(stratum)),
                  before = member - member % each;
    const range run = range_overlap(block_range(member % each / LONGEST_RUN, LONGEST_RUN, each),
                                    (range){stratum.first - before, stratum.end - before});
    const int64_t count = range_size(run);
    float sizes[LONGEST_RUN];
    pixel_squares(job->check->plan, dy->values + before * dy->side.channels, dy->side, run, sizes);
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += sizes[i] = sqrtf(sizes[i]);
    int64_t drawn = member - before - run.first;
    double chance = 1 / (double)count;
    if (total > 0 && isfinite(total)) {
        /* Small pixels keep some chance, since they may be all that some channel has. */
        enum { STEPS = 1 << 30 };
        const double least = total / (double)count / 4, all = total + least * (double)count;
        double left = all * (double)rng_below(&random, STEPS) / STEPS;
        for (drawn = 0; drawn < count - 1 && left >= sizes[drawn] + least; drawn++)
            left -= sizes[drawn] + least;
        chance = (sizes[drawn] + least) / all;
    }
    job->sample->pixels[item] = before + run.first + drawn;
    job->sample->weights[item] = (float)((double)range_size(stratum) / (double)count / chance);
}

static void add_drawn_terms(const gradient_check *check, const tap_terms *met,
                            const pixel_sample *sample)
{
    for (int64_t i = 0; i < sample->count; i++) {
        const int64_t term = term_of_pixel(&check->plan->whole.geometry, met, sample->pixels[i]);
        if (term >= 0)
            add_term(check, met, term, sample->weights[i]);
    }
}

static void add_even_terms(const gradient_check *check, const tap_terms *met, int64_t count)
{
    rng random = rng_stream(0, RNG_SYNTHETIC, 0);
    for (int64_t i = 0; i < count; i++) {
        const range stratum = share_range(i, count, met->count);
        add_term(check, met, stratum.first + rng_below(&random, range_size(stratum)),
                 (float)met->count / (float)count);
    }
}

/* Lowers the sizes to those of one tap. Taking off the terms' norm leaves nothing of a sum that one
 * term rules, since that term may be small in any other pair of channels. */
static void sample_tap(const gradient_check *check, int64_t tap, int64_t count,
                       const pixel_sample *drawn)
{
    const conv_geometry *g = &check->plan->whole.geometry;
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    const tap_terms met = terms_of_tap(g, check->call->n, tap);
    memset(check->totals, 0, (size_t)g->groups * sizeof *check->totals);
    for (const factor *f = x; f <= dy; f++)
        floats_zero(f->sums, 2 * f->side.channels);
    if (drawn->count > 0)
        add_drawn_terms(check, &met, drawn);
    else
        add_even_terms(check, &met, min64(count, met.count));
    for (int64_t group = 0; group < g->groups; group++) {
        const double weight = 1 / sqrt(check->totals[group]);
        for (const factor *f = x; f <= dy; f++) {
            for (int64_t c = group * f->group_channels; c < (group + 1) * f->group_channels; c++) {
                const double size = (f->sums[c] - sqrtf(f->squares[c])) * weight * f->errors[c];
                f->sizes[c] = size > 0 ? (size < f->sizes[c] ? size : f->sizes[c]) : 0;
            }
        }
    }
}

static int64_t count_useful_taps(const conv_geometry *g)
{
    return range_size(useful_taps(&g->planes)) * range_size(useful_taps(&g->rows)) *
           range_size(useful_taps(&g->cols));
}

bool has_empty_taps(const conv_geometry *g)
{
    return count_useful_taps(g) < geometry_taps(g);
}

/* The middle tap and the corners stand for all. */
static void sample_sizes(const gradient_check *check, int64_t count)
{
    const conv_geometry *g = &check->plan->whole.geometry;
    const bool any = count_useful_taps(g) > 0;
    for (const factor *f = check->factors; f < check->factors + 2; f++)
        for (int64_t c = 0; c < f->side.channels; c++)
            f->sizes[c] = any ? INFINITY : 0;
    pixel_sample drawn;
    drawn.count =
        count > QUICK_SAMPLE && check->call->n * side_pixels(y_side(g)) >= LEAST_STRATUM * count
            ? count
            : 0;
    parallel_for(check->plan->cpu.threads, drawn.count, draw_pixel, &(draw_job){check, &drawn});
    enum { MIDDLE = 1 << SPATIAL_AXES };
    for (int corner = 0; any && corner <= MIDDLE; corner++) {
        int64_t tap = 0;
        bool is_new = corner < MIDDLE || count_useful_taps(g) > 1;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            const range taps = useful_taps(&g->axes[axis]);
            const bool last = corner >> axis & 1;
            tap = tap * g->axes[axis].taps + (corner == MIDDLE ? (taps.first + taps.end) / 2
                                              : last           ? taps.end - 1
                                                               : taps.first);
            is_new = is_new && (!last || range_size(taps) > 1);
        }
        if (is_new)
            sample_tap(check, tap, count, &drawn);
    }
}

/* Of the weights whose channels are neither empty nor spoiled. The quantile of so many is over the
 * median once in 1,000 times. */
static double low_median_of_weights(const gradient_check *check)
{
    enum { WEIGHTS = 64, TRIES = 1024 };
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    double sizes[WEIGHTS];
    int64_t count = 0;
    rng random = rng_stream(0, RNG_SYNTHETIC, 0);
    for (int tries = 0; count < WEIGHTS && tries < TRIES; tries++) {
        const int64_t k = rng_below(&random, dy->side.channels),
                      c = k / dy->group_channels * x->group_channels +
                          rng_below(&random, x->group_channels);
        sizes[count] = x->sizes[c] * dy->sizes[k];
        count += x->scales[c] > 0 && dy->scales[k] > 0;
    }
    return quantile(sizes, count, count == WEIGHTS ? 0.3 : 0);
}

void take_sample(const gradient_check *check, int64_t count)
{
    sample_sizes(check, count);
    *check->median = fmax(*check->median, low_median_of_weights(check));
}
