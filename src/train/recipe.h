/* Checking a recipe, and starting or resuming a model's run with it. */
#pragma once

#include "backend/context.h"
#include "model/model.h"

/* Afterwards the recipe is model->recipe. A refusal leaves the model as it was. */
pleat_status begin_run(const pleat_context *context, pleat_model *model, const pleat_dataset *data,
                       const pleat_train_options *options, pleat_error *error);
