/* Resampling: along each axis, a result is a weighted sum of a few sources, its *taps*. */
#pragma once

#include "kernels/family.h"

/* Result i has the taps from starts[i] to starts[i + 1]. */
typedef struct {
    int64_t in, out;
    const int32_t *starts, *sources;
    const float *weights;
    int64_t most_taps;
    bool only_copies; /* no result has more than one tap, and all weights are 1 */
} axis_taps;

/* Tensors are [image][D][H][W][channel]. A result that has no tap along some axis is `fill`. */
typedef struct {
    axis_taps axes[3];
    int64_t channels;
    float fill;
} resampling;

enum { MOST_BLENDED_ROWS = 32 };

typedef struct {
    const float *const *rows;
    const float *weights;
    int64_t terms, count, planes, pitch, plane;
    float *to;
    bool stream; /* whole cache lines go past the cache */
} plane_blend;

typedef struct resample_kernels {
    /* Resamples some pixels of one row along W. It may spoil a cache line past their end. */
    void (*along_row)(const resampling *r, range pixels, const void *row, float *to);
    /* to = the sum of rows[i] * weights[i], for one term or more. It may be one of the rows. */
    void (*blend_rows)(const float *const *rows, const float *weights, int64_t terms, void *to,
                       int64_t count);
    /* The same for each of some planes, whose rows lie `pitch` apart and results `plane` apart. */
    void (*blend_planes)(const plane_blend *b);
} resample_kernels;

static inline const resample_kernels *resample_kernels_for(const kernel_table *table,
                                                           value_type type)
{
    return kernels_of_family(table, type, "resample");
}
