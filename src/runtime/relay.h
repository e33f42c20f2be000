/* The messages of a pipeline's stage. Inputs arrive in an inbox while the micro-batch before them
 * is computed. All else is sent from, and received into, the micro-batch's own slot. */
#pragma once

#include "compile/stage.h"
#include "runtime/net_run.h"

typedef struct {
    const pipeline_stage *stage;
    const net *net;
    const comm *stages;
    float *inbox;        /* each of the stage's `ins` in turn, for the net's batch */
    transfer *transfers; /* those of the inbox; and then each slot's */
} relay;

/* All that it is given must stay in place. Call relay_free even on failure. */
pleat_status relay_create(const pipeline_stage *stage, const net *network, const comm *stages,
                          relay *made, pleat_error *error);
void relay_free(relay *r);

/* Opens the inbox for a micro-batch of `n` samples. */
void relay_expect_inputs(const relay *r, int64_t micro_batch, int64_t n);

/* A transfer that must end before a slot can go forward or backward; NULL if there is none. */
transfer *relay_delays_forward(const relay *r, int slot);
transfer *relay_delays_backward(const relay *r, int slot);

/* These take the frame of the micro-batch. The first empties the inbox, before forward. The next
 * two follow forward, and the last follows backward. */
void relay_take_inputs(const relay *r, const net_frame *frame);
void relay_send_outputs(const relay *r, const net_frame *frame, int64_t micro_batch);
void relay_expect_gradients(const relay *r, const net_frame *frame, int64_t micro_batch);
void relay_send_gradients(const relay *r, const net_frame *frame, int64_t micro_batch);

/* Waits until nothing is on its way. */
void relay_finish(const relay *r);
