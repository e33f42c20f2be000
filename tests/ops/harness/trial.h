/* A *trial* is a graph with values for its inputs, its weights and the gradients of its outputs. */
#pragma once

#include "reference_net.h"
#include "support.h"

enum { TRIAL_NODES = 64, TRIAL_NOISE = 77 };

typedef struct {
    const char *inputs; /* shapes, as in an op_example */
    /* Lines of a description. The inputs are named input, input2, input3... Those are probes, and
     * the graph's own inputs are named bare, bare2... */
    const char *layers;
    const char *outputs;           /* names, as in "a,b"; NULL for the last layer */
    int64_t samples;               /* 0 for a few */
    float input_scale, input_mean; /* with a mean, bf16 cannot hold the inputs */
    /* Rounding to bf16 takes some values across a kink, which changes their whole share of a
     * gradient. So only its results are compared in bf16; test_bf16_nets checks the steps. */
    bool has_inner_kinks;
} trial_plan;

typedef struct {
    trial_plan plan;
    char title[1024];
    graph graph;
    int64_t n;
    float *inputs[MAX_INPUTS]; /* in NCDHW */
    float *dy[MAX_OUTPUTS];
    float *weights;
} trial;

typedef struct {
    char name[MAX_NAME + 32];
    bool training;
    bool frozen[TRIAL_NODES];
} trial_mode;

/* Fails as the graph does. Call trial_free even then. */
pleat_status trial_create(trial_plan plan, trial *made, pleat_error *error);

/* The example's layer is named "tested". `more_layers` follow it, and may read one more input,
 * which is named `input` and a number. */
pleat_status trial_of_example(const op *kind, const op_example *example, const char *more_input,
                              const char *more_layers, trial *made, pleat_error *error);
void trial_free(trial *t);

/* Inference, training, and training with one part frozen: an input, all inputs, or the layers up
 * to one with parameters. False past the last. */
bool trial_mode_at(const trial *t, int index, trial_mode *mode);

/* Free its weights. */
reference_setup trial_reference(const trial *t, const trial_mode *mode);

/* Also gives the number of spatial axes. */
tensor_shape shape_from_text(slice text, int *axes);

/* Gives parameters values about their initial ones, all different. */
void draw_weights(const graph *g, rng *r, float *weights);

static inline int first_layer(const trial *t)
{
    return 2 * t->graph.input_count;
}

static inline const node *output_node(const graph *g, int index)
{
    return &g->nodes[graph_output_place(g, index)];
}
