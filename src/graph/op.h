/* The op table. A new kind of layer is one file in ops/ and one row in op.c. */
#pragma once

#include "backend/context.h"
#include "base/names.h"
#include "base/text.h"
#include "graph/graph.h"

#define NO_INPUT (-1)

/* A node, with the neighbours that are fused into it, set up to run in one network. */
typedef struct layer {
    const struct op *op; /* usually the node's */
    const node *node;
    compute_device device;          /* that runs it, and holds all its arrays */
    const struct gpu_layer *on_gpu; /* takes the place of the op's forward and backward; optional */
    tensor_layout layout;
    value_type type;       /* of its inputs, its output and their gradients */
    value_type arithmetic; /* see conv_task */
    int64_t batch;
    bool learns; /* its parameters change from step to step */
    int input_count;
    tensor_shape inputs[MAX_INPUTS];
    bool needs_dx[MAX_INPUTS];
    const node *norm;      /* a batch norm after a convolution, folded into its filters */
    activation activation; /* ends the forward pass */

    /* From the op, unless its `prepare` knows better. */
    bool needs_x, needs_y; /* in backward; x is the first input */
    int dy_heir;           /* the input whose dx is the same array as dy, or NO_INPUT */

    /* Set by the op's `prepare`. */
    void *state;             /* released with free() */
    const char *algos[3];    /* by pleat_pass, where there is a choice */
    int64_t saved_floats;    /* from forward to backward */
    int64_t constant_floats; /* what `load` makes from parameters that stay as they are */
    int64_t forward_scratch, backward_scratch;
} layer;

/* The arrays of one step of one layer, for `n` images. Tensors hold values of its type. */
typedef struct {
    int64_t n;
    int64_t first_image; /* in the whole batch */
    uint64_t noise;      /* the seed of this step */
    const float *x[MAX_INPUTS];
    float *y, *dy;         /* backward may spoil dy */
    const float *more_dy;  /* see takes_raw_dy */
    float *dx[MAX_INPUTS]; /* NULL where it is not needed */
    float *params[MAX_NODE_PARAMS], *norm_params[MAX_NODE_PARAMS], *grads[MAX_NODE_PARAMS];
    float *saved, *constants, *scratch;
} layer_call;

/* What layers may spend as they are prepared. */
typedef struct {
    pleat_context *context;
    int64_t workspace_limit; /* bytes, for each convolution */
    int64_t spare_floats; /* left, in the whole network, for keeping what could be computed again */
    const name_list *earlier_choices; /* of algorithms, to be made again where they can; optional */
    name_list *choices;               /* gets those that are made */
    bool estimates;                   /* the cost model makes new ones, without tuning */
    bool guarded;                     /* see conv_task */
} layer_budget;

/* What one value of a result depends on, which decides how ranks can share the op. */
typedef enum {
    REACH_VALUE,  /* the same value of each input */
    REACH_PIXEL,  /* any channel of the same pixel */
    REACH_WINDOW, /* a window of its channel, or with filters of its group's channels */
    REACH_PLANE,  /* any pixel of its channel */
    REACH_IMAGE
} op_reach;

/* Of any op with parameters. */
#define PARAMETER_SETTINGS " constant_weight constant_bias weight_of bias_of"

typedef struct op {
    const char *name;
    const char *settings; /* the keys of a description that it takes; '!' marks required ones */
    attributes defaults;
    op_reach reach;
    bool joins;    /* takes several inputs */
    bool in_lanes; /* runs in the lane layout too */
    bool needs_x, needs_y;
    bool reuses_dy; /* the first input's dx may be the same array as dy */
    /* Backward sees to the fused activation, and adds more_dy, if there is one, to dy. For other
     * ops the net does both beforehand. */
    bool takes_raw_dy;
    activation function; /* if the op is just that */
    unsigned fuses;      /* a bit for each activation that its forward pass can end with */
    /* Sets the node's shape and parameters. NULL keeps the input's shape. */
    pleat_status (*infer)(node *n, const tensor_shape *inputs, pleat_error *error);
    /* Optional. */
    bool (*is_identity)(const node *n, tensor_shape input, bool training);
    bool (*takes_bf16)(const layer *l); /* asked before `prepare`; if NULL, it takes only floats */
    pleat_status (*prepare)(layer *l, layer_budget *budget, pleat_error *error);
    void (*release)(layer *l); /* what the state points to */
    void (*load)(const layer *l, const layer_call *call);
    /* These overwrite their results. */
    void (*forward)(const layer *l, const layer_call *call);
    void (*backward)(const layer *l, const layer_call *call);
} op;

extern const op op_conv, op_dense, op_batchnorm, op_maxpool, op_avgpool, op_global_avgpool,
    op_adaptive_avgpool, op_relu, op_relu6, op_silu, op_sigmoid, op_tanh, op_dropout, op_add,
    op_concat, op_flatten, op_softmax;

/* In no graph: a net puts these between layers of different types. Only their output has the
 * layer's type. */
extern const op op_to_bf16, op_to_fp32;

/* Row `index` of the table, or NULL past its end. */
const op *op_at(int index);
const op *op_named(slice name);

/* The type for a layer whose first input comes as `source`. In a reduced net, convolutions take
 * bf16, and any other layer keeps the type of that input if it can. */
value_type layer_type_after(const layer *l, value_type source);

/* Values in the layer's output for `n` images. */
static inline int64_t layer_values(const layer *l, int64_t n)
{
    return batch_size(l->layout, n, l->node->shape);
}

/* The floats of memory that a whole batch of those takes. */
static inline int64_t layer_room(const layer *l)
{
    return floats_holding(l->type, layer_values(l, l->batch));
}

static inline const tensor_kernels *layer_kernels(const layer *l)
{
    return l->device.cpu.kernels->tensors[l->type];
}

static inline bool node_is_identity(const graph *g, const node *n, bool training)
{
    return n->is_left_off ||
           (n->op->is_identity && n->op->is_identity(n, g->nodes[n->inputs[0]].shape, training));
}

static inline bool takes_any_type(const layer *l)
{
    return true;
}

static inline bool layer_rectifies(const layer *l)
{
    return l->activation == ACTIVATION_RELU;
}

/* Whether the layer takes part in the backward pass. */
static inline bool layer_needs_gradient(const layer *l)
{
    bool needed = l->learns;
    for (int i = 0; i < l->input_count; i++)
        needed = needed || l->needs_dx[i];
    return needed;
}
