/* Judging and mending a weight gradient. Each weight sums over the whole batch, so its error is
 * estimated as a factor for its channel of x times one for its channel of dy, and so is its S. */
#include "base/memory.h"
#include "base/random.h"
#include "conv/guard/internal.h"

enum { QUICK_SAMPLE = 8, THOROUGH_SAMPLE = 64, MOST_MEDIANS = 8 };

/* The channels of x, or of dy. */
typedef struct {
    const float *values;
    tensor_side side;
    int64_t group_channels;
    double *errors;
    double *sizes;         /* likely to be too low, for any tap */
    float *scales;         /* that make the channels alike */
    float *sums, *squares; /* of a sample's terms */
    bool *doubtful;
} factor;

enum { X, DY, FACTOR_FLOATS = 8 /* for each channel */ };

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    factor factors[2];
    double *totals; /* of a sample, for each group */
    float *scratch; /* for each thread */
} gradient_check;

static int64_t thread_floats(const conv_geometry *g)
{
    return round_up((2 * geometry_taps(g) + 1) * (max64(g->c, g->k) / g->groups), LINE);
}

int64_t weight_gradient_findings(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    return round_up(FACTOR_FLOATS * (g->c + g->k) + 2 * g->groups, LINE);
}

int64_t mend_weight_gradient_scratch(const conv_plan *plan)
{
    return plan->cpu.threads * thread_floats(&plan->task.geometry);
}

static factor factor_of(const conv_geometry *g, const float *values, tensor_side side,
                        float *memory)
{
    const int64_t channels = side.channels;
    return (factor){.values = values,
                    .side = side,
                    .group_channels = channels / g->groups,
                    .errors = (double *)memory,
                    .sizes = (double *)memory + channels,
                    .scales = memory + 4 * channels,
                    .sums = memory + 5 * channels,
                    .squares = memory + 6 * channels,
                    .doubtful = (bool *)(memory + 7 * channels)};
}

static gradient_check check_of(const conv_plan *plan, const conv_call *call, float *findings,
                               float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    return (gradient_check){plan,
                            call,
                            {factor_of(g, call->x, x_side(g), findings),
                             factor_of(g, call->dy, y_side(g), findings + FACTOR_FLOATS * g->c)},
                            (double *)(findings + FACTOR_FLOATS * (g->c + g->k)),
                            scratch};
}

/* By Cauchy and Schwarz, the sum over stretches of x's squares times dy's is at most the product of
 * their two norms. */
static void find_errors(factor f, const tensor_survey *survey)
{
    const int64_t channels = f.side.channels;
    const double pixels = (double)min64(survey->stretch, survey->pixels);
    memset(f.errors, 0, (size_t)channels * sizeof *f.errors);
    for (int64_t i = 0; i < survey->stretches; i++) {
        const float *squares = survey->squares + i * channels;
#pragma omp simd
        for (int64_t c = 0; c < channels; c++)
            f.errors[c] += (double)squares[c] * squares[c];
    }
    const double underflow = pow(pixels * LEAST_SQUARE, 2) * (double)survey->stretches;
    for (int64_t c = 0; c < channels; c++) {
        const bool empty = f.errors[c] == 0;
        f.errors[c] = sqrt(sqrt((f.errors[c] + underflow) / pixels));
        f.scales[c] = isfinite(f.errors[c]) && !empty ? (float)(1 / f.errors[c]) : 0;
    }
}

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

static float scaled_sum(const factor *f, const float *pixel, range channels)
{
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t c = channels.first; c < channels.end; c++)
        sum += f->scales[c] > 0 ? f->scales[c] * fabsf(pixel[c]) : 0;
    return sum;
}

/* A channel counts only where the other tensor is large, so a masked dy gets no credit for x. */
static void add_terms(const gradient_check *check, const float *const pixels[2])
{
    for (int64_t group = 0; group < check->plan->task.geometry.groups; group++) {
        range channels[2];
        float sums[2];
        for (int i = 0; i < 2; i++) {
            const factor *f = &check->factors[i];
            channels[i] = block_range(group, f->group_channels, f->side.channels);
            sums[i] = scaled_sum(f, pixels[i], channels[i]);
        }
        check->totals[group] += (double)sums[X] * sums[DY];
        for (int i = 0; i < 2; i++) {
            const factor *f = &check->factors[i];
#pragma omp simd
            for (int64_t c = channels[i].first; c < channels[i].end; c++) {
                const float term = f->scales[c] * fabsf(pixels[i][c]) * sums[1 - i];
                f->sums[c] += term;
                f->squares[c] += term * term;
            }
        }
    }
}

/* Lowers the sizes to those of one tap. Taking off the terms' norm leaves nothing of a sum that one
 * term rules, since that term may be small in any other pair of channels. */
