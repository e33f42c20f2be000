/* Random changes to training images, drawn from the seed, the epoch and the sample's index. Each
 * kind has its own numbers, so turning one on leaves the others as they were. */
#pragma once

#include "data/samples.h"
#include "data/scale.h"

/* torchvision's RandomResizedCrop, for PLEAT_AUGMENT_CROP. */
image_view augment_view(const sample_source *source, int64_t index, int64_t epoch,
                        tensor_shape image);

/* Flips and shifts CHW pixels of the input's shape, as far as the source asks for it. */
void augment_in_place(const sample_source *source, int64_t index, int64_t epoch, float *image);
