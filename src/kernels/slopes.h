/* A rectifier that gives values at or below 0 a slope, and its gradients. */
#pragma once

#include "kernels/family.h"

/* result = x > 0 ? v : slope * v. That is the forward pass where v is x, and dx where v is dy. The
 * slope's gradient is then the sum of the terms x > 0 ? 0 : x * v. */
typedef struct {
    const void *x, *v;
    void *result; /* optional; it may be v */
    int64_t count;
} sloped_values;

static inline sloped_values sloped_part(value_type type, const sloped_values *all, range part)
{
    return (sloped_values){value_at(type, all->x, part.first), value_at(type, all->v, part.first),
                           all->result ? value_at(type, all->result, part.first) : NULL,
                           range_size(part)};
}

/* So many terms are summed in floats, and those sums in doubles. */
enum { SLOPE_RUN_TERMS = 32 };

typedef struct slopes_kernels {
    /* Adds the terms to *sum, which is optional. */
    void (*with_one_slope)(const sloped_values *s, float slope, double *sum);
    /* Value i has slopes[i % width], and adds its term to sums[i % width], which are optional. */
    void (*with_row_of_slopes)(const sloped_values *s, const float *slopes, int64_t width,
                               float *sums);
} slopes_kernels;

static inline const slopes_kernels *slopes_kernels_for(const kernel_table *table, value_type type)
{
    return kernels_of_family(table, type, "slopes");
}
