/* The tags of GeoTIFF, GDAL and others, which only some releases of libtiff know. */
#pragma once

#include <tiffio.h>

#include "base/text.h"

enum {
    TAG_METAMORPH_PLANES = 33629,
    TAG_PIXEL_SCALE = 33550,
    TAG_TIE_POINTS = 33922,
    TAG_TRANSFORMATION = 34264,
    TAG_GEO_KEYS = 34735,
    TAG_GEO_DOUBLES = 34736,
    TAG_GEO_TEXTS = 34737,
    TAG_GDAL_METADATA = 42112,
    TAG_GDAL_NO_DATA = 42113,
    TAG_RATIONAL_POLYNOMIALS = 50844
};

/* They last until libtiff goes to another directory. */
typedef struct {
    const void *values;
    int64_t count;
} tag_values;

/* None if the tag is absent, or of another type. */
tag_values tiff_get_tag(TIFF *tiff, uint32_t tag, TIFFDataType type);
slice tiff_get_text(TIFF *tiff, uint32_t tag);

/* With no values, each does nothing and succeeds. */
bool tiff_set_tag(TIFF *tiff, uint32_t tag, TIFFDataType type, tag_values values);
bool tiff_set_text(TIFF *tiff, uint32_t tag, const char *text);
