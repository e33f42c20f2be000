/* Finding a model's task, and setting it up. */
#pragma once

#include "task/task.h"

/* The first that suits the model and the data, which may be NULL. If none does it is
 * classification, whose `bind` tells why. */
const task_row *task_of(const pleat_model *model, const pleat_dataset *data);

/* Checks that the data's samples and targets fit the model. Both must outlive `made`. Call
 * task_release even on failure. */
pleat_status task_bind(const pleat_model *model, const pleat_dataset *data, bound_task *made,
                       pleat_error *error);
void task_release(bound_task *t);

static inline const task_loss *task_loss_on(const bound_task *t, const compute_device *device)
{
    return &t->row->loss[device->kind];
}

loss_needs task_loss_needs(const bound_task *t, const compute_device *device);
