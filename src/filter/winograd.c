/* A bank of small filters in fp64, by the kernels of kernels/filter_winograd.h.
 *
 * Winograd rounds in proportion to the largest pixel M that a column of its results reads, and not
 * to each one's own S. But a pixel that is not faint has at least FAINT_SHARE * M, so with n faint
 * ones S is at least FAINT_SHARE * M * (l1 - n * the largest weight). Each filter thus bears so
 * many faint pixels, and a column that has more is summed directly. That depends on nothing but the
 * column and the filter, so no bit owes anything to how the work was cut up. */
#include "filter/cpu_engine.h"

enum {
    LINE_DOUBLES = LINE / 2,
    WIDEST_TILE = 2 * LINE_DOUBLES,
    POINTS_BYTES = 20 * 1024, /* of a run of columns, which stay in L1 for all filters */
    MOST_FILTERS = 2,         /* that the kernels take at once */
    FILTERS_AHEAD = 4         /* of the one at hand, whose results' places are fetched */
};
#define TOLERANCE_SHARE 0.7 /* as for direct sums in extremes.c */

/* The matrices of the weights and of the results, and the sums of the magnitudes in each row of the
 * pixels' matrix. */
static const double to_points[WINOGRAD_POINTS][TAP_ROWS] = {
    {1, 0, 0, 0, 0},
    {0, 0, 0, 0, 1},
    {-2 / 9.0, -2 / 9.0, -2 / 9.0, -2 / 9.0, -2 / 9.0},
    {-2 / 9.0, 2 / 9.0, -2 / 9.0, 2 / 9.0, -2 / 9.0},
    {1 / 90.0, 2 / 90.0, 4 / 90.0, 8 / 90.0, 16 / 90.0},
    {1 / 90.0, -2 / 90.0, 4 / 90.0, -8 / 90.0, 16 / 90.0},
    {32 / 45.0, 16 / 45.0, 8 / 45.0, 4 / 45.0, 2 / 45.0},
    {32 / 45.0, -16 / 45.0, 8 / 45.0, -4 / 45.0, 2 / 45.0}};
static const double to_results[WINOGRAD_ROWS][WINOGRAD_POINTS] = {{1, 0, 1, 1, 1, 1, 1, 1},
                                                                  {0, 0, 1, 1, 2, 2, 0.5, 0.5},
                                                                  {0, 0, 1, 1, 4, 4, 0.25, 0.25},
                                                                  {0, 1, 1, 1, 8, 8, 0.125, 0.125}};
static const double pixel_gains[WINOGRAD_POINTS] = {12.5, 12.5, 12.5, 12.5, 7.5, 7.5, 15, 15};

static int64_t taps_of(const filter_method *m)
{
    return ceil_div(m->r, TAP_ROWS) * m->s;
}

/* The last is how many faint pixels the filter bears. */
int64_t winograd_filter_doubles(const filter_method *m)
{
    return WINOGRAD_POINTS * taps_of(m) + 1;
}

static double *transformed(const filter_engine *e, int64_t filter)
{
    return e->transformed + filter * winograd_filter_doubles(&e->method);
}

static double faint_limit(const filter_engine *e, int64_t filter)
{
    return transformed(e, filter + 1)[-1];
}

void winograd_take_filter(const filter_engine *e, int64_t filter)
{
    const filter_method *m = &e->method;
    const int64_t taps = taps_of(m);
    double *const to = transformed(e, filter), gains[WINOGRAD_ROWS] = {0}, gain = 0, largest = 0;
    for (int64_t i = 0; i < taps * WINOGRAD_POINTS; i++) {
        const int64_t tap = i / WINOGRAD_POINTS, point = i % WINOGRAD_POINTS;
        const int64_t first = first_row_of_tap(tap / m->s, m->r);
        double sum = 0, size = 0;
        for (int64_t y = tap / m->s * TAP_ROWS; y < first + TAP_ROWS; y++) {
            const double weight = exact_weights(e, filter)[y * m->s + tap % m->s];
            sum += to_points[point][y - first] * weight;
            size += fabs(to_points[point][y - first] * weight);
            largest = fmax(largest, fabs(weight));
        }
        to[(point / 2 * taps + tap) * 2 + point % 2] = sum;
        for (int y = 0; y < WINOGRAD_ROWS; y++)
            gain = fmax(gain, gains[y] += to_results[y][point] * pixel_gains[point] * size);
    }
    /* A term is rounded up to 4 times among pixels, 6 among weights, and 4 among results. */
    const value_limits limits = limits_of(8);
    const double error = (double)(taps + 14) * limits.rounding * gain;
    const double needed = error / (TOLERANCE_SHARE * limits.tolerance * FAINT_SHARE);
    to[WINOGRAD_POINTS * taps] = largest > 1e-100 && largest < 1e100
                                     ? (e->profiles[filter].facts.l1 - needed) / largest
                                     : -1;
}

static int64_t run_cols(const filter_method *m)
{
    const int64_t column = points_per_column(m->r, m->s) * (int64_t)sizeof(double);
    return max64(POINTS_BYTES / column / WIDEST_TILE, 1) * WIDEST_TILE;
}

/* Some columns of WINOGRAD_ROWS rows of results. */
typedef struct {
    const filter_engine *e;
    const filter_winograd_kernels *kernels;
    filter_block block;
    int64_t width; /* of the arrays */
    double *points, *faint, *products, *sums;
} run;

