/* Large FFTs, a vector of rows or columns at a time. The forward transform decimates in frequency
 * and the inverse undoes it stage by stage, so both work in place and nothing is ever reordered.
 * They recurse depth first, which keeps the later stages in L1. */
#pragma once

#include "kernels/isa/narrow_spectra.h"

/* Runs of memory that will be needed soon. A tile outgrows L2, so each butterfly asks for a little
 * of them, and the waiting overlaps with arithmetic. */
typedef struct {
    uintptr_t start;
    int64_t done, run_bytes, stride_bytes, runs;
} region;

typedef struct {
    const real *roots;
    region ahead[2];
    /* Of a spectrum in 16 bits: */
    const words *narrow; /* its next point */
    int32_t base;
    real gain;
    rvec squares;
} fft_state;

INLINE region region_of(const void *base, int64_t offset, int64_t run, int64_t stride, int64_t runs)
{
    const int64_t size = sizeof(real);
    return (region){(uintptr_t)base + (uintptr_t)(offset * size), 0, run * size, stride * size,
                    runs};
}

INLINE void fetch_some(region *r)
{
    enum { LINES = LANES * 6 / LINE > 1 ? LANES * 6 / LINE : 1 };
    if (r->runs <= 0)
        return;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may point past an array */
    const char *const at = (const char *)(r->start + (uintptr_t)r->done);
    FOR_UNROLLED (i, LINES)
        __builtin_prefetch(at + 64 * i, 0, 2);
    r->done += (int64_t)64 * LINES;
    if (r->done >= r->run_bytes) {
        r->start += (uintptr_t)r->stride_bytes;
        r->done = 0;
        r->runs--;
    }
}

/* The radix of the first stage of n points. Radix 2 is never needed. */
INLINE int first_radix(int64_t n)
{
    return n % 5 == 0 ? 5 : n % 3 == 0 ? 3 : __builtin_ctzll((uint64_t)n) % 3 ? 4 : 8;
}

/* Swapping the parts on both sides of a transform inverts it. */
INLINE cvec swapped_if(bool swap, cvec z)
{
    return swap ? (cvec){z.im, z.re} : z;
}

INLINE cvec times_root(cvec z, const real *root)
{
    return (cvec){z.re * root[0] - z.im * root[1], z.im * root[0] + z.re * root[1]};
}

/* Output k of the forward butterfly, or input k of the inverse, is turned by root k * turn. */
INLINE void butterfly(int radix, bool inverse, bool turned, cvec *points, int64_t stride,
                      fft_state *state, int64_t turn)
{
    const real *const roots = state->roots;
    fetch_some(&state->ahead[0]);
    fetch_some(&state->ahead[1]);
    cvec in[MAX_RADIX], out[MAX_RADIX];
    FOR_UNROLLED (k, radix) {
        const cvec *const from = points + k * stride;
        in[k] = swapped_if(inverse, (cvec){rvec_load_once((const real *)&from->re),
                                           rvec_load_once((const real *)&from->im)});
        if (inverse && turned && k > 0)
            in[k] = times_root(in[k], roots + 2 * k * turn);
    }
    dft(radix, in, out);
    FOR_UNROLLED (k, radix) {
        if (!inverse && turned && k > 0)
            out[k] = times_root(out[k], roots + 2 * k * turn);
        points[k * stride] = swapped_if(inverse, out[k]);
    }
}

INLINE void stage_of(int radix, bool inverse, cvec *points, int64_t n, fft_state *state,
                     int64_t root_step)
{
    const int64_t stride = n / radix;
    butterfly(radix, inverse, false, points, stride, state, 0);
    for (int64_t j = 1; j < stride; j++)
        butterfly(radix, inverse, true, points + j, stride, state, j * root_step);
}

INLINE void stage(bool inverse, cvec *points, int64_t n, fft_state *state, int64_t root_step)
{
    switch (first_radix(n)) {
    case 3:
        stage_of(3, inverse, points, n, state, root_step);
        break;
    case 4:
        stage_of(4, inverse, points, n, state, root_step);
        break;
    case 5:
        stage_of(5, inverse, points, n, state, root_step);
        break;
    default:
        stage_of(8, inverse, points, n, state, root_step);
    }
}

/* The last stage of all `parts` transforms of `part` points, if they are that short. */
INLINE bool last_stage(bool inverse, cvec *points, int parts, int64_t part, fft_state *state)
{
    for (int64_t i = 0; part == 8 && i < parts; i++)
        butterfly(8, inverse, false, points + i * 8, 1, state, 0);
    for (int64_t i = 0; part == 4 && i < parts; i++)
        butterfly(4, inverse, false, points + i * 4, 1, state, 0);
    return part <= 8;
}

