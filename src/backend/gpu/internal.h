/* What the files behind gpu.h share. All but gpu_enter are for the thread that has entered. */
#pragma once

#include "backend/gpu/gpu.h"

/* Takes the lock. False if the device has failed; gpu_leave must follow either way. */
bool gpu_enter(gpu *g);

/* Returns the device's failure, if it has one. */
pleat_status gpu_leave(gpu *g, pleat_error *error);

/* Makes a failure, as described in g->failure, the device's for good. True if there is none. */
bool gpu_check(gpu *g, pleat_status status);

/* Waits for both queues. */
void gpu_drain(gpu *g);

/* NULL stays NULL. A range outside the device's memory fails the device. */
bool gpu_locate(gpu *g, const float *address, int64_t floats, gpu_place *place);

void gpu_free_blocks(gpu *g);
void gpu_free_modules(gpu *g);
