/* The files of tensors/ are compiled for floats and for bf16, and those of bf16/ for that alone.
 * Where an instruction set may have bf16 instructions, they are compiled with those too. TYPED
 * gives their functions a name for each build, as in norm_forward_avx2_fp32. */
#pragma once

#include "kernels/isa/isa.h"

#if !defined(BF16_VALUES)
typedef float value;
#define TYPED(name) JOIN(KERNEL(name), fp32)
#elif defined(BF16_INSTRUCTIONS)
typedef bf16 value;
#define TYPED(name) JOIN(KERNEL(name), native)
#else
typedef bf16 value;
#define TYPED(name) JOIN(KERNEL(name), widened)
#endif

/* For the functions of a transform that take filters, which are always floats. */
#ifdef BF16_VALUES
#define OF_FILTERS(function) NULL
#else
#define OF_FILTERS(function) function
#endif

enum { IS_BF16 = sizeof(value) == 2, LINE_VALUES = LINE << IS_BF16 };

INLINE vec values_load_n(const void *from, int64_t n)
{
    return IS_BF16 ? vec_load_bf16_n(from, n) : vec_load_n(from, n);
}

INLINE vec values_load_once(const void *from)
{
    return IS_BF16 ? vec_load_bf16(from) : vec_load_once(from);
}

INLINE void values_store_n(void *to, vec v, int64_t n)
{
    if (IS_BF16)
        vec_store_bf16_n(to, v, n);
    else
        vec_store_n(to, v, n);
}

INLINE void values_stream(void *to, vec v)
{
    if (IS_BF16)
        vec_stream_halves(to, vec_narrow(v, v));
    else
        vec_stream(to, v);
}

extern const tile_transform TYPED(winograd_tiles)[], TYPED(winograd_rows)[], TYPED(fft_tiles)[];

void TYPED(max_pool)(const pool_block *p, const void *x, void *y, void *argmax);
void TYPED(max_pool_backward)(const pool_block *p, const void *dy, const void *argmax, void *dx);
void TYPED(average_pool)(const pool_block *p, const void *x, void *y);
void TYPED(average_pool_backward)(const pool_block *p, const void *dy, void *dx);
void TYPED(norm_moments)(const norm_block *b);
void TYPED(norm_forward)(const norm_block *b);
void TYPED(norm_gradient_sums)(const norm_block *b);
void TYPED(norm_backward)(const norm_block *b);
void TYPED(row_magnitudes)(const value_matrix *matrix, const float *scales, float *sums,
                           float *squares);
void TYPED(column_magnitudes)(const value_matrix *matrix, float *sums, float *squares);

void TYPED(matmul_pairs)(const matmul *m);
