/* What an image has in place of one label: a list of them, or a number for each column. The data
 * set's `classes` then name the labels, or the columns. */
#pragma once

#include "data/dataset.h"

/* Of PLEAT_TASK_MULTILABEL: where the labels of an image lie in data->answers.labels. */
static inline range answer_labels(const pleat_dataset *data, int64_t index)
{
    return (range){data->answers.starts[index], data->answers.starts[index + 1]};
}

/* Of PLEAT_TASK_REGRESSION: the numbers of an image, as they were given. */
static inline float *answer_numbers(const pleat_dataset *data, int64_t index)
{
    return data->answers.numbers + index * data->classes.count;
}

/* These two set the task, and take room for all images: for so many labels in all, or for a number
 * for each class. All start as 0. */
pleat_status answers_alloc_lists(pleat_dataset *data, int64_t labels, pleat_error *error);
pleat_status answers_alloc_numbers(pleat_dataset *data, pleat_error *error);

/* Takes them from [images][classes] values, which for PLEAT_TASK_MULTILABEL must be 0 or 1. The
 * data set has its classes already. `name` is for messages. */
pleat_status answers_from_matrix(pleat_dataset *data, pleat_task task, const float *values,
                                 const char *name, pleat_error *error);

/* Turns each image's one label into a list, or into the number that its class is named by. */
pleat_status answers_from_labels(pleat_dataset *data, pleat_task task, pleat_error *error);
