/* Plain GNU C vectors, for any processor. The tests also build this with the width and register
 * count of AVX-512, to run those tile shapes on machines that lack it. */
#pragma once

#ifndef LANES
#define SIMD_NAME portable
#define LANES 4
#define REGISTERS 16
#endif

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t ivec __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_set(float value)
{
    return value - (vec){0};
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return a * b + c;
}

INLINE vec vec_permute(vec v, ivec from)
{
    vec permuted = v;
    for (int i = 0; i < LANES; i++)
        permuted[i] = v[from[i]];
    return permuted;
}

INLINE vec vec_sqrt(vec v)
{
    for (int i = 0; i < LANES; i++)
        v[i] = __builtin_sqrtf(v[i]);
    return v;
}

INLINE vec vec_min(vec a, vec b)
{
    const ivec less = a < b;
    return (vec)((less & (ivec)a) | (~less & (ivec)b));
}

INLINE vec vec_max(vec a, vec b)
{
    const ivec greater = a > b;
    return (vec)((greater & (ivec)a) | (~greater & (ivec)b));
}

INLINE float4 vec_sum4(vec a, vec b, vec c, vec d)
{
    float4 sums = {0};
    for (int i = 0; i < LANES; i++)
        sums += (float4){a[i], b[i], c[i], d[i]};
    return sums;
}

INLINE void vec_transpose(vec v[LANES])
{
    for (int i = 0; i < LANES; i++) {
        for (int j = 0; j < i; j++) {
            const float below = v[i][j];
            v[i][j] = v[j][i];
            v[j][i] = below;
        }
    }
}

#include "kernels/simd/plain_memory.h"
