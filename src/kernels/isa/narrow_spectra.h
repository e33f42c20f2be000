/* Spectra in 16 bits. A word holds a real part above an imaginary one, each with the sign, 5 bits
 * of exponent and 10 of fraction that fp16 has. The exponents count from a base that the strip's
 * largest value sets, so nothing can overflow, and widening takes no multiplication. */
#pragma once

#include "kernels/isa/butterflies.h"

typedef uint32_t words __attribute__((vector_size(sizeof(vec))));

INLINE rvec widen_upper(words both, int32_t base)
{
    return (rvec)(((ivec)both >> 3 & (int32_t)0x8fffe000) + base);
}

INLINE cvec widen_point(words both, int32_t base)
{
    return (cvec){widen_upper(both, base), widen_upper(both << 16, base)};
}

/* What lies below the base, which is 2^-30 of the largest value, becomes the base. */
INLINE words narrow_part(vec part, int32_t base)
{
    const ivec above = ((ivec)part & INT32_MAX) - base;
    return ((words)(above & (above > 0)) + 0x1000) >> 13 | ((words)part >> 16 & 0x8000);
}

/* The base follows the n vectors of words. */
static inline void narrow_strip(const float *strip, int64_t n, void *narrowed)
{
    const vec *const parts = (const vec *)strip;
    words *const to = narrowed;
    vec largest = vec_zero();
    for (int64_t i = 0; i < 2 * n; i++)
        largest = vec_max(largest, (vec)((ivec)parts[i] & INT32_MAX));
    int64_t exponent = 30;
    FOR_UNROLLED (lane, LANES)
        exponent = max64(exponent, ((ivec)largest)[lane] >> 23);
    const int32_t base = (int32_t)(exponent - 30) << 23;
    for (int64_t i = 0; i < n; i++)
        to[i] = narrow_part(parts[2 * i], base) << 16 | narrow_part(parts[2 * i + 1], base);
    to[n] = (words){(uint32_t)base};
}
