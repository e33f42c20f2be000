/* Checking a recipe, and starting or resuming a model's run with it. */
#pragma once

#include "task/task.h"

/* Afterwards the recipe is model->recipe, and model->run.images counts the samples of an epoch.
 * A refusal leaves the model as it was. */
pleat_status begin_run(const pleat_context *context, pleat_model *model, const bound_task *t,
                       const pleat_train_options *given, pleat_error *error);
