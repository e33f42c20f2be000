/* What the tasks with an answer for each output share. A sample's record is its loss, and then as
 * floats its outputs and its true answers. */
#pragma once

#include "task/task.h"

/* The state of such a task. The arrays have an entry for each class of the data, and of the model.
 */
typedef struct {
    int32_t *outputs;
    int64_t *positives; /* the images with each label; for PLEAT_TASK_MULTILABEL only */
} answer_places;

/* Matches the data's classes to the model's, and sets the state and the length of a record. */
pleat_status bind_answers(bound_task *t, pleat_error *error);
void release_answers(void *state);

static inline float *outputs_in(const double *record)
{
    return (float *)(record + 1);
}

static inline float *truths_in(const bound_task *t, const double *record)
{
    return outputs_in(record) + t->model->info.classes;
}

/* An evaluation with the losses, the answers and the truths. It is followed by `score_bytes` of
 * zeros for each class. */
pleat_status sum_up_answers(const bound_task *t, const double *records, int64_t count,
                            size_t score_bytes, pleat_evaluation **made, pleat_error *error);
