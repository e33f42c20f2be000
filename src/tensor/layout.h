/* How a batch of images lies in memory. */
#pragma once

#include "base/arith.h"
#include "base/text.h"

/* Images that share the vectors of the lane layout. */
#define LANE_IMAGES 16

typedef enum {
    LAYOUT_NHWC,
    LAYOUT_NCHW,
    /* [n / 16][c][h][w][16]: one pixel of 16 images side by side, which fills vectors however few
     * channels there are. A last, partial block is whole in memory, and its spare lanes are finite
     * in activations and zero in gradients. */
    LAYOUT_LANES
} tensor_layout;

typedef struct {
    int64_t c, h, w;
} image_shape;

static inline int64_t image_size(image_shape s)
{
    return s.c * s.h * s.w;
}

static inline bool same_shape(image_shape a, image_shape b)
{
    return a.c == b.c && a.h == b.h && a.w == b.w;
}

static inline sizes_text format_shape(image_shape s)
{
    return format_sizes((const int64_t[]){s.c, s.h, s.w}, 3);
}

/* Floats that `n` images take. */
static inline int64_t batch_size(tensor_layout layout, int64_t n, image_shape s)
{
    return (layout == LAYOUT_LANES ? round_up(n, LANE_IMAGES) : n) * image_size(s);
}
