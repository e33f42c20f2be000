#include "kernels/filter_winograd.h"

#include "kernels/isa/values.h"

#if defined(BF16_VALUES) || LANES < 4

const filter_winograd_kernels TYPED(filter_winograd) = {0};

#else

#define REAL_IS_DOUBLE
#include "kernels/isa/real.h"

/* A tile's results stay in registers, so that the only stores are those of whole lines of them. */
enum { VECTORS = 2, FILTERS = REGISTERS / 16, TILE_COLS = VECTORS * REAL_LANES };

INLINE rvec magnitudes_at(const double *in)
{
    return (rvec)((ivec)rvec_load(in) & ~(ivec)(-(rvec){0}));
}

INLINE rvec count_faint(const winograd_pixels *job, const double *in)
{
    const int64_t rows = job->r + WINOGRAD_ROWS - 1;
    rvec largest = {0}, total = {0}, kept = {0};
    for (int64_t y = 0; y < rows; y++) {
        rvec row_largest = {0}, row_total = {0};
        for (int64_t x = 0; x < job->s; x++) {
            const rvec size = magnitudes_at(in + y * job->in_row + x);
            row_largest = rvec_max(size, row_largest);
            row_total += size;
        }
        largest = rvec_max(row_largest, largest);
        total += row_total;
    }
    const rvec threshold = largest * FAINT_SHARE;
    for (int64_t y = 0; y < rows; y++) {
        rvec row_kept = {0};
        for (int64_t x = 0; x < job->s; x++) {
            const rvec lack = threshold - magnitudes_at(in + y * job->in_row + x);
            row_kept += (rvec)vec_keep((ivec)(lack > 0), (vec)lack);
        }
        kept += row_kept;
    }
    const ivec ordinary = (ivec)(total < 1e150) & ((ivec)(total > 1e-140) | (ivec)(total == 0));
    return (rvec)vec_select(ordinary, (vec)(kept / (threshold + 1e-300)),
                            (vec)((rvec){0} + __builtin_inf()));
}

/* Points are [tile][point / 2][tap][point % 2][vector]. */
INLINE void transform_tap(const double *in, int64_t in_row, int64_t taps, rvec *to)
{
    rvec d[WINOGRAD_POINTS];
    FOR_UNROLLED (i, WINOGRAD_POINTS)
        d[i] = rvec_load_once(in + i * in_row);
    const rvec evens[] = {d[2] + d[6] - 4.25 * d[4], d[6] + 0.25 * d[2] - 1.25 * d[4],
                          d[6] + 4 * d[2] - 5 * d[4]};
    const rvec odds[] = {d[1] + d[5] - 4.25 * d[3], 0.5 * d[1] - 2.5 * d[3] + 2 * d[5],
                         2 * d[1] - 2.5 * d[3] + 0.5 * d[5]};
    to[0] = d[0] - d[6] + 5.25 * (d[4] - d[2]);
    to[VECTORS] = d[7] - d[1] + 5.25 * (d[3] - d[5]);
    FOR_UNROLLED (pair, 3) {
        to += 2 * taps * VECTORS;
        to[0] = evens[pair] + odds[pair];
        to[VECTORS] = evens[pair] - odds[pair];
    }
}

static void transform(const winograd_pixels *job)
{
    const winograd_pixels j = *job;
    const int64_t stacked = ceil_div(j.r, TAP_ROWS), taps = stacked * j.s;
    for (int64_t v = 0; v < j.tiles * VECTORS; v++) {
        const double *const in = j.in + v * REAL_LANES;
        rvec *to = (rvec *)j.points + v / VECTORS * WINOGRAD_POINTS * taps * VECTORS + v % VECTORS;
        for (int64_t i = 0; i < stacked; i++)
            for (int64_t x = 0; x < j.s; x++, to += (int64_t)2 * VECTORS)
                transform_tap(in + first_row_of_tap(i, j.r) * j.in_row + x, j.in_row, taps, to);
        vec_store((float *)(j.faint + v * REAL_LANES), (vec)count_faint(&j, in));
    }
}

