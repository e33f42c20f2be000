/* Conversions between floats, bf16 and pairs. */
#include "kernels/isa/values.h"

#include <stddef.h>

enum { TWO_VECTORS = 2 * LANES };

static void widen(const bf16 *from, float *to, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, vec_load_bf16(from + i));
    if (i < count)
        vec_store_n(to + i, vec_load_bf16_n(from + i, count - i), count - i);
}

static void narrow(const float *from, bf16 *to, int64_t count)
{
    int64_t i = 0;
    for (; i + TWO_VECTORS <= count; i += TWO_VECTORS) {
        const vec halves = vec_narrow(vec_load(from + i), vec_load(from + i + LANES));
        memcpy(to + i, &halves, sizeof halves);
    }
    for (; i < count; i += LANES)
        vec_store_bf16_n(to + i, vec_load_n(from + i, count - i), count - i);
}

INLINE vec load_as(value_type type, const void *values, int64_t at, int64_t n)
{
    return type == VALUES_BF16 ? vec_load_bf16_n((const bf16 *)values + at, n)
                               : vec_load_n((const float *)values + at, n);
}

INLINE void put(bool stream, float *to, vec pairs)
{
    if (stream)
        vec_stream(to, pairs);
    else
        vec_store(to, pairs);
}

INLINE void pair_columns_of(value_type type, value_matrix m, float *pairs, int64_t row_stride,
                            bool stream)
{
    const int64_t whole = m.cols / TWO_VECTORS * TWO_VECTORS, rest = m.cols - whole;
    for (int64_t row = 0, at = 0; row < m.rows; row++, at += m.row_stride, pairs += row_stride) {
        for (int64_t col = 0; col < whole; col += TWO_VECTORS)
            put(stream, pairs + col / 2,
                vec_narrow(load_as(type, m.start, at + col, LANES),
                           load_as(type, m.start, at + col + LANES, LANES)));
        if (rest == 0)
            continue;
        const vec upper =
            rest > LANES ? load_as(type, m.start, at + whole + LANES, rest - LANES) : vec_zero();
        vec_store_n(pairs + whole / 2, vec_narrow(load_as(type, m.start, at + whole, rest), upper),
                    (rest + 1) / 2);
    }
}

static void pair_columns(const value_matrix *from, float *pairs, int64_t row_stride, bool stream)
{
    if (from->type == VALUES_BF16)
        pair_columns_of(VALUES_BF16, *from, pairs, row_stride, stream);
    else
        pair_columns_of(VALUES_FP32, *from, pairs, row_stride, stream);
    if (stream)
        vec_stream_end();
}

INLINE vec load_pairs(value_type type, const void *first, const void *second, int64_t at, int64_t n)
{
    const vec a = load_as(type, first, at, n),
              b = second ? load_as(type, second, at, n) : vec_zero();
    return type == VALUES_BF16 ? (vec)((uvec)a >> 16 | (uvec)b) : vec_pair(a, b);
}

INLINE void pair_matrices_of(value_type type, value_matrix m, const void *second, float *panels,
                             int64_t width, int64_t panel_stride, bool stream)
{
    for (int64_t row = 0, at = 0; row < m.rows; row++, at += m.row_stride, panels += width) {
        float *to = panels;
        for (int64_t col = 0, left = width; col < m.cols; col += LANES, to += LANES) {
            put(stream, to, load_pairs(type, m.start, second, at + col, m.cols - col));
            if ((left -= LANES) == 0) {
                to += panel_stride - width;
                left = width;
            }
        }
    }
}

static void pair_matrices(const value_matrix *first, const void *second, float *panels,
                          int64_t width, int64_t panel_stride, bool stream)
{
    if (first->type == VALUES_BF16)
        pair_matrices_of(VALUES_BF16, *first, second, panels, width, panel_stride, stream);
    else
        pair_matrices_of(VALUES_FP32, *first, second, panels, width, panel_stride, stream);
    if (stream)
        vec_stream_end();
}

#ifdef BF16_INSTRUCTIONS
static double dot_loop(int64_t rounds)
{
    enum { CHAINS = TILE_ROWS * PANEL_VECTORS };
    volatile float seed = 0.5F; /* unknown to the compiler, so that nothing is folded */
    const vec pairs = vec_pair(vec_set(seed), vec_set(seed));
    vec chains[CHAINS];
    FOR_UNROLLED (i, CHAINS)
        chains[i] = vec_set(seed);
    for (int64_t round = 0; round < rounds; round++)
        FOR_UNROLLED (i, CHAINS)
            chains[i] = vec_dot_pairs(pairs, pairs, chains[i]);
    FOR_UNROLLED (i, CHAINS)
        seed += vec_sum(chains[i]);
    return 4.0 * CHAINS * LANES * (double)rounds;
}
#endif

const bf16_kernels TYPED(bf16) = {
    .widen = widen,
    .narrow = narrow,
    .pair_columns = pair_columns,
    .pair_matrices = pair_matrices,
    .matmul = TYPED(matmul_pairs),
#ifdef BF16_INSTRUCTIONS
    .native = true,
    .fma_loop = dot_loop,
#else
    .fma_loop = KERNEL(fma_loop),
#endif
};
