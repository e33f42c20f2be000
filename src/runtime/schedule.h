/* A step is a *schedule*: a list of things to do, each to one micro-batch or to the whole model.
 * runtime/step.h runs it.
 *
 * Each stage of a pipeline has a list of its own. A forward first waits for the stage's inputs, and
 * a backward for its outputs' gradients; each sends its results when it ends. While a stage waits,
 * it takes the oldest weight gradients that are put off, a layer at a time. So their place in the
 * list is the latest at which they run. */
#pragma once

#include "base/arith.h"

typedef enum {
    DO_FORWARD,  /* through the network, and then the loss if the step has one */
    DO_BACKWARD, /* adds to the gradient. It follows its forward, whose activations it reads */
    DO_BACKWARD_WEIGHTS, /* what that backward has put off; see stage_puts_off_weights */
    DO_EXCHANGE, /* sums the gradient over the ranks, overlapped with the pass just before it */
    DO_UPDATE    /* changes the weights */
} schedule_action;

typedef struct {
    schedule_action action;
    int64_t micro_batch; /* of a pass */
} schedule_item;

typedef struct {
    schedule_item *items;
    int64_t count;
    int stage, stages; /* that it is for; both may be 0 if there is no pipeline */
} schedule;

static inline int64_t longest_schedule(int64_t micro_batches)
{
    return 3 * micro_batches + 2;
}

/* No stage waits for the first one's gradients. */
static inline bool stage_puts_off_weights(int stage)
{
    return stage > 0;
}

/* The most micro-batches that a stage has in hand, from the start of their forward until they have
 * no pass left and nothing on its way. Micro-batch m has slot m % slots. */
int schedule_slots(int64_t micro_batches, int stage, int stages, bool training);

/* Appends a step's items to a list that has room for the longest schedule. */
typedef void schedule_writer(int64_t micro_batches, schedule *list);

/* Forward alone, for the outputs or the loss. */
schedule_writer schedule_forward;

/* Each micro-batch forward and backward, then one exchange and one update. */
schedule_writer schedule_training;
