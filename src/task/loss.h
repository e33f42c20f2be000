/* What one sample's logits say, and their loss. A label is the index of an output, except that a
 * single output has two: 1 for its class, and 0 for the other. */
#pragma once

#include <pleat/model.h>

/* Softmax cross-entropy. Smoothing moves that share of the target evenly to all the classes. If
 * `gradient` is not NULL it gets `scale` times the loss's gradient, and may be the same array as
 * `logits`. */
double cross_entropy(const float *logits, int64_t classes, int64_t label, double smoothing,
                     float scale, float *gradient);

/* The same for any kind of output. Sigmoids take the mean of their binary cross-entropies. */
double classification_loss(pleat_output_kind kind, const float *logits, int64_t outputs,
                           int64_t label, double smoothing, float scale, float *gradient);

/* Of one output that stands alone, and its derivative by that. */
double binary_entropy(pleat_output_kind kind, double output, double target, double *slope);

void output_probabilities(pleat_output_kind kind, const float *logits, int64_t outputs,
                          double *probabilities);

/* The probability that one output gives its own class, where there is no softmax. */
double lone_probability(pleat_output_kind kind, double output);
