/* The engine's way with a GPU: the batch goes in, and the loss or the outputs come out.
 *
 * A training step returns as soon as its loss is known, with the backward pass still queued. So the
 * next batch is gathered and uploaded while that pass and the optimizer run. */
#pragma once

#include "infer/engine.h"

/* Before the net is made: copies the weights, which e->weights then points to, to the device. */
pleat_status gpu_engine_create(engine *e, int64_t own_batch, pleat_error *error);
void gpu_engine_free(engine *e);

/* As engine_forward and engine_gradient; the gradient is on the device. If the device fails the
 * loss is NaN, and engine_finish tells why. */
void gpu_engine_forward(const engine *e, const batch *samples, float *outputs);
double gpu_engine_gradient(engine *e, const batch *samples, const objective *goal, float *gradient);
