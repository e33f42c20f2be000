/* The parameters of multiply.cl. */
#ifndef PLEAT_KERNEL_MULTIPLY
#define PLEAT_KERNEL_MULTIPLY

#include "backend/gpu/kernels/params.h"

/* 0 along an axis that the operand lacks. */
typedef struct {
    int sample, pixel, channel;
} factor_strides;

typedef struct {
    factor_strides a, b;
    divisor pixels, channels; /* of the result; 1 where it lacks the axis */
    int count;                /* results */
    int terms;                /* of each result */
    divisor summed_channels;  /* among those */
    int lanes;                /* threads that share a sum; a power of two */
} multiply_params;

#endif
