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

INLINE vec vec_min(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

#define SCALING_INSTRUCTIONS

/* x - floor(x), or 0 if x is infinite. */
INLINE vec vec_fraction(vec x)
{
    return _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

/* v * 2^floor(x). */
INLINE vec vec_scale(vec v, vec x)
{
    return _mm512_scalef_ps(v, x);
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

typedef __mmask16 lane_mask;

INLINE lane_mask mask_of_bits(uint32_t bits)
{
    return (lane_mask)bits;
}

INLINE vec vec_load_masked(const float *from, lane_mask mask)
{
    return _mm512_maskz_loadu_ps(mask, from);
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

/* First each square of 4 x 4 floats, and then the squares. None of these shuffles needs a copy of
 * an operand, or a register of indices. */
INLINE void vec_transpose(vec v[LANES])
{
    vec quads[LANES];
    FOR_UNROLLED (band, 4) {
        FOR_UNROLLED (half, 2) {
            const vec *row = v + 4 * band;
            const vec a = half ? _mm512_unpackhi_ps(row[0], row[1])
                               : _mm512_unpacklo_ps(row[0], row[1]),
                      b = half ? _mm512_unpackhi_ps(row[2], row[3])
                               : _mm512_unpacklo_ps(row[2], row[3]);
            quads[4 * band + 2 * half] = _mm512_shuffle_ps(a, b, 0x44);
            quads[4 * band + 2 * half + 1] = _mm512_shuffle_ps(a, b, 0xee);
        }
    }
    FOR_UNROLLED (i, 4) {
        const vec even01 = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88),
                  odd01 = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xdd),
                  even23 = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88),
                  odd23 = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xdd);
        v[i] = _mm512_shuffle_f32x4(even01, even23, 0x88);
        v[i + 4] = _mm512_shuffle_f32x4(odd01, odd23, 0x88);
        v[i + 8] = _mm512_shuffle_f32x4(even01, even23, 0xdd);
        v[i + 12] = _mm512_shuffle_f32x4(odd01, odd23, 0xdd);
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
