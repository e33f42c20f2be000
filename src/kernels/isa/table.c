#include "kernels/family.h"
#include "kernels/isa/isa.h"

#define QUOTE_NAME(name) #name
#define QUOTE(name) QUOTE_NAME(name)

extern const tensor_build JOIN(KERNEL(tensors), fp32);

/* `way` names a build of the bf16 kernels; see values.h. */
/* clang-format off */
#define TABLE(table, way)                                      \
    extern const tensor_build JOIN(KERNEL(tensors), way);      \
    extern const bf16_kernels JOIN(KERNEL(bf16), way);         \
    const kernel_table table = {                               \
        .name = QUOTE(SIMD_NAME),                              \
        .lanes = LANES,                                        \
        .panel = PANEL,                                        \
        .tile_rows = TILE_ROWS,                                \
        .matmul = KERNEL(matmul),                              \
        .matmul_columnwise = KERNEL(matmul_columnwise),        \
        .dot_products = KERNEL(dot_products),                  \
        .winograd_strips = KERNEL(winograd_strips),            \
        .to_lines = KERNEL(to_lines),                          \
        .from_lines = KERNEL(from_lines),                      \
        .copy_panels = KERNEL(copy_panels),                    \
        .activate = KERNEL(activate),                          \
        .activate_backward = KERNEL(activate_backward),        \
        .add = KERNEL(add),                                    \
        .sum_rows = KERNEL(sum_rows),                          \
        .sum = KERNEL(sum),                                    \
        .sum_squares = KERNEL(sum_squares),                    \
        .scale_floats = KERNEL(scale_floats),                  \
        .scale_bytes = KERNEL(scale_bytes),                    \
        .sgd = KERNEL(sgd),                                    \
        .adamw = KERNEL(adamw),                                \
        .filter_fp32 = &KERNEL(filter_fp32),                   \
        .filter_fp64 = &KERNEL(filter_fp64),                   \
        .fma_loop = KERNEL(fma_loop),                          \
        .tensors = {&JOIN(KERNEL(tensors), fp32).common,       \
                    &JOIN(KERNEL(tensors), way).common},       \
        .bf16 = &JOIN(KERNEL(bf16), way),                      \
    }
/* clang-format on */

TABLE(KERNEL(table), widened);
#ifdef WITH_NATIVE_BF16
TABLE(KERNEL(native_table), native);
#endif
