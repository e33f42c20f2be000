/* Making strands; see kernels/strands.h. Spare lanes get zeros, or other values of the matrix. */
#pragma once

#include <math.h>

#include "kernels/isa/isa.h"
#include "kernels/strands.h"

INLINE ivec lane_numbers(void)
{
    ivec lanes;
    FOR_UNROLLED (lane, LANES)
        lanes[lane] = (int32_t)lane;
    return lanes;
}

/* For lines that are neighbours in memory, or nearly: a load fills as many lanes as it reaches. */
static void gather_across(const float *matrix, const place_list *lines, const place_list *terms,
                          float *to)
{
    const place *term = terms->at;
    const int64_t count = terms->count, step = lines->step, most = places_in_reach(lines, LANES);
    if (step == 1 && lines->at->run >= LANES) {
        const float *from = matrix + lines->at->offset;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++)
            vec_store(to + i * LANES, vec_load(from + term[i].offset));
        return;
    }
    for (int64_t lane = 0, filled; lane < lines->count; lane += filled) {
        filled = min64(min64(lines->at[lane].run, lines->count - lane), most);
        const float *from = matrix + lines->at[lane].offset;
        const int64_t reach = (filled - 1) * step + 1;
        const ivec place_in_run = lane_numbers() - (int32_t)lane,
                   order = place_in_run * (int32_t)min64(step, LANES) & (LANES - 1),
                   is_new = place_in_run >= 0;
        for (int64_t i = 0; i < count; i++) {
            const vec some = vec_permute(vec_load_first(from + term[i].offset, reach), order);
            vec_store(to + i * LANES,
                      lane ? vec_select(is_new, some, vec_load(to + i * LANES)) : some);
        }
    }
}

INLINE void transpose_square(const float *from, const int64_t *offsets, int64_t terms, float *to)
{
    vec square[LANES];
    FOR_UNROLLED (i, LANES)
        square[i] = terms < LANES ? vec_load_first(from + offsets[i], terms) : vec_load_once(from + offsets[i]);
    vec_transpose(square);
    FOR_UNROLLED (j, LANES)
        if (j < terms)
            vec_store(to + j * LANES, square[j]);
}

/* For terms that are neighbours in memory. */
static void gather_along(const float *matrix, const place_list *lines, const place_list *terms,
                         float *to)
{
    int64_t offsets[LANES];
    for (int64_t i = 0; i < LANES; i++)
        offsets[i] = lines->at[min64(i, lines->count - 1)].offset;
    for (int64_t i = 0; i < terms->count;) {
        const float *from = matrix + terms->at[i].offset;
        const int64_t end = min64(i + terms->at[i].run, terms->count);
        for (; i + LANES <= end; i += LANES, from += LANES)
            transpose_square(from, offsets, LANES, to + i * LANES);
        if (i < end)
            transpose_square(from, offsets, end - i, to + i * LANES);
        i = end;
    }
}

static vec sum_of_squares(const float *terms, int64_t count)
{
    enum { CHAINS = 8 };
    vec sums[CHAINS] = {0};
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS)
        FOR_UNROLLED (j, CHAINS)
            sums[j] = vec_fma(vec_load(terms + (i + j) * LANES), vec_load(terms + (i + j) * LANES),
                              sums[j]);
    for (; i < count; i++)
        sums[0] = vec_fma(vec_load(terms + i * LANES), vec_load(terms + i * LANES), sums[0]);
    FOR_UNROLLED (j, CHAINS - 1)
        sums[0] += sums[j + 1];
    return sums[0];
}

/* Scales one term, and notes its bits. */
INLINE vec shrink_term(float *term, vec factor, uvec *bits)
{
    const vec scaled = vec_load(term) * factor;
    vec_store(term, scaled);
    *bits |= (uvec)scaled;
    return scaled;
}

INLINE vec shrink_trio(float *trio, vec factor, uvec *bits, vec products)
{
    const vec first = shrink_term(trio, factor, bits),
              second = shrink_term(trio + LANES, factor, bits);
    shrink_term(trio + 2 * LANES, factor, bits);
    return vec_fma(first, second, products);
}

/* Scales a strand's lines, and fills in its header. */
static void balance(float *strand, int64_t count)
{
    enum { MANTISSA = 23 };
    float *terms = strand + STRAND_HEADER * LANES;
    /* From 0 to 128, for a length from 2^-64 to 2^64. */
    const uvec half_exponent = (((uvec)sum_of_squares(terms, count) >> MANTISSA & 0xff) + 1) >> 1;
    const vec factor = (vec)((191 - half_exponent) << MANTISSA);
    uvec bits = {0};
    vec even = vec_zero(), odd = vec_zero(), peak = vec_zero();
    int64_t i = 0;
    for (; i + 6 <= count; i += 6) {
        even = shrink_trio(terms + i * LANES, factor, &bits, even);
        odd = shrink_trio(terms + (i + 3) * LANES, factor, &bits, odd);
        peak = vec_max(peak, (vec)((uvec)(even + odd) << 1 >> 1));
    }
    if (i + 3 <= count) {
        even = shrink_trio(terms + i * LANES, factor, &bits, even);
        peak = vec_max(peak, (vec)((uvec)(even + odd) << 1 >> 1));
        i += 3;
    }
    for (; i < count; i++)
        shrink_term(terms + i * LANES, factor, &bits);
    /* A line of zeros gives exact zeros. */
    const vec scale = vec_keep(bits << 1 != 0, (vec)((63 + half_exponent) << MANTISSA));
    /* Each addition rounds a sum that holds the line's own products, and each trio its factors. The
     * constants are for five standard deviations, and for lines whose squares underflow. */
    const vec risk = scale * (1.4e-7F * sqrtf((float)count) * peak + 1.5e-7F) + 0x1p-70F;
    vec_store(strand + STRAND_CORRECTION * LANES, -(even + odd));
    vec_store(strand + STRAND_SCALE * LANES, scale);
    vec_store(strand + STRAND_RISK * LANES, vec_keep(scale > 0, risk));
}

static void gather_strands(const float *matrix, const place_list *lines, const place_list *terms,
                           bool trios, const strand_array *to)
{
    const bool along = gathers_along(lines, terms, LANES);
    float *strand = to->start;
    for (int64_t first = 0; first < lines->count; first += to->lines, strand += to->stride) {
        const place_list some = {lines->at + first, min64(to->lines, lines->count - first),
                                 lines->step, lines->longest};
        (along ? gather_along : gather_across)(matrix, &some, terms,
                                               strand + STRAND_HEADER * LANES);
        if (trios)
            balance(strand, terms->count);
    }
}
