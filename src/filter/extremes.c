/* Direct sums round in proportion to their own terms, except at the ends of the range: a partial
 * sum may overflow where the whole does not, and denormals are flushed to zero. The extent of a
 * block's pixels tells whether that can have happened, and only then are results looked at.
 *
 * A result is replaced only if it is wrong, so that its bits owe nothing to the rest of its block.
 */
#include "filter/cpu_engine.h"
#include "formats/raster.h"

enum { PIECE_ROWS = 8 };

/* Shares of the tolerance. The rest is for a filter that is separable only up to rounding. The
 * errors of up to three passes add up, so a short sum gets no more than a third. */
#define ROUNDING_SHARE 0.7
#define SHORT_SUM_SHARE 0.3
#define UNDERFLOW_SHARE 0.02

typedef struct {
    bool overflow; /* results that are not finite may be wrong */
    double tiny;   /* and so may those up to this magnitude, unless it is 0 */
    double gain;   /* no partial sum passes the largest pixel times this */
} risks;

static risks risks_of(const filter_engine *e, int64_t filter, const census *pixels)
{
    const filter_method *m = &e->method;
    const value_limits limits = limits_of(m->value_bytes);
    const weight_facts first = e->profiles[filter].facts;
    const weight_facts second =
        m->algorithm == FILTER_SEPARABLE ? e->profiles[filter].row : (weight_facts){1, .least = 1};
    const double flushed = first.flushed * second.l1 + second.flushed * first.l1;
    const double flushes = 2 * (double)method_weights(m) * fmax(second.l1, 1) +
                           (pixels->smallest < limits.least_normal ? first.l1 * second.l1 : 0);
    const double tiny = (flushes * limits.least_normal + flushed * pixels->largest) /
                        (UNDERFLOW_SHARE * limits.tolerance);
    const double gain = first.l1 * fmax(second.l1, 1);
    const bool too_long =
        (double)direct_depth(m) * limits.rounding > ROUNDING_SHARE * limits.tolerance;
    return (risks){first.flushed + second.flushed > 0 || pixels->largest * gain > limits.most / 2,
                   too_long                                                ? limits.most
                   : pixels->smallest * first.least * second.least >= tiny ? 0
                                                                           : tiny,
                   gain};
}

static int64_t span_cols(const filter_method *m)
{
    return round_up(max64(128, m->algorithm == FILTER_SEPARABLE ? 8 * m->s : 0), 64);
}

/* Sums, sums of magnitudes, and what lies between separable passes or one plane's sums. */
int64_t extremes_scratch_bytes(const filter_method *m)
{
    const int64_t middle = m->algorithm == FILTER_SEPARABLE
                               ? span_cols(m) + m->s + (int64_t)3 * LINE
                               : span_cols(m) + LINE;
    return (2 * (span_cols(m) + LINE) + middle) * (int64_t)sizeof(double);
}

/* Some neighbouring results of one filter. */
typedef struct {
    const filter_engine *e;
    const void *in;
    void *out;
    int64_t filter, in_plane, in_row, cols;
    double *sums, *magnitudes, *middle;
} span;

static void sum_wide(const span *at, double unit, bool magnitudes)
{
    const filter_engine *e = at->e;
    const filter_method *m = &e->method;
    double *const out = magnitudes ? at->magnitudes : at->sums;
    wide_sum sum = {at->in, exact_weights(e, at->filter), at->in_row, m->r, m->s, unit, magnitudes};
    if (m->algorithm != FILTER_SEPARABLE) {
        e->kernels->guard->sum_windows(&sum, at->cols, out);
        for (int64_t z = 1; z < m->t; z++) {
            sum.in = (const char *)sum.in + at->in_plane * m->value_bytes;
            sum.weights += m->r * m->s;
            e->kernels->guard->sum_windows(&sum, at->cols, at->middle);
            for (int64_t x = 0; x < at->cols; x++)
                out[x] += at->middle[x];
        }
        return;
    }
    sum.s = 1;
    e->kernels->guard->sum_windows(&sum, at->cols + m->s - 1, at->middle);
    sum = (wide_sum){at->middle, sum.weights + m->r, 0, 1, m->s, 1, magnitudes};
    kernels_for_values(&e->cpu, 8)->guard->sum_windows(&sum, at->cols, out);
}

