/* Keeping the weights of the epoch that scores best, and telling when to stop looking for one. */
#pragma once

#include "model/model.h"
#include "train/health.h"

/* Puts the last step's weights in the model, or else those that the run keeps. No engine may be
 * using them. */
void show_last_weights(pleat_model *model);
void show_kept_weights(pleat_model *model);

/* The model has the last step's weights. */
void forget_best_epoch(pleat_model *model);

/* Notes the held-out score of the run's step, which ends this epoch: whole, or cut short. */
void judge_epoch(const comm *world, pleat_model *model, const pleat_evaluation *evaluation,
                 int64_t epoch, bool is_whole);

/* The epoch whose weights are in the run's spare arena. Its step is 0 if there is none. */
typedef struct {
    int64_t step, epoch;
} spare_epoch;

spare_epoch spare_epoch_at_start(const pleat_model *model);

/* Must come before the step that follows a best epoch, and would overwrite its weights. A run that
 * keeps its last step needs them too, in case it diverges. */
pleat_status set_best_weights_aside(pleat_model *model, spare_epoch *spare, pleat_error *error);

/* Collective. For a run that has diverged, and whose engine is gone. If the spare epoch had learnt
 * something, the model gets its weights, and no longer holds a run. Else it has no best epoch. */
void fall_back_on_spare(pleat_context *context, pleat_model *model, const bound_task *t,
                        spare_epoch spare, const loss_record *losses);

bool is_out_of_patience(const pleat_model *model, int64_t whole_epochs);
