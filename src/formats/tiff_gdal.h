/* GDAL's tags: the value that means "no data", and the scale, offset and name of each band. */
#pragma once

#include "base/text.h"
#include "formats/element.h"

/* The text of GDAL_NODATA, as a pixel of this type would hold it. */
pleat_status gdal_no_data(const char *path, slice text, element_type type, double *value,
                          pleat_error *error);

/* Changes `scale` and `offset` if the text of GDAL_METADATA has them for this sample. */
pleat_status gdal_scaling(const char *path, slice metadata, int64_t sample, double *scale,
                          double *offset, pleat_error *error);

/* Appends a GDAL_METADATA with the items that hold for a result too, if there are any. */
void gdal_carry_metadata(slice metadata, text_buffer *text);
