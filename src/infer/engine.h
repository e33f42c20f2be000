/* Runs batches through a network, in memory that is all allocated at the start.
 *
 * A large network takes the batch whole, a layer at a time, with every thread in each layer. A
 * small one takes it in chunks of 16 images: a thread carries a chunk through the whole network and
 * back while it is in that core's cache, and meets the other threads once a batch.
 *
 * A GPU takes the batch whole; see engine_gpu.h.
 *
 * With several ranks, each runs its own part of the network on its own images, and every call here
 * is collective. */
#pragma once

#include "compile/shard.h"
#include "data/feed.h"
#include "runtime/buckets.h"
#include "runtime/net_run.h"
#include "runtime/profile.h"

typedef struct {
    int64_t batch; /* of all ranks */
    bool training;
    const bool *frozen; /* see net_setup */
    const name_list *earlier_choices;
    bool local_statistics, no_overlap; /* see pleat_train_options */
    bool narrow_gradients;             /* they travel as bf16 */
    int64_t halo_overlap_ratio;        /* 0 for the usual one */
} engine_setup;

typedef struct {
    rank_grid grid;
    shard shard;
    buckets buckets;
    engine_setup setup;
    net net;
    cpu_team cpu;
    gpu *gpu; /* that holds the weights, `memory` and the gradient; or NULL */
    struct gpu_engine *on_gpu;
    float *weights;
    tensor_shape input, output;
    int64_t gradient_floats;
    int64_t chunk;        /* images */
    int frames;           /* threads that work on chunks */
    int64_t frame_floats; /* the net's arena, a chunk of inputs or outputs in NCHW, and with several
                             chunks the gradient of one */
    int64_t nchw_floats;
    float *memory;
    /* Runs of chunks have a gradient each, and those are added in order. */
    int64_t *slot_starts; /* chunks */
    float *partials;      /* [slot][gradient_floats] */
    double *losses;       /* [slot] */
    profile profile;
} engine;

/* What a batch is trained toward. */
typedef struct {
    const int32_t *class_map; /* from the data's labels to the network's outputs */
    double smoothing;
    uint64_t noise; /* the seed of this step's dropout */
    pleat_output_kind output_kind;
} objective;

/* `made` must stay in place, and weights that do not learn must not change. Call engine_free even
 * on failure. */
pleat_status engine_create(pleat_context *context, const pleat_model *model,
                           const engine_setup *setup, engine *made, pleat_error *error);
void engine_free(engine *e);

/* Writes the outputs of this rank's images in NCHW. */
void engine_forward(const engine *e, const batch *samples, float *outputs);

/* Writes the gradient of the whole batch's mean loss, and returns this rank's share of that loss.
 * The gradient starts as zeros, and stays so for the layers that do not learn. */
double engine_gradient(engine *e, const batch *samples, const objective *goal, float *gradient);

/* Waits for a GPU, and gives every rank the failure of any. */
pleat_status engine_finish(const engine *e, pleat_error *error);

/* Cuts the chunks into runs that shrink toward the end, so that there are few gradients to add and
 * yet the threads finish together. Returns how many there are; `starts` may be NULL. */
int64_t engine_cut_slots(int64_t chunks, int workers, int64_t *starts);
