/* The filter's FFT on the strips of a tile. It recurses depth first, so that the later stages, the
 * product and the first stages of the inverse all meet in L1. */
#pragma once

#include "kernels/filter_depth.h"
#include "kernels/isa/filter_stages.h"
#include "kernels/isa/narrow_spectra.h"

/* The steps that one strip goes through. */
typedef struct {
    fft_axis axis;
    cvec *from, *to; /* `to` is transformed back, unless it is NULL */
    bool forward;
    const cvec *spectrum;
    region ahead[2]; /* for the forward stages, and the inverse ones */
    /* Of a spectrum in 16 bits: */
    const words *narrow;
    real gain;
    rvec squares;
} strip_work;

enum { HALF = REAL_LANES / 2 };

/* The transform across the lanes takes squares of as many points as there are lanes. Its first
 * stage, of radix 2, is done where a square is transposed. Each half then fits in registers. */
static void turn_squares(cvec *points, int64_t count)
{
    for (cvec *at = points; at < points + count; at += REAL_LANES) {
        FOR_UNROLLED (part, 2) {
            rvec square[REAL_LANES], *const parts = (rvec *)at + part;
            FOR_UNROLLED (i, REAL_LANES)
                square[i] = rvec_load_once((const real *)(parts + 2 * i));
            rvec_transpose(square);
            FOR_UNROLLED (i, HALF) {
                parts[2 * i] = square[i] + square[i + HALF];
                parts[2 * (i + HALF)] = square[i] - square[i + HALF];
            }
        }
    }
}

static void turn_squares_back(cvec *points, int64_t count)
{
    for (cvec *at = points; at < points + count; at += REAL_LANES) {
        FOR_UNROLLED (part, 2) {
            rvec square[REAL_LANES], *const parts = (rvec *)at + part;
            FOR_UNROLLED (i, HALF) {
                const rvec sum = rvec_load_once((const real *)(parts + 2 * i));
                const rvec difference = rvec_load_once((const real *)(parts + 2 * (i + HALF)));
                square[i] = sum + difference;
                square[i + HALF] = sum - difference;
            }
            rvec_transpose(square);
            FOR_UNROLLED (i, REAL_LANES)
                parts[2 * i] = square[i];
        }
    }
}

enum { FORWARD = 1, MULTIPLY = 2, INVERSE = 4 };

/* Half 0 has the sums of a square, and half 1 its differences. */
INLINE void work_on_half(int steps, int half, const cvec *from, const cvec *spectrum, cvec *to)
{
    cvec points[MAX_RADIX], next[MAX_RADIX];
    FOR_UNROLLED (i, HALF)
        next[i] = points[i] =
            twiddle(load_point(from + i), steps & FORWARD ? half * i : 0, REAL_LANES);
    if (steps & FORWARD)
        dft(HALF, points, next);
    FOR_UNROLLED (i, HALF)
        points[i] = swapped_if(steps & INVERSE,
                               steps & MULTIPLY ? times_conjugate(next[i], load_point(spectrum + i))
                                                : next[i]);
    if (steps & INVERSE)
        dft(HALF, points, next);
    FOR_UNROLLED (i, HALF)
        to[i] =
            steps & INVERSE ? swapped_if(true, twiddle(next[i], half * i, REAL_LANES)) : points[i];
}

INLINE void work_on_halves(int steps, const cvec *from, const cvec *spectrum, cvec *to,
                           int64_t count, region *wanted)
{
    region ahead = *wanted;
    for (int64_t at = 0; at < count; at += REAL_LANES) {
        FOR_UNROLLED (half, 2) {
            const int64_t i = at + half * HALF;
            fetch_some(&ahead, HALF);
            work_on_half(steps, (int)half, from + i, steps & MULTIPLY ? spectrum + i : NULL,
                         to + i);
        }
    }
    *wanted = ahead;
}

INLINE void multiply_narrow(strip_work *w, int64_t first, int64_t count)
{
    const int32_t base = (int32_t)w->narrow[w->axis.n][0];
    const real gain = w->gain;
    rvec squares = {0};
    for (int64_t i = first; i < first + count; i++) {
        const cvec z = w->to[i] = times_conjugate(w->from[i], widen_point(w->narrow[i], base));
        squares += (z.re * gain) * (z.re * gain) + (z.im * gain) * (z.im * gain);
    }
    w->squares += squares;
}

INLINE transforms transforms_of(const strip_work *w, cvec *points, int64_t count, int64_t n)
{
    return (transforms){points, count, n, 1, w->axis.roots, w->axis.n / n};
}

