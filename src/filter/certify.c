#include "filter/certify.h"

#include "base/memory.h"
#include "formats/raster.h"

#define WITNESS_TAP_COST 0.6 /* nanoseconds */

double transform_cost(const filter_method *m)
{
    const double plane = (double)(m->tile_h * m->tile_w * m->value_bytes) / 2;
    return plane *
           ((double)(m->depth + method_planes(m)) / 2 + (double)(m->depth * (m->t - 1)) / 100);
}

double window_cost(const filter_method *m)
{
    return (double)m->t * (10 + (double)m->r * (0.04 * (double)m->s + 0.6));
}

error_terms error_terms_of(const pair_survey *pair, int64_t filter, const census *pixels,
                           double unit, int value_bytes)
{
    const filter_method *m = &pair->e->method;
    const weight_facts *weights = &pair->e->profiles[filter].facts;
    const value_limits limits = limits_of(value_bytes);
    const double points = (double)(2 * m->tile_h * m->tile_w), largest = pixels->largest * unit;
    if (!(4 * points * fmax(largest, 1) * fmax(weights->l1, 1) < limits.most))
        return (error_terms){.flushed = INFINITY};
    /* With spectra in 16 bits, tiles are filled up with pixels that were not counted. */
    const bool squares_are_whole = isfinite(pixels->squares) &&
                                   !(has_fp16_spectra(m) && value_bytes == 4) &&
                                   pixels->largest > 1e9 * sqrt(limits_of(m->value_bytes).least);
    const double rms = squares_are_whole ? sqrt(pixels->squares / points) * unit : largest;
    /* No less than the sum of the norms of the planes, whose errors may be alike. */
    const double l2 = weights->l2 * sqrt((double)m->t);
    const double peak = fmin(largest * weights->l1, rms * sqrt(points) * l2);
    const double flushed =
        4 * (double)m->t * points * limits.least_normal * (1 + largest + weights->l1);
    return (error_terms){peak,
                         fmin(rms * weights->l1, peak),
                         rms * l2,
                         rms,
                         largest > 0 && weights->l1 > 0 ? flushed : 0,
                         limits.rounding,
                         (double)(m->t - 1) / 2};
}

error_terms with_row_norm(const filter_method *m, error_terms terms, double norm, double gain)
{
    terms.peak = fmin(terms.peak, norm);
    terms.rms = fmin(terms.rms, fmax(norm / sqrt((double)(2 * m->tile_w)), terms.pixels * gain));
    return terms;
}

/* Rounded roots leave faint copies of the highest result, and rounded sums leave noise. The factors
 * are about twice the most that was seen, on noise, waves, points, edges and matched patterns. */
double fft_error(error_terms terms)
{
    return terms.flushed +
           terms.rounding * ((7 + terms.depth_sums) * terms.peak +
                             (16 + terms.depth_sums) * terms.rms + 28 * terms.noise);
}

static bool cell_is_reached(marks reach, int64_t z, int64_t y, int64_t x)
{
    const uint32_t *const words = marks_at(reach, z, y, x);
    uint32_t any = 0;
    for (int i = 0; i < CELL; i++)
        any |= words[i];
    return (any >> y % MARK_ROWS & ((1U << CELL) - 1)) != 0;
}

/* The planes of cells follow each other as rows, so one call takes a plane of the filter over all.
 */
static void write_bounds(const pair_survey *pair, int64_t filter)
{
    const filter_method *m = &pair->e->method;
    const filter_block *b = &pair->block;
    const int64_t r = ceil_div(m->r, CELL), s = ceil_div(m->s, CELL);
    for (int64_t z = 0; z < m->t; z++)
        kernels_for_values(&pair->e->cpu, 8)
            ->correlate(
                &(correlation){.in = pair->floors + z * pair->cells_plane,
                               .weights = pair->e->profiles[filter].cell_weights + z * r * s,
                               .out = pair->bounds,
                               .filters = 1,
                               .rows = (b->planes - 1) * pair->cells_plane / pair->cells_row +
                                       ceil_div(b->rows, CELL),
                               .cols = ceil_div(b->cols, CELL),
                               .r = r,
                               .s = s,
                               .in_row = pair->cells_row,
                               .weights_row = s,
                               .out_row = pair->cells_row,
                               .put = z ? PUT_ADD : PUT_STORE});
}

/* Cells outside the reach get an infinite bound, and no other does. */
claim claim_of(const pair_survey *pair, int64_t filter, double unit, marks reach)
{
    const bool *const has = pair->e->profiles[filter].facts.has;
    const row_groups groups = result_groups(&pair->block, CELL);
    write_bounds(pair, filter);
    for (int64_t i = 0; reach.words && i < group_count(groups); i++) {
        const plane_rows rows = group_at(groups, i);
        for (int64_t x = 0; x < pair->block.cols; x += CELL) {
            double *const bound = bound_of(pair, rows.z, rows.first, x);
            *bound =
                cell_is_reached(reach, rows.z, rows.first, x) ? lesser(*bound, DBL_MAX) : INFINITY;
        }
    }
    const bool one_sign = !pair->pixels.negative && !(has[POSITIVE] && has[NEGATIVE]);
    return (claim){pair, filter, unit, INFINITY, one_sign, reach};
}

/* A tenth of the tolerance is left for adding up layers. */
double least_magnitudes(const filter_method *m, double error)
{
    return error / (0.9 * limits_of(m->value_bytes).tolerance);
}

int64_t unproven_cells(const claim *c)
{
    int64_t count = 0;
    for (int64_t z = 0; z < c->pair->block.planes; z++)
        for (int64_t y = 0; y < c->pair->block.rows; y += CELL)
            for (int64_t x = 0; x < c->pair->block.cols; x += CELL)
                count += !cell_is_proven(c, z, y, x);
    return count;
}

