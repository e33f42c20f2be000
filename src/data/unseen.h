/* Keeping a model's training images out of its scores. <pleat/train.h> describes this. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "model/training_record.h"

/* `training` may be NULL. */
pleat_status dataset_keep_unseen(const pleat_context *context, pleat_dataset *data,
                                 const training_record *record, const pleat_dataset *training,
                                 pleat_error *error);
