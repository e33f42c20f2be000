/* The one training loop. */
#pragma once

#include "device/context.h"
#include "nn/model.h"

pleat_status train(pleat_context *context, pleat_model *model, const pleat_dataset *data,
                   const pleat_train_options *options, pleat_error *error);
