/* The parameters of across_channels.cl. */
#ifndef PLEAT_KERNEL_ACROSS_CHANNELS
#define PLEAT_KERNEL_ACROSS_CHANNELS

#include "backend/gpu/kernels/params.h"

typedef struct {
    divisor channels;
    int pixels, parts, part_pixels;
    int center;
    int kind; /* the activation, and its settings */
    float alpha, beta;
    float epsilon;
} layer_norm_params;

typedef struct {
    divisor channels;
    int count, before, after;
    float scale, bias, beta;
} response_params;

#endif
