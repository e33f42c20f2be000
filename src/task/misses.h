/* The loss of an output that should equal its target: the mean of the misses' squares, or of their
 * absolute values. */
#pragma once

#include "task/task.h"

typedef enum { SQUARED_MISSES, ABSOLUTE_MISSES } miss_kind;

/* A loss_function's work. `target` is the shape of a whole sample's. */
double miss_loss_on_cpu(miss_kind kind, tensor_shape target, const loss_call *call);

/* Of one sample, whose output is in the order of the model's end. */
double mean_miss(miss_kind kind, const bound_task *t, const float *output, const float *target);

/* A row's loss, for the squares. */
loss_function squared_loss_on_cpu;

/* A first batch may be all flat, and so says little of what a high loss is. An output of 0 misses
 * standardised targets by about 1. */
loss_levels levels_of_standard_targets(const bound_task *t);
