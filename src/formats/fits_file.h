/* An open FITS file, which a raster owns. */
#pragma once

#include <fitsio.h>

#include "formats/fits.h"

typedef struct {
    fitsfile *file; /* at the image's HDU */
    int hdu;        /* from 1 on, as CFITSIO counts */
    bool compressed, has_blanks, has_long_integers;
    /* If it is in memory. CFITSIO keeps the addresses of these. */
    void *bytes;
    size_t size;
} fits_image;

/* `code` is CFITSIO's status. */
pleat_status fits_check(int code, const char *path, pleat_error *error);