typedef struct {
    rvec of[2][FILTERS][VECTORS];
} pair_sums;

INLINE void add_tap(pair_sums *sums, bool first, const winograd_products *job, const rvec *points,
                    int64_t tap)
{
    FOR_UNROLLED (point, 2) {
        rvec pixels[VECTORS];
        FOR_UNROLLED (v, VECTORS) {
            const double *const at = (const double *)(points + (2 * tap + point) * VECTORS + v);
            pixels[v] = FILTERS > 1 ? rvec_load_once(at) : rvec_load(at);
        }
        FOR_UNROLLED (f, FILTERS) {
            const double weight = job->weights[f][2 * tap + point];
            FOR_UNROLLED (v, VECTORS)
                sums->of[point][f][v] =
                    first ? pixels[v] * weight : sums->of[point][f][v] + pixels[v] * weight;
        }
    }
}

INLINE pair_sums sum_pair(const winograd_products *job, const rvec *points, int64_t pair,
                          int64_t taps)
{
    pair_sums sums = {{{{{0}}}}};
    add_tap(&sums, true, job, points, pair * taps);
    if (__builtin_constant_p(taps))
        FOR_UNROLLED (tap, taps - 1)
            add_tap(&sums, false, job, points, pair * taps + tap + 1);
    else
        for (int64_t tap = 1; tap < taps; tap++)
            add_tap(&sums, false, job, points, pair * taps + tap);
    return sums;
}

INLINE void multiply_tile(const winograd_products *job, int64_t tile, int64_t taps)
{
    const rvec *const points = (const rvec *)job->points + tile * WINOGRAD_POINTS * taps * VECTORS;
    rvec rows[FILTERS][VECTORS][WINOGRAD_ROWS];
    FOR_UNROLLED (pair, WINOGRAD_POINTS / 2) {
        const pair_sums sums = sum_pair(job, points, pair, taps);
        const double at = pair == 2 ? 2 : 0.5;
        FOR_UNROLLED (i, (int64_t)FILTERS * VECTORS) {
            const rvec a = sums.of[0][i / VECTORS][i % VECTORS];
            const rvec b = sums.of[1][i / VECTORS][i % VECTORS];
            rvec *const y = rows[i / VECTORS][i % VECTORS];
            y[0] = pair == 0 ? a : y[0] + (a + b);
            y[1] = pair <= 1 ? a - b : y[1] + at * (a - b);
            y[2] = pair <= 1 ? a + b : y[2] + at * at * (a + b);
            y[3] = pair == 0 ? b : y[3] + (pair == 1 ? 1 : at * at * at) * (a - b);
        }
    }
    FOR_UNROLLED (line, (int64_t)FILTERS * WINOGRAD_ROWS) {
        const int64_t f = line / WINOGRAD_ROWS, y = line % WINOGRAD_ROWS;
        double *const out = job->out[f] + y * job->out_row + tile * TILE_COLS;
        FOR_UNROLLED (v, VECTORS)
            if (job->stream)
                rvec_stream(out + v * REAL_LANES, rows[f][v][y]);
            else
                vec_store((float *)(out + v * REAL_LANES), (vec)rows[f][v][y]);
    }
}

static void multiply(const winograd_products *job)
{
    const winograd_products j = *job;
    for (int64_t tile = 0; j.taps == 5 && tile < j.tiles; tile++)
        multiply_tile(&j, tile, 5);
    for (int64_t tile = 0; j.taps != 5 && tile < j.tiles; tile++)
        multiply_tile(&j, tile, j.taps);
}

static void end_stream(void)
{
    vec_stream_end();
}

const filter_winograd_kernels TYPED(filter_winograd) = {TILE_COLS, FILTERS, transform, multiply,
                                                        end_stream};

#endif
