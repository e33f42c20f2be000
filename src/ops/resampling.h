/* What resizing, padding and adaptive pooling share. Such an op lists the taps of a result along
 * one axis, and the runners here do the rest, in both directions. */
#pragma once

#include "graph/op.h"

typedef struct tap_list tap_list;

/* A source that follows itself becomes one tap, and one with a weight of 0 none. */
void add_tap(tap_list *taps, int64_t source, double weight);

/* Places are those of the whole tensors, and `size` is the whole input's along the axis. */
typedef void tap_lister(const node *n, int axis, int64_t size, int64_t result, tap_list *taps);

typedef struct {
    tap_lister *list_taps;
    const int64_t *whole_input; /* its sizes along the spatial axes */
    float fill;                 /* for results that have no taps */
    bool along_channels;        /* and no other axis; `axis` then has no meaning */
} resampler;

tensor_region region_under_taps(const node *n, tensor_shape input, tensor_region result,
                                tap_lister *list_taps);

pleat_status prepare_resampling(layer *l, resampler how, pleat_error *error);

/* These serve either back end. */
void load_resampling(const layer *l, const layer_call *call);
void resample_forward(const layer *l, const layer_call *call);
void resample_backward(const layer *l, const layer_call *call);

#define RESAMPLING_RUNNER(prepare_function)                                                      \
    .choose_type = keeps_its_input_type, .prepare = (prepare_function), .load = load_resampling, \
    .forward = resample_forward, .backward = resample_backward
