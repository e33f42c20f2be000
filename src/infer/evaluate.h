/* Scoring a model on data that has targets, as its task says. Both calls are collective. */
#pragma once

#include "task/task.h"

/* The result is one allocation. */
pleat_status evaluate(pleat_context *context, const pleat_model *model, const pleat_dataset *data,
                      pleat_evaluation **evaluation, pleat_error *error);

/* The same for some samples of the task's data. */
pleat_status evaluate_samples(pleat_context *context, const bound_task *t, const sample_run *run,
                              pleat_evaluation **evaluation, pleat_error *error);
