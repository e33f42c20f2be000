/* Bilinear and bicubic scaling as Pillow does them: when an image shrinks the filter widens, so
 * that every pixel counts. Only the pixels that are kept are computed. */
#pragma once

#include "data/sources/source.h"

/* Pixels `source` of an axis are scaled to `scaled` pixels, which are kept from `offset` on. Any
 * that lie outside the scaled ones are black. */
typedef struct {
    range source;
    int64_t scaled, offset;
} axis_scaling;

typedef struct {
    axis_scaling rows, columns;
    bool bicubic;
} image_view;

/* torchvision's Resize(shorter_side) and CenterCrop. With 0, the image just covers the target. */
image_view centre_view(tensor_shape image, tensor_shape target, int64_t shorter_side);

/* All of the image, at the target's size. */
image_view stretched_view(tensor_shape image, tensor_shape target);

/* Memory that its owner keeps from one image to the next. Start from {0}, and free `memory`. */
typedef struct {
    void *memory;
    int64_t bytes;
} scratch_block;

/* What it held is lost if it has to grow. */
pleat_status scratch_reserve(scratch_block *block, int64_t bytes, pleat_error *error);

/* Writes [from->shape.c][h][w], with integers as 0 to 1, and without the gain. `from` is an image
 * whose channels are planes, or else three that lie side by side, in either order, in each pixel.
 */
pleat_status scale_sample(const sample_view *from, const image_view *view, int64_t h, int64_t w,
                          scratch_block *scratch, float *to, pleat_error *error);
