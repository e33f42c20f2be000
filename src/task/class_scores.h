/* Precision, recall, F1 and the area under the ROC curve, of each class against the rest. */
#pragma once

#include <pleat/train.h>

#include "base/error.h"

/* A *standing* is any value that rises with a class's probability. Sample i has that of class k at
 * values[i * pitch + k]. Without values there is no AUC. */
typedef struct {
    const float *values;
    int64_t pitch;
} standings;

/* From the counts in r->class_scores, and r->labels or r->truths, to their scores and the means. */
pleat_status finish_class_scores(pleat_evaluation *r, standings of_samples, pleat_error *error);
