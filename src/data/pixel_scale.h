/* The scale of a data set's pixels: the one that the user states, and whether it is a model's. */
#pragma once

#include "data/dataset.h"
#include "model/model.h"

pleat_status check_pixel_divisor(int64_t divisor, pleat_error *error);

/* Applies data->options.pixel_divisor to the pixels, which must be as they were stored. */
pleat_status dataset_divide_pixels(pleat_dataset *data, pleat_error *error);

/* Refuses pixels that are far larger or smaller than those that the model's channel statistics
 * describe, unless their divisor was given. */
pleat_status check_pixel_scale(const pleat_model *model, const pleat_dataset *data,
                               pleat_error *error);
