#include "kernels/isa/isa.h"

#define QUOTE_NAME(name) #name
#define QUOTE(name) QUOTE_NAME(name)

const kernel_table KERNEL(table) = {
    .name = QUOTE(SIMD_NAME),
    .lanes = LANES,
    .panel = PANEL,
    .tile_rows = TILE_ROWS,
    .matmul = KERNEL(matmul),
    .matmul_columnwise = KERNEL(matmul_columnwise),
    .dot_products = KERNEL(dot_products),
    .winograd_tiles = KERNEL(winograd_tiles),
    .fft_tiles = KERNEL(fft_tiles),
    .winograd_strips = KERNEL(winograd_strips),
    .to_lines = KERNEL(to_lines),
    .from_lines = KERNEL(from_lines),
    .copy_panels = KERNEL(copy_panels),
    .max_pool = KERNEL(max_pool),
    .max_pool_backward = KERNEL(max_pool_backward),
    .average_pool = KERNEL(average_pool),
    .average_pool_backward = KERNEL(average_pool_backward),
    .norm_moments = KERNEL(norm_moments),
    .norm_forward = KERNEL(norm_forward),
    .norm_gradient_sums = KERNEL(norm_gradient_sums),
    .norm_backward = KERNEL(norm_backward),
    .activate = KERNEL(activate),
    .activate_backward = KERNEL(activate_backward),
    .add = KERNEL(add),
    .sum_rows = KERNEL(sum_rows),
    .sum = KERNEL(sum),
    .sum_squares = KERNEL(sum_squares),
    .scale_floats = KERNEL(scale_floats),
    .scale_bytes = KERNEL(scale_bytes),
    .sgd = KERNEL(sgd),
    .adamw = KERNEL(adamw),
    .fma_loop = KERNEL(fma_loop),
};
