/* Making strands; see kernels/strands.h. Spare lanes get zeros, or other values of the matrix. */
#pragma once

#include <math.h>

#include "kernels/isa/isa.h"
#include "kernels/strands.h"

#define TERM_FLOATS ((int64_t)LANES)

INLINE ivec lane_numbers(void)
{
    ivec lanes;
    FOR_UNROLLED (lane, LANES)
        lanes[lane] = (int32_t)lane;
    return lanes;
}

/* Each way of gathering returns the sums of the squares of the lines. */
enum { CHAINS = 4 };

INLINE void put_term(float *to, vec term, vec *squares)
{
    vec_store(to, term);
    *squares = vec_fma(term, term, *squares);
}

INLINE vec total_of(const vec squares[CHAINS])
{
    return (squares[0] + squares[1]) + (squares[2] + squares[3]);
}

/* Some floats whose step is_close. */
INLINE vec load_spaced(const float *from, int64_t count, int64_t step)
{
    if (step == 1)
        return count < LANES ? vec_load_first(from, count) : vec_load_once(from);
    const int64_t reach = (count - 1) * step + 1;
    const ivec order = lane_numbers() * (int32_t)step & (LANES - 1);
    vec loaded = vec_zero();
    FOR_UNROLLED (part, step)
        if (part * LANES < reach)
            loaded = vec_select(
                lane_numbers() < (int32_t)(part * LANES / step), loaded,
                vec_permute(vec_load_n(from + part * LANES, reach - part * LANES), order));
    return loaded;
}

/* For lines that are close, and fill a vector. */
INLINE vec gather_whole(const float *first, int64_t spacing, const place_list *terms, float *to)
{
    const int64_t step = terms->step;
    vec squares[CHAINS] = {0};
    for (int64_t i = 0; i < terms->count;) {
        const float *from = first + terms->at[i].offset;
        const int64_t end = min64(i + terms->at[i].run, terms->count);
        for (; i + CHAINS <= end; i += CHAINS, from += CHAINS * step)
            FOR_UNROLLED (j, CHAINS)
                put_term(to + (i + j) * LANES, load_spaced(from + j * step, LANES, spacing),
                         &squares[j]);
        for (; i < end; i++, from += step)
            put_term(to + i * LANES, load_spaced(from, LANES, spacing), &squares[0]);
    }
    return total_of(squares);
}

/* For any lines: a load fills as many lanes as it reaches. */
static vec gather_across(const float *matrix, const place_list *lines, const place_list *terms,
                         float *to)
{
    const int64_t step = lines->step, most = places_in_reach(lines, LANES), term_step = terms->step;
    for (int64_t lane = 0, filled; lane < lines->count; lane += filled) {
        filled = min64(min64(lines->at[lane].run, lines->count - lane), most);
        const int64_t reach = (filled - 1) * step + 1;
        const ivec place_in_run = lane_numbers() - (int32_t)lane,
                   order = place_in_run * (int32_t)min64(step, LANES) & (LANES - 1),
                   is_new = (place_in_run >= 0) & (place_in_run < (int32_t)filled);
        for (int64_t i = 0; i < terms->count;) {
            const float *from = matrix + lines->at[lane].offset + terms->at[i].offset;
            for (const int64_t end = min64(i + terms->at[i].run, terms->count); i < end;
                 i++, from += term_step)
                vec_store(to + i * LANES,
                          vec_select(is_new, vec_permute(vec_load_first(from, reach), order),
                                     lane ? vec_load(to + i * LANES) : vec_zero()));
        }
    }
    vec squares[CHAINS] = {0};
    for (int64_t i = 0; i < terms->count; i += CHAINS)
        FOR_UNROLLED (j, CHAINS)
            if (i + j < terms->count)
                squares[j] += vec_load(to + (i + j) * LANES) * vec_load(to + (i + j) * LANES);
    return total_of(squares);
}

INLINE void transpose_square(const float *from, const int64_t *offsets, int64_t terms, int64_t step,
                             float *to, vec squares[CHAINS])
{
    vec square[LANES];
    OPAQUE(offsets);
    FOR_UNROLLED (i, LANES)
        square[i] = load_spaced(from + offsets[i], terms, step);
    vec_transpose(square);
    FOR_UNROLLED (j, LANES)
        if (j < terms)
            put_term(to + j * LANES, square[j], &squares[j % CHAINS]);
}

/* For terms that are close. */
static vec gather_along(const float *matrix, const place_list *lines, const place_list *terms,
                        float *to)
{
    int64_t offsets[LANES];
    for (int64_t i = 0; i < LANES; i++)
        offsets[i] = lines->at[min64(i, lines->count - 1)].offset;
    vec squares[CHAINS] = {0};
    for (int64_t i = 0; i < terms->count;) {
        const float *from = matrix + terms->at[i].offset;
        const int64_t end = min64(i + terms->at[i].run, terms->count);
        for (; terms->step == 2 && i < end; i += LANES, from += terms->step * LANES)
            transpose_square(from, offsets, min64(end - i, LANES), 2, to + i * LANES, squares);
        for (; terms->step == 4 && i < end; i += LANES, from += terms->step * LANES)
            transpose_square(from, offsets, min64(end - i, LANES), 4, to + i * LANES, squares);
        for (; i + LANES <= end; i += LANES, from += LANES)
            transpose_square(from, offsets, LANES, 1, to + i * LANES, squares);
        if (i < end)
            transpose_square(from, offsets, end - i, 1, to + i * LANES, squares);
        i = end;
    }
    return total_of(squares);
}

