/* A step is a *schedule*: a list of things to do, each to one micro-batch or to the whole model.
 * runtime/step.h runs it. */
#pragma once

#include <stdint.h>

typedef enum {
    DO_FORWARD,  /* through the network, and then the loss if the step has one */
    DO_BACKWARD, /* adds to the gradient. It follows its forward, whose activations it reads */
    DO_EXCHANGE, /* sums the gradient over the ranks, overlapped with a backward just before it */
    DO_UPDATE    /* changes the weights */
} schedule_action;

typedef struct {
    schedule_action action;
    int64_t micro_batch; /* of a forward or a backward */
} schedule_item;

typedef struct {
    schedule_item *items;
    int64_t count;
} schedule;

static inline int64_t longest_schedule(int64_t micro_batches)
{
    return 2 * micro_batches + 2;
}

/* Appends a step's items to a list that has room for the longest schedule. */
typedef void schedule_writer(int64_t micro_batches, schedule *list);

/* Forward alone, for the outputs or the loss. */
schedule_writer schedule_forward;

/* Each micro-batch forward and backward, then one exchange and one update. */
schedule_writer schedule_training;
