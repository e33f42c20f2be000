/* The parameters of misses.cl. */
#ifndef PLEAT_KERNEL_MISSES
#define PLEAT_KERNEL_MISSES

#include "backend/gpu/kernels/params.h"

typedef struct {
    int count, groups;
    float per_value, per_sample; /* 1 over the values of a sample, and the samples of the batch */
    int absolute;                /* rather than squared */
} misses_params;

#endif
