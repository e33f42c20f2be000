/* FITS images, through CFITSIO. docs/images.md says which image of a file is read, and what a
 * result keeps of its header. */
#pragma once

#include "formats/raster.h"
#include "formats/reader.h"

enum { FITS_BLOCK = 2880 }; /* headers and data are padded to a multiple of this */

bool is_fits(const reader *in);

/* `in` is at the file's start, and `hdu` is NULL, a number from 0 on, or an EXTNAME. Call
 * raster_close even on failure. */
pleat_status fits_open_raster(reader *in, const char *hdu, raster *image, pleat_error *error);

/* fits_header.c. All that comes before the values in the file `path`. Free *header even on failure.
 */
pleat_status fits_result_header(const raster_result *result, const char *path, char **header,
                                int64_t *size, pleat_error *error);

/* Between this processor's byte order and that of FITS, in place. */
void fits_swap_values(char *values, int64_t bytes, int value_bytes);