int64_t winograd_scratch_bytes(const filter_method *m)
{
    const int64_t results = (int64_t)(MOST_FILTERS + 1) * WINOGRAD_ROWS;
    return run_cols(m) * (points_per_column(m->r, m->s) + 1 + results) * (int64_t)sizeof(double);
}

/* Moves a filter's `products` to their place, but with direct sums where it cannot bear them. */
static void mend(const run *at, int64_t filter, double *products)
{
    const filter_method *m = &at->e->method;
    const filter_block *b = &at->block;
    const double limit = faint_limit(at->e, filter);
    range wrong = {0, b->cols};
    while (wrong.end > 0 && at->faint[wrong.end - 1] <= limit)
        wrong.end--;
    while (wrong.first < wrong.end && at->faint[wrong.first] <= limit)
        wrong.first++;
    wrong.first -= wrong.first % LINE_DOUBLES;
    if (wrong.end > 0)
        at->e->kernels->correlate(
            &(correlation){block_pixel(m, b, 0, 0, wrong.first), exact_weights(at->e, filter),
                           at->sums + wrong.first, 1, WINOGRAD_ROWS, range_size(wrong), m->r, m->s,
                           b->in_row, m->s, .out_row = at->width});
    for (int64_t y = 0; y < WINOGRAD_ROWS; y++, products += at->width) {
        for (int64_t x = wrong.first; x < wrong.end; x++)
            products[x] = at->faint[x] <= limit ? products[x] : at->sums[y * at->width + x];
        memcpy(block_result(m, b, filter, 0, y, 0), products, (size_t)b->cols * sizeof *products);
        if (filter + FILTERS_AHEAD < at->e->k)
            for (int64_t x = 0; x < b->cols; x += LINE_DOUBLES)
                __builtin_prefetch(block_result(m, b, filter + FILTERS_AHEAD, 0, y, x), 1);
    }
}

static void filter_run(const run *at, bool stream)
{
    const filter_engine *e = at->e;
    const filter_method *m = &e->method;
    const filter_block *b = &at->block;
    const int64_t tiles = ceil_div(b->cols, at->kernels->tile_cols), step = at->kernels->filters;
    at->kernels->transform(
        &(winograd_pixels){b->in, b->in_row, m->r, m->s, tiles, at->points, at->faint});
    double faint = 0;
    for (int64_t x = 0; x < b->cols; x++)
        faint = at->faint[x] > faint ? at->faint[x] : faint;
    const bool whole = b->cols % at->kernels->tile_cols == 0;
    winograd_products job = {at->points, m->r, m->s, .tiles = tiles, .spare = at->products};
    for (int64_t first = 0; first < e->k; first += step) {
        const int64_t filters[MOST_FILTERS] = {first, min64(first + step, e->k) - 1};
        const bool plain =
            whole && faint <= faint_limit(e, filters[0]) && faint <= faint_limit(e, filters[1]);
        for (int i = 0; i < MOST_FILTERS; i++) {
            job.weights[i] = transformed(e, filters[i]);
            job.out[i] = plain ? block_result(m, b, filters[i], 0, 0, 0)
                               : at->products + i * at->width * WINOGRAD_ROWS;
        }
        job.out_row = plain ? b->out_row : at->width;
        job.stream = plain && stream;
        at->kernels->multiply(&job);
        for (int i = 0; !plain && i < (filters[1] > first ? MOST_FILTERS : 1); i++)
            mend(at, filters[i], job.out[i]);
    }
}

/* The whole lines of a row of results, but for its ends. Those get short runs of their own, since
 * they may fill only part of a line or need mending, and then cannot go past the cache. */
static range inner_cols(const filter_block *piece)
{
    const int64_t head = (int64_t)(-(uintptr_t)piece->out % 64 / sizeof(double));
    const int64_t first = min64(head ? head : WIDEST_TILE, piece->cols);
    const int64_t tail = (piece->cols - first) % LINE_DOUBLES;
    return (range){first, max64(piece->cols - (tail ? tail : WIDEST_TILE), first)};
}

/* The run that has column x. A last half tile is made whole with columns that are done already. */
static range run_at(int64_t x, range inner, int64_t cols, int64_t width)
{
    if (x < inner.first || x >= inner.end)
        return (range){x, x < inner.first ? inner.first : cols};
    const int64_t left = min64(width, inner.end - x);
    return left >= WIDEST_TILE ? (range){x, x + left - left % WIDEST_TILE}
                               : (range){max64(inner.end - WIDEST_TILE, inner.first), inner.end};
}

void winograd_piece(const filter_engine *e, const filter_block *piece, double *scratch)
{
    const filter_method *m = &e->method;
    run at = {e, filter_winograd_kernels_for(e->cpu.kernels), .width = run_cols(m), scratch};
    at.faint = at.points + points_per_column(m->r, m->s) * at.width;
    at.products = at.faint + at.width;
    at.sums = at.products + at.width * MOST_FILTERS * WINOGRAD_ROWS;
    const bool stream = piece->past_cache && piece->out_row % LINE_DOUBLES == 0 &&
                        piece->out_filter % LINE_DOUBLES == 0;
    const range inner = inner_cols(piece);
    for (int64_t y = 0; y < piece->rows; y += WINOGRAD_ROWS) {
        for (range cols = {0, 0}; cols.end < piece->cols;) {
            cols = run_at(cols.end, inner, piece->cols, at.width);
            at.block = block_part(m, piece, (range){y, y + WINOGRAD_ROWS}, cols);
            filter_run(&at, stream && range_size(cols) % LINE_DOUBLES == 0);
        }
    }
    if (stream)
        at.kernels->end_stream();
}
