/* Bilinear and bicubic scaling as Pillow does them: when an image shrinks the filter widens, so
 * that every pixel counts. Only the pixels that are kept are computed. */
#pragma once

#include "base/error.h"
#include "tensor/layout.h"

/* Pixels `source` of an axis are scaled to `scaled` pixels, which are kept from `offset` on. Any
 * that lie outside the scaled ones are black. */
typedef struct {
    range source;
    int64_t scaled, offset;
} axis_view;

typedef struct {
    axis_view rows, columns;
    bool bicubic;
} image_view;

/* torchvision's Resize(shorter_side) and CenterCrop. With 0, the image just covers the target. */
image_view centre_view(tensor_shape image, tensor_shape target, int64_t shorter_side);

typedef struct {
    const void *values; /* [h][w][c] */
    int value_bytes;    /* 1 or 2 for unsigned integers, which become 0 to 1; 4 for floats */
    tensor_shape shape; /* of 1 or 3 channels */
} pixel_grid;

/* Writes [from->shape.c][h][w]. */
pleat_status scale_image(const pixel_grid *from, const image_view *view, int64_t h, int64_t w,
                         float *to, pleat_error *error);
