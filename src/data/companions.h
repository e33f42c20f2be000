/* A *companion* is an array of floats with a part for each image of a data set: its target, or a
 * further input of the network. The parts have the shape of the model's end, and are not scaled. */
#pragma once

#include "data/dataset.h"
#include "model/model.h"

/* Gives the data set a copy of the next companion. The first is the targets; NULL stands for none.
 * `name` is for messages. */
pleat_status dataset_add_companion(pleat_dataset *data, const pleat_tensor *array, const char *name,
                                   pleat_error *error);

/* Checks that the companions are what the model's further inputs and its first output call for. */
pleat_status check_companions_fit(const pleat_model *model, const pleat_dataset *data,
                                  pleat_error *error);

/* Writes an image's part in CDHW. Companion 0 is for the first output, and i for input i. */
void companion_read(const pleat_dataset *data, int companion, int64_t index, const graph *g,
                    float *to);
