/* The parameters of resample.cl. */
#ifndef PLEAT_KERNEL_RESAMPLE
#define PLEAT_KERNEL_RESAMPLE

#include "backend/gpu/kernels/params.h"

/* As axis_taps, with offsets into one array of tables. */
typedef struct {
    int in, starts, sources, weights;
    divisor out;
} resampled_axis;

typedef struct {
    resampled_axis axes[3];
    divisor channels;
    int count; /* results */
    float fill;
} resample_params;

#endif
