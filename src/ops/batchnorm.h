/* What others need to know of batch norm. */
#pragma once

#include "graph/layer.h"

/* The order of its tensors. */
enum { NORM_WEIGHT, NORM_BIAS, NORM_MEAN, NORM_VARIANCE };

/* With the usual settings. */
node batch_norm_after(int input);

double norm_epsilon(const node *norm);

/* Writes the bias of a convolution that does not learn, and returns its filters. If it has a fused
 * norm, that is folded into both, and the filters are written to `room`. */
const float *fold_filters(const layer *l, const layer_call *call, float *room, float *bias);
