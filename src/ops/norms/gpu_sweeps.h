/* The sweeps of sweeps.h on a GPU, where a grid's third axis counts the sets. */
#pragma once

#include "backend/gpu/gpu.h"
#include "graph/op.h"

#define NORM(entry) kernel_in("norm", entry)

/* Channels to a group, in the kernels that add up the parts. */
enum { FINISHING_LANES = 8 };

/* All but `learns`, `epsilon`, `momentum` and `keeps_dy`. */
norm_params norm_params_of(const layer *l, int64_t n);

gpu_grid summing_grid(const norm_params *p);
gpu_grid finishing_grid(const norm_params *p);

/* Two doubles for each channel. */
static inline int64_t part_floats(const layer *l)
{
    return 4 * l->node->shape.c;
}

/* Leaves the sums of each part of each set at the start of the scratch. */
void sum_moments_on_gpu(const layer *l, const layer_call *call, norm_params p);
void sum_gradients_on_gpu(const layer *l, const layer_call *call, norm_params p);

void normalize_on_gpu(const layer *l, const layer_call *call, norm_params p);
void propagate_gradient_on_gpu(const layer *l, const layer_call *call, norm_params p);

static inline bool has_peers(const layer *l)
{
    return l->node->share.peers && l->node->share.peers->size > 1;
}
