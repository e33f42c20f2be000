/* A network as a list of nodes, each after its inputs. Node 0 is the image; the last is the output.
 */
#pragma once

#include "base/error.h"
#include "base/limits.h"
#include "comm/comm.h"
#include "tensor/layout.h"

#define MAX_NODE_PARAMS 4

/* The first parameters of any node that has some. Only they can be learnt. */
enum { WEIGHT, BIAS, LEARNT_ROLES };

/* The settings of a node. Each op uses some; pairs are height then width. */
typedef struct {
    int64_t outputs; /* filters, or a dense layer's units */
    int64_t kernel[2], stride[2], dilation[2], size[2];
    int64_t pad[4]; /* top, left, bottom, right */
    int64_t groups, bias, ceil, count_pad;
    double epsilon, momentum, rate;
    int64_t constant[LEARNT_ROLES]; /* nonzero: no run trains it */
    int64_t tied_to[LEARNT_ROLES];  /* the earlier node whose tensor it is too, or 0; see ties.h */
    int64_t transposed; /* a dense layer's weight is the transpose of the one it shares */
} attributes;

typedef struct {
    const char *suffix; /* the tensor's name is "NODE.SUFFIX" */
    int rank;
    int64_t shape[4];
    int64_t fan_in; /* inputs to each result, which scale a random start; 0 for a fixed one */
    float start;
    bool is_statistic;    /* measured, not learnt */
    int64_t size, offset; /* floats, in the one arena of all parameters */
    /* A model that is split holds `size` floats of the tensor, from `first` on. */
    int64_t first;
    bool is_copy; /* an earlier part of the network holds the same floats */
} parameter;

/* Where a node of one rank's own graph lies in the whole network; see compile/shard.h. */
typedef struct {
    tensor_shape whole;
    int64_t first_channel, first_row;
    const comm *peers;       /* that have the rest of its channels' values; optional */
    const struct op *runner; /* runs the node in place of its op; optional */
    const void *plan;        /* the runner's */
} node_share;

typedef struct {
    const struct op *op; /* NULL for the image */
    char name[MAX_NAME];
    int number; /* its place in the graph */
    attributes attributes;
    int input_count, inputs[MAX_INPUTS];
    tensor_shape shape;
    bool flat;        /* a batch of it is NxC, not NxCx1x1 */
    bool is_left_off; /* the sigmoid that a model's logits come before */
    int param_count;
    parameter params[MAX_NODE_PARAMS];
    node_share share;
} node;

typedef struct {
    node *nodes;
    int count, capacity;
    int64_t arena_floats; /* parameters, each padded to a cache line */
    int64_t parameters;   /* that can be learnt, counting a tied tensor once */
} graph;

pleat_status graph_start(graph *g, tensor_shape input, pleat_error *error);

/* Appends a node that has its op, attributes and inputs, and perhaps a name. Works out the rest. */
pleat_status graph_add(graph *g, const node *added, pleat_error *error);

/* A copy for another input, in which node `head`, unless that is 0, has `outputs`. On failure the
 * copy is empty. */
pleat_status graph_refit(const graph *g, tensor_shape input, int head, int64_t outputs, graph *copy,
                         pleat_error *error);

/* Checks that every node leads to the output. */
pleat_status graph_finish(const graph *g, pleat_error *error);

/* A batch norm that training can measure and change, unlike one that only holds constants. */
bool is_learning_norm(const node *n);
bool graph_learns_norms(const graph *g);

/* The index of the node with this name, or -1. */
int graph_find(const graph *g, const char *name);

void graph_free(graph *g);

static inline tensor_shape graph_output(const graph *g)
{
    return g->nodes[g->count - 1].shape;
}

static inline bool is_constant(const node *n, int index)
{
    return index < LEARNT_ROLES && n->attributes.constant[index];
}

static inline bool is_tied(const node *n, int index)
{
    return index < LEARNT_ROLES && n->attributes.tied_to[index];
}

typedef struct {
    char chars[MAX_NAME + 32];
} tensor_name;

tensor_name parameter_name(const node *owner, int index);
