/* Cross-entropies on a GPU. Each queues a loss_function's work, and needs a float of scratch for
 * each sample. */
#pragma once

#include "runtime/loss_call.h"

/* Of a softmax. A target is an int32 label and a weight. */
void queue_cross_entropy(const loss_call *call, int64_t classes, double smoothing);

/* The mean over a sigmoid for each class. A target is 0 or 1 for each, and then a weight for each.
 */
void queue_binary_entropy(const loss_call *call, int64_t classes, double smoothing);