static uint32_t claimed_lanes(const claim *c, int64_t z, int64_t y, int64_t x)
{
    if (!c->reach.words)
        return (1U << min64(CELL, c->pair->block.cols - x)) - 1;
    const uint32_t *const words = marks_at(c->reach, z, y, x);
    uint32_t lanes = 0;
    for (int i = 0; i < CELL; i++)
        lanes |= (words[i] >> y % MARK_ROWS & 1) << i;
    return lanes;
}

static witness call_witness(const claim *c, int64_t z, int64_t y, int64_t x, uint32_t lanes,
                            int64_t taps)
{
    const filter_engine *e = c->pair->e;
    const double unit = lesser(c->unit, 1); /* or a weight could overflow */
    witness w = {block_pixel(&e->method, &c->pair->block, z, y, x),
                 exact_weights(e, c->filter),
                 e->profiles[c->filter].stretches,
                 c->pair->block.in_row,
                 e->method.s,
                 e->method.t * e->method.r,
                 unit,
                 c->enough * (unit / c->unit),
                 lanes,
                 taps};
    if (lanes && e->method.t > 1)
        e->deep->witness(&w, e->method.r, c->pair->block.in_plane);
    else if (lanes)
        e->kernels->guard->witness(&w);
    return w;
}

/* Half of what summing those results would cost. */
static int64_t taps_worth(const filter_method *m, uint32_t lanes)
{
    return (int64_t)(__builtin_popcount(lanes) * window_cost(m) / (2 * WITNESS_TAP_COST));
}

uint32_t unproven_results(const claim *c, int64_t z, int64_t y, int64_t x, uint32_t exempt)
{
    const filter_engine *e = c->pair->e;
    const filter_block *b = &c->pair->block;
    uint32_t lanes =
        e->kernels->guard->under(block_result(&e->method, b, c->filter, z, y, x),
                                 min64(CELL, b->cols - x), lesser(c->enough / c->unit, DBL_MAX));
    if (!(lanes & ~exempt))
        return 0;
    lanes &= claimed_lanes(c, z, y, x) & ~exempt;
    return c->one_sign ? lanes
                       : call_witness(c, z, y, x, lanes, taps_worth(&e->method, lanes)).lanes;
}

/* In nanoseconds. */
typedef struct {
    double settling, sampling;
} budgets;

static void take_sample(const claim *c, int64_t z, int64_t y, int64_t x, double weight,
                        budgets *left)
{
    const filter_method *m = &c->pair->e->method;
    const uint32_t lanes = claimed_lanes(c, z, y, x);
    const int64_t taps = c->one_sign ? method_weights(m) : taps_worth(m, lanes);
    const witness w = call_witness(c, z, y, x, lanes, taps);
    const double spent = (double)(taps - w.taps) * WITNESS_TAP_COST;
    left->sampling -= spent;
    left->settling -=
        weight * (__builtin_popcount(w.lanes) * window_cost(m) + (c->one_sign ? 0 : spent));
}

/* It tries one row of each unproven cell, or of every so many. */
bool is_cheap_to_settle(const claim *c)
{
    const filter_method *m = &c->pair->e->method;
    const filter_block *b = &c->pair->block;
    /* What another device has computed is lost if the CPU takes over. */
    budgets left = {transform_cost(m) * (c->pair->e->computes ? 1 : 3), transform_cost(m) / 3};
    const double usual_cost = (double)method_weights(m) / 4 * WITNESS_TAP_COST;
    const int64_t samples = clamp64((int64_t)(left.sampling / usual_cost), 16, 128);
    const int64_t unproven = unproven_cells(c), step = ceil_div(unproven, samples) | 1;
    int64_t seen = 0;
    for (int64_t i = 0; seen < unproven; i++) {
        const plane_rows group = group_at(result_groups(b, CELL), i);
        const int64_t z = group.z, y = group.first, rows = group.end - y;
        for (int64_t x = 0; x < b->cols; x += CELL) {
            if (cell_is_proven(c, z, y, x) || seen++ % step != 0)
                continue;
            take_sample(c, z, y + seen / step * 7 % rows, x, (double)(step * rows), &left);
            if (left.settling < 0 || left.sampling < 0)
                return false;
        }
    }
    return true;
}

static double sum_window(const pair_survey *pair, int64_t filter, const char *in, double unit)
{
    const filter_engine *e = pair->e;
    const filter_method *m = &e->method;
    double sum = 0;
    for (int64_t z = 0; z < m->t; z++)
        sum += e->kernels->guard->sum_window(
            &(wide_sum){in + z * pair->block.in_plane * m->value_bytes,
                        exact_weights(e, filter) + z * m->r * m->s, pair->block.in_row, m->r, m->s,
                        .unit = unit});
    return sum;
}

void sum_directly(const pair_survey *pair, int64_t filter, int64_t z, int64_t y, int64_t x,
                  uint32_t lanes)
{
    const filter_method *m = &pair->e->method;
    for (; lanes; lanes &= lanes - 1) {
        const int64_t col = x + __builtin_ctz(lanes);
        const void *const in = block_pixel(m, &pair->block, z, y, col);
        double value = sum_window(pair, filter, in, 1);
        if (!isfinite(value)) {
            const double unit = unit_for(pair->e->profiles[filter].facts.l1) / 2;
            value = without_unit(sum_window(pair, filter, in, unit), unit);
        }
        set_real_at(block_result(m, &pair->block, filter, z, y, col), m->value_bytes, 0, value);
    }
}
