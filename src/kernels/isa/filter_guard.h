/* Looking at the magnitudes of pixels, and sorting them into layers. Magnitudes are compared as
 * integers, which have the same order and do not mind denormals. */
#pragma once

#include <string.h>

#include "kernels/isa/filter_wide.h"

#ifdef REAL_IS_DOUBLE
typedef int64_t real_bits;
typedef uint64_t unsigned_bits;
#define MAGNITUDE_BITS INT64_MAX
#else
typedef int32_t real_bits;
typedef uint32_t unsigned_bits;
#define MAGNITUDE_BITS INT32_MAX
#endif

INLINE real_bits bits_of(real value)
{
    real_bits bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE real real_of(real_bits bits)
{
    real value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE real_bits magnitude_of(real value)
{
    return bits_of(value) & MAGNITUDE_BITS;
}

INLINE void prefetch_at(const real *base, int64_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may point past an array */
    __builtin_prefetch((const char *)((uintptr_t)base + (uintptr_t)offset * sizeof(real)), 0, 2);
}

typedef struct {
    rvec largest, squares;
    ivec signs;
} running_census;

/* Returns minus the least sum of a run, in each column. */
INLINE rvec survey_columns(const real *in, int64_t in_row, int64_t rows, ivec inside, bool fetches,
                           running_census *all)
{
    const ivec sign = (ivec)(-(rvec){0});
    const int64_t ahead = (CELL + RUN - 1) * in_row;
    const rvec none = (rvec){0} - (real)INFINITY;
    rvec least = none, above = {0}, pairs[2] = {{0}, {0}}, largest = {0}, squares = {0};
    FOR_UNROLLED (y, CELL + RUN - 1) {
        if (y >= rows)
            break;
        in += y > 0 ? in_row : 0;
        OPAQUE(in);
        const ivec bits = (ivec)rvec_load_once(in) & inside;
        if (y < CELL) {
            if (fetches)
                prefetch_at(in, ahead);
            all->signs |= bits;
            largest = rvec_max((rvec)(bits & ~sign), largest);
            squares += (rvec)bits * (rvec)bits;
        }
        const rvec negated = (rvec)(bits | sign), pair = above + negated;
        if (y >= RUN - 1)
            least = rvec_max(pairs[y % 2] + pair, least);
        pairs[y % 2] = pair;
        above = negated;
    }
    all->largest = rvec_max(largest, all->largest);
    all->squares += squares;
    return (rvec)vec_select(inside, (vec)least, (vec)none);
}

static void survey(const void *pixels, int64_t in_row, int64_t rows, int64_t cols, double *floors,
                   census *found)
{
    running_census all = {{0}, {0}, {0}};
    for (int64_t cell = 0; cell < cols; cell += CELL) {
        rvec least = (rvec){0} - (real)INFINITY;
        for (int64_t x = cell; x < min64(cell + CELL, cols); x += REAL_LANES) {
            const real *const in = (const real *)pixels + x;
            const bool whole = rows >= CELL + RUN - 1 && x + REAL_LANES <= cols;
            const bool starts_line = (size_t)x * sizeof(real) % 64 == 0;
            least = rvec_max(
                !whole        ? survey_columns(in, in_row, rows, lanes_under(cols - x), true, &all)
                : starts_line ? survey_columns(in, in_row, CELL + RUN - 1, ~(ivec){0}, true, &all)
                              : survey_columns(in, in_row, CELL + RUN - 1, ~(ivec){0}, false, &all),
                least);
        }
        const real most = real_of(bits_of(INFINITY) - 1), floor = -largest_lane(least);
        floors[cell / CELL] = floor < most ? floor : most;
    }
    found->largest = fmax(found->largest, largest_lane(all.largest));
    FOR_UNROLLED (lane, REAL_LANES) {
        found->squares += all.squares[lane];
        found->negative |= all.signs[(lane + 1) * REAL_FLOATS - 1] < 0;
    }
}

typedef real_bits bits_vec __attribute__((vector_size(sizeof(vec))));
typedef unsigned_bits unsigned_vec __attribute__((vector_size(sizeof(vec))));

/* Adding this to a magnitude makes it negative if it is not finite. */
#define LIFT ((unsigned_bits)(MAGNITUDE_BITS - bits_of(INFINITY) + 1))

typedef struct {
    bits_vec lifted;     /* the largest */
    unsigned_vec before; /* the smallest, less 1, which puts 0 last */
} running_extent;

INLINE running_extent wider_extent(running_extent a, running_extent b)
{
    /* Only AVX-512 has a maximum of 64-bit integers. */
    if (REAL_FLOATS == 2 && LANES < 16)
        return (running_extent){
            (bits_vec)vec_select((ivec)(a.lifted > b.lifted), (vec)a.lifted, (vec)b.lifted),
            (unsigned_vec)vec_select((ivec)(a.before < b.before), (vec)a.before, (vec)b.before)};
    running_extent both = a;
    FOR_UNROLLED (lane, REAL_LANES)
        both.lifted[lane] = a.lifted[lane] > b.lifted[lane] ? a.lifted[lane] : b.lifted[lane];
    FOR_UNROLLED (lane, REAL_LANES)
        both.before[lane] = a.before[lane] < b.before[lane] ? a.before[lane] : b.before[lane];
    return both;
}

INLINE running_extent extent_of(rvec pixels)
{
    const unsigned_vec magnitudes = (unsigned_vec)pixels & MAGNITUDE_BITS;
    return (running_extent){(bits_vec)(magnitudes + LIFT), magnitudes - 1};
}

INLINE void note_extent(running_extent all, census *found)
{
    real_bits lifted = (real_bits)LIFT;
    unsigned_bits before = MAGNITUDE_BITS;
    for (int lane = 0; lane < REAL_LANES; lane++) {
        lifted = all.lifted[lane] > lifted ? all.lifted[lane] : lifted;
        before = all.before[lane] < before ? all.before[lane] : before;
    }
    if (lifted == (real_bits)LIFT)
        return;
    found->largest = fmax(found->largest, real_of(lifted - (real_bits)LIFT));
    found->smallest = fmin(found->smallest, real_of((real_bits)before + 1));
}

/* A pixel that is not finite makes the squares NaN. */
static void extent(const void *pixels, int64_t in_row, int64_t rows, int64_t cols, census *found)
{
    running_extent all = extent_of((rvec){0});
    bits_vec outliers = {0};
    for (int64_t y = 0; y < rows; y++) {
        const real *in = (const real *)pixels + y * in_row, *const end = in + cols;
        for (; in + (int64_t)2 * REAL_LANES <= end; in += (int64_t)2 * REAL_LANES) {
            const running_extent a = extent_of(rvec_load(in));
            const running_extent b = extent_of(rvec_load(in + REAL_LANES));
            all = wider_extent(all, wider_extent(a, b));
            outliers |= a.lifted | b.lifted;
        }
        for (; in < end; in += REAL_LANES) {
            const running_extent a = extent_of((rvec)((ivec)rvec_load(in) & lanes_under(end - in)));
            all = wider_extent(all, a);
            outliers |= a.lifted;
        }
    }
    for (int lane = 0; lane < REAL_LANES; lane++)
        if (outliers[lane] < 0)
            found->squares = NAN;
    note_extent(all, found);
    for (int lane = 0; lane < REAL_LANES; lane++)
        if (all.before[lane] < LIFT - 1)
            found->smallest = 0;
}

static void select_pixels(const void *pixels, int64_t in_row, int64_t rows, int64_t cols,
                          double above, double upto, uint32_t *marks, census *found)
{
    const real low = (real)above, high = (real)upto;
    running_extent all = extent_of((rvec){0});
    bits_vec count = {0}, signs = {0};
    rvec squares = {0};
    for (int64_t x = 0; x < cols; x += REAL_LANES) {
        const bits_vec inside = (bits_vec)lanes_under(cols - x) & MAGNITUDE_BITS;
        const real *in = (const real *)pixels + x;
        unsigned_vec row_bits = {0};
        rvec some_squares = {0};
        for (int64_t y = 0; y < rows; y++, in += in_row) {
            prefetch_at(in, (int64_t)4 * LINE);
            const bits_vec bits = (bits_vec)rvec_load(in);
            const rvec magnitudes = (rvec)(bits & inside);
            const bits_vec chosen = (bits_vec)(magnitudes > low) & (bits_vec)(magnitudes <= high);
            const rvec kept = (rvec)(bits & chosen);
            row_bits |= (unsigned_vec)chosen & ((unsigned_bits)1 << y);
            count -= chosen;
            signs |= (bits_vec)kept;
            some_squares += kept * kept;
            all = wider_extent(all, extent_of(kept));
        }
        squares += some_squares;
        FOR_UNROLLED (lane, REAL_LANES)
            marks[x + lane] = (uint32_t)row_bits[lane];
    }
    note_extent(all, found);
    for (int lane = 0; lane < REAL_LANES; lane++) {
        found->count += count[lane];
        found->squares += squares[lane];
        found->negative |= signs[lane] < 0;
    }
}

static void mark_outliers(const void *pixels, int64_t cols, uint32_t *const marks[3], uint32_t bit)
{
    const real *const in = pixels;
    uint32_t *const nan = marks[0], *const up = marks[1], *const down = marks[2];
#pragma omp simd
    for (int64_t x = 0; x < cols; x++) {
        nan[x] |= magnitude_of(in[x]) > bits_of(INFINITY) ? bit : 0;
        up[x] |= bits_of(in[x]) == bits_of(INFINITY) ? bit : 0;
        down[x] |= bits_of(in[x]) == bits_of(-INFINITY) ? bit : 0;
    }
}

INLINE uvec load_marks(const uint32_t *from)
{
    return (uvec)vec_load((const float *)from);
}

INLINE uvec shifted_marks(const uint32_t *low, const uint32_t *high, int shift)
{
    return load_marks(low) >> shift | load_marks(high) << 1 << (31 - shift);
}

static void merge_marks(uint32_t *to, const uint32_t *low, const uint32_t *high, int shift,
                        int64_t cols)
{
    for (int64_t x = 0; x < cols; x += LANES)
        vec_store((float *)(to + x),
                  (vec)(load_marks(to + x) | shifted_marks(low + x, high + x, shift)));
}

INLINE void trace_tap(const sign_trace *t, int64_t x, int64_t i, int64_t j, uvec *plus, uvec *minus)
{
    const int64_t at = i / 32 * t->marks_row + x + j;
    const uvec up = shifted_marks(t->up + at, t->up + at + t->marks_row, (int)(i % 32));
    const uvec down = shifted_marks(t->down + at, t->down + at + t->marks_row, (int)(i % 32));
    const uint32_t keeps = -(uint32_t)(t->weights[i * t->s + j] >= 0);
    const uint32_t turns = -(uint32_t)(t->weights[i * t->s + j] <= 0);
    *plus |= (up & keeps) | (down & turns);
    *minus |= (down & keeps) | (up & turns);
}

static void trace_signs(const sign_trace *job)
{
    const sign_trace t = *job;
    for (int64_t x = 0; x < CELL; x += LANES) {
        const uvec wanted = load_marks(t.wanted + x);
        uvec plus = {0}, minus = {0};
        FOR_UNROLLED (i, 3)
            trace_tap(&t, x, t.samples[i] / t.s, t.samples[i] % t.s, &plus, &minus);
        for (int64_t i = 0; i < t.r && any_lane((ivec)(wanted & ~(plus & minus))); i++)
            for (int64_t j = 0; j < t.s; j++)
                trace_tap(&t, x, i, j, &plus, &minus);
        vec_store((float *)(t.plus + x), (vec)plus);
        vec_store((float *)(t.minus + x), (vec)minus);
    }
}

static void put_outliers(const uint32_t *plus, const uint32_t *minus, uint32_t bit, int64_t cols,
                         void *results)
{
    real *const out = results;
#pragma omp simd
    for (int64_t x = 0; x < cols; x++) {
        const real_bits up = -(real_bits)((plus[x] & bit) != 0);
        const real_bits down = -(real_bits)((minus[x] & bit) != 0);
        out[x] = real_of((bits_of(out[x]) & ~(up | down)) | (up & bits_of(INFINITY)) |
                         (down & ~up & bits_of(-INFINITY)) | (up & down & bits_of(NAN)));
    }
}

/* A limit that is rounded down lets no value by, since none lies between. */
static uint32_t under(const void *values, int64_t count, double limit)
{
    ivec bits = {0};
    FOR_UNROLLED (v, CELL / REAL_LANES) {
        const int64_t x = v * REAL_LANES;
        const rvec some = x < count ? rvec_load_n((const real *)values + x, count - x) : (rvec){0};
        const rvec magnitudes = (rvec)((bits_vec)some & MAGNITUDE_BITS);
        bits |= (ivec)(magnitudes <= (real)limit) & lane_bits(x, REAL_FLOATS);
    }
    return any_lane(bits) & ((1U << count) - 1);
}

static int64_t count_under(const void *values, int64_t count, double limit)
{
    const real_bits bound = bits_of((real)limit);
    real_bits found = 0;
#pragma omp simd reduction(+ : found)
    for (int64_t x = 0; x < count; x++)
        found += magnitude_of(((const real *)values)[x]) <= bound;
    return found;
}

INLINE real marked(real value, uint32_t marks, uint32_t bit)
{
    return real_of(bits_of(value) & -(real_bits)((marks & bit) != 0));
}

static void take_layer(const void *pixels, int64_t cols, const uint32_t *marks, uint32_t bit,
                       double unit, bool wide, void *to)
{
    const real *const in = pixels;
    /* NOLINTNEXTLINE(bugprone-branch-clone): they are the same only for doubles */
    if (wide || REAL_FLOATS == 2) {
#pragma omp simd
        for (int64_t x = 0; x < cols; x++)
            ((double *)to)[x] = unit * marked(in[x], marks[x], bit);
    } else {
#pragma omp simd
        for (int64_t x = 0; x < cols; x++)
            ((real *)to)[x] = (real)unit * marked(in[x], marks[x], bit);
    }
}

typedef uint32_t half_marks __attribute__((vector_size(sizeof(vec) / 2)));

/* Up to WIDE_LANES results from x on. */
INLINE void add_some(const layer_row *row, bool wide, int64_t x, int64_t count, real *out)
{
    half_marks marks;
    memcpy(&marks, row->marks + x, sizeof marks);
    const wide_mask sign = (wide_mask)(-(wvec){0});
    wide_mask reached = {0};
    FOR_UNROLLED (lane, WIDE_LANES)
        reached[lane] = marks[lane];
    wvec v =
        wide ? load_doubles((const double *)row->from + x) : load_wide((const real *)row->from + x);
    const wvec size = wide_abs(v);
    const wide_mask most = (wide_mask)((wvec){0} + row->most) | ((wide_mask)v & sign);
    const ivec barely = (ivec)(size > row->most) & (ivec)(size <= row->most + row->slack);
    v = (wvec)vec_select(barely, (vec)most, (vec)v);
    v = (wvec)vec_keep((ivec)((reached & row->bit) != 0) & ~(ivec)(size <= row->zero_up_to),
                       (vec)v);

    real before[WIDE_LANES] = {0}, after[WIDE_LANES];
    if (!row->first)
        memcpy(before, out + x, (size_t)count * sizeof(real));
    v = load_wide(before) + v * row->scale;
    FOR_UNROLLED (lane, WIDE_LANES)
        after[lane] = (real)v[lane];
    memcpy(out + x, after, (size_t)count * sizeof(real));
}

static void add_layer(const layer_row *job, int64_t cols, void *out)
{
    const layer_row row = *job;
    int64_t x = 0;
    for (; row.wide && x + WIDE_LANES <= cols; x += WIDE_LANES)
        add_some(&row, true, x, WIDE_LANES, out);
    for (; x + WIDE_LANES <= cols; x += WIDE_LANES)
        add_some(&row, false, x, WIDE_LANES, out);
    if (x < cols)
        add_some(&row, row.wide, x, cols - x, out);
}

static const guard_kernels guard = {survey,      extent,       select_pixels, mark_outliers,
                                    merge_marks, trace_signs,  put_outliers,  under,
                                    count_under, bear_witness, sum_windows,   sum_window,
                                    spread,      take_layer,   add_layer};
