/* Finding the axes along which a mask would be wrong if it were mirrored: the left kidney would lie
 * on the right, or the sky below. */
#pragma once

#include "data/dataset.h"
#include "model/scan_preparation.h"

/* Sets how->sided_axes, from the masks of some cases on the grid and in the classes of `how`. */
pleat_status preparation_fit_sides(const pleat_dataset *data, int threads, scan_preparation *how,
                                   pleat_error *error);
