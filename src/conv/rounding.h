/* The size of the rounding errors of Winograd and FFT. */
#pragma once

#include "conv/types.h"

typedef struct {
    int points[SPATIAL_AXES]; /* of a tile; 0 or 1 along an axis that is summed directly */
    bool is_fft;
    int64_t depth; /* products that are added in a row, at each point */
} transform_shape;

/* For conv_rounding. */
double transform_error(const conv_plan *plan, transform_shape shape);
double transform_magnification(transform_shape shape);

/* How the whole task is rounded, given that plan->needs tells it of one slab. */
conv_rounding rounding_of_slabs(const conv_plan *plan);

/* The share of that error that a result has along one axis, by its place in its tile. */
double transform_error_share(const conv_plan *plan, int axis, int64_t result);
