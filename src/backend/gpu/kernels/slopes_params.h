/* The parameters of slopes.cl. */
#ifndef PLEAT_KERNEL_SLOPES
#define PLEAT_KERNEL_SLOPES

#include "backend/gpu/kernels/params.h"

typedef struct {
    int count;
    divisor slope_count;
    int threads; /* that share a sum's terms; a multiple of slope_count */
} slopes_params;

#endif
