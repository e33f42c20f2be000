/* A multiply-add whose sum stays in its register. */
#pragma once

#include "kernels/isa/isa.h"

/* Register tiles take nearly all the slots that a core has for instructions, which it may share
 * with another thread. Left to itself, GCC adds moves, and loads every factor apart. */
INLINE vec add_product(vec sum, vec a, vec b)
{
#if (defined(__AVX512F__) && LANES == 16) || (defined(__FMA__) && LANES == 8)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}
