#include "kernels/isa/values.h"

const tensor_kernels TYPED(tensors) = {
    .narrow_correlate = TYPED(narrow_correlate),
    .narrow_gradient = TYPED(narrow_gradient),
    .winograd_tiles = TYPED(winograd_tiles),
    .winograd_rows = TYPED(winograd_rows),
    .fft_tiles = TYPED(fft_tiles),
    .max_pool = TYPED(max_pool),
    .max_pool_backward = TYPED(max_pool_backward),
    .average_pool = TYPED(average_pool),
    .average_pool_backward = TYPED(average_pool_backward),
    .norm_moments = TYPED(norm_moments),
    .norm_forward = TYPED(norm_forward),
    .norm_gradient_sums = TYPED(norm_gradient_sums),
    .norm_backward = TYPED(norm_backward),
    .row_magnitudes = TYPED(row_magnitudes),
    .column_magnitudes = TYPED(column_magnitudes),
};
