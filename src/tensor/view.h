/* The values of a sample in another order, as reshaping and transposing leave them. */
#pragma once

#include "tensor/shape.h"

/* The axes of a shape by number: the channels, then AXIS_D, AXIS_H and AXIS_W from LAYER_PIXELS. */
enum { LAYER_CHANNELS, LAYER_PIXELS, LAYER_AXES = LAYER_PIXELS + SPATIAL_AXES };

static inline int64_t *shape_axis(const tensor_shape *s, int axis)
{
    return (int64_t *)(axis == LAYER_CHANNELS ? &s->c : &s->size[axis - LAYER_PIXELS]);
}

/* How far apart neighbours along an axis are stored, channels last. */
static inline int64_t stored_step(tensor_shape s, int axis)
{
    int64_t step = axis == LAYER_CHANNELS ? 1 : s.c;
    for (int later = axis + 1; axis != LAYER_CHANNELS && later < LAYER_AXES; later++)
        step *= *shape_axis(&s, later);
    return step;
}

enum { MAX_VIEW_LOOPS = 12 };

typedef struct {
    int64_t size, step;
} view_loop;

/* Nested loops, the outermost first, that visit each value of an array once. They are as few as can
 * be, so equal orders have equal loops, and the array's own order has none. */
typedef struct {
    int count;
    view_loop loops[MAX_VIEW_LOOPS];
} tensor_view;

/* Of a row-major array of `rank` sizes, whose axis perm[i] becomes axis i. */
tensor_view transposed_view(int rank, const int64_t *sizes, const int *perm);

/* What visits a sample that is stored channels-last in the order CxDxHxW, and the opposite. */
tensor_view channels_first_view(tensor_shape s);
tensor_view channels_last_view(tensor_shape s);

/* The one view that does what `first` and then `second` do. False if there is none, because they
 * cut the values in ways that do not nest. */
bool compose_views(const tensor_view *first, const tensor_view *second, tensor_view *both);

bool same_view(const tensor_view *a, const tensor_view *b);
