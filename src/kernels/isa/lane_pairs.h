/* Vectors whose even and odd lanes do different work. */
#pragma once

#include "kernels/isa/isa.h"

/* two[0] in the even lanes, and two[1] in the odd ones. */
INLINE vec vec_set_two(const float *two)
{
    typedef uint64_t wide_lanes __attribute__((vector_size(sizeof(vec))));
    uint64_t bits;
    memcpy(&bits, two, sizeof bits);
    return (vec)((wide_lanes){0} + bits);
}

/* The even lanes of one vector, and the odd lanes of another. */
INLINE vec vec_alternate(vec even, vec odd)
{
#if defined(__AVX512F__) && LANES == 16
    return _mm512_mask_blend_ps(0xaaaa, even, odd);
#else
    FOR_UNROLLED (pair, LANES / 2)
        even[2 * pair + 1] = odd[2 * pair + 1];
    return even;
#endif
}
