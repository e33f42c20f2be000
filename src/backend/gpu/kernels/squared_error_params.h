/* The parameters of squared_error.cl. */
#ifndef PLEAT_KERNEL_SQUARED_ERROR
#define PLEAT_KERNEL_SQUARED_ERROR

#include "backend/gpu/kernels/params.h"

typedef struct {
    int count, groups;
    float per_value, per_sample; /* 1 over the values of a sample, and the samples of the batch */
} squared_error_params;

#endif
