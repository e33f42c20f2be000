/* How a batch of images lies in memory. */
#pragma once

#include "tensor/shape.h"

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

/* Floats that `n` images take. */
static inline int64_t batch_size(tensor_layout layout, int64_t n, tensor_shape s)
{
    return (layout == LAYOUT_LANES ? round_up(n, LANE_IMAGES) : n) * shape_values(s);
}