static void sample_tap(const gradient_check *check, int64_t r, int64_t s, int64_t count)
{
    const conv_geometry *g = &check->plan->task.geometry;
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    const range rows = axis_outputs_of_tap(&g->rows, r), cols = axis_outputs_of_tap(&g->cols, s);
    const int64_t terms = check->call->n * range_size(rows) * range_size(cols);
    count = min64(count, terms);
    memset(check->totals, 0, (size_t)g->groups * sizeof *check->totals);
    for (const factor *f = x; f <= dy; f++)
        floats_zero(f->sums, 2 * f->side.channels);
    rng random = rng_stream(0, RNG_SYNTHETIC, 0);
    for (int64_t i = 0; i < count; i++) {
        const range stratum = share_range(i, count, terms);
        const int64_t term = stratum.first + rng_below(&random, range_size(stratum)),
                      col = cols.first + term % range_size(cols),
                      row = rows.first + term / range_size(cols) % range_size(rows),
                      image = term / range_size(cols) / range_size(rows);
        add_terms(check, (const float *[]){x->values + pixel_offset(x->side, image,
                                                                    axis_input(&g->rows, row, r),
                                                                    axis_input(&g->cols, col, s)),
                                           dy->values + pixel_offset(dy->side, image, row, col)});
    }
    for (int64_t group = 0; group < g->groups; group++) {
        const double weight = sqrt((double)terms / (double)count / check->totals[group]);
        for (const factor *f = x; f <= dy; f++) {
            for (int64_t c = group * f->group_channels; c < (group + 1) * f->group_channels; c++) {
                const double size = (f->sums[c] - sqrtf(f->squares[c])) * weight * f->errors[c];
                f->sizes[c] = size > 0 ? (size < f->sizes[c] ? size : f->sizes[c]) : 0;
            }
        }
    }
}