static void correct_overflow(const span *at, double gain)
{
    const int size = at->e->method.value_bytes;
    const double unit = size == 8 ? unit_for(fmax(gain, 1)) / 2 : 1;
    sum_wide(at, unit, false);
    for (int64_t x = 0; x < at->cols; x++) {
        const double value = real_at(at->out, size, x);
        if (isinf(value) || (isnan(value) && !isnan(at->sums[x])))
            set_real_at(at->out, size, x,
                        size == 8 ? without_unit(at->sums[x], unit) : at->sums[x]);
    }
}

/* As a share of S. No result that has lost nothing to underflow is off by more. */
static double allowed_error(const filter_method *m)
{
    const value_limits limits = limits_of(m->value_bytes);
    const double share = m->algorithm == FILTER_WINOGRAD
                             ? ROUNDING_SHARE
                             : (double)direct_depth(m) * limits.rounding / limits.tolerance;
    return (fmin(fmax(share, SHORT_SUM_SHARE), ROUNDING_SHARE) + UNDERFLOW_SHARE) *
           limits.tolerance;
}

static void correct_underflow(const span *at)
{
    const int size = at->e->method.value_bytes;
    const double allowed = allowed_error(&at->e->method);
    bool has_magnitudes = false;
    sum_wide(at, 1, false);
    for (int64_t x = 0; x < at->cols; x++) {
        const double error = fabs(real_at(at->out, size, x) - at->sums[x]);
        if (!(error > allowed * fabs(at->sums[x])) || isinf(error))
            continue;
        if (!has_magnitudes)
            sum_wide(at, 1, has_magnitudes = true);
        if (error > allowed * at->magnitudes[x])
            set_real_at(at->out, size, x, at->sums[x]);
    }
}

/* Which of two NaNs a sum keeps depends on how the work was cut up. */
static void unify_nans(const span *at)
{
    const int size = at->e->method.value_bytes;
    for (int64_t x = 0; x < at->cols; x++)
        if (isnan(real_at(at->out, size, x)))
            set_real_at(at->out, size, x, NAN);
}

static int64_t count_under(const span *at, double limit)
{
    return at->e->kernels->guard->count_under(at->out, at->cols, limit);
}

typedef struct {
    const filter_engine *e;
    const filter_block *block;
    const census *pixels;
} correction;

static void correct_piece(const void *all, int64_t item, int thread)
{
    const correction *job = all;
    const filter_engine *e = job->e;
    const filter_method *m = &e->method;
    const filter_block *b = job->block;
    const int64_t filter = item % e->k, width = span_cols(m);
    const plane_rows rows = group_at(result_groups(b, PIECE_ROWS), item / e->k);
    const risks risk = risks_of(e, filter, job->pixels);
    double *const sums = (double *)(e->scratch + thread * e->scratch_bytes);
    for (int64_t x = 0; x < b->cols; x += width) {
        for (int64_t y = rows.first; y < rows.end; y++) {
            const span at = {e,
                             block_pixel(m, b, rows.z, y, x),
                             block_result(m, b, filter, rows.z, y, x),
                             filter,
                             b->in_plane,
                             b->in_row,
                             min64(width, b->cols - x),
                             sums,
                             sums + width + LINE,
                             sums + 2 * (width + LINE)};
            if (risk.tiny > 0 && count_under(&at, risk.tiny) > 0)
                correct_underflow(&at);
            if (risk.overflow && count_under(&at, limits_of(m->value_bytes).most) < at.cols)
                correct_overflow(&at, risk.gain);
            if (isnan(job->pixels->squares) && count_under(&at, INFINITY) < at.cols)
                unify_nans(&at);
        }
    }
}

void correct_extremes(const filter_engine *e, const filter_block *block, const census *pixels)
{
    bool at_risk = isnan(pixels->squares);
    for (int64_t filter = 0; filter < e->k && !at_risk; filter++) {
        const risks risk = risks_of(e, filter, pixels);
        at_risk = risk.overflow || risk.tiny > 0;
    }
    if (at_risk)
        parallel_for_exact(e->cpu.threads, group_count(result_groups(block, PIECE_ROWS)) * e->k,
                           correct_piece, &(correction){e, block, pixels});
}
