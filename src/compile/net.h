/* A graph made ready to run: layers fused, plans chosen, and every buffer given its place in one
 * arena. A net does not change as it runs, so threads may share it, each with its own frame. */
#pragma once

#include "compile/arena.h"
#include "graph/op.h"

typedef struct {
    compute_device device; /* that holds the memory of every frame */
    tensor_layout layout;  /* NHWC, or lanes for a batch of at most LANE_IMAGES */
    int64_t batch;
    bool training;
    int64_t workspace_limit;
    const bool *frozen;               /* by node number: those that do not learn; optional */
    const name_list *earlier_choices; /* the `choices` of a net like this one; optional */
    bool estimates;                   /* the cost model makes the other choices, without tuning */
    value_type
        arithmetic; /* in NHWC on the CPU: convolutions, and the layers after them, hold bf16 */
} net_setup;

#define NO_BUFFER (-1)

/* A layer, and the indices of its buffers. Step 0 is the input, and has no op. */
typedef struct {
    layer layer;
    int sources[MAX_INPUTS]; /* the steps that make its inputs */
    int y, dy, more_dy, saved, forward_scratch, backward_scratch;
    /* Where backward writes: the source's dy or more_dy, or a spare that is then added to dy. */
    int dx[MAX_INPUTS];
    int64_t constants; /* offset in the net's */
    int64_t settled;   /* once it has run backward, the gradients from this offset on are final */
} net_step;

typedef struct {
    net_setup setup;
    net_step *steps;
    int step_count;
    arena_buffer *buffers;
    int buffer_count;
    int64_t arena_floats;
    float *constants;  /* what layers that do not learn made of their parameters */
    name_list choices; /* "LAYER PASS ALGORITHM" */
} net;

/* The memory that one run works in. */
typedef struct {
    float *arena;
    float *params; /* training updates the running statistics in it */
    float *grads;
    int64_t n, first_image;
    uint64_t noise;
    double (*seconds)[2]; /* each step adds its forward and backward time; optional */
    void (*on_settled)(void *user, int64_t offset); /* is told each step's `settled`; optional */
    void *user;
} net_frame;

/* The graph must outlive the net. Call net_free even on failure. */
pleat_status net_create(pleat_context *context, const graph *g, const net_setup *setup, net *made,
                        pleat_error *error);
void net_free(net *network);

/* Whether the graph runs faster in the lane layout, a chunk of images at a time. */
bool net_suits_lanes(const graph *g, int64_t batch_images);

/* A step for each node, and one more to convert its output. */
#define STEPS_PER_NODE 2

/* Sets the steps' layers and sources, for net_create. False if there is no memory. */
bool net_fuse(net *made, const graph *g);

/* Packs the parameters that do not learn, once before the first run. */
void net_load(const net *network, const net_frame *frame);

/* The input and output are floats. Fill the input and run forward. To train, then fill the output's
 * gradient and run backward, which overwrites the gradients of the layers that learn. With no
 * images, only the layers that other ranks wait for are run. */
float *net_input(const net *network, const net_frame *frame);
void net_forward(const net *network, const net_frame *frame);
const float *net_output(const net *network, const net_frame *frame);
float *net_output_gradient(const net *network, const net_frame *frame);
void net_backward(const net *network, const net_frame *frame);
