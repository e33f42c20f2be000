/* A graph made ready to run: layers fused, plans chosen, and every buffer given its place in one
 * arena. A net does not change as it runs, so threads may share it, each with its own frame. */
#pragma once

#include "nn/arena.h"
#include "nn/op.h"

typedef struct {
    cpu_team cpu;
    tensor_layout layout; /* NHWC, or lanes for a batch of at most LANE_IMAGES */
    int64_t batch;
    bool training;
    int64_t workspace_limit;
} net_setup;

#define NO_BUFFER (-1)

/* A layer, and the indices of its buffers. Step 0 is the input, and has no op. */
typedef struct {
    layer layer;
    int sources[MAX_INPUTS]; /* the steps that make its inputs */
    int y, dy, saved, forward_scratch, backward_scratch;
    /* Where backward writes: the source's dy, or a spare that is then added to it. */
    int dx[MAX_INPUTS];
    int64_t constants; /* offset in the net's */
} net_step;

typedef struct {
    net_setup setup;
    net_step *steps;
    int step_count;
    arena_buffer *buffers;
    int buffer_count;
    int64_t arena_floats;
    float *constants; /* inference: what the layers made of their parameters */
} net;

/* The memory that one run works in. */
typedef struct {
    float *arena;
    const float *params;
    float *grads;
    int64_t n;
} net_frame;

/* The graph must outlive the net. Call net_free even on failure. */
pleat_status net_create(pleat_context *context, const graph *g, const net_setup *setup, net *made,
                        pleat_error *error);
void net_free(net *network);

/* For inference: packs the frame's parameters, once before the first run. */
void net_load(const net *network, const net_frame *frame);

/* Fill the input and run forward. To train, then fill the output's gradient and run backward, which
 * overwrites frame->grads. */
float *net_input(const net *network, const net_frame *frame);
void net_forward(const net *network, const net_frame *frame);
const float *net_output(const net *network, const net_frame *frame);
float *net_output_gradient(const net *network, const net_frame *frame);
void net_backward(const net *network, const net_frame *frame);