static void forward(cvec *points, int64_t n, fft_state *state, int64_t root_step)
{
    const int radix = first_radix(n);
    const int64_t part = n / radix;
    stage(false, points, n, state, root_step);
    if (!last_stage(false, points, radix, part, state))
        for (int i = 0; i < radix; i++)
            forward(points + i * part, part, state, root_step * radix);
}

INLINE cvec times_conjugate(cvec z, cvec w)
{
    return (cvec){z.re * w.re + z.im * w.im, z.im * w.re - z.re * w.im};
}

INLINE void multiply_narrow(cvec *points, int64_t n, fft_state *state, const cvec *from)
{
    const words *const spectrum = state->narrow;
    const int32_t base = state->base;
    const real gain = state->gain;
    rvec squares = {0};
    for (int64_t i = 0; i < n; i++) {
        const cvec z = points[i] = times_conjugate(from[i], widen_point(spectrum[i], base));
        squares += (z.re * gain) * (z.re * gain) + (z.im * gain) * (z.im * gain);
    }
    state->narrow += n;
    state->squares += squares;
}

/* With a spectrum, the points are first made from `from`, a short run at a time. */
static void inverse(cvec *points, int64_t n, fft_state *state, int64_t root_step, const cvec *from,
                    const cvec *spectrum)
{
    const int radix = first_radix(n);
    const int64_t part = n / radix;
    for (int64_t i = 0; spectrum && part <= 8 && i < n; i++)
        points[i] = times_conjugate(from[i], spectrum[i]);
    if (REAL_FLOATS == 1 && state->narrow && part <= 8)
        multiply_narrow(points, n, state, from);
    if (!last_stage(true, points, radix, part, state))
        for (int64_t at = 0; at < n; at += part)
            inverse(points + at, part, state, root_step * radix, from + at,
                    spectrum ? spectrum + at : NULL);
    stage(true, points, n, state, root_step);
}

static float filter_strip(const fft_strip *job)
{
    const int64_t n = job->axis.n, values = 2 * n * REAL_LANES, shrink = job->gain != 0 ? 2 : 1;
    fft_state state = {job->axis.roots, .gain = job->gain};
    if (job->forward) {
        state.ahead[0] = region_of(job->spectrum, 0, values / shrink, 0, job->spectrum != NULL);
        forward(job->strip, n, &state, 1);
    } else {
        state.ahead[1] =
            region_of(job->spectrum, job->strip_stride / shrink, values / shrink, 0, 1);
    }
    state.ahead[0] = region_of(job->strip, job->strip_stride, values, 0, 1);
    if (!job->spectrum)
        return 0;
    if (job->gain != 0) {
        state.narrow = job->spectrum;
        state.base = (int32_t)state.narrow[n][0];
    }
    inverse(job->to, n, &state, 1, job->strip, state.narrow ? NULL : job->spectrum);
    return state.narrow ? vec_sum((vec)state.squares) : 0;
}

enum { SQUARES = 2 * REAL_LANES * REAL_LANES }; /* values in a real and an imaginary square */

/* These move a square of one part, real or imaginary, whose vectors are thus two apart. */

INLINE void take_square(const rvec *from, rvec square[REAL_LANES])
{
    FOR_UNROLLED (i, REAL_LANES)
        square[i] = from[2 * i];
    rvec_transpose(square);
}

INLINE void put_square(const rvec square[REAL_LANES], rvec *to)
{
    FOR_UNROLLED (i, REAL_LANES)
        to[2 * i] = square[i];
}

static void turn_square(const rvec *from, rvec *to)
{
    FOR_UNROLLED (part, 2) {
        rvec square[REAL_LANES];
        take_square(from + part, square);
        put_square(square, to + part);
    }
}

INLINE void load_square(const real *from, int64_t stride, int64_t rows, int64_t cols, rvec fill,
                        rvec *to)
{
    rvec square[REAL_LANES];
    FOR_UNROLLED (i, REAL_LANES) {
        const rvec v = i < rows ? rvec_load_n(from + i * stride, cols) : fill;
        square[i] = (rvec)vec_select(lanes_under(cols), (vec)v, (vec)fill);
    }
    rvec_transpose(square);
    put_square(square, to);
}

INLINE region rows_needed_soon(const fft_rows *job)
{
    return (region){(uintptr_t)job->soon, 0, job->soon_bytes, job->soon_stride, REAL_LANES};
}

