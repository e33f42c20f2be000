/* AVX2 with FMA. */
#pragma once

#include <immintrin.h>

#define SIMD_NAME avx2
#define LANES 8
#define REGISTERS 16

typedef float vec __attribute__((vector_size(32)));
typedef int32_t ivec __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_set(float value)
{
    return _mm256_set1_ps(value);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec vec_permute(vec v, ivec from)
{
    return _mm256_permutevar8x32_ps(v, (__m256i)from);
}

INLINE vec vec_sqrt(vec v)
{
    return _mm256_sqrt_ps(v);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

INLINE vec vec_load_first(const float *from, int64_t n)
{
    const __m256i lane = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), lane));
}

typedef ivec lane_mask;

/* Only the sign of each lane counts. */
INLINE lane_mask mask_of_bits(uint32_t bits)
{
    return (ivec)_mm256_sllv_epi32(_mm256_set1_epi32((int)bits),
                                   _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));
}

INLINE vec vec_load_masked(const float *from, lane_mask mask)
{
    return _mm256_maskload_ps(from, (__m256i)mask);
}

/* In pieces, because a masked store takes dozens of cycles on AMD processors. */
INLINE void vec_store_first(float *to, vec v, int64_t n)
{
    __m128 part = _mm256_castps256_ps128(v);
    if (n > 4) {
        _mm_storeu_ps(to, part);
        part = _mm256_extractf128_ps(v, 1);
        to += 4;
        n -= 4;
    }
    if (n == 4) {
        _mm_storeu_ps(to, part);
        return;
    }
    if (n & 2) {
        _mm_storeu_si64(to, _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
    }
    if (n & 1)
        _mm_store_ss(to + (n & 2), part);
}

INLINE void vec_stream(float *to, vec v)
{
    _mm256_stream_ps(to, v);
}

INLINE void vec_stream_end(void)
{
    _mm_sfence();
}

INLINE float4 vec_sum4(vec a, vec b, vec c, vec d)
{
    const vec ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
    const vec cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
    const vec all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xee);
    return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
}

INLINE void vec_transpose(vec v[LANES])
{
    vec quads[LANES];
    FOR_UNROLLED (half, 2) {
        const vec *row = v + 4 * half;
        const vec low01 = _mm256_unpacklo_ps(row[0], row[1]),
                  high01 = _mm256_unpackhi_ps(row[0], row[1]);
        const vec low23 = _mm256_unpacklo_ps(row[2], row[3]),
                  high23 = _mm256_unpackhi_ps(row[2], row[3]);
        quads[4 * half + 0] = _mm256_shuffle_ps(low01, low23, 0x44);
        quads[4 * half + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        quads[4 * half + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        quads[4 * half + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
    /* Inserts and extracts, since the first Zen is slow at vperm2f128. */
    FOR_UNROLLED (i, 4) {
        v[i] = _mm256_insertf128_ps(quads[i], _mm256_castps256_ps128(quads[i + 4]), 1);
        v[i + 4] = _mm256_insertf128_ps(quads[i + 4], _mm256_extractf128_ps(quads[i], 1), 0);
    }
}

INLINE vec vec_load_bf16(const bf16 *from)
{
    return (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from)), 16);
}

/* Whole pairs by a masked load, and then an odd last value. */
INLINE vec vec_load_bf16_first(const bf16 *from, int64_t n)
{
    const __m128i pairs =
        _mm_maskload_epi32((const void *)from,
                           _mm_cmpgt_epi32(_mm_set1_epi32((int)n / 2), _mm_setr_epi32(0, 1, 2, 3)));
    const ivec last = (ivec){1, 2, 3, 4, 5, 6, 7, 8} == (int32_t)n;
    const ivec values = (ivec)_mm256_cvtepu16_epi32(pairs) | (last & (int32_t)from[n - 1]);
    return (vec)_mm256_slli_epi32((__m256i)values, 16);
}

INLINE vec vec_upper_halves(vec a, vec b)
{
    return (vec)_mm256_permute4x64_epi64(
        _mm256_packus_epi32(_mm256_srli_epi32((__m256i)a, 16), _mm256_srli_epi32((__m256i)b, 16)),
        0xd8);
}

INLINE void vec_store_halves(bf16 *to, vec halves, int64_t n)
{
    __m128i part = _mm256_castsi256_si128((__m256i)halves);
    if (n == LANES) {
        _mm_storeu_si128((void *)to, part);
        return;
    }
    for (int64_t i = 0; i < n; i++, part = _mm_srli_si128(part, 2))
        to[i] = (bf16)_mm_cvtsi128_si32(part);
}

INLINE void vec_stream_halves(bf16 *to, vec halves)
{
    _mm_stream_si128((void *)to, _mm256_castsi256_si128((__m256i)halves));
}
