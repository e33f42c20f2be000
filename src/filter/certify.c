#include "filter/certify.h"

#include "base/memory.h"
#include "formats/raster.h"

#define WITNESS_TAP_COST 0.6 /* nanoseconds */

double transform_cost(const filter_method *m)
{
    return (double)(m->tile_h * m->tile_w * m->value_bytes) / 2;
}

double window_cost(const filter_method *m)
{
    return 10 + (double)m->r * (0.04 * (double)m->s + 0.6);
}

static int64_t cells_row(const filter_method *m)
{
    return round_up(2 * m->tile_w / CELL + 2, 8);
}

static int64_t cell_rows(const filter_method *m)
{
    return m->tile_h / CELL + 2;
}

int64_t survey_bytes(const filter_method *m)
{
    return cell_rows(m) * (2 * cells_row(m) * (int64_t)sizeof(double) + (int64_t)sizeof(census));
}

static void survey_rows(const void *survey, int64_t item, int thread)
{
    const pair_survey *pair = survey;
    const filter_method *m = &pair->e->method;
    const filter_block *b = &pair->block;
    pair->parts[item] = EMPTY_CENSUS;
    pair->e->kernels->guard->survey(block_pixel(m, b, item * CELL, 0), b->in_row,
                                    b->rows + m->r - 1 - item * CELL, b->cols + m->s - 1,
                                    pair->floors + item * pair->cells_row, &pair->parts[item]);
}

pair_survey survey_pair(const filter_engine *e, crew workers, const filter_block *block)
{
    const filter_method *m = &e->method;
    const int64_t stride = cells_row(m), rows = ceil_div(block->rows + m->r - 1, CELL);
    double *const floors = (double *)(e->scratch + workers.first_thread * e->scratch_bytes);
    pair_survey pair = {e, workers, *block, EMPTY_CENSUS, .floors = floors, .cells_row = stride};
    pair.bounds = floors + cell_rows(m) * stride;
    pair.parts = (census *)(pair.bounds + cell_rows(m) * stride);
    for (int64_t i = 0; i < (rows + 2) * stride; i++)
        floors[i] = DBL_MAX;
    parallel_for_exact(workers.threads, rows, survey_rows, &pair);
    for (int64_t i = 0; i < rows; i++)
        add_census(&pair.pixels, &pair.parts[i]);
    pair.finite = isfinite(pair.pixels.largest) && !isnan(pair.pixels.squares);
    /* A cell of taps on a cell of windows meets two by two cells of pixels. */
    double faint = INFINITY;
    for (int64_t i = 0; i < rows * stride; i++) {
        if (floors[i] < faint && floors[i] > 0)
            faint = floors[i];
        floors[i] = lesser(lesser(floors[i], floors[i + 1]),
                           lesser(floors[i + stride], floors[i + stride + 1]));
    }
    pair.faint = faint / RUN;
    return pair;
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
    const double peak = fmin(largest * weights->l1, rms * sqrt(points) * weights->l2);
    const double flushed = 4 * points * limits.least_normal * (1 + largest + weights->l1);
    return (error_terms){peak, fmin(rms * weights->l1, peak), rms * weights->l2,
                         largest > 0 && weights->l1 > 0 ? flushed : 0, limits.rounding};
}

error_terms with_row_norm(const filter_method *m, error_terms terms, double norm)
{
    terms.peak = fmin(terms.peak, norm);
    terms.rms = fmin(terms.rms, norm / sqrt((double)(2 * m->tile_w)));
    return terms;
}

/* Rounded roots leave faint copies of the highest result, and rounded sums leave noise. The factors
 * are about twice the most that was seen, on noise, waves, points, edges and matched patterns. */
double fft_error(error_terms terms)
{
    return terms.flushed + terms.rounding * (7 * terms.peak + 16 * terms.rms + 28 * terms.noise);
}

static bool cell_is_reached(marks reach, int64_t y, int64_t x)
{
    const uint32_t *const words = marks_at(reach, y, x);
    uint32_t any = 0;
    for (int i = 0; i < CELL; i++)
        any |= words[i];
    return (any >> y % MARK_ROWS & ((1U << CELL) - 1)) != 0;
}

