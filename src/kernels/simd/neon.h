/* 64-bit Arm. */
#pragma once

#include <arm_neon.h>

#define SIMD_NAME neon
#define LANES 4
#define REGISTERS 32

typedef float32x4_t vec;
typedef int32_t ivec __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_set(float value)
{
    return vdupq_n_f32(value);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vec vec_permute(vec v, ivec from)
{
    const ivec bytes = from * 0x04040404 + 0x03020100;
    return (vec)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)bytes);
}

INLINE vec vec_sqrt(vec v)
{
    return vsqrtq_f32(v);
}

INLINE vec vec_min(vec a, vec b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE vec vec_max(vec a, vec b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE float4 vec_sum4(vec a, vec b, vec c, vec d)
{
    return (float4)vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d));
}

INLINE void vec_transpose(vec v[LANES])
{
    const vec low02 = vzip1q_f32(v[0], v[2]), high02 = vzip2q_f32(v[0], v[2]);
    const vec low13 = vzip1q_f32(v[1], v[3]), high13 = vzip2q_f32(v[1], v[3]);
    v[0] = vzip1q_f32(low02, low13);
    v[1] = vzip2q_f32(low02, low13);
    v[2] = vzip1q_f32(high02, high13);
    v[3] = vzip2q_f32(high02, high13);
}

#include "kernels/simd/plain_memory.h"
