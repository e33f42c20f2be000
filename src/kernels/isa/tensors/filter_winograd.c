#include "kernels/filter_winograd.h"

#include "kernels/isa/values.h"

#if defined(BF16_VALUES) || LANES < 4

const filter_winograd_kernels TYPED(filter_winograd) = {0};

#else

#define REAL_IS_DOUBLE
#include "kernels/isa/real.h"

/* A tile's results stay in registers, so that the only stores are those of whole lines of them. One
 * vector has its even columns and one its odd ones. The pixels that the odd columns have under a
 * tap are those that the even ones have under the next, so each load serves twice. */
enum { VECTORS = 2, FILTERS = REGISTERS / 16, TILE_COLS = VECTORS * REAL_LANES };

/* NOLINTBEGIN(bugprone-macro-parentheses): `i` is a plain constant */
#if LANES == 16
#define EVERY_OTHER(i) i, i + 8, i + 2, i + 10, i + 4, i + 12, i + 6, i + 14
#elif LANES == 8
#define EVERY_OTHER(i) i, i + 4, i + 2, i + 6
#else
#define EVERY_OTHER(i) i, i + 2
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* The even or odd lanes of both, in turn. The two results together undo themselves. */
INLINE rvec every_other(bool odd, rvec a, rvec b)
{
    return odd ? SHUFFLE(a, b, EVERY_OTHER(1)) : SHUFFLE(a, b, EVERY_OTHER(0));
}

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

/* Points are [tile][point / 2][row of taps][s + 1 shifts of the even columns][point % 2]. */
INLINE void transform_shift(const double *in, int64_t in_row, int64_t shifts, rvec *to)
{
    rvec d[WINOGRAD_POINTS];
    FOR_UNROLLED (i, WINOGRAD_POINTS)
        d[i] =
            every_other(false, rvec_load(in + i * in_row), rvec_load(in + i * in_row + REAL_LANES));
    const rvec evens[] = {d[2] + d[6] - 4.25 * d[4], d[6] + 0.25 * d[2] - 1.25 * d[4],
                          d[6] + 4 * d[2] - 5 * d[4]};
    const rvec odds[] = {d[1] + d[5] - 4.25 * d[3], 0.5 * d[1] - 2.5 * d[3] + 2 * d[5],
                         2 * d[1] - 2.5 * d[3] + 0.5 * d[5]};
    to[0] = d[0] - d[6] + 5.25 * (d[4] - d[2]);
    to[1] = d[7] - d[1] + 5.25 * (d[3] - d[5]);
    FOR_UNROLLED (pair, 3) {
        to += 2 * shifts;
        to[0] = evens[pair] + odds[pair];
        to[1] = evens[pair] - odds[pair];
    }
}

static void transform(const winograd_pixels *job)
{
    const winograd_pixels j = *job;
    const int64_t stacked = ceil_div(j.r, TAP_ROWS), shifts = stacked * (j.s + 1);
    for (int64_t tile = 0; tile < j.tiles; tile++) {
        const double *const in = j.in + tile * TILE_COLS;
        rvec *to = (rvec *)j.points + tile * WINOGRAD_POINTS * shifts;
        for (int64_t i = 0; i < stacked; i++)
            for (int64_t x = 0; x <= j.s; x++, to += 2)
                transform_shift(in + first_row_of_tap(i, j.r) * j.in_row + x, j.in_row, shifts, to);
    }
    for (int64_t x = 0; x < j.tiles * TILE_COLS; x += REAL_LANES)
        vec_store((float *)(j.faint + x), (vec)count_faint(&j, j.in + x));
}

typedef struct {
    rvec of[2][FILTERS][VECTORS];
} pair_sums;

