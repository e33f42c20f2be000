/* What the caller of a step brings to it. */
#pragma once

#include "runtime/loss_call.h"

/* This rank's samples, numbered from 0 in the order of pick_own_samples. Arrays are the host's, and
 * in NCDHW. Several threads call the functions at once. */
typedef struct {
    int64_t count;              /* of all ranks */
    const float *const *inputs; /* by input of the graph; if NULL, each sample is read */
    void (*read_input)(const void *user, int input, int64_t sample, float *to);
    void (*read_target)(const void *user, int64_t sample, float *to); /* if the loss has targets */
    const void *user;
    uint64_t channels_last; /* a bit for each of `inputs` that is in NDHWC instead */
} step_samples;

/* All but the samples may be left out, except that a backward pass needs a loss. */
typedef struct {
    step_samples samples;
    uint64_t noise; /* the seed of dropout */
    /* By output of the graph: NULL, or a host array for this rank's, in NCDHW. All stages of a
     * pipeline must ask for the same ones. */
    float *const *outputs;
    unsigned outputs_channels_last; /* a bit for each that is in NDHWC instead */
    struct {
        loss_function *take;
        const void *user;
    } loss;
    /* Changes the engine's weights by its gradient. */
    struct {
        void (*apply)(void *user);
        void *user;
    } update;
} step_work;
