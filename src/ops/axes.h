/* For the ops that work along axes which a setting names. A set has bit i for the layer's axis i.
 */
#pragma once

#include "graph/op.h"
#include "tensor/view.h"

/* The words of a setting for one axis, and for a set, which is one more than its place. */
#define AXIS_WORDS "c d h w"
#define AXIS_SET_WORDS "c d cd h ch dh cdh w cw dw cdw hw chw dhw cdhw"

/* With a size of 1 along these axes. */
static inline tensor_shape shape_without(tensor_shape shape, unsigned axes)
{
    for (int axis = 0; axis < LAYER_AXES; axis++)
        if (axes >> axis & 1)
            *shape_axis(&shape, axis) = 1;
    return shape;
}

/* Gives the node enough spatial axes for ONNX to have these. */
static inline void show_axes(node *n, unsigned axes)
{
    if (axes >> LAYER_PIXELS)
        n->spatial_axes =
            (int)max64(n->spatial_axes, SPATIAL_AXES - __builtin_ctz(axes >> LAYER_PIXELS));
}

static inline int64_t axis_in_onnx(int axis, int rank)
{
    return axis == LAYER_CHANNELS ? 1 : rank - (LAYER_AXES - axis);
}

/* The region, and all of the input along these axes. */
static inline tensor_region region_along(tensor_region region, tensor_shape input, unsigned axes)
{
    for (int axis = 0; axis < LAYER_AXES; axis++)
        if (axes >> axis & 1)
            *(axis == LAYER_CHANNELS ? &region.channels : &region.axes[axis - LAYER_PIXELS]) =
                (range){0, *shape_axis(&input, axis)};
    return region;
}
