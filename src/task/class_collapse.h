/* Telling that a classifier has collapsed to one class. */
#pragma once

#include "task/task.h"

/* The state of a bound classification task. Both arrays are by class of the data. */
typedef struct {
    int32_t *labels; /* the model's */
    int64_t *samples;
} data_classes;

extern const collapse_check collapse_to_one_class;
