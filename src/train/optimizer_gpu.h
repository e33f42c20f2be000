/* The optimizer's state on a GPU, and its steps there. */
#pragma once

#include "train/optimizer.h"

/* Copies the model's moments to the device. From now on the steps change `weights`, which is there
 * too, and not the model. */
pleat_status optimizer_move_to_gpu(optimizer *o, gpu *g, float *weights, const pleat_model *model,
                                   pleat_error *error);

/* Brings the model's weights and moments up to date. */
pleat_status optimizer_copy_back(const optimizer *o, pleat_model *model, pleat_error *error);

/* For optimizer.c. */
void gpu_optimizer_step(const optimizer *o, const pleat_train_options *recipe,
                        const update_step *step, const float *gradient);
void gpu_optimizer_free(optimizer *o);
