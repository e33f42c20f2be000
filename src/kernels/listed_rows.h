/* Sums of scaled rows: the weight gradient of one channel, from a list of its non-zero values. */
#pragma once

#include "kernels/family.h"

enum { LISTED_WIDTH = 32, LISTED_TAPS = 9 };

typedef struct {
    float value;
    int32_t offset;
} listed_value;

typedef struct listed_rows_kernels {
    /* sums[tap][i] is the sum over the list of value * rows[tap][offset + i]. */
    void (*sum)(const listed_value *list, int64_t count, const float *const rows[LISTED_TAPS],
                float sums[LISTED_TAPS][LISTED_WIDTH]);
} listed_rows_kernels;

static inline const listed_rows_kernels *listed_rows_kernels_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "listed_rows");
}
