/* What an array says of each image: a class, several labels, numbers, or a target to fit. */
#pragma once

#include "data/dataset.h"
#include "formats/array.h"

/* `array` holds floats, and `path` names it. The data set has its images and options. */
pleat_status take_labels(const char *path, const file_array *array, pleat_dataset *data,
                         pleat_error *error);

/* From [images][classes] values of 0 and 1: one class for each image, or several labels. The data
 * set has its classes already. */
pleat_status take_marks(const char *path, const float *values, pleat_dataset *data,
                        pleat_error *error);

/* The square grey or RGB image that has so many values; all 0 if there is none. */
tensor_shape square_image_of(int64_t values);
