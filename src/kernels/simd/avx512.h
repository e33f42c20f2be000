/* AVX-512 F, BW, DQ and VL, as on every server since Skylake and Zen 4, with or without BF16. */
#pragma once

#include <immintrin.h>

#define SIMD_NAME avx512
#define LANES 16
#define REGISTERS 32

typedef float vec __attribute__((vector_size(64)));
typedef int32_t ivec __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_set(float value)
{
    return _mm512_set1_ps(value);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vec_permute(vec v, ivec from)
{
    return _mm512_permutexvar_ps((__m512i)from, v);
}

INLINE vec vec_sqrt(vec v)
{
    return _mm512_sqrt_ps(v);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

INLINE __mmask16 first_lanes(int64_t n)
{
    return (__mmask16)((1U << n) - 1);
}

INLINE vec vec_load_first(const float *from, int64_t n)
{
    return _mm512_maskz_loadu_ps(first_lanes(n), from);
}

INLINE void vec_store_first(float *to, vec v, int64_t n)
{
    _mm512_mask_storeu_ps(to, first_lanes(n), v);
}

INLINE void vec_stream(float *to, vec v)
{
    _mm512_stream_ps(to, v);
}

INLINE void vec_stream_end(void)
{
    _mm_sfence();
}

INLINE float4 vec_sum4(vec a, vec b, vec c, vec d)
{
    const vec ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    const vec cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    const vec all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    const __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

/* Interleaving rows i and i + 8 rotates the 8 bits of (row, lane) by one; four rounds swap them. */
INLINE void vec_transpose(vec v[LANES])
{
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    FOR_UNROLLED (round, 4) {
        vec mixed[LANES];
        FOR_UNROLLED (i, 8) {
            mixed[2 * i] = _mm512_permutex2var_ps(v[i], low, v[i + 8]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(v[i], high, v[i + 8]);
        }
        FOR_UNROLLED (i, LANES)
            v[i] = mixed[i];
    }
}

INLINE vec widen_halves(__m256i halves)
{
    return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16);
}

INLINE vec vec_load_bf16(const bf16 *from)
{
    return widen_halves(_mm256_loadu_si256((const void *)from));
}

INLINE vec vec_load_bf16_first(const bf16 *from, int64_t n)
{
    return widen_halves(_mm256_maskz_loadu_epi16(first_lanes(n), from));
}

/* Lane l names the 16-bit parts first + step * l and second + step * l. */
INLINE __m512i halves_order(int32_t first, int32_t second, int32_t step)
{
    const ivec lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (__m512i)((first + step * lanes) | (second + step * lanes) << 16);
}

INLINE vec vec_upper_halves(vec a, vec b)
{
    return (vec)_mm512_permutex2var_epi16((__m512i)a, halves_order(1, 3, 4), (__m512i)b);
}

INLINE void vec_store_halves(bf16 *to, vec halves, int64_t n)
{
    if (n == LANES)
        _mm256_storeu_si256((void *)to, _mm512_castsi512_si256((__m512i)halves));
    else
        _mm256_mask_storeu_epi16(to, first_lanes(n), _mm512_castsi512_si256((__m512i)halves));
}

INLINE void vec_stream_halves(bf16 *to, vec halves)
{
    _mm256_stream_si256((void *)to, _mm512_castsi512_si256((__m512i)halves));
}

#ifdef __AVX512BF16__
#define BF16_INSTRUCTIONS

INLINE vec vec_narrow(vec a, vec b)
{
    return (vec)_mm512_cvtne2ps_pbh(b, a);
}

INLINE vec vec_pair(vec first, vec second)
{
    return (vec)_mm512_permutexvar_epi16(halves_order(0, LANES, 1),
                                         (__m512i)vec_narrow(first, second));
}

/* sum + the two products of the pairs in each lane. */
INLINE vec vec_dot_pairs(vec a, vec b, vec sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#endif
