/* TIFF and BigTIFF, through libtiff. docs/images.md says what each tag is taken to mean. */
#pragma once

#include "base/save.h"
#include "formats/raster.h"

/* The reader is left in image->tiff, even on failure. */
pleat_status tiff_open(const char *path, raster *image, pleat_error *error);
void tiff_close(struct tiff_reader *reader);

typedef struct {
    raster_shape shape;
    const raster *source; /* page i carries the tags of its page i % pages */
    int64_t down, across; /* the pixel of the source at which the result starts */
} tiff_result;

enum { TIFF_PIXELS_START = 64 };

/* Writes all of an uncompressed file but its pixels, which can then be written in any order and by
 * any process. They are [pages][channels][h][w] from TIFF_PIXELS_START on, as ImageJ needs them. */
pleat_status tiff_lay_out(const pending_file *file, const tiff_result *result, pleat_error *error);
