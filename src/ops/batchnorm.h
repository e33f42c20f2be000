/* What others need to know of batch norm. */
#pragma once

#include "ops/norms/sweeps.h"

/* The order of its tensors. */
enum { NORM_WEIGHT, NORM_BIAS, NORM_MEAN, NORM_VARIANCE };

/* With the usual settings. */
node batch_norm_after(int input);

double norm_epsilon(const node *norm);

/* All of a pass on the CPU but its last sweep. The second starts from the totals of sum_gradients.
 */
void settle_batch_norm(const norm_sweeps *s);
void settle_batch_norm_gradients(const norm_sweeps *s);

/* Writes the bias of a convolution that does not learn, and returns its filters. If it has a fused
 * norm, that is folded into both, and the filters are written to `room`. */
const float *fold_filters(const layer *l, const layer_call *call, float *room, float *bias);