/* The middle tap and the corners stand for all. */
static void sample_sizes(const gradient_check *check, int64_t count)
{
    const conv_geometry *g = &check->plan->task.geometry;
    const range rows = useful_taps(&g->rows), cols = useful_taps(&g->cols);
    const bool any = range_size(rows) > 0 && range_size(cols) > 0;
    for (const factor *f = check->factors; f < check->factors + 2; f++)
        for (int64_t c = 0; c < f->side.channels; c++)
            f->sizes[c] = any ? INFINITY : 0;
    for (int corner = 0; any && corner < 4; corner++)
        sample_tap(check, corner / 2 ? rows.end - 1 : rows.first,
                   corner % 2 ? cols.end - 1 : cols.first, count);
    if (any)
        sample_tap(check, (rows.first + rows.end) / 2, (cols.first + cols.end) / 2, count);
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

/* What a weight is judged by: its error over `error` is the product of its channels'. */
typedef struct {
    double error, tolerance, median;
    bool has_empty_taps; /* which lie in the padding, so that their S is 0 */
} standard;

static bool passes(const standard *s, double errors, double sizes)
{
    /* Two channels may be large in different places, which their own sizes do not show. */
    const double most = MOST_MEDIANS * s->median, own = s->has_empty_taps ? 0
                                                        : sizes < most    ? sizes
                                                                          : most;
    return is_tolerable(s->error * errors, s->tolerance * (own > s->median ? own : s->median));
}

/* A channel that is as bad as the worst of a group in each respect. */
static void find_worst(const factor *f, range channels, double *error, double *size_to_error)
{
    *error = 0;
    *size_to_error = INFINITY;
    for (int64_t c = channels.first; c < channels.end; c++) {
        *error = isnan(f->errors[c]) ? INFINITY : fmax(*error, f->errors[c]);
        *size_to_error = fmin(*size_to_error, f->sizes[c] / f->errors[c]);
    }
}

/* Marks each channel of one factor that fails with more than `share` of the other's unmarked ones,
 * and returns how many it marked. */
static int64_t mark_channels(const gradient_check *check, const standard *s, int which,
                             double share)
{
    const factor *own = &check->factors[which], *other = &check->factors[1 - which];
    int64_t marked = 0;
    for (int64_t group = 0; group < check->plan->task.geometry.groups; group++) {
        const range others = block_range(group, other->group_channels, other->side.channels);
        double worst, ratio;
        find_worst(other, others, &worst, &ratio);
        for (int64_t c = group * own->group_channels; c < (group + 1) * own->group_channels; c++) {
            const bool surely = passes(s, own->errors[c] * worst, own->sizes[c] * ratio * worst);
            int64_t failures = 0;
            for (int64_t i = others.first; !surely && i < others.end; i++)
                failures += !other->doubtful[i] && !passes(s, own->errors[c] * other->errors[i],
                                                           own->sizes[c] * other->sizes[i]);
            own->doubtful[c] = (double)failures > share * (double)range_size(others);
            marked += own->doubtful[c];
        }
    }
    return marked;
}

static double judge(const gradient_check *check, double error)
{
    const conv_plan *plan = check->plan;
    const conv_geometry *g = &plan->task.geometry;
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    const standard s = {error, guard_tolerance(&plan->task), low_median_of_weights(check),
                        range_size(useful_taps(&g->rows)) * range_size(useful_taps(&g->cols)) <
                            geometry_taps(g)};
    memset(x->doubtful, 0, (size_t)g->c);
    const int64_t filters = mark_channels(check, &s, DY, 0.5),
                  sources = mark_channels(check, &s, X, 0);
    /* A product of one row runs at half the speed, and no faster than a panel wide. */
    const int64_t panel = plan->cpu.kernels->panel;
    return 2 *
           (double)(filters * max64(x->group_channels, panel) +
                    sources * max64(dy->group_channels, panel)) /
           (double)(g->c * max64(dy->group_channels, 1));
}

double judge_weight_gradient(const conv_plan *plan, const conv_call *call, double error, bool again,
                             float *findings)
{
    const gradient_check check = check_of(plan, call, findings, NULL);
    if (again)
        return judge(&check, error);
    find_errors(check.factors[X], call->x_survey);
    find_errors(check.factors[DY], call->dy_survey);
    /* Each sample is larger, until judging would cost as much as it might save. */
    const int64_t terms = call->n * check.factors[DY].side.h * check.factors[DY].side.w;
    double cost = INFINITY;
    for (int64_t sample = QUICK_SAMPLE;
         cost > 0 && sample <= clamp64(terms / 16, THOROUGH_SAMPLE, 512); sample *= 8) {
        sample_sizes(&check, sample);
        cost = judge(&check, error);
    }
    return cost;
}

/* Adds one row of pixels to the sums of one channel with those of the other factor in its group. */
static void add_row(const gradient_check *check, int which, int64_t channel, int64_t image,
                    int64_t row, double *sums, float *products)
{
    const conv_geometry *g = &check->plan->task.geometry;
    const factor *own = &check->factors[which], *other = &check->factors[1 - which];
    const int64_t steps[2] = {g->cols.stride * g->c, g->k}, count = other->group_channels;
    for (int64_t tap = 0; tap < geometry_taps(g); tap++) {
        const int64_t s = tap % g->cols.taps, top = axis_input(&g->rows, row, tap / g->cols.taps);
        const range cols = axis_outputs_of_tap(&g->cols, s);
        if (top < 0 || top >= g->rows.in || range_size(cols) == 0)
            continue;
        const int64_t starts[2] = {
            pixel_offset(x_side(g), image, top, axis_input(&g->cols, cols.first, s)),
            pixel_offset(y_side(g), image, row, cols.first)};
        const matmul m = {.rows = 1,
                          .cols = count,
                          .inner = {range_size(cols), steps[which], steps[1 - which]},
                          .middle = ONCE,
                          .outer = ONCE,
                          .a = own->values + starts[which] + channel,
                          .b = other->values + starts[1 - which] +
                               channel / own->group_channels * count,
                          .c = products};
        check->plan->cpu.kernels->matmul(&m);
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            sums[tap * count + i] += products[i];
    }
}

typedef struct {
    const gradient_check *check;
    int which;
} redo_job;

static void redo_channel(const void *shared, int64_t channel, int thread)
{
    const redo_job *job = shared;
    const gradient_check *check = job->check;
    const conv_geometry *g = &check->plan->task.geometry;
    if (!check->factors[job->which].doubtful[channel])
        return;
    const int64_t taps = geometry_taps(g), count = check->factors[1 - job->which].group_channels,
                  sources = g->c / g->groups;
    double *sums = (double *)(check->scratch + thread * thread_floats(g));
    memset(sums, 0, (size_t)(taps * count) * sizeof *sums);
    for (int64_t row = 0; row < check->call->n * g->rows.out; row++)
        add_row(check, job->which, channel, row / g->rows.out, row % g->rows.out, sums,
                (float *)(sums + taps * count));
    for (int64_t i = 0; i < count; i++) {
        const int64_t k = job->which == DY ? channel : channel / sources * count + i,
                      c = job->which == DY ? i : channel % sources;
        for (int64_t tap = 0; tap < taps; tap++)
            check->call->dw[(k * sources + c) * taps + tap] = (float)sums[tap * count + i];
    }
}

void mend_weight_gradient(const conv_plan *plan, const conv_call *call, float *findings,
                          float *scratch)
{
    const gradient_check check = check_of(plan, call, findings, scratch);
    for (int which = 0; which < 2; which++)
        parallel_for(plan->cpu.threads, check.factors[which].side.channels, redo_channel,
                     &(redo_job){&check, which});
}
