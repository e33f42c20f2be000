/* Judging a weight gradient. Each weight sums over the whole batch, so its error is
 * estimated as a factor for its channel of x times one for its channel of dy, and so is its S. */
#include "base/memory.h"
#include "base/random.h"
#include "conv/guard/internal.h"

enum { QUICK_SAMPLE = 8, LARGEST_SAMPLE = 512, MOST_MEDIANS = 8 };

/* The channels of x, or of dy. */
typedef struct {
    const float *values;
    tensor_side side;
    int64_t group_channels;
    double *errors;
    double *sizes;         /* likely to be too low, for any tap */
    float *scales;         /* that make the channels alike */
    float *sums, *squares; /* of a sample's terms */
    float *failures;       /* weights of each that are in doubt */
    float *pixel;          /* one of a sample's */
    bool *doubtful;
} factor;

enum { FACTOR_FLOATS = 10 /* for each channel */ };

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    factor factors[2];
    double *median; /* likely to be too low */
    double *totals; /* of a sample, for each group */
} gradient_check;

int64_t weight_gradient_findings(const conv_plan *plan)
{
    const conv_geometry *g = &plan->whole.geometry;
    return round_up(FACTOR_FLOATS * (g->c + g->k) + 2 * (1 + g->groups), LINE);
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
                    .pixel = memory + 7 * channels,
                    .failures = memory + 8 * channels,
                    .doubtful = (bool *)(memory + 9 * channels)};
}

static gradient_check check_of(const conv_plan *plan, const conv_call *call, float *findings)
{
    const conv_geometry *g = &plan->whole.geometry;
    double *rest = (double *)(findings + FACTOR_FLOATS * (g->c + g->k));
    return (gradient_check){plan,
                            call,
                            {factor_of(g, call->x, x_side(g), findings),
                             factor_of(g, call->dy, y_side(g), findings + FACTOR_FLOATS * g->c)},
                            rest,
                            rest + 1};
}

const bool *doubtful_channels(const conv_plan *plan, float *findings, int which)
{
    return check_of(plan, &(conv_call){0}, findings).factors[which].doubtful;
}

static bool errors_are_finite(const gradient_check *check)
{
    double sum = 0;
    for (const factor *f = check->factors; f < check->factors + 2; f++)
        for (int64_t c = 0; c < f->side.channels; c++)
            sum += f->errors[c];
    return isfinite(sum);
}

