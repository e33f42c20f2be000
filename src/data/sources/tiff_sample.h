/* A TIFF as one sample: an image of any number of channels, or a volume. */
#pragma once

#include "data/sources/source.h"

/* As source_kind's read, but the caller applies the region. With `header_only`, only the view's
 * shape and type are set. */
pleat_status tiff_sample_read(const data_source *source, const char *path, bool header_only,
                              sample_view *view, pleat_error *error);

/* Whether the sample is a TIFF with a band of alpha that the source's shape does not count, as it
 * does if the source `keeps_alpha`. A model with one more channel gets that band through a copy of
 * the source that `adds_alpha`. */
bool tiff_has_alpha(const data_source *source, int64_t index);
