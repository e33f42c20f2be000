/* What `filter` promises: each result is within a tolerance times S of the exact value, where S is
 * the sum of |weight| |pixel| over its own window. */
#pragma once

#include <fenv.h>
#include <float.h>

#include "base/parallel.h"

#define FP16_TOLERANCE 2e-2 /* with spectra in 16 bits */

typedef struct {
    double tolerance, rounding;
    double least_normal, least, most; /* magnitudes */
} value_limits;

static inline value_limits limits_of(int value_bytes)
{
    return value_bytes == 8 ? (value_limits){1e-11, 0x1p-53, DBL_MIN, 0x1p-1074, DBL_MAX}
                            : (value_limits){1e-4, 0x1p-24, FLT_MIN, 0x1p-149, FLT_MAX};
}

/* As fmin for what is not NaN, but never a call. */
static inline double lesser(double a, double b)
{
    return a < b ? a : b;
}

/* Makes this thread compute with denormals. Give what it returns to fesetenv afterwards. */
fenv_t keep_denormals(void);

/* As parallel_for_nearby, but the tasks keep denormals. */
void parallel_for_exact(int threads, int64_t count, parallel_task *task, const void *job);

/* A power of two that brings `magnitude` near 1, as far as its inverse stays a normal double. */
double unit_for(double magnitude);

/* sum / unit, but the largest double for what only rounding has taken past it. */
double without_unit(double sum, double unit);