bool inputs_are_finite(const conv_plan *plan, float *findings)
{
    const gradient_check check = check_of(plan, &(conv_call){0}, findings);
    return errors_are_finite(&check);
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
static void add_terms(const gradient_check *check, const float *const pixels[2])
{
    for (int64_t group = 0; group < check->plan->whole.geometry.groups; group++) {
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

static void add_term(const gradient_check *check, const tap_terms *terms, int64_t index)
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
    add_terms(check, pixels);
}

/* Lowers the sizes to those of one tap. Taking off the terms' norm leaves nothing of a sum that one
 * term rules, since that term may be small in any other pair of channels. */
static void sample_tap(const gradient_check *check, int64_t tap, int64_t count)
{
    const conv_geometry *g = &check->plan->whole.geometry;
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    const tap_terms met = terms_of_tap(g, check->call->n, tap);
    const int64_t terms = met.count;
    count = min64(count, terms);
    memset(check->totals, 0, (size_t)g->groups * sizeof *check->totals);
    for (const factor *f = x; f <= dy; f++)
        floats_zero(f->sums, 2 * f->side.channels);
    rng random = rng_stream(0, RNG_SYNTHETIC, 0);
    for (int64_t i = 0; i < count; i++) {
        const range stratum = share_range(i, count, terms);
        add_term(check, &met, stratum.first + rng_below(&random, range_size(stratum)));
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

static int64_t count_useful_taps(const conv_geometry *g)
{
    return range_size(useful_taps(&g->planes)) * range_size(useful_taps(&g->rows)) *
           range_size(useful_taps(&g->cols));
}

/* The middle tap and the corners stand for all. */
static void sample_sizes(const gradient_check *check, int64_t count)
{
    const conv_geometry *g = &check->plan->whole.geometry;
    const bool any = count_useful_taps(g) > 0;
    for (const factor *f = check->factors; f < check->factors + 2; f++)
        for (int64_t c = 0; c < f->side.channels; c++)
            f->sizes[c] = any ? INFINITY : 0;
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
            sample_tap(check, tap, count);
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
        const double own = isnan(f->errors[c]) ? INFINITY : f->errors[c], ratio = f->sizes[c] / own;
        *error = own > *error ? own : *error;
        *size_to_error = ratio < *size_to_error ? ratio : *size_to_error;
    }
}

static bool weight_passes(const gradient_check *check, const standard *s, int64_t c, int64_t k)
{
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    return passes(s, x->errors[c] * dy->errors[k], x->sizes[c] * dy->sizes[k]);
}

/* Marks the filters that would fail with the worst of their sources, and returns their count. */
static int64_t mark_suspects(const gradient_check *check, const standard *s)
{
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    int64_t marked = 0;
    for (int64_t group = 0; group < check->plan->whole.geometry.groups; group++) {
        double worst, ratio;
        find_worst(x, block_range(group, x->group_channels, x->side.channels), &worst, &ratio);
        for (int64_t k = group * dy->group_channels; k < (group + 1) * dy->group_channels; k++) {
            dy->doubtful[k] = !passes(s, dy->errors[k] * worst, dy->sizes[k] * ratio * worst);
            marked += dy->doubtful[k];
        }
    }
    return marked;
}

/* Counts the weights of the suspects that fail. False once it is plain that most channels would
 * have to be redone. */
static bool count_failures(const gradient_check *check, const standard *s)
{
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    floats_zero(x->failures, x->side.channels);
    floats_zero(dy->failures, dy->side.channels);
    int64_t total = 0;
    for (int64_t k = 0; k < dy->side.channels; k++) {
        const range sources =
            block_range(k / dy->group_channels, x->group_channels, x->side.channels);
        int64_t failures = 0;
        for (int64_t c = sources.first; dy->doubtful[k] && c < sources.end; c++) {
            const bool fails = !weight_passes(check, s, c, k);
            x->failures[c] += (float)fails;
            failures += fails;
        }
        dy->failures[k] = (float)failures;
        total += failures;
        if (2 * total > dy->side.channels * x->group_channels)
            return false;
    }
    return true;
}

/* Marks a channel of each weight that fails: of its two, the one that fails more often. */
static void mark_channels(const gradient_check *check, const standard *s, int64_t marked[2])
{
    const factor *x = &check->factors[X], *dy = &check->factors[DY];
    for (int64_t k = 0; k < dy->side.channels; k++) {
        const range sources =
            block_range(k / dy->group_channels, x->group_channels, x->side.channels);
        dy->doubtful[k] = false;
        for (int64_t c = sources.first; dy->failures[k] > 0 && c < sources.end; c++) {
            if (x->doubtful[c] || weight_passes(check, s, c, k))
                continue;
            const int which = x->failures[c] > dy->failures[k] ? X : DY;
            check->factors[which].doubtful[which == X ? c : k] = true;
            marked[which]++;
            if (which == DY)
                break;
        }
    }
}

static standard standard_of(const gradient_check *check, double error)
{
    const conv_task *task = &check->plan->whole;
    return (standard){error, guard_tolerance(task), *check->median,
                      count_useful_taps(&task->geometry) < geometry_taps(&task->geometry)};
}

static double judge(const gradient_check *check, double error)
{
    const conv_plan *plan = check->plan;
    const conv_geometry *g = &plan->whole.geometry;
    const standard s = standard_of(check, error);
    if (mark_suspects(check, &s) == 0)
        return 0;
    if (!count_failures(check, &s))
        return INFINITY;
    int64_t marked[2] = {0};
    memset(check->factors[X].doubtful, 0, (size_t)g->c);
    mark_channels(check, &s, marked);
    return mending_cost(plan, marked, errors_are_finite(check));
}

static void take_sample(const gradient_check *check, int64_t count)
{
    sample_sizes(check, count);
    *check->median = fmax(*check->median, low_median_of_weights(check));
}

double judge_weight_gradient(const conv_plan *plan, const conv_call *call, double error, bool again,
                             float *findings)
{
    const gradient_check check = check_of(plan, call, findings);
    if (again)
        return judge(&check, error);
    find_errors(check.factors[X], call->x_survey);
    find_errors(check.factors[DY], call->dy_survey);
    *check.median = 0;
    take_sample(&check, QUICK_SAMPLE);
    const standard first = standard_of(&check, error);
    if (mark_suspects(&check, &first) == 0)
        return 0;
    *check.median = fmax(*check.median, low_weight_median(plan, call));
    double cost = judge(&check, error);
    /* Each sample is larger, until it would cost as much as it might save. A value of one costs
     * about as much as 100 multiplications of direct convolution, at each of 5 taps, and 1,000 if
     * it has a cache line to itself. */
    conv_geometry g = plan->whole.geometry;
    g.n = call->n;
    const double each = (plan->whole.layout == LAYOUT_NCHW ? 5000 : 500) * (double)(g.c + g.k) /
                        geometry_multiplies(&g);
    for (int64_t count = (int64_t)8 * QUICK_SAMPLE;
         count <= LARGEST_SAMPLE && each * (double)count < fmin(cost, 0.15); count *= 8) {
        take_sample(&check, count);
        cost = judge(&check, error);
    }
    return cost;
}
