/* Fitting a model's preparation to a data set of cases, and checking the one against the other.
 * data->cases is NULL for other data; data->info.task and data->info.cases sum a set up. */
#pragma once

#include <pleat/model.h>

#include "backend/context.h"
#include "data/dataset.h"
#include "model/scan_preparation.h"

/* For a new model: all of the three below. */
pleat_status preparation_fit(const pleat_context *context, const pleat_dataset *data,
                             pleat_standardize standardize, bool by_slices, scan_preparation *how,
                             pleat_error *error);

/* The commonest orientation, and nnU-Net's target spacing. A 2-D model, which works `by_slices`,
 * leaves D as it is. An image-to-image model resamples nothing. It follows how->reverse_axes. */
pleat_status preparation_fit_grid(const pleat_dataset *data, bool by_slices, scan_preparation *how,
                                  pleat_error *error);

/* By default, segmentation follows the channels' names in dataset.json, or else scales each scan by
 * its own values; image to image scales by the data set's. `context` may be NULL. */
pleat_status preparation_fit_scaling(const pleat_context *context, const pleat_dataset *data,
                                     pleat_standardize standardize, scan_preparation *how,
                                     pleat_error *error);

/* The kind of rule that a channel gets by that default. */
scaling_rule usual_scaling_rule(const pleat_dataset *data, int64_t c);

/* The classes, whose names are data->classes, or the targets' channels, scale and size. The
 * scaling comes first. Fails if the labels leave a doubt, or are all the same. */
pleat_status preparation_fit_answers(const pleat_dataset *data, scan_preparation *how,
                                     pleat_error *error);

/* Refuses other channels, labels that the model lacks and targets of another size, and names the
 * first file that has them. */
pleat_status check_cases_fit(const pleat_dataset *data, const scan_preparation *how,
                             pleat_error *error);

/* Of the cases on the model's grid, axis by axis. */
typedef struct {
    tensor_shape smallest, median, largest;
    int64_t voxels; /* of all together */
} case_sizes;

pleat_status measure_cases(const pleat_dataset *data, const scan_preparation *how,
                           case_sizes *sizes, pleat_error *error);

/* How many patches hold about as many voxels as a case; at least 1. */
int64_t patches_to_cover(tensor_shape shape, tensor_shape patch);

/* The patches of an epoch: enough to cover each case about once, in 25 whole batches or more. */
pleat_status count_epoch_patches(const pleat_dataset *data, const scan_preparation *how,
                                 tensor_shape patch, int64_t batch, int64_t *count,
                                 pleat_error *error);
