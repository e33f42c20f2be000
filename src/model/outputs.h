/* What the output of a network that gives classes means. */
#pragma once

#include <pleat/model.h>

#include "graph/graph.h"
#include "graph/op.h"

/* The sigmoid whose results the graph gives as classes, perhaps picked or reshaped; else 0. */
int graph_last_sigmoid(const graph *g);

/* The same for a softmax, which must be the output itself. */
int graph_last_softmax(const graph *g);

/* The softmax over each voxel's channels, or the sigmoid, that is the output itself; else 0. */
int graph_last_of_voxels(const graph *g);

/* Whether node `output` gives classes that sigmoids made, with nothing that learns after those. */
bool is_made_of_sigmoids(const graph *g, int output);

pleat_output_kind graph_output_kind(const graph *g);

/* For an output that is made of sigmoids: the values that it can take with these weights. */
value_range graph_output_range(const graph *g, const float *weights);
