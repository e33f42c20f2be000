/* From a data set's pixels to a network's input. */
#pragma once

#include "data/dataset.h"
#include "device/context.h"
#include "nn/model.h"

/* Sets each channel's mean and deviation to those of the data. */
void preprocessing_fit(const pleat_dataset *data, preprocessing *p);

/* Writes one image as CHW floats. With p NULL it is not standardised. */
void preprocess_image(const kernel_table *kernels, const preprocessing *p,
                      const pleat_dataset *data, int64_t index, float *to);

/* Refuses images of the wrong size. With a context, gives a notice if their scale looks wrong for
 * the model. */
pleat_status check_images_fit(const pleat_context *context, const pleat_model *model,
                              const pleat_dataset *data, pleat_error *error);

/* For each class of the data, the model's class of the same name. Free the map with free(). */
pleat_status match_classes(const pleat_model *model, const pleat_dataset *data, int32_t **class_map,
                           pleat_error *error);
