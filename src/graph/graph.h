/* A network as a list of nodes, each after those that it reads. The inputs come first. */
#pragma once

#include "base/error.h"
#include "graph/ends.h"

#define MAX_OUTPUTS 16
#define MAX_STAGE_OUTPUTS \
    128 /* of a pipeline's stage, which has one for each tensor that it sends */

typedef struct {
    node *nodes;
    int count, capacity;
    int input_count;
    int output_count, outputs[MAX_STAGE_OUTPUTS]; /* see graph_output_place */
    int64_t arena_floats;                         /* parameters, each padded to a cache line */
    int64_t parameters; /* that can be learnt, counting a tied tensor once */
    /* Of a model's own graph; passes leave them out. An input is named as its node is. */
    graph_end input_ends[MAX_INPUTS], output_ends[MAX_OUTPUTS];
    char output_names[MAX_OUTPUTS][MAX_NAME]; /* "" leaves the name to the model */
} graph;

/* Makes a graph of one input, an image or a volume named "input". */
pleat_status graph_start(graph *g, tensor_shape input, pleat_error *error);

/* For a graph that is {0}, or has only inputs so far. */
pleat_status graph_add_input(graph *g, const char *name, tensor_shape shape, int spatial_axes,
                             pleat_error *error);

/* Appends a node that has its op, settings and inputs, and perhaps a name. Works out the rest. */
pleat_status graph_add(graph *g, const node *added, pleat_error *error);

/* Appends a finished node as it is, for a pass. */
pleat_status graph_append(graph *g, const node *added, pleat_error *error);

/* Makes room for so many nodes in all, which saves moving them as the graph grows. */
pleat_status graph_reserve(graph *g, int count, pleat_error *error);

/* Until this is first called, the one output is the last node. */
pleat_status graph_add_output(graph *g, int place, pleat_error *error);

/* The same with a name, which may be "", and an end. */
pleat_status graph_add_named_output(graph *g, int place, const char *name, const graph_end *end,
                                    pleat_error *error);

/* These give a copy, which starts as {0}, the ends of `g`. Its first input has the shape `input`,
 * and `places` has its node for each of `g`'s, or is NULL if they are the same. */
pleat_status graph_copy_inputs(const graph *g, tensor_shape input, graph *copy, pleat_error *error);
pleat_status graph_copy_outputs(const graph *g, const int *places, graph *copy, pleat_error *error);

/* A copy whose first input has another shape, and in which node `head`, unless that is 0, has
 * `outputs` channels. On failure the copy is empty. */
pleat_status graph_refit(const graph *g, tensor_shape input, int head, int64_t outputs, graph *copy,
                         pleat_error *error);

/* Checks that every node leads to an output. */
pleat_status graph_finish(const graph *g, pleat_error *error);

bool graph_learns_norms(const graph *g);

/* The place of the node with this name, or -1. */
int graph_find(const graph *g, const char *name);

/* The first keeps the memory, for the nodes that come next. */
void graph_empty(graph *g);
void graph_free(graph *g);

static inline int graph_output_count(const graph *g)
{
    return g->output_count ? g->output_count : 1;
}

static inline int graph_output_place(const graph *g, int index)
{
    return g->output_count ? g->outputs[index] : g->count - 1;
}

/* The shape of the first output. */
static inline tensor_shape graph_output(const graph *g)
{
    return g->nodes[graph_output_place(g, 0)].shape;
}

typedef struct {
    tensor_shape of[MAX_INPUTS];
} input_shapes;

/* The second saves copying the whole struct. */
input_shapes shapes_read_by(const graph *g, const node *n);
void list_input_shapes(const graph *g, const node *n, tensor_shape *shapes);

bool node_is_identity(const graph *g, const node *n, bool training);

typedef struct {
    char chars[MAX_NAME + 32];
} tensor_name;

tensor_name parameter_name(const node *owner, int index);
