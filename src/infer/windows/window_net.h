/* A model's network, compiled for windows of one size. */
#pragma once

#include "infer/model_engine.h"

typedef struct {
    graph resized; /* empty if the model's own graph has the size */
    engine engine;
    tensor_shape input, output;
    int64_t batch; /* windows that a rank runs at a time */
    /* The ranks that take different windows. Each part of a split model has such a group, and the
     * one with the first rank of all `delivers` its results. */
    const comm *sharers;
    bool delivers;
    float *inputs;  /* [batch][d][h][w][c] */
    float *outputs; /* the same; NULL where the engine's own array can be read */
} window_net;

/* Collective. `alone` is this rank's own context. Call window_net_free even on failure. */
pleat_status window_net_create(pleat_context *context, pleat_context *alone,
                               const pleat_model *model, tensor_shape input, int64_t batch_windows,
                               window_net *made, pleat_error *error);
void window_net_free(window_net *n); /* accepts {0} */

/* Runs this rank's share of `count` windows, which are in n->inputs. Their outputs, with the
 * channels last, are good until the next run. The sharers have yet to agree on the status. */
pleat_status window_net_run(window_net *n, int64_t count, const float **outputs,
                            pleat_error *error);

static inline range window_net_share(const window_net *n, int rank, int64_t count)
{
    return share_range(rank, n->sharers->size, count);
}

/* Of its tensors and its weights, as they are stored and as they are packed. */
int64_t window_net_bytes(const window_net *n);
