/* Cross-entropies on a GPU. Each queues a loss_function's work, and needs a float of scratch for
 * each sample. */
#pragma once

#include <pleat/model.h>

#include "runtime/loss_call.h"

/* As classification_loss. A target is an int32 label and a weight. */
void queue_classification_loss(const loss_call *call, pleat_output_kind kind, int64_t outputs,
                               double smoothing);

/* The mean of binary_entropy. A target is 0 or 1 for each output, and then a weight for each. */
void queue_multilabel_loss(const loss_call *call, pleat_output_kind kind, int64_t outputs,
                           double smoothing);
