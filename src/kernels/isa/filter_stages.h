/* The stages of large FFTs, a vector of transforms at a time. The forward transform decimates in
 * frequency and the inverse undoes it stage by stage, so both work in place and nothing is ever
 * reordered. */
#pragma once

#include "kernels/filter_radix.h"
#include "kernels/isa/butterflies.h"

/* Points that stay in L1 from one stage to the next. */
enum { CACHED_POINTS = 192, LARGEST_RADIX = 10 };

/* Runs of memory that will be needed soon. A tile outgrows L2, so each butterfly asks for a little
 * of them, and the waiting overlaps with arithmetic. */
typedef struct {
    uintptr_t start;
    int64_t done, run_bytes, stride_bytes, runs;
} region;

/* Transforms that lie one after another, in `count` vectors. Each has n points, and each point is
 * `width` vectors of as many transforms. */
typedef struct {
    cvec *points;
    int64_t count, n, width;
    const real *roots;
    int64_t root_step; /* to the first of the n roots of unity */
} transforms;

/* Whether first_radix gives 9 or 10. */
enum { HAS_LARGE_RADICES = sizeof(rvec) != 32 };

INLINE int radix_of(int64_t n)
{
    return first_radix(n, sizeof(rvec));
}

INLINE region region_of(const void *base, int64_t offset, int64_t run, int64_t stride, int64_t runs)
{
    const int64_t size = sizeof(real);
    return (region){(uintptr_t)base + (uintptr_t)(offset * size), 0, run * size, stride * size,
                    runs};
}

INLINE void fetch_lines(uintptr_t address, int64_t lines)
{
    FOR_UNROLLED (i, lines)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may point past an array */
        __builtin_prefetch((const char *)address + 64 * i, 0, 2);
}

