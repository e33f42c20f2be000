/* How a GPU runs each op. The op's own `prepare` comes first, and says what backward needs. A
 * convolution has no row here, because its plans know their device. */
#pragma once

#include "backend/gpu/arrays.h"
#include "graph/op.h"

typedef struct gpu_layer {
    /* Optional. Sets the sizes that differ from the host's. */
    pleat_status (*prepare)(layer *l, pleat_error *error);
    void (*forward)(const layer *l, const layer_call *call);
    void (*backward)(const layer *l, const layer_call *call);
} gpu_layer;

extern const gpu_layer gpu_dense, gpu_batchnorm, gpu_pool;

/* Sets l->on_gpu. */
pleat_status gpu_layer_prepare(layer *l, pleat_error *error);

/* Writes the filters and the bias of a convolution with l->norm folded in. */
void gpu_fold_norm(const layer *l, const layer_call *call, float *w, float *bias);
