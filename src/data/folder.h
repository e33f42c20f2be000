/* Finding the images and labels of a split among the files of a folder. */
#pragma once

#include "data/dataset.h"
#include "device/context.h"

/* Fills a data set that starts as {0}. Call dataset_clear even on failure. */
pleat_status dataset_load_folder(const pleat_context *context, const char *path, pleat_split split,
                                 pleat_dataset *data, pleat_error *error);
