/* The one shape: channels, depth, height and width of a sample. An image has a depth of 1, a signal
 * a height of 1 too, and a vector only channels. The batch is counted apart. */
#pragma once

#include "base/arith.h"
#include "base/text.h"

enum { AXIS_D, AXIS_H, AXIS_W, SPATIAL_AXES };

typedef struct {
    int64_t c;
    union {
        int64_t size[SPATIAL_AXES];
        struct {
            int64_t d, h, w;
        };
    };
} tensor_shape;

static inline tensor_shape image_shape(int64_t c, int64_t h, int64_t w)
{
    return (tensor_shape){c, .size = {1, h, w}};
}

static inline tensor_shape vector_shape(int64_t c)
{
    return image_shape(c, 1, 1);
}

/* Pixels, or voxels. */
static inline int64_t shape_pixels(tensor_shape s)
{
    return s.d * s.h * s.w;
}

static inline int64_t shape_values(tensor_shape s)
{
    return s.c * shape_pixels(s);
}

static inline bool same_shape(tensor_shape a, tensor_shape b)
{
    return a.c == b.c && a.d == b.d && a.h == b.h && a.w == b.w;
}

/* CxHxW, or CxDxHxW for a volume. */
static inline sizes_text format_shape(tensor_shape s)
{
    return s.d > 1 ? format_sizes((const int64_t[]){s.c, s.d, s.h, s.w}, 4)
                   : format_sizes((const int64_t[]){s.c, s.h, s.w}, 3);
}
