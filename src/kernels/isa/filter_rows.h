/* The filter's FFT along the rows of a tile, as far as filter_radix.h says. Short rows go through
 * it a few at a time, as [point][row]. */
#pragma once

#include <string.h>

#include "kernels/isa/filter_stages.h"

/* They take at most half of the work array. */
INLINE transforms batch_of(const fft_rows *job)
{
    const int64_t points = job->axis.n / REAL_LANES;
    int64_t rows = 1;
    while (4 * rows <= REAL_LANES && 2 * rows * points <= CACHED_POINTS)
        rows *= 2;
    return (transforms){job->work, points * rows, points, rows, job->axis.roots, REAL_LANES};
}

INLINE const cvec *lane_roots(const fft_rows *job)
{
    return (const cvec *)((const real *)job->axis.roots + lane_roots_start(job->axis.n));
}

INLINE region rows_needed_soon(const fft_rows *job)
{
    return (region){(uintptr_t)job->soon, 0, job->soon_bytes, job->soon_stride, REAL_LANES};
}

INLINE int64_t pair_width(const fft_rows *job)
{
    return job->cols[1] > 0 ? job->second_tile + job->cols[1] : job->cols[0];
}

/* Of the next batch's place in a strip. */
INLINE void fetch_next_point(const cvec *point, int64_t batch)
{
    fetch_lines((uintptr_t)point + (uintptr_t)batch * sizeof(cvec), ceil_div(sizeof(cvec), 64));
}

/* To one part, real or imaginary, of all points of a row. */
INLINE void load_part(const real *from, int64_t cols, rvec fill, transforms t, rvec *to)
{
    rvec *const end = to + 2 * t.count;
    for (; cols >= REAL_LANES; cols -= REAL_LANES, from += REAL_LANES, to += 2 * t.width)
        *to = rvec_load(from);
    if (cols > 0) {
        *to = (rvec)vec_select(lanes_under(cols), (vec)rvec_load_n(from, cols), (vec)fill);
        to += 2 * t.width;
    }
    for (; to < end; to += 2 * t.width)
        *to = fill;
}

/* A last stage of radix 4 or 8 is done on the way to the strips, whose waiting it hides. */
INLINE int last_radix(int64_t points)
{
    while (points > 8)
        points /= radix_of(points);
    return points == 4 || points == 8 ? (int)points : 1;
}

/* Between a batch, whose first row is y, and the strips. */
INLINE void move_points(int radix, bool inverse, const fft_rows *job, transforms t, int64_t y,
                        region *wanted)
{
    const int64_t stride = job->strip_stride / REAL_LANES / 2;
    const cvec *turns = lane_roots(job);
    cvec *tile = (cvec *)job->tile + y;
    region ahead = *wanted;
    for (cvec *at = t.points; at < t.points + t.count;
         at += radix * t.width, tile += radix * stride, turns += radix) {
        for (int64_t i = 0; i < t.width; i++) {
            cvec in[MAX_RADIX], out[MAX_RADIX];
            if (radix > 1)
                fetch_some(&ahead, radix);
            FOR_UNROLLED (k, radix) {
                fetch_next_point(tile + k * stride + i, t.width);
                in[k] = inverse
                            ? swapped_if(true, times_conjugate(load_point(tile + k * stride + i),
                                                               load_point(turns + k)))
                            : load_point(at + k * t.width + i);
            }
            dft(radix, in, out);
            FOR_UNROLLED (k, radix) {
                if (inverse) {
                    at[k * t.width + i] = swapped_if(true, out[k]);
                    continue;
                }
                const cvec turn = load_point(turns + k);
                tile[k * stride + i] = (cvec){out[k].re * turn.re - out[k].im * turn.im,
                                              out[k].im * turn.re + out[k].re * turn.im};
            }
        }
    }
    *wanted = ahead;
}

INLINE void move_batch(int last, bool inverse, const fft_rows *job, transforms t, int64_t y,
                       region *ahead)
{
    if (last == 8)
        move_points(8, inverse, job, t, y, ahead);
    else if (last == 4)
        move_points(4, inverse, job, t, y, ahead);
    else
        move_points(1, inverse, job, t, y, ahead);
}

