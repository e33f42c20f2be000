/* Running a schedule on an engine. With several ranks, every call here is collective. */
#pragma once

#include "runtime/engine.h"
#include "runtime/step_work.h"

/* Runs one batch, and returns this rank's share of its mean loss. After an exchange, e->gradient is
 * that loss's gradient. Only an engine that was made for training takes a loss.
 *
 * On a device that queues work it returns as soon as the loss is known, with the last backward pass
 * and the update still queued, so that the next batch is read and uploaded while those run. If the
 * device fails the loss is NaN, and engine_finish tells why. */
double engine_step(engine *e, schedule_writer *write, const step_work *work);

/* Waits for the queued work, and gives every rank the failure of any. */
pleat_status engine_finish(const engine *e, pleat_error *error);
