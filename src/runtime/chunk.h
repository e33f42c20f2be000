/* Some samples in one frame of an engine: in, through the net to the loss, and back. */
#pragma once

#include "runtime/engine.h"
#include "runtime/net_run.h"
#include "runtime/step_work.h"

typedef struct {
    const engine *e;
    const step_work *work;
    int64_t micro_batch;
    int64_t first; /* among this rank's samples of the batch */
    net_frame frame;
} chunk;

/* For a device with memory of its own: reads this rank's samples, and starts their one upload. The
 * step before has waited for its last forward pass, so both copies of the batch are free. */
void upload_batch(const engine *e, const step_work *work);

/* Delivers the outputs and takes the loss, if the work asks for those and the stage is the last.
 * Returns as a loss_function does. After it, net_backward can run in the chunk's frame. */
double chunk_forward(const chunk *c);
