/* A NIfTI file as a raster, and the header of a result. */
#pragma once

#include "formats/raster.h"

/* Its axes are the file's, from the slowest to the fastest, after one of colours if it is RGB. */
pleat_status nifti_open_raster(const char *path, raster *image, pleat_error *error);

/* All that comes before the values in the file `path`. Free *header even on failure. */
pleat_status nifti_result_header(const raster_result *result, const char *path, char **header,
                                 int64_t *size, pleat_error *error);
