/* Random changes to training images, drawn from the seed, the epoch and the sample's index. Each
 * kind has its own numbers, so turning one on leaves the others as they were. None of them is for
 * volumes, which samples_check refuses. */
#pragma once

#include <pleat/data.h>

#include "tensor/region.h"

typedef struct {
    uint64_t seed;
    int64_t epoch, index;
} augment_key;

/* The region that torchvision's RandomResizedCrop would take, for PLEAT_AUGMENT_CROP. */
tensor_region augment_crop(augment_key key, tensor_shape image);

/* Flips and shifts CHW pixels, as far as `kinds`, a set of pleat_augment, asks for it. */
void augment_in_place(augment_key key, int64_t kinds, tensor_shape shape, float *image);
