/* A box of a sample's values: some channels of some pixels. */
#pragma once

#include "tensor/shape.h"

typedef struct {
    range channels, axes[SPATIAL_AXES];
} tensor_region;

static inline tensor_region whole_region(tensor_shape s)
{
    return (tensor_region){{0, s.c}, {{0, s.d}, {0, s.h}, {0, s.w}}};
}

static inline tensor_shape region_shape(tensor_region r)
{
    tensor_shape s = {.c = range_size(r.channels)};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        s.size[axis] = range_size(r.axes[axis]);
    return s;
}

static inline int64_t region_values(tensor_region r)
{
    return shape_values(region_shape(r));
}

static inline range range_overlap(range a, range b)
{
    const int64_t first = max64(a.first, b.first);
    return (range){first, max64(first, min64(a.end, b.end))};
}

static inline tensor_region region_overlap(tensor_region a, tensor_region b)
{
    a.channels = range_overlap(a.channels, b.channels);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        a.axes[axis] = range_overlap(a.axes[axis], b.axes[axis]);
    return a;
}
