/* Fitting a model to a data set: statistics, sizes and classes. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "model/model.h"

/* Sets each channel's mean and deviation to those of the data at the input's `shape`, scaled as
 * p->resize says. Images that must be decoded or converted are sampled. The result is the same on
 * any thread count; with no context there is one thread. */
pleat_status preprocessing_fit(const pleat_context *context, const pleat_dataset *data,
                               tensor_shape shape, preprocessing *p, pleat_error *error);

/* Refuses images that cannot be brought to the model's input, or are on another scale. */
pleat_status check_images_fit(const pleat_model *model, const pleat_dataset *data,
                              pleat_error *error);

/* For each class of the data, the model's class of the same name. Free the map with free(). */
pleat_status match_classes(const pleat_model *model, const pleat_dataset *data, int32_t **class_map,
                           pleat_error *error);
