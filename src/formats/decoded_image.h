/* An image in memory, as its decoder gives it. */
#pragma once

#include "tensor/layout.h"

typedef struct {
    tensor_shape shape; /* of 1 or 3 channels */
    int value_bytes;    /* 1, or 2 for uint16_t */
    void *pixels;       /* [h][w][c]; free it with free() */
} decoded_image;
