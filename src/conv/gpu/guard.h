/* The guard of a GPU. It looks at a run's inputs first, and gives the whole run to direct
 * convolution unless Winograd or FFT will keep the bound of conv/guard/guard.h on them. */
#pragma once

#include "conv/gpu/gpu.h"

/* What the guard needs to know of a transform. */
typedef struct {
    const conv_task *task;
    const gpu_transform *transform;
    const gpu_product *product;
    tile_params source, other; /* other: the filters, or for a weight gradient dy */
} guarded_transform;

/* Whether ordinary data would pass, with room to spare. */
bool gpu_guard_is_worth_trying(const guarded_transform *t);

int64_t gpu_guard_scratch_floats(const conv_task *task);
double gpu_guard_seconds(const conv_task *task);

/* It waits for the device. The filters are call->w. */
bool gpu_guard_passes(const guarded_transform *t, const conv_call *call, float *scratch);