/* A little over half as much as a butterfly holds, so that two stages fetch all of their like. */
INLINE void fetch_some(region *r, int radix)
{
    const int64_t lines = (radix * (int64_t)sizeof(rvec) + 63) / 64;
    if (r->runs <= 0)
        return;
    fetch_lines(r->start + (uintptr_t)r->done, lines);
    r->done += 64 * lines;
    if (r->done >= r->run_bytes) {
        r->start += (uintptr_t)r->stride_bytes;
        r->done = 0;
        r->runs--;
    }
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

INLINE cvec times_conjugate(cvec z, cvec w)
{
    return (cvec){z.re * w.re + z.im * w.im, z.im * w.re - z.re * w.im};
}

INLINE cvec load_point(const cvec *from)
{
    return (cvec){rvec_load_once((const real *)&from->re), rvec_load_once((const real *)&from->im)};
}

/* As 2 by 5, whose factors are coprime and so need no roots between them. */
INLINE void dft_of_10(const cvec *in, cvec *out)
{
    cvec halves[2][MAX_RADIX], spectrum[MAX_RADIX];
    FOR_UNROLLED (i, 5) {
        halves[0][i] = complex_add(in[2 * i], in[(2 * i + 5) % 10]);
        halves[1][i] = complex_sub(in[2 * i], in[(2 * i + 5) % 10]);
    }
    FOR_UNROLLED (half, 2) {
        dft(5, halves[half], spectrum);
        FOR_UNROLLED (k, 5)
            out[(5 * half + 6 * k) % 10] = spectrum[k];
    }
}

INLINE void dft_of_9(const cvec *in, cvec *out)
{
    cvec thirds[3][MAX_RADIX], spectrum[MAX_RADIX];
    FOR_UNROLLED (i, 3)
        dft(3, (const cvec[MAX_RADIX]){in[i], in[i + 3], in[i + 6]}, thirds[i]);
    FOR_UNROLLED (k, 3) {
        dft(3,
            (const cvec[MAX_RADIX]){thirds[0][k], twiddle(thirds[1][k], k, 9),
                                    twiddle(thirds[2][k], 2 * k, 9)},
            spectrum);
        FOR_UNROLLED (i, 3)
            out[k + 3 * i] = spectrum[i];
    }
}

/* A step that the compiler may not turn into a pointer for each point, which would not fit in
 * registers. */
INLINE void *step_on(const void *from, int64_t bytes)
{
    char *to = (char *)from + bytes;
    OPAQUE(to);
    return to;
}

/* Output k of the forward butterfly, or input k of the inverse, is turned by root k * turn. */
INLINE void butterfly(int radix, bool inverse, bool turned, cvec *points, int64_t stride,
                      const real *roots, int64_t turn)
{
    cvec in[LARGEST_RADIX], out[LARGEST_RADIX];
    const int64_t point_bytes = stride * (int64_t)sizeof(cvec);
    const int64_t root_bytes = 2 * turn * (int64_t)sizeof(real);
    cvec *at[LARGEST_RADIX] = {points};
    FOR_UNROLLED (k, radix) {
        if (k > 0)
            at[k] =
                __builtin_constant_p(stride) ? at[k - 1] + stride : step_on(at[k - 1], point_bytes);
        in[k] = swapped_if(inverse, load_point(at[k]));
        if (inverse && turned && k > 0)
            in[k] = times_root(in[k], roots = step_on(roots, root_bytes));
    }
    if (radix == 10)
        dft_of_10(in, out);
    else if (radix == 9)
        dft_of_9(in, out);
    else
        dft(radix, in, out);
    FOR_UNROLLED (k, radix) {
        if (!inverse && turned && k > 0)
            out[k] = times_root(out[k], roots = step_on(roots, root_bytes));
        *at[k] = swapped_if(inverse, out[k]);
    }
}

INLINE void stage_of(int radix, bool inverse, const transforms *job, region *wanted)
{
    const transforms t = *job;
    const int64_t stride = t.n / radix * t.width;
    region ahead = *wanted;
    cvec *const end = t.points + t.count;
    if (stride == 1) {
        for (cvec *at = t.points; at < end; at += radix) {
            fetch_some(&ahead, radix);
            butterfly(radix, inverse, false, at, 1, NULL, 0);
        }
    }
    for (cvec *first = t.points; stride > 1 && first < end; first += radix * stride) {
        cvec *at = first;
        for (; at < first + t.width; at++) {
            fetch_some(&ahead, radix);
            butterfly(radix, inverse, false, at, stride, NULL, 0);
        }
        for (int64_t turn = t.root_step, left = t.width; at < first + stride; at++) {
            fetch_some(&ahead, radix);
            butterfly(radix, inverse, true, at, stride, t.roots, turn);
            if (--left == 0) {
                left = t.width;
                turn += t.root_step;
            }
        }
    }
    *wanted = ahead;
}

#define STAGE_CASE(radix)                       \
    case radix:                                 \
        if ((radix) < 9 || HAS_LARGE_RADICES)   \
            stage_of(radix, inverse, t, ahead); \
        break

INLINE void any_stage(bool inverse, const transforms *t, region *ahead)
{
    switch (radix_of(t->n)) {
        STAGE_CASE(2);
        STAGE_CASE(3);
        STAGE_CASE(4);
        STAGE_CASE(5);
        STAGE_CASE(6);
        STAGE_CASE(7);
        STAGE_CASE(9);
        STAGE_CASE(10);
    default:
        stage_of(8, inverse, t, ahead);
    }
}

static __attribute__((noinline)) void forward_stage(const transforms *t, region *ahead)
{
    any_stage(false, t, ahead);
}

static __attribute__((noinline)) void inverse_stage(const transforms *t, region *ahead)
{
    any_stage(true, t, ahead);
}

/* The shorter transforms that the first stage leaves. */
INLINE transforms after_stage(transforms t)
{
    const int radix = radix_of(t.n);
    t.n /= radix;
    t.root_step *= radix;
    return t;
}

/* These leave out the stages of transforms of up to `rest` points. */

static void forward(transforms t, int64_t rest, region *ahead)
{
    for (; t.n > rest; t = after_stage(t))
        forward_stage(&t, ahead);
}

static void inverse(transforms t, int64_t rest, region *ahead)
{
    if (t.n <= rest)
        return;
    inverse(after_stage(t), rest, ahead);
    inverse_stage(&t, ahead);
}
