/* What the tasks on scans share: their samples are patches of cases. */
#pragma once

#include "task/task.h"

/* For their rows. Such a row suits its own kind of cases, whatever the model, so that `bind` can
 * tell what is wrong. */
bool patches_suit(pleat_task task, const pleat_model *model, const pleat_dataset *data);
pleat_status bind_patches(pleat_task task, bound_task *t, pleat_error *error);
void read_patch_target(const bound_task *t, const batch *samples, int64_t i, float *to);
pleat_status draw_patches(const bound_task *t, int64_t most, sample_draw *draw, pleat_error *error);
