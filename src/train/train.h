/* The one training loop. */
#pragma once

#include "nn/model.h"

pleat_status train(pleat_context *context, pleat_model *model, const pleat_dataset *data,
                   const pleat_train_options *options, pleat_error *error);

/* The rate of step `step`, counted from 0, in a run of `steps`. */
double scheduled_rate(const pleat_train_options *options, int64_t step, int64_t steps);
