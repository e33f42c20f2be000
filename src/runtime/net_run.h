/* Running a net. It does not change as it runs, so threads may share it, each with its own frame.
 */
#pragma once

#include "compile/net.h"

/* The memory that one run works in. */
typedef struct {
    float *arena;
    float *params; /* training updates the running statistics in it */
    float *grads;
    /* With this, backward adds to `grads`: each layer writes here first. See net_spare_floats. */
    float *spare;
    int64_t n, first_image;
    uint64_t noise;
    double (*seconds)[2]; /* each layer adds its forward and backward time; optional */
    /* Is told, as backward goes, that the gradients from `offset` on are final; optional. */
    void (*on_settled)(void *user, int64_t offset);
    void *user;
    int64_t sample;     /* of a part of the batch in the net's front, and otherwise 0 */
    int copy;           /* the thread in the front, or the slot of a stage; see placement */
    float *last_planes; /* the last layer's layer_call.planes */
} net_frame;

int64_t net_spare_floats(const net *network);

/* Packs the parameters that do not learn, once before the first run. */
void net_load(const net *network, const net_frame *frame);

/* Inputs and outputs are floats. Fill the inputs and run forward. To train, then fill the outputs'
 * gradients and run backward, which writes the gradients of the layers that learn. With no
 * images, only the layers that other ranks wait for are run. */
float *net_input(const net *network, const net_frame *frame, int index);
void net_forward(const net *network, const net_frame *frame);
const float *net_output(const net *network, const net_frame *frame, int index);
float *net_output_gradient(const net *network, const net_frame *frame, int index);
void net_backward(const net *network, const net_frame *frame);

/* For a pipeline's stage, after backward. The first is NULL if the input needs none. The second
 * writes the gradients that a layer has put off, if it has. Each layer needs it once, from the last
 * to the first. */
const float *net_input_gradient(const net *network, const net_frame *frame, int index);
void net_backward_weights(const net *network, const net_frame *frame, int place);
