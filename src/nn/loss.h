/* Softmax cross-entropy of one sample. Smoothing moves that share of the target evenly to all
 * the classes. */
#pragma once

#include <stdint.h>

/* Returns the loss. If `gradient` is not NULL it gets `scale` times the loss's gradient, and may be
 * the same array as `logits`. */
double cross_entropy(const float *logits, int64_t classes, int64_t label, double smoothing,
                     float scale, float *gradient);