static void rows_forward(const fft_rows *job, const void *image)
{
    const fft_rows j = *job;
    const transforms t = batch_of(&j);
    const int last = last_radix(t.n);
    region ahead = j.soon ? rows_needed_soon(&j)
                          : region_of(image, REAL_LANES * j.row_stride, pair_width(&j),
                                      j.row_stride, min64(j.rows - REAL_LANES, REAL_LANES));
    for (int64_t y = 0; y < REAL_LANES; y += t.width) {
        for (int64_t i = 0; i < 2 * t.width; i++) {
            const int64_t row = y + i / 2, cols = row < j.rows ? j.cols[i % 2] : 0;
            const int64_t at = cols > 0 ? row * j.row_stride + i % 2 * j.second_tile : 0;
            load_part((const real *)image + at, cols, (rvec){0} + j.fill, t, (rvec *)t.points + i);
        }
        if (y < j.rows || j.fill != 0)
            forward(t, last, &ahead);
        move_batch(last, false, &j, t, y, &ahead);
    }
}

INLINE void store_part(const rvec *from, transforms t, real *to, int64_t cols)
{
    for (; cols >= REAL_LANES; cols -= REAL_LANES, to += REAL_LANES, from += 2 * t.width)
        vec_store((float *)to, (vec)*from);
    if (cols > 0)
        rvec_store_n(to, *from, cols);
}

/* Past the cache, but for the lines that it fills only in part. */
static void stream_row(const real *from, real *to, int64_t count)
{
    enum { LINE_REALS = 64 / sizeof(real) };
    int64_t x = min64((int64_t)(-(uintptr_t)to % 64 / sizeof(real)), count);
    memcpy(to, from, (size_t)x * sizeof(real));
    for (; x + LINE_REALS <= count; x += LINE_REALS)
        FOR_UNROLLED (v, LINE_REALS / REAL_LANES)
            rvec_stream(to + x + v * REAL_LANES, rvec_load(from + x + v * REAL_LANES));
    memcpy(to + x, from + x, (size_t)(count - x) * sizeof(real));
}

static rvec squares_of_row(const real *row, int64_t cols, real gain)
{
    rvec squares = {0};
    for (int64_t x = 0; x < cols; x += REAL_LANES) {
        const rvec v = rvec_load_n(row + x, cols - x) * gain;
        squares += v * v;
    }
    return squares;
}

/* In terms of a row's frequencies, from points that are `lanes` times `last` short of them in
 * scale.
 */
static float heaviest_row(transforms t, int last, float so_far)
{
    for (int64_t i = 0; i < t.width; i++) {
        rvec real_sums = {0}, imaginary_sums = {0};
        for (const cvec *at = t.points + i; at < t.points + t.count; at += t.width) {
            real_sums += at->re * at->re;
            imaginary_sums += at->im * at->im;
        }
        const float sum = vec_sum((vec)(real_sums + imaginary_sums)) / (float)(REAL_LANES * last);
        so_far = sum > so_far ? sum : so_far;
    }
    return so_far;
}

static float rows_inverse(const fft_rows *job, void *image)
{
    const fft_rows j = *job;
    const transforms t = batch_of(&j);
    const int64_t width = pair_width(&j), rows = min64(j.rows, REAL_LANES);
    real *const whole_row = (real *)(t.points + t.count);
    region ahead = j.soon ? rows_needed_soon(&j)
                          : region_of(image, 0, width, j.row_stride, j.stream ? 0 : rows);
    const int last = last_radix(t.n);
    float heaviest = 0;
    rvec squares = {0};
    for (int64_t y = 0; y < (j.weighs ? REAL_LANES : rows); y += t.width) {
        for (int64_t row = y; j.stream && row < min64(y + t.width, rows); row++)
            FOR_UNROLLED (end, 2)
                __builtin_prefetch((real *)image + row * j.row_stride + end * (width - 1), 1);
        move_batch(last, true, &j, t, y, &ahead);
        if (REAL_FLOATS == 1 && j.weighs)
            heaviest = heaviest_row(t, last, heaviest);
        if (y < rows)
            inverse(t, last, &ahead);
        for (int64_t row = y; row < min64(y + t.width, rows); row++) {
            real *const out = (real *)image + row * j.row_stride;
            real *const to = j.stream ? whole_row : out;
            for (int part = 0; part < 2 && j.cols[part] > 0; part++)
                store_part((const rvec *)(t.points + row - y) + part, t, to + part * j.second_tile,
                           j.cols[part]);
            if (REAL_FLOATS == 1 && j.gain != 0 && row % 4 == 0)
                squares += squares_of_row(to, width, j.gain);
            if (j.stream)
                stream_row(whole_row, out, width);
        }
    }
    if (j.stream)
        vec_stream_end();
    return j.gain != 0 ? vec_sum((vec)squares) : heaviest;
}
