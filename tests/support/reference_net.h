/* A graph's forward pass as it is defined: plain loops, in fp64, on NCHW. Dropout does nothing. */
#pragma once

#include "graph/graph.h"

/* The output for `n` images; free it. `weights` is laid out as the graph's arena. Batch norm uses
 * the batch's statistics from node `first_learning` on, and the running ones before it. */
double *reference_forward(const graph *g, const double *weights, const float *images, int64_t n,
                          int first_learning);

/* The mean softmax cross-entropy of that output. */
double reference_loss(const graph *g, const double *weights, const float *images,
                      const int32_t *labels, int64_t n, int first_learning);
