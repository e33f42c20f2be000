/* Telling that a classifier has collapsed to one class. */
#pragma once

#include "task/task.h"

/* The state of a bound classification task. Both arrays are by class of the data. */
typedef struct {
    int32_t *labels; /* the model's */
    int64_t *samples;
    int64_t present; /* the classes that have any */
} data_classes;

/* Of an image of this class of the data, in the training loss. */
static inline double weight_of_class(const bound_task *t, int64_t index)
{
    const data_classes *classes = t->state;
    const int64_t as_if_all = classes->present * max64(classes->samples[index], 1);
    return t->model->recipe.class_weights ? (double)t->data->images.count / (double)as_if_all : 1;
}

extern const collapse_check collapse_to_one_class;
