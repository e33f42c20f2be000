/* A graph's forward pass in fp64, on NCDHW: each node by its op's definition. */
#pragma once

#include "definition.h"
#include "graph/graph.h"

typedef struct {
    const graph *graph;
    int64_t n;
    const float *const *inputs;
    const double *weights; /* laid out as the graph's arena */
    bool training;
    const bool *frozen; /* by node; optional */
    uint64_t noise;
    /* May change each result before other nodes read it; optional. */
    void (*after_node)(void *user, int place, fp64_tensor y);
    void *user;
} reference_setup;

typedef struct {
    int count;
    fp64_tensor *results; /* by node */
    double *weights;      /* with the running statistics that the pass leaves */
} reference_pass;

reference_pass reference_forward(const reference_setup *setup);
void reference_free(reference_pass *pass);

/* The mean softmax cross-entropy of a classifier in training. The nodes before `first_learning`
 * are frozen. */
double reference_loss(const graph *g, const double *weights, const float *images,
                      const int32_t *labels, int64_t n, int first_learning);
