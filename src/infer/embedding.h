/* Where a classifier's embeddings come from; <pleat/deploy.h> says what they are. */
#pragma once

#include "graph/graph.h"

typedef struct {
    int node;               /* that the last layer reads; 0 if there is none */
    int64_t size, averaged; /* floats in an embedding, and the node's values in each of those */
} embedding_place;

embedding_place find_embedding(const graph *g);

/* Gives `g` that node as one more output. It may be a shallow copy of a model's. */
pleat_status add_embedding_output(graph *g, embedding_place *place, pleat_error *error);

/* From the node's NCDHW values. */
void take_embeddings(const embedding_place *place, const float *values, int64_t samples, float *to);
