/* Transforms along one axis that do a norm's work on the way: those of a convolution's input apply
 * it, and those of its result gather its statistics. They take floats, in whole vectors. The
 * view's inner loop counts *columns*, each of which is one transform of all the channels. */
#pragma once

#include "kernels/axis_transforms.h"

/* With z = (x - mean) * scale + shift, a pixel counts as the greater of z and slope * z. */
typedef struct {
    const float *mean, *scale, *shift; /* for each channel; all NULL leaves x as it is */
    float slope;
} channel_norms;

/* Returns the greatest sum of the squares of a column's pixels, or a NaN if there is one. */
typedef float normalizing_function(const axis_view *view, const channel_norms *norms,
                                   const float *pixels, float *points);

/* For each channel, the sums of y - origin and of its square. */
typedef struct {
    float *origin, *first, *second;
    bool is_new; /* the first pixel is to be the origin, and the sums start from 0 */
} running_moments;

typedef void gathering_function(const axis_view *view, const running_moments *moments,
                                const float *points, float *pixels);

typedef struct {
    normalizing_function *of_data;
    gathering_function *to_output;
} norm_transform;

/* Winograd's sizes for three taps are the largest. */
enum { NORM_TRANSFORM_SIZES = 10, COPIED_PIXELS = 4 };

/* Only the family of floats has any. */
typedef struct norm_transforms_kernels {
    norm_transform winograd[NORM_TRANSFORM_SIZES]; /* by size; some are NULL */
    /* A column of up to COPIED_PIXELS pixels is as many points. It leaves the fence of a stream to
     * its caller. */
    norm_transform copy;
} norm_transforms_kernels;

static inline const norm_transforms_kernels *norm_transforms_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "norm_transforms");
}
