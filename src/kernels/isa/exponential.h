/* Exponentials and logarithms of vectors, to a few parts in 2^24. All of them keep NaN. */
#pragma once

#include "kernels/isa/isa.h"

#define LOG2_E 1.44269504F

/* Adding this leaves the exponent field of a power of two in the low bits. */
#define EXPONENT_ROUNDER (0x1.8p23F + 127)

/* terms[0] + terms[1] x + ..., where `terms` is an array of constants. */
#define VEC_POLYNOMIAL(x, terms) vec_polynomial(x, terms, COUNT_OF(terms))

INLINE vec vec_polynomial(vec x, const float *terms, int64_t count)
{
    vec sum = vec_set(terms[count - 1]);
    FOR_UNROLLED (i, count - 1)
        sum = vec_fma(sum, x, vec_set(terms[count - 2 - i]));
    return sum;
}

/* 2^x, where x rounds to a whole number from -127, which gives 0, to 128. The polynomials are
 * minimax, with relative errors under 1e-7. */
INLINE vec vec_exp2_in_range(vec x)
{
#ifdef SCALING_INSTRUCTIONS
    static const float terms[] = {
        1, 0.693151313F, 0.240164437F, 0.0557999617F, 0.00901696279F, 0.00186716185F};
    return vec_scale(VEC_POLYNOMIAL(vec_fraction(x), terms), x);
#else
    static const float terms[] = {
        1, 0.693146978F, 0.240222419F, 0.0555073377F, 0.00967152325F, 0.00132647572F};
    const vec shifted = x + EXPONENT_ROUNDER;
    return VEC_POLYNOMIAL(x - (shifted - EXPONENT_ROUNDER), terms) * (vec)((uvec)shifted << 23);
#endif
}

/* It may give 0 from 2^-126.5 down, and infinity from 2^127.5 up. */
INLINE vec vec_exp2(vec x)
{
#ifndef SCALING_INSTRUCTIONS
    x = vec_min(vec_set(128), vec_max(vec_set(-127), x));
#endif
    return vec_exp2_in_range(x);
}

/* The rounding of the exponent adds an error of |x| parts in 2^24. */
INLINE vec vec_exp(vec x)
{
    return vec_exp2(x * LOG2_E);
}

/* e^x - 1, for |x| < 87. It is as accurate near 0 as elsewhere. */
INLINE vec vec_expm1(vec x)
{
    static const float terms[] = {0.5F, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040};
    const vec shifted = vec_fma(x, vec_set(LOG2_E), vec_set(EXPONENT_ROUNDER));
    const vec n = shifted - EXPONENT_ROUNDER;
    const vec r = vec_fma(n, vec_set(-0x1.7f7d1cp-20F), vec_fma(n, vec_set(-0x1.62e4p-1F), x));
    const vec power = (vec)((uvec)shifted << 23);
    return vec_fma(power, vec_fma(VEC_POLYNOMIAL(r, terms) * r, r, r), power - 1);
}

/* log(1 + x), for x from 0 to 1, as 2 atanh(x / (2 + x)). */
INLINE vec vec_log1p(vec x)
{
    static const float terms[] = {2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13};
    const vec ratio = x / (2 + x);
    return ratio * VEC_POLYNOMIAL(ratio * ratio, terms);
}
