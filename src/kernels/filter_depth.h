/* What filtering a volume adds to the kernels of filter.h. */
#pragma once

#include "kernels/family.h"

/* One strip of each plane of a box, all transformed. Plane z of `to` becomes the unscaled inverse
 * of the sum over i of plane z + i of `strips` times the conjugate of plane i of `spectra`. */
typedef struct {
    fft_axis axis;
    const void *strips, *spectra;
    void *to;                           /* may be `strips` */
    int64_t planes, taps, plane_stride; /* planes of `to`, and of `spectra` */
} fft_stack;

typedef struct {
    void (*filter_stack)(const fft_stack *job);
    /* As `witness`, where row i of the filter is row i % r of its plane i / r. */
    void (*witness)(witness *w, int64_t r, int64_t in_plane);
} depth_kernels;

typedef struct filter_depth_kernels {
    const depth_kernels *fp32, *fp64;
} filter_depth_kernels;

static inline const depth_kernels *depth_kernels_for(const kernel_table *table, int value_bytes)
{
    const filter_depth_kernels *both = kernels_of_family(table, VALUES_FP32, "filter_depth");
    return value_bytes == 8 ? both->fp64 : both->fp32;
}