/* Cells outside the reach get an infinite bound, and no other does. */
claim claim_of(const pair_survey *pair, int64_t filter, double unit, marks reach)
{
    const bool *const has = pair->e->profiles[filter].facts.has;
    const filter_method *m = &pair->e->method;
    const filter_block *b = &pair->block;
    kernels_for_values(&pair->e->cpu, 8)
        ->correlate(&(correlation){.in = pair->floors,
                                   .weights = pair->e->profiles[filter].cell_weights,
                                   .out = pair->bounds,
                                   .filters = 1,
                                   .rows = ceil_div(b->rows, CELL),
                                   .cols = ceil_div(b->cols, CELL),
                                   .r = ceil_div(m->r, CELL),
                                   .s = ceil_div(m->s, CELL),
                                   .in_row = pair->cells_row,
                                   .weights_row = ceil_div(m->s, CELL),
                                   .out_row = pair->cells_row});
    for (int64_t y = 0; reach.words && y < b->rows; y += CELL) {
        for (int64_t x = 0; x < b->cols; x += CELL) {
            double *const bound = bound_of(pair, y, x);
            *bound = cell_is_reached(reach, y, x) ? lesser(*bound, DBL_MAX) : INFINITY;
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
    for (int64_t y = 0; y < c->pair->block.rows; y += CELL)
        for (int64_t x = 0; x < c->pair->block.cols; x += CELL)
            count += !cell_is_proven(c, y, x);
    return count;
}

static uint32_t claimed_lanes(const claim *c, int64_t y, int64_t x)
{
    if (!c->reach.words)
        return (1U << min64(CELL, c->pair->block.cols - x)) - 1;
    const uint32_t *const words = marks_at(c->reach, y, x);
    uint32_t lanes = 0;
    for (int i = 0; i < CELL; i++)
        lanes |= (words[i] >> y % MARK_ROWS & 1) << i;
    return lanes;
}

static witness call_witness(const claim *c, int64_t y, int64_t x, uint32_t lanes, int64_t taps)
{
    const filter_engine *e = c->pair->e;
    const double unit = lesser(c->unit, 1); /* or a weight could overflow */
    witness w = {block_pixel(&e->method, &c->pair->block, y, x),
                 exact_weights(e, c->filter),
                 e->profiles[c->filter].stretches,
                 c->pair->block.in_row,
                 e->method.s,
                 e->method.r,
                 unit,
                 c->enough * (unit / c->unit),
                 lanes,
                 taps};
    if (lanes)
        e->kernels->guard->witness(&w);
    return w;
}

/* Half of what summing those results would cost. */
static int64_t taps_worth(const filter_method *m, uint32_t lanes)
{
    return (int64_t)(__builtin_popcount(lanes) * window_cost(m) / (2 * WITNESS_TAP_COST));
}

uint32_t unproven_results(const claim *c, int64_t y, int64_t x, uint32_t exempt)
{
    const filter_engine *e = c->pair->e;
    const filter_block *b = &c->pair->block;
    uint32_t lanes =
        e->kernels->guard->under(block_result(&e->method, b, c->filter, y, x),
                                 min64(CELL, b->cols - x), lesser(c->enough / c->unit, DBL_MAX));
    if (!(lanes & ~exempt))
        return 0;
    lanes &= claimed_lanes(c, y, x) & ~exempt;
    return c->one_sign ? lanes : call_witness(c, y, x, lanes, taps_worth(&e->method, lanes)).lanes;
}

/* In nanoseconds. */
typedef struct {
    double settling, sampling;
} budgets;

static void take_sample(const claim *c, int64_t y, int64_t x, double weight, budgets *left)
{
    const filter_method *m = &c->pair->e->method;
    const uint32_t lanes = claimed_lanes(c, y, x);
    const int64_t taps = c->one_sign ? m->r * m->s : taps_worth(m, lanes);
    const witness w = call_witness(c, y, x, lanes, taps);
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
    const double usual_cost = (double)(m->r * m->s) / 4 * WITNESS_TAP_COST;
    const int64_t samples = clamp64((int64_t)(left.sampling / usual_cost), 16, 128);
    const int64_t unproven = unproven_cells(c), step = ceil_div(unproven, samples) | 1;
    int64_t seen = 0;
    for (int64_t y = 0; seen < unproven; y += CELL) {
        const int64_t rows = min64(CELL, b->rows - y);
        for (int64_t x = 0; x < b->cols; x += CELL) {
            if (cell_is_proven(c, y, x) || seen++ % step != 0)
                continue;
            take_sample(c, y + seen / step * 7 % rows, x, (double)(step * rows), &left);
            if (left.settling < 0 || left.sampling < 0)
                return false;
        }
    }
    return true;
}

void sum_directly(const pair_survey *pair, int64_t filter, int64_t y, int64_t x, uint32_t lanes)
{
    const filter_engine *e = pair->e;
    const filter_method *m = &e->method;
    for (; lanes; lanes &= lanes - 1) {
        const int64_t col = x + __builtin_ctz(lanes);
        wide_sum sum = {block_pixel(m, &pair->block, y, col),
                        exact_weights(e, filter),
                        pair->block.in_row,
                        m->r,
                        m->s,
                        .unit = 1};
        double value = e->kernels->guard->sum_window(&sum);
        if (!isfinite(value)) {
            sum.unit = unit_for(e->profiles[filter].facts.l1) / 2;
            value = without_unit(e->kernels->guard->sum_window(&sum), sum.unit);
        }
        set_real_at(block_result(m, &pair->block, filter, y, col), m->value_bytes, 0, value);
    }
}
