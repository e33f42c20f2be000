/* Tensors that several layers share. Each layer has a copy in the arena, so no op knows of ties.
 * The first layer's gets the sum of the gradients, and after each update the others follow it.
 *
 * Every stage of a pipeline holds the first layer's tensor if another stage shares it, and updates
 * it.
 *
 * The arenas are on `device`, or with NULL on the host. A transposed tie needs host memory. */
#pragma once

#include "backend/backend.h"
#include "graph/graph.h"

/* The first node that shares an earlier one's tensor, or NULL. */
const node *first_tied_node(const graph *g);

/* Leaves zeros in the copies, so that a norm of the gradient counts each tensor once. It is
 * collective among `stages`. */
void ties_sum_gradients(const graph *g, const compute_device *device, const comm *stages,
                        float *gradient);

void ties_copy_weights(const graph *g, const compute_device *device, float *weights);

/* Whether tied tensor `role` of the node has the values of the one that it shares. */
bool tie_holds(const graph *g, const node *n, int role, const float *weights);
