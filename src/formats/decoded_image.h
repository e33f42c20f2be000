/* An image in memory, as its decoder gives it. */
#pragma once

#include "tensor/layout.h"

typedef struct {
    tensor_shape shape; /* of 1 or 3 channels */
    int value_bytes;    /* 1, or 2 for uint16_t */
    void *pixels;       /* [h][w][c]; free it with free() */
} decoded_image;

/* What else a file says of its pixels. */
typedef struct {
    int bits; /* of a stored sample */
    bool is_lossy;
    int palette_size;     /* of a mask's palette */
    int32_t palette[256]; /* 0xRRGGBB */
} image_facts;
