/* The largest magnitude among some values. */
#pragma once

#include "kernels/family.h"

typedef struct peak_kernels {
    /* Returns the bits of a float, which order as magnitudes do, with NaNs above infinity. */
    uint32_t (*peak_bits)(const value_matrix *m);
} peak_kernels;

static inline const peak_kernels *peak_kernels_for(const kernel_table *table, value_type type)
{
    return kernels_of_family(table, type, "peak");
}
