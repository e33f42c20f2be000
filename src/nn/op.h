/* The op table. A new kind of layer is one file in ops/ and one row in op.c. */
#pragma once

#include "base/text.h"
#include "device/context.h"
#include "nn/graph.h"

/* A node, set up to run in one network. */
typedef struct layer {
    const struct op *op; /* usually the node's */
    const node *node;
    cpu_team cpu;
    tensor_layout layout;
    int64_t batch;
    bool training;
    image_shape inputs[MAX_INPUTS];
    bool needs_dx[MAX_INPUTS];
    bool relu; /* forward rectifies y; backward is handed a dy that allows for it */

    /* Set by the op's `prepare`. */
    void *state;             /* released with free() */
    int64_t saved_floats;    /* from forward to backward */
    int64_t constant_floats; /* inference only: what `load` makes from the parameters */
    int64_t forward_scratch, backward_scratch;
} layer;

/* The arrays of one step of one layer, for `n` images. */
typedef struct {
    int64_t n;
    const float *x[MAX_INPUTS], *dy;
    float *y, *dx[MAX_INPUTS]; /* a dx is NULL where it is not needed */
    const float *params[MAX_NODE_PARAMS];
    float *grads[MAX_NODE_PARAMS];
    float *saved, *constants, *scratch;
} layer_call;

/* What layers may spend as they are prepared. */
typedef struct {
    pleat_context *context;
    int64_t workspace_limit; /* bytes, for each convolution */
    int64_t spare_floats; /* left, in the whole network, for keeping what could be computed again */
} layer_budget;

typedef struct op {
    const char *name;
    const char *settings; /* the keys of a description that it takes; '!' marks required ones */
    attributes defaults;
    bool joins;            /* takes several inputs */
    bool needs_x, needs_y; /* in backward */
    bool can_relu;
    /* Sets the node's shape and parameters. NULL keeps the input's shape. */
    pleat_status (*infer)(node *n, const image_shape *inputs, pleat_error *error);
    /* Optional. */
    pleat_status (*prepare)(layer *l, layer_budget *budget, pleat_error *error);
    void (*load)(const layer *l, const layer_call *call);
    /* These overwrite their results. */
    void (*forward)(const layer *l, const layer_call *call);
    void (*backward)(const layer *l, const layer_call *call);
} op;

extern const op op_conv, op_dense, op_maxpool, op_avgpool, op_relu, op_tanh, op_add;

/* Row `index` of the table, or NULL past its end. */
const op *op_at(int index);
const op *op_named(slice name);

/* Floats in the layer's output for `n` images. */
static inline int64_t layer_floats(const layer *l, int64_t n)
{
    return batch_size(l->layout, n, l->node->shape);
}

/* Whether the layer takes part in the backward pass. */
static inline bool layer_needs_gradient(const layer *l)
{
    bool needed = l->training && l->node->param_count > 0;
    for (int i = 0; i < l->node->input_count; i++)
        needed = needed || l->needs_dx[i];
    return needed;
}
