/* Direct sums in doubles, whatever the pixels are. */
#pragma once

#include <math.h>

#include "kernels/isa/real.h"

typedef double wvec __attribute__((vector_size(sizeof(vec))));
typedef int64_t wide_mask __attribute__((vector_size(sizeof(vec))));

enum { WIDE_LANES = LANES / 2, CELL_VECTORS = CELL / WIDE_LANES, SUM_VECTORS = 8 };

INLINE wvec load_wide(const real *from)
{
    wvec v = {0};
    FOR_UNROLLED (lane, WIDE_LANES)
        v[lane] = from[lane];
    return v;
}

INLINE wvec load_doubles(const double *from)
{
    return (wvec)vec_load((const float *)from);
}

INLINE wvec wide_abs(wvec v)
{
    return (wvec)((wide_mask)v & INT64_MAX);
}

/* A bit for each lane, from bit `first` on, where a lane is as wide as `floats`. */
INLINE ivec lane_bits(int64_t first, int floats)
{
    ivec bits = {0};
    FOR_UNROLLED (lane, LANES)
        bits[lane] = 1 << (first + lane / floats);
    return bits;
}

/* The bits that any lane has. */
INLINE uint32_t any_lane(ivec bits)
{
    FOR_UNROLLED (round, __builtin_ctz(LANES))
        bits |= (ivec)vec_swap_lanes((vec)bits, 1 << round);
    return (uint32_t)bits[0];
}

static void witness_in_planes(witness *job, int64_t r, int64_t in_plane)
{
    enum { TAPS_BETWEEN_LOOKS = 32 };
    witness w = *job;
    wvec sums[CELL_VECTORS] = {{0}};
    for (const stretch *at = w.stretches; at < w.stretches + w.count; at++) {
        const int64_t z = at->row < r ? 0 : at->row / r;
        const real *const in = (const real *)w.in + z * in_plane + (at->row - z * r) * w.in_row;
        const double *const weights = w.weights + at->row * w.s;
        for (int64_t j = at->first; j < at->end && w.lanes && w.taps > 0;) {
            const int64_t end = min64(j + TAPS_BETWEEN_LOOKS, at->end);
            for (w.taps -= end - j; j < end; j++)
                FOR_UNROLLED (v, CELL_VECTORS)
                    sums[v] +=
                        wide_abs(load_wide(in + j + v * WIDE_LANES)) * (fabs(weights[j]) * w.unit);
            ivec short_of = {0};
            FOR_UNROLLED (v, CELL_VECTORS)
                short_of |= (ivec)(sums[v] < w.enough) & lane_bits(v * WIDE_LANES, 2);
            w.lanes &= any_lane(short_of);
        }
        if (!w.lanes || w.taps <= 0)
            break;
    }
    *job = w;
}

static void bear_witness(witness *job)
{
    witness_in_planes(job, INT64_MAX, 0);
}

/* Each row of the filter has a sum of its own, which rounds less than one long sum. */
INLINE void sum_vectors(const wide_sum *sum, bool magnitudes, int vectors, int64_t x, double *out)
{
    wvec totals[SUM_VECTORS] = {{0}};
    const int64_t rows = sum->s > 1 ? 1 : sum->r;
    for (int64_t first = 0; first < sum->r; first += rows) {
        wvec sums[SUM_VECTORS] = {{0}};
        const real *in = (const real *)sum->in + first * sum->in_row + x;
        for (int64_t j = 0; j<rows * sum->s; j++, in += rows> 1 ? sum->in_row : 1) {
            const double weight = sum->weights[first * sum->s + j] * sum->unit;
            FOR_UNROLLED (v, vectors) {
                const wvec pixels = load_wide(in + v * WIDE_LANES);
                sums[v] += magnitudes ? wide_abs(pixels) * fabs(weight) : pixels * weight;
            }
        }
        FOR_UNROLLED (v, vectors)
            totals[v] += sums[v];
    }
    FOR_UNROLLED (v, vectors)
        vec_store((float *)(out + x + v * WIDE_LANES), (vec)totals[v]);
}

/* It writes whole vectors. */
static void sum_windows(const wide_sum *job, int64_t cols, double *out)
{
    const wide_sum sum = *job;
    const int64_t width = (int64_t)SUM_VECTORS * WIDE_LANES;
    int64_t x = 0;
    for (; !sum.magnitudes && x + width <= cols; x += width)
        sum_vectors(&sum, false, SUM_VECTORS, x, out);
    for (; x + width <= cols; x += width)
        sum_vectors(&sum, true, SUM_VECTORS, x, out);
    for (; x < cols; x += WIDE_LANES)
        sum_vectors(&sum, sum.magnitudes, 1, x, out);
}

/* The last vector of a row overlaps the one before, and leaves out the lanes that they share. */
static double sum_window(const wide_sum *sum)
{
    const int64_t s = sum->s, whole = s / WIDE_LANES * WIDE_LANES;
    const double unit = sum->unit;
    wide_mask fresh = {0};
    FOR_UNROLLED (lane, WIDE_LANES)
        fresh[lane] = s - WIDE_LANES + lane >= whole ? -1 : 0;
    wvec totals = {0};
    double total = 0;
    for (int64_t i = 0; i < sum->r; i++) {
        const real *const in = (const real *)sum->in + i * sum->in_row;
        const double *const weights = sum->weights + i * s;
        for (int64_t j = 0; !whole && j < s; j++)
            total += weights[j] * unit * in[j];
        if (!whole)
            continue;
        const int64_t last = s - WIDE_LANES;
        wvec row =
            (wvec)((wide_mask)(load_doubles(weights + last) * unit * load_wide(in + last)) & fresh);
        for (int64_t j = 0; j < whole; j += WIDE_LANES)
            row += load_doubles(weights + j) * unit * load_wide(in + j);
        totals += row;
    }
    FOR_UNROLLED (lane, WIDE_LANES)
        total += totals[lane];
    return total;
}

static void spread(double pixel, const double *weights, int64_t weights_row, int64_t rows,
                   int64_t cols, double *to, int64_t to_row)
{
    for (int64_t y = 0; y < rows; y++, weights += weights_row, to += to_row)
        for (int64_t x = 0; x < cols; x += WIDE_LANES)
            vec_store((float *)(to + x),
                      (vec)(load_doubles(to + x) + pixel * load_doubles(weights + x)));
}