static void work_in_cache(strip_work *w, int64_t first, int64_t n)
{
    cvec *const from = w->from + first, *const to = w->to ? w->to + first : NULL;
    const bool at_once = w->forward && w->spectrum && to == from;
    if (w->forward) {
        forward(transforms_of(w, from, n, n), 1, &w->ahead[0]);
        turn_squares(from, n);
    }
    if (w->forward && !at_once)
        work_on_halves(FORWARD, from, NULL, from, n, &w->ahead[0]);
    if (!to)
        return;
    if (REAL_FLOATS == 1 && w->narrow)
        multiply_narrow(w, first, n);
    if (at_once)
        work_on_halves(FORWARD | MULTIPLY | INVERSE, from, w->spectrum + first, to, n,
                       &w->ahead[0]);
    else if (w->spectrum)
        work_on_halves(MULTIPLY | INVERSE, from, w->spectrum + first, to, n,
                       &w->ahead[w->forward ? 1 : 0]);
    else
        work_on_halves(INVERSE, to, NULL, to, n, &w->ahead[0]);
    turn_squares_back(to, n);
    inverse(transforms_of(w, to, n, n), 1, &w->ahead[1]);
}

/* first_radix leaves parts that are whole squares, as long as they are over CACHED_POINTS. */
static void work_on(strip_work *w, int64_t first, int64_t n)
{
    if (n <= CACHED_POINTS) {
        work_in_cache(w, first, n);
        return;
    }
    const int64_t part = n / radix_of(n);
    if (w->forward)
        forward_stage((transforms[]){transforms_of(w, w->from + first, n, n)}, &w->ahead[0]);
    for (int64_t at = first; at < first + n; at += part)
        work_on(w, at, part);
    if (w->to)
        inverse_stage((transforms[]){transforms_of(w, w->to + first, n, n)}, &w->ahead[1]);
}

static float filter_strip(const fft_strip *job)
{
    const int64_t values = 2 * job->axis.n * REAL_LANES, shrink = job->gain != 0 ? 2 : 1;
    strip_work w = {job->axis, job->strip, job->spectrum ? job->to : NULL, job->forward,
                    .gain = job->gain};
    if (job->gain != 0)
        w.narrow = job->spectrum;
    else
        w.spectrum = job->spectrum;
    w.ahead[0] = region_of(job->strip, job->strip_stride, values, 0, 1);
    w.ahead[1] = region_of(job->spectrum, job->strip_stride / shrink, values / shrink, 0, 1);
    work_on(&w, 0, job->axis.n);
    return w.narrow ? vec_sum((vec)w.squares) : 0;
}

enum { MIXED_PLANES = REGISTERS / 4, POINTS_AHEAD = 2 };

/* One point of `planes` planes of results, which share each load of the spectra. */
INLINE void mix_planes(int planes, const cvec *in, const cvec *spectra, int64_t taps,
                       int64_t stride, cvec *to)
{
    cvec sums[MIXED_PLANES];
    FOR_UNROLLED (z, planes)
        sums[z] = (cvec){{0}, {0}};
    for (int64_t i = 0; i < taps; i++, in += stride, spectra += stride) {
        const cvec w = load_point(spectra);
        FOR_UNROLLED (z, planes) {
            const cvec x = load_point(in + z * stride);
            sums[z].re += x.re * w.re;
            sums[z].im += x.im * w.re;
            sums[z].re += x.im * w.im;
            sums[z].im -= x.re * w.im;
        }
    }
    FOR_UNROLLED (z, planes) {
        fetch_lines((uintptr_t)(in + (z - 1) * stride) + POINTS_AHEAD * sizeof(cvec),
                    ceil_div(sizeof(cvec), 64));
        to[z * stride] = sums[z];
    }
}

static void filter_stack(const fft_stack *job)
{
    const fft_stack j = *job;
    const int64_t stride = j.plane_stride / REAL_LANES / 2;
    for (int64_t point = 0; point < j.axis.n; point++) {
        const cvec *const in = (const cvec *)j.strips + point;
        const cvec *const spectra = (const cvec *)j.spectra + point;
        cvec *const to = (cvec *)j.to + point;
        for (int64_t i = 0; i < j.taps; i++) {
            const uintptr_t ahead = (uintptr_t)(i * stride + POINTS_AHEAD) * sizeof(cvec);
            fetch_lines((uintptr_t)spectra + ahead, ceil_div(sizeof(cvec), 64));
            fetch_lines((uintptr_t)in + ahead, ceil_div(sizeof(cvec), 64));
        }
        int64_t z = 0;
        for (; z + MIXED_PLANES <= j.planes; z += MIXED_PLANES)
            mix_planes(MIXED_PLANES, in + z * stride, spectra, j.taps, stride, to + z * stride);
        for (; z + 2 <= j.planes; z += 2)
            mix_planes(2, in + z * stride, spectra, j.taps, stride, to + z * stride);
        if (z < j.planes)
            mix_planes(1, in + z * stride, spectra, j.taps, stride, to + z * stride);
    }
    for (int64_t z = 0; z < j.planes; z++) {
        cvec *const plane = (cvec *)j.to + z * stride;
        work_on(&(strip_work){j.axis, plane, plane, .forward = false}, 0, j.axis.n);
    }
}

static void scale(void *values, int64_t count, double factor)
{
    for (int64_t i = 0; i < count / REAL_LANES; i++)
        ((rvec *)values)[i] *= (real)factor;
}
