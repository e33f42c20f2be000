/* Checking a recipe, and starting or resuming a model's run with it. */
#pragma once

#include "task/task.h"

/* Afterwards the recipe is model->recipe. A refusal leaves the model as it was. */
pleat_status begin_run(const pleat_context *context, pleat_model *model, const bound_task *t,
                       const pleat_train_options *options, pleat_error *error);
