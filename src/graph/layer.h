/* A *layer* is a node that has been set up to run on one device, at one batch size. An op has a
 * *runner* for each back end, which prepares and runs its layers. */
#pragma once

#include "backend/context.h"
#include "base/names.h"
#include "graph/node.h"

#define NO_INPUT (-1)

/* The tensors of the forward pass that backward reads, and which must so stay in memory. */
typedef struct {
    uint64_t inputs; /* INPUT(i) for each */
    bool output;
} tensor_set;

#define INPUT(i) ((uint64_t)1 << (i))

typedef struct layer {
    const node *node;
    const struct op_runner *run;
    compute_device device; /* that runs it, and holds all its arrays */
    tensor_layout layout;
    value_type type;       /* of its inputs, its output and their gradients */
    value_type arithmetic; /* see conv_task */
    int64_t batch;
    bool learns;
    int input_count;
    tensor_shape inputs[MAX_INPUTS];
    bool needs_dx[MAX_INPUTS];
    activation activation; /* ends the forward pass */
    activation_settings activation_settings;

    /* From the op, unless the runner's `prepare` knows better. */
    tensor_set backward_reads;
    int in_place_gradient_input; /* whose dx is the same array as dy, or NO_INPUT */

    /* Set by `prepare`. Sizes are in floats. */
    void *state;             /* released with free() */
    const char *algos[3];    /* by pleat_pass, where there is a choice */
    int64_t saved_floats;    /* from forward to backward */
    int64_t moment_floats;   /* for the norm that reads its result; see conv/deferred.h */
    int64_t constant_floats; /* what `load` makes from parameters that stay as they are */
    int64_t forward_scratch, backward_scratch;
    bool can_write_planes;        /* see layer_call */
    bool can_add_weight_gradient; /* in place; see layer_call */
    int64_t workspace_floats; /* the part of the scratch that a lower workspace limit would cut */
} layer;

/* The arrays of one run of one layer, for `n` samples. Tensors hold values of the layer's type, and
 * parameters and their gradients hold floats. */
typedef struct {
    int64_t n;
    int64_t first_image; /* in the whole batch */
    uint64_t noise;      /* the seed of this step */
    const float *x[MAX_INPUTS];
    float *y, *dy; /* backward may spoil dy */
    float *planes; /* for a layer that can: forward writes here in NCDHW, and leaves y alone */
    const float *more_dy;  /* see GRADIENT_IN_PARTS */
    float *dx[MAX_INPUTS]; /* NULL where it is not needed */
    float *params[MAX_NODE_PARAMS], *norm_params[MAX_NODE_PARAMS], *grads[MAX_NODE_PARAMS];
    float *weights; /* the arena that those lie in, for a layer that stands for several nodes */
    bool adds_weight_gradient; /* backward adds to grads[WEIGHT]; only for a layer that can */
    bool puts_off_weights;     /* backward leaves `grads` alone; see has_backward_halves */
    float *saved, *constants, *scratch;
    struct result_moments *moments, *input_moments; /* its own and its first input's; optional */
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
    double error_limit;               /* the same, for the layer that is being prepared */
} layer_budget;

/* How backward wants the gradient of its output. */
typedef enum {
    GRADIENT_FINISHED, /* in dy, and already through the derivative of the fused activation */
    GRADIENT_IN_PARTS  /* it adds more_dy, if there is one, and applies that derivative itself */
} gradient_form;

/* Only `forward` and `backward` are required. Tensors are channels-last, unless it takes lanes. */
typedef struct op_runner {
    /* Whether it runs, and runs well, in LAYOUT_LANES. */
    bool (*takes_lanes)(const node *n, const tensor_shape *inputs);
    /* Its type in a bf16 network, where its first input comes as `source`. NULL means floats. */
    value_type (*choose_type)(const node *n, const tensor_shape *inputs, const cpu_team *cpu,
                              value_type source);
    gradient_form gradient;
    /* Backward can run twice: with puts_off_weights, which then spoils no array that it reads, and
     * later with no dx. The second half may not wait for other ranks. */
    bool has_backward_halves;
    /* For compile/defer.c. A norm that can give a table in place of its result tells its size. */
    int64_t (*table_floats)(int64_t channels);
    bool (*takes_deferred)(const node *n);
    bool gathers_moments;
    pleat_status (*prepare)(layer *l, layer_budget *budget, pleat_error *error);
    void (*release)(layer *l); /* what the state points to */
    void (*load)(const layer *l, const layer_call *call);
    /* These overwrite their results. Backward writes `grads` if the layer learns. */
    void (*forward)(const layer *l, const layer_call *call);
    void (*backward)(const layer *l, const layer_call *call);
} op_runner;

static inline bool takes_any_layout(const node *n, const tensor_shape *inputs)
{
    return true;
}

static inline value_type keeps_its_input_type(const node *n, const tensor_shape *inputs,
                                              const cpu_team *cpu, value_type source)
{
    return source;
}

/* Values in the layer's output for `n` samples. */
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

static inline bool layer_rectifies(const layer *l)
{
    return l->activation == ACTIVATION_RELU;
}

static inline bool layer_has_backward_halves(const layer *l)
{
    return l->learns && l->run->has_backward_halves;
}

/* Where one of two inputs lies among the channels of the tensor that they stand for. */
static inline range joined_channels(const layer *l, int input)
{
    const int64_t first = input > 0 ? l->inputs[0].c : 0;
    return (range){first, first + l->inputs[input].c};
}

/* Whether the layer takes part in the backward pass. */
static inline bool layer_needs_gradient(const layer *l)
{
    bool needed = l->learns;
    for (int i = 0; i < l->input_count; i++)
        needed = needed || l->needs_dx[i];
    return needed;
}
