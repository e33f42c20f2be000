/* Models with several labels, or with numbers, for an image. Each output is one of their *answers*.
 * A regression's network gives its numbers standardised, so that one recipe suits any units. */
#pragma once

#include "model/model.h"

#define KEY_TASK "pleat.task"

static inline bool is_task_of_answers(int64_t task)
{
    return task == PLEAT_TASK_MULTILABEL || task == PLEAT_TASK_REGRESSION;
}

/* Refuses a network whose end does not suit the task. Comes before the classes are set. A
 * regression starts with units that change nothing. */
pleat_status model_set_answers(pleat_model *model, pleat_task task, pleat_error *error);

/* Gives a regression's first output, of so many samples, its units. Other models' stay. */
void model_restore_units(const pleat_model *model, float *outputs, int64_t samples);

/* The value of KEY_TASK. Free the text. NULL if memory runs out. */
char *answers_to_json(const pleat_model *model);

/* `text` is NULL or empty for a file without the key. Without `units`, the network has been given
 * them already. */
pleat_status answers_from_json(const char *text, bool units, pleat_model *model,
                               pleat_error *error);
