/* What the engine asks of a loss. */
#pragma once

#include "backend/backend.h"
#include "graph/graph.h"

typedef struct {
    int64_t target_floats, scratch_floats; /* for each sample */
    /* It takes sums over a micro-batch, as Dice does, and so must be given all of one at once. */
    bool sums_over_batch;
    /* It reads only the first output, whose pixels the target has too, and can be taken on a strip
     * of both. So under a spatial split no rank holds that output whole. */
    bool takes_strips;
} loss_needs;

/* Some samples' arrays, which are the device's and in NCDHW. Threads may each make a call at once,
 * unless the loss sums over the batch. */
typedef struct {
    const compute_device *device;
    int64_t n;      /* may be 0 */
    int64_t whole;  /* the samples of the batch, on all ranks */
    int64_t pixels; /* that each sample has here, in the first output */
    const float *outputs[MAX_OUTPUTS];
    float *gradients[MAX_OUTPUTS];
    const float *targets;
    float *scratch;
    /* If the loss sums over the batch: the ranks with the rest of the micro-batch. All are called.
     */
    const comm *peers;
    /* The ranks with the same samples' other pixels, or this one alone. All are called, and each
     * returns the loss of the whole samples. */
    const comm *strips;
    float *queued_sum;
} loss_call;

/* Returns the sum of the samples' losses, and writes the gradients of that sum over `whole`. On a
 * device that queues work it returns 0, and has the sum written to *queued_sum. */
typedef double loss_function(const void *user, const loss_call *call);