/* `pixels` has the even columns' points, and gets the odd ones' from `next`. */
INLINE void add_tap(pair_sums *sums, const winograd_products *job, int64_t tap, rvec pixels[2],
                    const rvec *next)
{
    FOR_UNROLLED (point, 2) {
        FOR_UNROLLED (v, VECTORS) {
            if (v > 0)
                pixels[point] = rvec_load_once((const double *)(next + point));
            FOR_UNROLLED (f, FILTERS)
                sums->of[point][f][v] += pixels[point] * job->weights[f][2 * tap + point];
        }
    }
}

INLINE pair_sums sum_pair(const winograd_products *job, const rvec *points, int64_t pair,
                          int64_t stacked, int64_t s)
{
    /* Adding to minus zero costs nothing. */
    pair_sums sums;
    FOR_UNROLLED (i, (int64_t)2 * FILTERS * VECTORS)
        sums.of[i % 2][i / 2 / VECTORS][i / 2 % VECTORS] = -(rvec){0};
    for (int64_t i = 0; i < stacked; i++) {
        const int64_t row = pair * stacked + i;
        const rvec *const at = points + 2 * row * (s + 1);
        rvec pixels[2] = {at[0], at[1]};
        if (__builtin_constant_p(s))
            FOR_UNROLLED (x, s)
                add_tap(&sums, job, row * s + x, pixels, at + 2 * (x + 1));
        else
            for (int64_t x = 0; x < s; x++)
                add_tap(&sums, job, row * s + x, pixels, at + 2 * (x + 1));
    }
    return sums;
}

INLINE void multiply_tile(const winograd_products *job, int64_t tile, int64_t stacked, int64_t s)
{
    const rvec *const points =
        (const rvec *)job->points + tile * WINOGRAD_POINTS * stacked * (s + 1);
    rvec rows[FILTERS][VECTORS][WINOGRAD_ROWS];
    FOR_UNROLLED (pair, WINOGRAD_POINTS / 2) {
        const pair_sums sums = sum_pair(job, points, pair, stacked, s);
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
        FOR_UNROLLED (v, VECTORS) {
            const rvec results = every_other(v, rows[f][0][y], rows[f][1][y]);
            if (job->stream)
                rvec_stream(out + v * REAL_LANES, results);
            else
                vec_store((float *)(out + v * REAL_LANES), (vec)results);
        }
    }
}

INLINE void multiply_run(winograd_products j)
{
    const bool five_by_five = j.r == TAP_ROWS && j.s == 5;
    for (int64_t tile = 0; five_by_five && tile < j.tiles; tile++)
        multiply_tile(&j, tile, 1, 5);
    for (int64_t tile = 0; !five_by_five && tile < j.tiles; tile++)
        multiply_tile(&j, tile, ceil_div(j.r, TAP_ROWS), j.s);
}

/* Single lines that are streamed in turn to places a multiple of 2 KiB apart get in each other's
 * way, which on Zen 3 more than doubles the time. Such rows are held, and go out one by one. */
static void multiply(const winograd_products *job)
{
    if (!job->stream || TILE_COLS > 8 || job->out_row % 256 != 0) {
        multiply_run(*job);
        return;
    }
    winograd_products held = *job;
    const int64_t cols = held.out_row = job->tiles * TILE_COLS;
    held.stream = false;
    for (int f = 0; f < FILTERS; f++)
        held.out[f] = job->spare + cols * WINOGRAD_ROWS * f;
    multiply_run(held);
    const double *from = job->spare;
    for (int line = 0; line < FILTERS * WINOGRAD_ROWS; line++) {
        double *const to = job->out[line / WINOGRAD_ROWS] + line % WINOGRAD_ROWS * job->out_row;
        for (int64_t x = 0; x < cols; x += TILE_COLS, from += TILE_COLS)
            FOR_UNROLLED (v, VECTORS)
                rvec_stream(to + x + v * REAL_LANES, rvec_load(from + v * REAL_LANES));
    }
}

static void end_stream(void)
{
    vec_stream_end();
}

const filter_winograd_kernels TYPED(filter_winograd) = {TILE_COLS, FILTERS, transform, multiply,
                                                        end_stream};

#endif
