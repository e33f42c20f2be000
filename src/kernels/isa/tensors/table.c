#include "kernels/family.h"
#include "kernels/isa/values.h"

/* The build defines FAMILIES as FAMILY(first) FAMILY(second), and so on. */
#define FAMILY(name) extern const struct name##_kernels TYPED(name);
FAMILIES
#undef FAMILY
#define FAMILY(name) {#name, &TYPED(name)},
static const kernel_family families[] = {FAMILIES{NULL, NULL}};

const tensor_build TYPED(tensors) = {
    .families = families,
    .common.winograd_tiles = TYPED(winograd_tiles),
    .common.winograd_rows = TYPED(winograd_rows),
    .common.fft_tiles = TYPED(fft_tiles),
    .common.max_pool = TYPED(max_pool),
    .common.max_pool_backward = TYPED(max_pool_backward),
    .common.average_pool = TYPED(average_pool),
    .common.average_pool_backward = TYPED(average_pool_backward),
    .common.norm_moments = TYPED(norm_moments),
    .common.norm_forward = TYPED(norm_forward),
    .common.norm_gradient_sums = TYPED(norm_gradient_sums),
    .common.norm_backward = TYPED(norm_backward),
    .common.row_magnitudes = TYPED(row_magnitudes),
    .common.column_magnitudes = TYPED(column_magnitudes),
};
