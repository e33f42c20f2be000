/* What a bank means for one image: whether it is 3-D, and along which axes. */
#pragma once

#include "filter/bank.h"
#include "formats/raster.h"

/* Makes the bank that the job runs, or leaves *fitted NULL if that is `bank` itself. Free *fitted
 * even on failure. */
pleat_status bank_fit(const pleat_filter_bank *bank, const raster *image,
                      const pleat_filter_options *options, pleat_filter_bank **fitted,
                      pleat_error *error);

/* Whether KxRxS is taken as a bank only because nothing says otherwise. */
bool bank_could_be_3d(const pleat_filter_bank *bank, const raster *image,
                      const pleat_filter_options *options);

/* Whether arrays have the file's fastest axis first, as nibabel's do. */
bool has_reversed_axes(const raster *image, const pleat_filter_options *options);
