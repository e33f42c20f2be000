/* One operation of a network, with its settings, its parameters and the shape of its result. */
#pragma once

#include "base/limits.h"
#include "comm/comm.h"
#include "kernels/kernels.h"
#include "tensor/region.h"

#define MAX_NODE_PARAMS 8
#define MAX_DEFERRED_INPUTS 2

/* The first parameters of any node that has some. Only they can be learnt. */
enum { WEIGHT, BIAS, LEARNT_ROLES };

typedef struct {
    const char *suffix; /* the tensor's name is "NODE.SUFFIX" */
    int rank;
    int64_t shape[2 + SPATIAL_AXES];
    int64_t fan_in; /* inputs to each result, which scale a random start; 0 for a fixed one */
    float start;
    bool is_statistic; /* measured, not learnt */
    /* What ranks hold when they share out the node's channels. */
    enum {
        SLICED_BY_CHANNEL, /* along its first axis, which has an entry for each output channel */
        HELD_WHOLE /* each has all of it, and writes all of its gradient, which ranks add up */
    } split;

    /* Set by the graph. */
    int64_t size, offset; /* floats, in the one arena of all parameters */
    /* A model that is split holds `size` floats of the tensor, from `first` on. */
    int64_t first;
    bool is_copy; /* an earlier part of the network holds the same floats */
} parameter;

/* The settings that every op with parameters has, by role. */
typedef struct {
    int64_t constant[LEARNT_ROLES]; /* nonzero: no run trains it */
    int64_t tied_to[LEARNT_ROLES];  /* the earlier node whose tensor it is too, or 0; see ties.h */
    int64_t transposed;             /* the weight is the transpose of the one that it shares */
} parameter_use;

/* Where a node of one rank's own graph lies in the whole network; see compile/shard.h. */
typedef struct {
    tensor_shape whole;
    tensor_region held;      /* the part of `whole` that this node computes */
    const comm *peers;       /* that have the rest of its channels' values; optional */
    const struct op *runner; /* runs the node in place of its op; optional */
    const void *plan;        /* the runner's */
} node_share;

/* A node's first `count` inputs, side by side, stand for one; see compile/defer.c. Each may be
 * normalised by the table in a later input, and then be rectified with a slope. */
typedef struct {
    int count;
    int tables[MAX_DEFERRED_INPUTS]; /* the numbers of those inputs; 0 for none */
    float slopes[MAX_DEFERRED_INPUTS];
} deferred_inputs;

/* The neighbours that a node has taken in, in the order in which they apply. */
typedef struct {
    deferred_inputs deferred;
    const struct node *norm; /* a batch norm that is folded into its filters; optional */
    bool has_residual;       /* its last input is added to its result */
    activation activation;
    activation_settings settings; /* the activation's */
    bool gathers_moments;         /* of its result, for the norm after it */
    bool bias_cancels;            /* in that norm, so its gradient is 0 */
    bool gives_table; /* it is a norm that its readers apply, and that table is its result */
} fused_neighbours;

typedef struct node {
    const struct op *op; /* NULL for an input of the graph */
    char name[MAX_NAME];
    int input_count, inputs[MAX_INPUTS];  /* places in the graph */
    _Alignas(int64_t) char settings[192]; /* a struct of the op's own; see settings.h */
    parameter_use use;

    /* Worked out by the graph and the op. */
    int number; /* its place in the model's graph, which passes leave as it is */
    tensor_shape shape;
    int spatial_axes; /* that users see: 0 in NxC, 2 in NxCxHxW */
    bool is_left_off; /* the sigmoid or softmax that a model's logits come before */
    int param_count;
    parameter params[MAX_NODE_PARAMS];

    /* Set by the passes of compile/. */
    int stage; /* that runs it, under a pipeline; see compile/stage_cuts.h */
    node_share share;
    bool learns;         /* its parameters change from step to step */
    bool needs_gradient; /* it learns, or a node before it does */
    fused_neighbours fused;
    value_type type; /* of its inputs, its result and their gradients */
} node;

static inline bool is_constant(const node *n, int index)
{
    return index < LEARNT_ROLES && n->use.constant[index];
}

static inline bool is_tied(const node *n, int index)
{
    return index < LEARNT_ROLES && n->use.tied_to[index];
}

/* Whether it keeps running statistics, as batch norm does. */
static inline bool has_statistics(const node *n)
{
    return n->param_count > 0 && n->params[n->param_count - 1].is_statistic;
}

/* A norm that training can measure and change, unlike one that only holds constants. */
static inline bool is_learning_norm(const node *n)
{
    return has_statistics(n) && !(is_constant(n, WEIGHT) && is_constant(n, BIAS));
}
