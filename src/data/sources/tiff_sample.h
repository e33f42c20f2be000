/* A TIFF as one sample: an image of any number of channels, or a volume. */
#pragma once

#include "data/sources/source.h"

/* As source_kind's read, but the caller applies the region. With `header_only`, only the view's
 * shape and type are set. */
pleat_status tiff_sample_read(const data_source *source, const char *path, bool header_only,
                              sample_view *view, pleat_error *error);

/* Whether the band that these files call alpha is data, as programs call any fourth one so: of some
 * evenly spaced files, all are TIFFs that have it, and in one it has shades. */
bool tiff_alpha_is_data(const data_source *source);
