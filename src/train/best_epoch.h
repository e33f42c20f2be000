/* Keeping the weights of the epoch that scores best, and telling when to stop looking for one. */
#pragma once

#include "model/model.h"

/* Puts the last step's weights in the model, or else those that the run keeps. No engine may be
 * using them. */
void show_last_weights(pleat_model *model);
void show_kept_weights(pleat_model *model);

/* The model has the last step's weights. */
void forget_best_epoch(pleat_model *model);

/* Notes the held-out score of the run's step, which ends this epoch: whole, or cut short. */
void judge_epoch(const comm *world, pleat_model *model, const pleat_evaluation *evaluation,
                 int64_t epoch, bool is_whole);

/* Must come before each step, which would overwrite the weights of a best epoch that has just
 * ended. The run has its spare arena, unless it keeps no earlier weights. */
pleat_status set_best_weights_aside(pleat_model *model, pleat_error *error);

bool is_out_of_patience(const pleat_model *model, int64_t whole_epochs);
