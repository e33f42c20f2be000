/* Judging a weight gradient by the factors of its channels. */
#include "conv/guard/factors.h"

enum { MOST_MEDIANS = 8 };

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
                      has_empty_taps(&task->geometry)};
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

double judge_weight_gradient(const conv_plan *plan, const conv_call *call, double error, bool again,
                             float *findings)
{
    const gradient_check check = check_of(plan, call, findings);
    if (again)
        return judge(&check, error);
    find_errors(&check);
    *check.median = 0;
    take_sample(&check, QUICK_SAMPLE);
    const standard first = standard_of(&check, error);
    if (mark_suspects(&check, &first) == 0)
        return 0;
    tighten_errors(&check);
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
