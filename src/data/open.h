/* From a path to a data set, in any format. <pleat/data.h> describes these. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

pleat_status dataset_find_splits(const pleat_context *context, const char *path,
                                 const pleat_dataset_options *options, int64_t *splits,
                                 pleat_error *error);

/* These fill a data set that starts as {0}. Call dataset_clear even on failure. */
pleat_status dataset_open(const pleat_context *context, const char *path,
                          const pleat_dataset_options *options, pleat_dataset *data,
                          pleat_error *error);
pleat_status dataset_open_images(const pleat_context *context, const char *path,
                                 const pleat_dataset_options *options, pleat_dataset *data,
                                 pleat_error *error);
/* `parts` and `faults` start as {0}, and stay so for a split that is absent. */
pleat_status dataset_open_splits(const pleat_context *context, const char *path,
                                 const pleat_dataset_options *options, pleat_dataset parts[3],
                                 pleat_error faults[3], pleat_error *error);
/* For these two, the data set's options must be set. */
pleat_status dataset_from_cases(const pleat_context *context, const pleat_cases *cases,
                                pleat_dataset *data, pleat_error *error);
pleat_status dataset_from_array(const pleat_array *array, pleat_dataset *data, pleat_error *error);
