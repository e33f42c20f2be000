/* The files of this folder are compiled once for each instruction set. KERNEL gives their
 * functions a name for each, as in matmul_avx2. */
#pragma once

#include "base/arith.h"
#include "kernels/kernels.h"
#include "kernels/simd/simd.h"

#define JOIN_NAMES(a, b) a##_##b
#define JOIN(a, b) JOIN_NAMES(a, b)
#define KERNEL(name) JOIN(name, SIMD_NAME)

/* The widest matmul tile takes three quarters of the registers for its sums. */
#define TILE_ROWS 6
#define PANEL_VECTORS (REGISTERS / 8)
#define PANEL ((int64_t)PANEL_VECTORS * LANES)

/* Hides a pointer's origin. GCC otherwise gives each row of a tile its own induction variable,
 * and runs out of registers. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

extern const strip_transform KERNEL(winograd_strips)[];
extern const filter_kernels KERNEL(filter_fp32), KERNEL(filter_fp64);

void KERNEL(matmul)(const matmul *m);
void KERNEL(matmul_columnwise)(const matmul *m);
void KERNEL(dot_products)(const dot_products *d);
void KERNEL(to_lines)(const transposition *t, const float *matrix, float *lines);
void KERNEL(from_lines)(const transposition *t, const float *lines, float *matrix);
void KERNEL(copy_panels)(const float *matrix, int64_t rows, int64_t row_stride, int64_t cols,
                         float *panels, int64_t width, int64_t panel_stride);
void KERNEL(activate)(activation kind, activation_settings s, const float *x, float *y,
                      int64_t count);
void KERNEL(activate_backward)(activation kind, activation_settings s, const float *at,
                               const float *dy, float *dx, int64_t count);
void KERNEL(add)(const float *a, const float *b, float *sum, int64_t count, bool relu);
void KERNEL(sum_rows)(const float *matrix, int64_t rows, int64_t row_stride, float *sums,
                      int64_t cols, bool accumulate);
float KERNEL(sum)(const float *values, int64_t count);
void KERNEL(scale_floats)(const float *from, float scale, float shift, float *to, int64_t count);
void KERNEL(scale_bytes)(const uint8_t *from, float scale, float shift, float *to, int64_t count);
void KERNEL(sgd)(const update_step *step, const float *gradient, float *velocity, float *weights,
                 int64_t count);
void KERNEL(adamw)(const update_step *step, const float *gradient, float *first, float *second,
                   float *weights, int64_t count);
float KERNEL(sum_squares)(const float *values, int64_t count);
double KERNEL(fma_loop)(int64_t rounds);
