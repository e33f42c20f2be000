/* Parallel sums whose order of addition does not depend on the thread count. */
#pragma once

#include "backend/context.h"
#include "tensor/layout.h"

/* sums[j] = (accumulate ? sums[j] : 0) + the sum of `count` arrays that lie `stride` apart. */
void sum_arrays(const cpu_team *cpu, const float *arrays, int64_t count, int64_t stride,
                float *sums, int64_t length, bool accumulate);

/* The sum of each channel over `n` images: a bias gradient. */
int64_t channel_sums_scratch(tensor_layout layout, int64_t channels);
void channel_sums(const cpu_team *cpu, tensor_layout layout, value_type type, const float *images,
                  int64_t n, tensor_shape shape, float *sums, float *scratch);
