/* The vector operations that kernels are written in. The build defines SIMD_HEADER, the header of
 * one instruction set, which supplies:
 *
 *   SIMD_NAME, LANES, REGISTERS    its name, floats in a vector, and vector registers
 *   vec                            a GNU C vector of floats, so + - * / and comparisons work
 *   ivec                           as many int32_t; -1 where a comparison holds, and else 0
 *   vec_set, vec_fma, vec_max      broadcast; a * b + c; a > b ? a : b, so b if either is NaN
 *   vec_min, vec_sqrt              a < b ? a : b; the square root
 *   vec_load_first, vec_store_first   the first n lanes, 0 < n <= LANES, touching no other memory
 *   lane_mask, mask_of_bits        a set of lanes; the one with a lane for each bit that is set
 *   vec_load_masked                those lanes and zeros, touching no other memory
 *   vec_stream, vec_stream_end     an aligned store that bypasses the cache, and its fence
 *   vec_permute                    lane l of the result is lane from[l] of v
 *   vec_transpose                  of LANES vectors, in place
 *   vec_sum4                       the sums of the lanes of four vectors
 *   vec_load_bf16, vec_load_bf16_first   LANES or n values, widened
 *   vec_upper_halves               of the lanes of two vectors, in order, in one
 *   vec_store_halves, vec_stream_halves   the first n, or LANES, 16-bit parts of a vector
 *
 * and, if it defines BF16_INSTRUCTIONS, its own vec_narrow, vec_pair and vec_dot_pairs; if it
 * defines SCALING_INSTRUCTIONS, vec_fraction and vec_scale.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bf16.h"

/* Inlined everywhere, so that constant arguments fix loop bounds and arrays become registers. */
#define INLINE static inline __attribute__((always_inline))

/* NOLINTBEGIN(bugprone-macro-parentheses): `i` is declared */
#ifdef __clang__
#define FOR_UNROLLED(i, count) \
    _Pragma("unroll") for (int64_t i = 0, i##_end = (count); i < i##_end; i++)
#else
#define FOR_UNROLLED(i, count) \
    _Pragma("GCC unroll 32") for (int64_t i = 0, i##_end = (count); i < i##_end; i++)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

typedef float float4 __attribute__((vector_size(16)));

#include SIMD_HEADER

typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));
typedef float unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(4), may_alias));

INLINE vec vec_zero(void)
{
    return (vec){0};
}

INLINE vec vec_load(const float *from)
{
    return *(const unaligned_vec *)from;
}

INLINE void vec_store(float *to, vec v)
{
    *(unaligned_vec *)to = v;
}

/* A load that the compiler may not repeat as an operand of every instruction that uses it. */
INLINE vec vec_load_once(const float *from)
{
    return *(const volatile unaligned_vec *)from;
}

/* The first min(n, LANES) lanes. The test folds away where n is a constant. */
INLINE vec vec_load_n(const float *from, int64_t n)
{
    return n >= LANES ? vec_load(from) : vec_load_first(from, n);
}

INLINE void vec_store_n(float *to, vec v, int64_t n)
{
    if (n >= LANES)
        vec_store(to, v);
    else
        vec_store_first(to, v, n);
}

INLINE float vec_sum(vec v)
{
    return vec_sum4(v, v, v, v)[0];
}

/* Lane l of the result is lane l ^ turn of v. */
INLINE vec vec_swap_lanes(vec v, int turn)
{
    ivec from;
    FOR_UNROLLED (lane, LANES)
        from[lane] = (int32_t)lane;
    from ^= turn;
    return vec_permute(v, from);
}

/* v where the mask is set, and 0 elsewhere. */
INLINE vec vec_keep(ivec mask, vec v)
{
    return (vec)(mask & (ivec)v);
}

INLINE vec vec_select(ivec mask, vec yes, vec no)
{
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

INLINE vec vec_abs(vec v)
{
    return (vec)((ivec)v & INT32_MAX);
}

/* Keeps NaN, so that a diverged network shows in its loss. */
INLINE vec vec_relu(vec v)
{
    return vec_max(vec_zero(), v);
}

INLINE ivec vec_is_nan(vec v)
{
    return v != v; /* NOLINT(misc-redundant-expression) */
}

#ifndef BF16_INSTRUCTIONS
/* Rounds the upper half of each lane as bf16_from_float does, and spoils the lower. */
INLINE uvec vec_round_bf16(vec v)
{
    const uvec bits = (uvec)v;
    return (uvec)vec_select(vec_is_nan(v), (vec)(bits | 0x400000),
                            (vec)(bits + 0x7fff + (bits >> 16 & 1)));
}

/* The lanes of a and then of b, as 2 * LANES bf16 values. */
INLINE vec vec_narrow(vec a, vec b)
{
    return vec_upper_halves((vec)vec_round_bf16(a), (vec)vec_round_bf16(b));
}

/* A pair of bf16 values in each lane. */
INLINE vec vec_pair(vec first, vec second)
{
    return (vec)(vec_round_bf16(first) >> 16 | (vec_round_bf16(second) & 0xffff0000));
}
#endif

/* Value 0 or 1 of the pair in each lane. */
INLINE vec vec_of_pair(vec pairs, int64_t which)
{
    return (vec)(which ? (uvec)pairs & 0xffff0000 : (uvec)pairs << 16);
}

/* One pair in every lane. It goes as an integer, since as a float it may be a denormal or a NaN. */
INLINE vec vec_set_pair(const float *pair)
{
    uint32_t bits;
    memcpy(&bits, pair, sizeof bits);
    return (vec)((uvec){0} + bits);
}

INLINE vec vec_load_bf16_n(const bf16 *from, int64_t n)
{
    return n >= LANES ? vec_load_bf16(from) : vec_load_bf16_first(from, n);
}

INLINE void vec_store_bf16_n(bf16 *to, vec v, int64_t n)
{
    vec_store_halves(to, vec_narrow(v, v), n < LANES ? n : LANES);
}

INLINE void vec_store_bf16(bf16 *to, vec v)
{
    vec_store_bf16_n(to, v, LANES);
}
