/* A TIFF as one sample: an image of any number of channels, or a volume. */
#pragma once

#include "data/sources/source.h"

/* As source_kind's read, but the caller applies the region. With `header_only`, only the view's
 * shape and type are set. */
pleat_status tiff_sample_read(const data_source *source, const char *path, bool header_only,
                              sample_view *view, pleat_error *error);

/* Whether the sample is a TIFF with a band of alpha. A source's shape never counts that band, and
 * only a model with one more channel gets it, through a copy of the source that `keeps_alpha`. */
bool tiff_has_alpha(const data_source *source, int64_t index);

/* Whether that band could be data, as programs call any fourth one alpha: of some evenly spaced
 * files, all are TIFFs that have it, and in one it has shades. This serves only to ask the user. */
bool tiff_alpha_may_be_data(const data_source *source);