static void rows_forward(const fft_rows *job, const void *image)
{
    const fft_rows j = *job;
    rvec *const work = j.work;
    const rvec fill = (rvec){0} + j.fill;
    for (int part = 0; part < 2; part++) {
        for (int64_t x = 0; x < j.axis.n; x += REAL_LANES) {
            const int64_t at = part * j.second_tile + x, cols = j.cols[part] - x;
            rvec *const to = work + 2 * x + part;
            if (j.rows >= REAL_LANES && cols >= REAL_LANES)
                load_square((const real *)image + at, j.row_stride, REAL_LANES, REAL_LANES, fill,
                            to);
            else if (j.rows > 0 && cols > 0)
                load_square((const real *)image + at, j.row_stride, j.rows, cols, fill, to);
            else
                FOR_UNROLLED (i, REAL_LANES)
                    to[2 * i] = fill;
        }
    }
    const int64_t width = j.cols[1] > 0 ? j.second_tile + j.cols[1] : j.cols[0];
    fft_state state = {
        j.axis.roots,
        .ahead = {region_of(j.tile, 0, SQUARES, j.strip_stride, j.axis.n / REAL_LANES),
                  region_of(image, REAL_LANES * j.row_stride, width, j.row_stride,
                            min64(j.rows - REAL_LANES, REAL_LANES))}};
    if (j.soon)
        state.ahead[1] = rows_needed_soon(&j);
    if (j.rows > 0 || j.fill != 0)
        forward(j.work, j.axis.n, &state, 1);
    for (int64_t x = 0; x < j.axis.n; x += REAL_LANES)
        turn_square(work + 2 * x, (rvec *)((real *)j.tile + x / REAL_LANES * j.strip_stride));
}

/* Returns the squares of `gain` times every fourth row. */
INLINE rvec store_square(const rvec *from, real *to, int64_t stride, int64_t rows, int64_t cols,
                         bool stream, real gain)
{
    rvec square[REAL_LANES], squares = {0};
    take_square(from, square);
    FOR_UNROLLED (i, REAL_LANES)
        if (stream)
            rvec_stream(to + i * stride, square[i]);
        else if (i < rows)
            rvec_store_n(to + i * stride, square[i], cols);
    if (REAL_FLOATS == 1 && gain != 0)
        FOR_UNROLLED (i, REAL_LANES)
            if (i % 4 == 0 && i < rows)
                squares += (square[i] * gain) * (square[i] * gain);
    return (rvec)((ivec)squares & lanes_under(cols));
}

static float heaviest_row(const rvec *parts, int64_t n)
{
    rvec sums[8] = {{0}};
    for (int64_t x = 0; x < 2 * n; x += 8)
        FOR_UNROLLED (i, 8)
            sums[i] += parts[x + i] * parts[x + i];
    FOR_UNROLLED (i, 7)
        sums[7] += sums[i];
    return (float)largest_lane(sums[7]);
}

static float rows_inverse(const fft_rows *job, void *image)
{
    const fft_rows j = *job;
    rvec *const work = j.work;
    for (int64_t x = 0; x < j.axis.n; x += REAL_LANES)
        turn_square((rvec *)((real *)j.tile + x / REAL_LANES * j.strip_stride), work + 2 * x);
    const float heaviest = j.weighs ? heaviest_row(j.work, j.axis.n) : 0;
    if (j.rows <= 0)
        return heaviest;
    /* A square has only one vector in each row, which must thus be a whole line. */
    const bool stream = j.stream && LANES == LINE && (uintptr_t)image % sizeof(rvec) == 0 &&
                        j.row_stride % REAL_LANES == 0 && j.second_tile % REAL_LANES == 0;
    fft_state state = {
        j.axis.roots,
        .ahead = {region_of(j.tile, SQUARES, SQUARES, j.strip_stride, j.axis.n / REAL_LANES),
                  region_of(image, 0, j.cols[0] + j.cols[1], j.row_stride,
                            stream ? 0 : min64(j.rows, REAL_LANES))}};
    if (j.soon)
        state.ahead[1] = rows_needed_soon(&j);
    inverse(j.work, j.axis.n, &state, 1, j.work, NULL);
    rvec squares = {0};
    for (int part = 0; part < 2; part++) {
        for (int64_t x = 0; x < j.cols[part]; x += REAL_LANES) {
            const rvec *const from = work + 2 * x + part;
            real *const to = (real *)image + part * j.second_tile + x;
            const int64_t cols = j.cols[part] - x;
            if (j.rows >= REAL_LANES && cols >= REAL_LANES)
                squares +=
                    store_square(from, to, j.row_stride, REAL_LANES, REAL_LANES, stream, j.gain);
            else
                squares += store_square(from, to, j.row_stride, j.rows, cols, false, j.gain);
        }
    }
    if (stream)
        vec_stream_end();
    return j.gain != 0 ? vec_sum((vec)squares) : heaviest;
}

static void scale(void *values, int64_t count, double factor)
{
    for (int64_t i = 0; i < count / REAL_LANES; i++)
        ((rvec *)values)[i] *= (real)factor;
}
