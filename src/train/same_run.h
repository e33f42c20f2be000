/* Ranks whose runs differ would wait for each other for ever, or learn nonsense. */
#pragma once

#include "task/task.h"

/* Collective. Compares the run that has begun in the task's model, and which ends after `steps`. */
pleat_status check_same_run(const comm *world, const bound_task *t, int64_t steps,
                            bool scores_epochs, pleat_error *error);
