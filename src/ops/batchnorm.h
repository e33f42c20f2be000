/* What others need to know of batch norm. */
#pragma once

#include "graph/layer.h"

/* The order of its tensors. */
enum { NORM_WEIGHT, NORM_BIAS, NORM_MEAN, NORM_VARIANCE };

/* With the usual settings. */
node batch_norm_after(int input);

double norm_epsilon(const node *norm);

/* These write the filters and the bias of a layer with its fused norm folded in. */
void fold_norm_on_cpu(const layer *l, const layer_call *call, float *w, float *bias);
void fold_norm_on_gpu(const layer *l, const layer_call *call, float *w, float *bias);
