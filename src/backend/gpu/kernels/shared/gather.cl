/* The addresses of a convolution as a matrix product. Its left operand has a row for each pixel of
 * one phase of the result, and a term for each tap and channel. */
#include "backend/gpu/kernels/shared/walk.cl"

/* What the groups of threads with one GROUP_Y and GROUP_Z have in common. The grid is tiles, by
 * phases and splits, by groups and matrices. */
typedef struct {
    phase walks;
    float per_row, per_col; /* reciprocals of the taps, which are exact enough below 2^20 */
    int pixels, terms, first_m, first_n;
    int first_k, end_k; /* its split of the sum */
    int first_channel;  /* of the result's group */
    int64_t source_at, right_at, result_at;
} share;

DEVICE share share_of(product_params p, int x, int y, int z)
{
    share s;
    s.walks = phase_of(p.axes, peel(&y, p.phases));
    s.per_row = 1 / (float)max(s.walks.along[ROWS].taps, 1);
    s.per_col = 1 / (float)max(s.walks.along[COLS].taps, 1);
    s.pixels = p.images;
    FOR_UNROLLED (a, WALK_AXES)
        s.pixels *= p.axes[a].positions.value;
    s.terms = s.walks.taps * p.channels.value;
    s.first_n = peel(&x, p.tiles_across) * TILE_N;
    s.first_m = x * TILE_M;
    s.first_k = p.first_term + y * p.split_depth;
    s.end_k = min(s.first_k + p.split_depth, FORM == FORM_GRADIENT ? s.pixels : s.terms);
    const int group = peel(&z, p.groups);
    s.first_channel = group * p.width;
    const int64_t filters = z * p.filter_matrix + s.first_channel + s.walks.slot * p.filter_slot;
    const int64_t result = z * p.result_matrix + s.first_channel * p.result.channel;
    s.source_at = z * p.source_matrix + group * p.channels.value * p.source.channel;
    s.right_at = FORM == FORM_GRADIENT ? result : filters;
    s.result_at = (FORM == FORM_GRADIENT ? filters : result) + y * p.split_stride;
    return s;
}

/* Half of a source address, from the pixel or from the tap. The other half is added to it. */
typedef struct __attribute__((aligned(16))) {
    int offset, at[WALK_AXES];
} reach;

/* A plane that no other half brings into the source. */
#define NOWHERE (-(1 << 30))

DEVICE reach pixel_reach(product_params p, share s, int pixel, bool exists)
{
    int image = exists ? pixel : 0;
    reach r = {0, {0, 0, 0}};
    FOR_AXES_BACKWARD(a)
    {
        const walk w = s.walks.along[a];
        r.at[a] = w.src + peel(&image, p.axes[a].positions) * w.src_step;
        r.offset += r.at[a] * p.source.along[a];
    }
    r.offset += image * p.source.image;
    r.at[PLANES] = exists ? r.at[PLANES] : NOWHERE;
    return r;
}

DEVICE reach tap_reach(product_params p, share s, int term, bool exists)
{
    int tap = exists ? term : 0;
    const int channel = peel(&tap, p.channels), line = (int)((tap + 0.5F) * s.per_col);
    const int plane = (int)((line + 0.5F) * s.per_row);
    reach r = {
        channel * p.source.channel,
        {plane, line - plane * s.walks.along[ROWS].taps, tap - line * s.walks.along[COLS].taps}};
    FOR_UNROLLED (a, WALK_AXES) {
        r.at[a] *= p.axes[a].src_tap;
        r.offset += r.at[a] * p.source.along[a];
    }
    r.at[PLANES] = exists ? r.at[PLANES] : NOWHERE;
    return r;
}

DEVICE bool meet_in_source(product_params p, reach one, reach other)
{
    bool inside = true;
    FOR_UNROLLED (a, WALK_AXES)
        inside &= (unsigned)one.at[a] + (unsigned)other.at[a] < (unsigned)p.axes[a].sources;
    return inside;
}

/* Where a pixel of the phase that starts at `first` is in the result; -1 if there is none. */
DEVICE int result_offset(product_params p, const int first[WALK_AXES], int pixel)
{
    int offset = 0;
    bool exists = true;
    FOR_AXES_BACKWARD(a)
    {
        const int at = first[a] + peel(&pixel, p.axes[a].positions) * p.axes[a].phases.value;
        exists &= at < p.axes[a].results;
        offset += exists ? at * p.result.along[a] : 0;
    }
    return exists && pixel < p.images ? offset + pixel * p.result.image : -1;
}

/* Where row m of the product goes; -1 if nowhere. Two rows of a complex gradient make one. */
DEVICE int row_offset(product_params p, share s, int m)
{
    const int first[WALK_AXES] = {s.walks.along[0].dst, s.walks.along[1].dst, s.walks.along[2].dst};
    return FORM != FORM_GRADIENT ? result_offset(p, first, m)
           : m < s.terms         ? (m >> p.is_complex) * p.filter_row
                                 : -1;
}

/* Complex numbers are pairs of neighbouring values, and are multiplied as reals. In a forward
 * product, the imaginary part of a term meets the filters' row turned by i. A gradient has a row of
 * sums for each part of the source, and this adds the second, turned, to the first. */
DEVICE void add_turned(const float *imaginary, float *sums)
{
    FOR_UNROLLED (i, 4)
        sums[i] += i % 2 ? imaginary[i - 1] : -imaginary[i + 1];
}

DEVICE void widen_four(uint2 bits, float *to)
{
    to[0] = as_float(bits.x << 16), to[1] = as_float(bits.x & 0xffff0000U);
    to[2] = as_float(bits.y << 16), to[3] = as_float(bits.y & 0xffff0000U);
}

DEVICE void read_bias(product_params p, const GLOBAL float *bias, int first_channel, int n,
                      float *to)
{
    FOR_UNROLLED (i, 4)
        to[i] =
            FORM != FORM_GRADIENT && bias && n + i < p.width ? bias[first_channel + n + i] : -0.0F;
}

/* Columns n to n + 3 of a row of the result. With NARROW they are bf16, unless they are of a
 * gradient, which is added to later. */
#if NARROW && FORM != FORM_GRADIENT
typedef stored outcome;

DEVICE void store_four(product_params p, bool as_vector, const float *sums, const float *bias,
                       int n, GLOBAL outcome *to)
{
    FOR_UNROLLED (i, 4)
        if (!as_vector && n + i < p.width)
            to[n + i] = narrowed(sums[i]);
    const uint2 four = {narrowed(sums[0]) | (unsigned)narrowed(sums[1]) << 16,
                        narrowed(sums[2]) | (unsigned)narrowed(sums[3]) << 16};
    if (as_vector && n < p.width)
        *(GLOBAL uint2 *)(to + n) = four;
}
#else
typedef float outcome;

DEVICE void store_four(product_params p, bool as_vector, const float *sums, const float *bias,
                       int n, GLOBAL outcome *to)
{
    const int step = as_vector || FORM == FORM_GRADIENT ? 1 : p.result.channel;
    float v[4];
    FOR_UNROLLED (i, 4) {
        const bool exists = n + (as_vector ? 0 : i) < p.width;
        v[i] = sums[i] + bias[i];
        if (p.accumulate && exists)
            v[i] += to[(n + i) * step];
        v[i] = FORM != FORM_GRADIENT && p.relu ? rectify(v[i]) : v[i];
        if (!as_vector && exists)
            to[(n + i) * step] = v[i];
    }
    const float4 four = {v[0], v[1], v[2], v[3]};
    if (as_vector && n < p.width)
        *(GLOBAL float4 *)(to + n) = four;
}
#endif
