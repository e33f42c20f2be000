/* The one training loop. */
#pragma once

#include "backend/context.h"
#include "model/model.h"

pleat_status train(pleat_context *context, pleat_model *model, const pleat_dataset *data,
                   const pleat_train_options *options, pleat_error *error);
