/* TIFF and BigTIFF, through libtiff. docs/images.md says what each tag is taken to mean. */
#pragma once

#include "base/save.h"
#include "formats/raster.h"

/* The reader is left in image->tiff, even on failure. */
pleat_status tiff_open(const char *path, raster *image, pleat_error *error);
void tiff_close(struct tiff_reader *reader);

/* The same, but for the numbers that a mask stores: a palette, min-is-white and no-data are not
 * applied. */
pleat_status tiff_open_mask(const char *path, raster *image, pleat_error *error);

/* Whether tags map the stored values of the first page to others. */
pleat_status tiff_is_scaled(const raster *image, bool *is_scaled, pleat_error *error);

/* Some channels of a part of an upright page, and the bytes between the places where they go. */
typedef struct {
    int64_t page;
    range channels, rows, columns;
    char *to;
    int64_t channel_bytes, row_bytes;
} tiff_part;

/* Decodes each block once, however many channels it holds. */
pleat_status tiff_read_part(const raster *image, const tiff_part *part, pleat_error *error);

enum { TIFF_PIXELS_START = 64, MAX_TIFF_PAGES = 1 << 20 /* libtiff reads no more */ };

/* Sets the tags that say how the pixels of a result's page are stored, but for ExtraSamples. */
struct tiff;
bool tiff_describe_pixels(struct tiff *tiff, const raster_shape *shape, int64_t strip_rows);

/* Writes all of an uncompressed file but its pixels, which can then be written in any order and by
 * any process. They are [pages][channels][h][w] from TIFF_PIXELS_START on, as ImageJ needs them. */
pleat_status tiff_lay_out(const pending_file *file, const raster_result *result,
                          pleat_error *error);
