/* Scaling rules that follow from the values of a whole data set. */
#pragma once

#include "data/dataset.h"
#include "model/scan_preparation.h"

/* The greatest white of the scans or of the targets, or 0 if any has none. */
float white_of_set(const pleat_dataset *data, bool of_targets);

/* To mean 0 and deviation 1 over all of a channel's values, as they are after scaling to `white`.
 */
channel_scaling scaling_of_set(const pleat_dataset *data, int64_t channel, float white,
                               bool of_targets);

/* nnU-Net's for CT: the same over the foreground alone, clipped to its percentiles 0.5 and 99.5. */
pleat_status scaling_of_foreground(int threads, const pleat_dataset *data, int64_t channel,
                                   float white, channel_scaling *scaling, pleat_error *error);
