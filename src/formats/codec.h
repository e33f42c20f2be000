/* What image.c asks of the decoder of each format. */
#pragma once

#include "base/error.h"
#include "base/limits.h"
#include "formats/decoded_image.h"
#include "formats/opened_file.h"

typedef struct {
    const opened_file *file;
    const char *path;
    bool header_only, is_mask;
    image_facts facts;
    decoded_image image; /* as it is stored; the pixels are the caller's, even on failure */
    int orientation;     /* EXIF's, 1 to 8 */
} image_job;

pleat_status decode_png(image_job *job, pleat_error *error);
pleat_status decode_jpeg(image_job *job, pleat_error *error);
pleat_status decode_bmp(image_job *job, pleat_error *error);
pleat_status decode_gif(image_job *job, pleat_error *error);
pleat_status decode_webp(image_job *job, pleat_error *error);

/* An unsigned number of up to 4 bytes. */
int64_t little_endian(const uint8_t *bytes, int count);

/* Sets the shape, unless it is over the limit. */
pleat_status image_set_shape(image_job *job, tensor_shape shape, int value_bytes,
                             pleat_error *error);
pleat_status image_alloc_pixels(image_job *job, pleat_error *error);

/* For pixels that have alpha after the channels of the shape. */
void image_remove_alpha(image_job *job);

/* exif.c. The orientation in EXIF's TIFF structure; 1 if it is absent or damaged. */
int exif_orientation(const uint8_t *tiff, int64_t size);

/* Sets the job's from a chunk of `size` bytes in its file. */
pleat_status exif_read_orientation(image_job *job, int64_t at, int64_t size, pleat_error *error);

/* Rearranges the shape, and the pixels if there are any. */
pleat_status exif_turn_upright(image_job *job, pleat_error *error);
