/* A graph's forward pass as it is defined: plain loops, in fp64, on NCHW. */
#pragma once

#include "nn/graph.h"

/* The output for `n` images; free it. `weights` is laid out as the graph's arena. */
double *reference_forward(const graph *g, const double *weights, const float *images, int64_t n);

/* The mean softmax cross-entropy of that output. */
double reference_loss(const graph *g, const double *weights, const float *images,
                      const int32_t *labels, int64_t n);
