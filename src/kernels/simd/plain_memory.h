/* Partial, streaming and 16-bit accesses, for instruction sets with nothing better. */
#pragma once

#include <string.h>

static inline vec vec_load_first(const float *from, int64_t n)
{
    vec v = {0};
    for (int64_t i = 0; i < n; i++)
        v[i] = from[i];
    return v;
}

static inline void vec_store_first(float *to, vec v, int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        to[i] = v[i];
}

typedef uint32_t lane_mask;

INLINE lane_mask mask_of_bits(uint32_t bits)
{
    return bits;
}

static __attribute__((noinline, unused)) vec vec_load_masked(const float *from, lane_mask mask)
{
    vec v = {0};
    for (int i = 0; i < LANES; i++)
        if (mask >> i & 1)
            v[i] = from[i];
    return v;
}

INLINE void vec_stream(float *to, vec v)
{
    memcpy(to, &v, sizeof v);
}

INLINE void vec_stream_end(void)
{
}

typedef bf16 half_vec __attribute__((vector_size(sizeof(vec) / 2)));

static inline vec vec_load_bf16_first(const bf16 *from, int64_t n)
{
    vec v = {0};
    for (int64_t i = 0; i < n; i++)
        v[i] = bf16_to_float(from[i]);
    return v;
}

INLINE vec vec_load_bf16(const bf16 *from)
{
    typedef uint32_t words __attribute__((vector_size(sizeof(vec))));
    half_vec halves;
    memcpy(&halves, from, sizeof halves);
    return (vec)(__builtin_convertvector(halves, words) << 16);
}

INLINE vec vec_upper_halves(vec a, vec b)
{
    const half_vec halves[2] = {__builtin_convertvector((ivec)a >> 16, half_vec),
                                __builtin_convertvector((ivec)b >> 16, half_vec)};
    memcpy(&a, halves, sizeof a);
    return a;
}

INLINE void vec_store_halves(bf16 *to, vec halves, int64_t n)
{
    memcpy(to, &halves, (size_t)n * sizeof *to);
}

INLINE void vec_stream_halves(bf16 *to, vec halves)
{
    vec_store_halves(to, halves, LANES);
}
