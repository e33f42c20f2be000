/* Accuracy, loss and confusion of a model on labelled images. */
#pragma once

#include "backend/context.h"
#include "model/model.h"

/* The result is one allocation. */
pleat_status evaluate(pleat_context *context, const pleat_model *model, const pleat_dataset *data,
                      pleat_evaluation **evaluation, pleat_error *error);