INLINE vec scale_term(float *term, vec factor)
{
    const vec scaled = vec_load(term) * factor;
    vec_store(term, scaled);
    return scaled;
}

INLINE vec scale_trio(float *trio, vec factor, vec products)
{
    const vec first = scale_term(trio, factor), second = scale_term(trio + LANES, factor);
    scale_term(trio + 2 * TERM_FLOATS, factor);
    return vec_fma(first, second, products);
}

/* The lines that are not all zeros. Their squares may have underflowed. */
INLINE ivec lines_with_values(const float *terms, int64_t count, vec squares)
{
    uvec bits = (uvec)squares;
    if (vec_sum(vec_keep(squares == 0, vec_set(1))) > 0)
        for (int64_t i = 0; i < count; i++)
            bits |= (uvec)vec_load(terms + i * LANES);
    return bits << 1 != 0;
}

/* Scales a strand's lines, and fills in its header. */
static void balance(float *terms, int64_t count, vec squares)
{
    enum { MANTISSA = 23 };
    /* From 0 to 128, for a length from 2^-64 to 2^64. */
    const uvec half_exponent = (((uvec)squares >> MANTISSA & 0xff) + 1) >> 1;
    const vec factor = (vec)((191 - half_exponent) << MANTISSA);
    vec even = vec_zero(), odd = vec_zero(), peak = vec_zero();
    int64_t i = 0;
    for (; i + 6 <= count; i += 6) {
        even = scale_trio(terms + i * LANES, factor, even);
        odd = scale_trio(terms + (i + 3) * LANES, factor, odd);
        peak = vec_max(peak, (vec)((uvec)(even + odd) << 1 >> 1));
    }
    if (i + 3 <= count) {
        even = scale_trio(terms + i * LANES, factor, even);
        peak = vec_max(peak, (vec)((uvec)(even + odd) << 1 >> 1));
        i += 3;
    }
    for (; i < count; i++)
        scale_term(terms + i * LANES, factor);
    /* A line of zeros gives exact zeros. */
    const vec scale =
        vec_keep(lines_with_values(terms, count, squares), (vec)((63 + half_exponent) << MANTISSA));
    /* Each addition rounds a sum that holds the line's own products, and each trio its factors. The
     * constants are for five standard deviations, and for lines whose squares underflow. */
    const vec risk = scale * (1.4e-7F * sqrtf((float)count) * peak + 1.5e-7F) + 0x1p-70F;
    vec_store(terms + STRAND_CORRECTION * TERM_FLOATS, -(even + odd));
    vec_store(terms + STRAND_SCALE * TERM_FLOATS, scale);
    vec_store(terms + STRAND_RISK * TERM_FLOATS, vec_keep(scale > 0, risk));
}

static void gather_strands(const float *matrix, const place_list *lines, const place_list *terms,
                           bool trios, const strand_array *to)
{
    const bool along = gathers_along(lines, terms, LANES);
    float *strand = to->start;
    for (int64_t first = 0; first < lines->count; first += to->lines, strand += to->stride) {
        const place_list some = {lines->at + first, min64(to->lines, lines->count - first),
                                 lines->step, lines->longest};
        const float *start = matrix + some.at->offset;
        const vec squares = along ? gather_along(matrix, &some, terms, strand)
                            : !is_close(some.step) || some.at->run < LANES
                                ? gather_across(matrix, &some, terms, strand)
                            : some.step == 4 ? gather_whole(start, 4, terms, strand)
                            : some.step == 2 ? gather_whole(start, 2, terms, strand)
                                             : gather_whole(start, 1, terms, strand);
        if (trios)
            balance(strand, terms->count, squares);
    }
}

INLINE float greatest_lane(vec v)
{
    FOR_UNROLLED (round, __builtin_ctz(LANES))
        v = vec_max(v, vec_swap_lanes(v, 1 << round));
    return v[0];
}

static line_extremes extremes_of(const strand_array *strands, int64_t lines)
{
    vec scales = vec_zero(), risks = vec_zero();
    for (const float *strand = strands->start; lines > 0;
         lines -= LANES, strand += strands->stride) {
        scales = vec_max(scales, vec_load_n(strand + STRAND_SCALE * TERM_FLOATS, lines));
        risks = vec_max(risks, vec_load_n(strand + STRAND_RISK * TERM_FLOATS, lines));
    }
    return (line_extremes){greatest_lane(scales), greatest_lane(risks)};
}
