/* The names of classes and channels in dataset.json, against those that a model has learnt. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "model/model.h"

/* Changes nothing unless dataset.json names each of the model's channels. */
void take_channel_names(const pleat_dataset *data, scan_preparation *how);

/* These refuse a name that the model has for another channel, or for another label. */
pleat_status check_channel_names(const pleat_dataset *data, const scan_preparation *how,
                                 pleat_error *error);
pleat_status check_class_names(const pleat_dataset *data, const pleat_model *model,
                               pleat_error *error);

/* A name that the model does not know may mean the same, so the first gets only a notice. */
void tell_other_names(const pleat_context *context, const pleat_dataset *data,
                      const pleat_model *model);
