/* Running a graph on the engine with no model and no data set: on the context's device, in its
 * precision, and under any split. It needs no cmocka, so programs under mpirun can use it. */
#pragma once

#include "runtime/step.h"

/* Tensors are host arrays in NCDHW, by input or output of the graph, and hold all ranks' samples.
 */
typedef struct {
    int64_t samples;
    uint64_t noise; /* the seed of dropout */
    const float *const *inputs;
    float *const *outputs; /* every rank gets them all; optional */
    /* In training: */
    const float *const *output_gradients;
    float *gradient; /* gets this rank's, laid out as its weights, and summed over the ranks */
} bare_step;

/* Collective. `g` and `weights` are as for engine_create, and training moves the running statistics
 * in `weights`. The setup's batch may be 0, for the step's. Of its `loss`, only sums_over_batch is
 * read; that keeps a small graph out of the lane layout, which is always in fp32. */
pleat_status run_bare_graph(pleat_context *context, const graph *g, float *weights,
                            engine_setup setup, const bare_step *step, pleat_error *error);
