/* Which results of an FFT are accurate enough. Its error is bounded for a whole pair of tiles, so a
 * result stands if its S, the sum of |weight| |pixel| over its window, is at least that bound over
 * the tolerance. Three lower bounds on S are tried, from the cheapest on:
 *
 *   - for a cell of results, the floors of the cells under its windows times their weights;
 *   - the result's own magnitude;
 *   - the terms of S itself, heaviest first, until they are enough.
 *
 * What none of them proves is summed directly. All this needs denormals kept. */
#pragma once

#include "filter/marks.h"
#include "filter/survey.h"

/* What an FFT's error follows. "Results" are all of the circular convolution. */
typedef struct {
    double peak, rms; /* bounds for the results */
    double noise;     /* the root mean square of results, if pixels had random signs */
    double pixels;    /* their own root mean square */
    double flushed;   /* what underflow may lose; infinite if the transform could overflow */
    double rounding;
    double depth_sums; /* roundings that the sum over a 3-D filter's planes adds */
} error_terms;

/* For `unit` times those pixels, in values of that size. */
error_terms error_terms_of(const pair_survey *pair, int64_t filter, const census *pixels,
                           double unit, int value_bytes);

/* Tightens the bounds, given one on the L2 norm of each row of results. `gain` is fft_gain: the
 * planes of a 3-D filter round their own parts of the results, even where those cancel. */
error_terms with_row_norm(const filter_method *m, error_terms terms, double norm, double gain);

double fft_error(error_terms terms);

/* That the results of a filter, or those marked in `reach`, have `unit` times S at least `enough`.
 */
typedef struct {
    const pair_survey *pair;
    int64_t filter;
    double unit, enough;
    bool one_sign; /* of all products, so that a result's magnitude is its S */
    marks reach;   /* may have no words */
} claim;

/* All but `enough`. It writes pair->bounds, and so ends the pair's claim before it. */
claim claim_of(const pair_survey *pair, int64_t filter, double unit, marks reach);

/* The least S that can bear an error. */
double least_magnitudes(const filter_method *m, double error);

int64_t unproven_cells(const claim *c);

/* Whether settling would cost less than another transform, going by a sample. */
bool is_cheap_to_settle(const claim *c);

static inline double *bound_of(const pair_survey *pair, int64_t z, int64_t y, int64_t x)
{
    return pair->bounds + z * pair->cells_plane + y / CELL * pair->cells_row + x / CELL;
}

static inline bool cell_is_proven(const claim *c, int64_t z, int64_t y, int64_t x)
{
    return *bound_of(c->pair, z, y, x) * c->unit >= c->enough;
}

/* A bit for each result of a cell's row that is unproven, and not among those of `exempt`. */
uint32_t unproven_results(const claim *c, int64_t z, int64_t y, int64_t x, uint32_t exempt);

/* Sums the results that have their bit in `lanes`, from x on. Their windows must be finite. */
void sum_directly(const pair_survey *pair, int64_t filter, int64_t z, int64_t y, int64_t x,
                  uint32_t lanes);

/* Nanoseconds, roughly: for a pair's transform, and for a pass over the weights in doubles. */
double transform_cost(const filter_method *m);
double window_cost(const filter_method *m);
