/* What image.c asks of the PNG and JPEG decoders. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/limits.h"
#include "formats/decoded_image.h"

typedef struct {
    FILE *file;
    const char *path;
    bool header_only, is_mask;
    image_facts facts;
    decoded_image image; /* as it is stored; the pixels are the caller's, even on failure */
    int orientation;     /* EXIF's, 1 to 8 */
} image_job;

pleat_status decode_png(image_job *job, pleat_error *error);
pleat_status decode_jpeg(image_job *job, pleat_error *error);

/* Sets the shape, unless it is over the limit. */
pleat_status image_set_shape(image_job *job, tensor_shape shape, int value_bytes,
                             pleat_error *error);
pleat_status image_alloc_pixels(image_job *job, pleat_error *error);

/* exif.c. The orientation in EXIF's TIFF structure; 1 if it is absent or damaged. */
int exif_orientation(const uint8_t *tiff, int64_t size);

/* Rearranges the shape, and the pixels if there are any. */
pleat_status exif_turn_upright(image_job *job, pleat_error *error);
