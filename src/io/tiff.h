/* TIFF and BigTIFF, through libtiff. */
#pragma once

#include "base/save.h"
#include "io/raster.h"

/* The reader is left in image->tiff, even on failure. */
pleat_status tiff_open(const char *path, raster *image, pleat_error *error);
void tiff_close(struct tiff_reader *reader);

/* Writes all of an uncompressed file but its pixels, which can then be written in any order and by
 * any process. Page i is [channels][h][w], from offsets[i] on. */
pleat_status tiff_lay_out(const pending_file *file, const raster_shape *shape, int64_t *offsets,
                          pleat_error *error);
