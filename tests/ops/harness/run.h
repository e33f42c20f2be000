/* Running a trial on one device. All memory starts as NaN, and backward gets NaN in place of the
 * tensors that a layer does not say it reads. */
#pragma once

#include "compile/net.h"
#include "trial.h"

/* What a run leaves, on the host. A rank may have only some of the parameters. */
typedef struct {
    char name[128];
    const graph *held;           /* whose arena `weights` and `gradients` follow */
    float *outputs[MAX_OUTPUTS]; /* in NCDHW */
    float *weights, *gradients;
    value_type arithmetic;
    bool has_transforms; /* a convolution ran as Winograd or FFT */
} outcome;

typedef struct {
    pleat_context *context;
    compute_device device;
    tensor_layout layout;
    value_type arithmetic;
    enum {
        SHARED_ARENA,   /* as it is compiled, for a larger batch than is run */
        GUARDED_BUFFERS /* each apart and of just the size, with NaN in between that must stay */
    } memory;
    /* Is shown the net that ran; optional. */
    void (*inspect)(const net *network, void *user);
    void *user;
} run_setup;

outcome run_trial(const trial *t, const trial_mode *mode, const run_setup *setup);
void outcome_free(outcome *o);
