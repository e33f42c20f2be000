/* Softmax cross-entropy on a GPU. */
#pragma once

#include "runtime/loss_call.h"

/* Queues a loss_function's work. Targets are int32 labels, and a sample needs a float of scratch.
 */
void queue_cross_entropy(const loss_call *call, int64_t classes, double smoothing);
