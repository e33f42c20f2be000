/* An *engine* is one rank's part of a graph, compiled for a device, with all the memory that its
 * steps need. runtime/step.h runs them.
 *
 * A large network takes a micro-batch whole, a layer at a time, with every thread in each layer. A
 * small one takes it in *chunks* of 16 samples: a thread carries a chunk through the whole network
 * and back while it is in that core's cache, and meets the other threads once a micro-batch.
 *
 * With several ranks, every call here is collective. */
#pragma once

#include "compile/shard.h"
#include "runtime/batch_cut.h"
#include "runtime/loss_call.h"
#include "runtime/profile.h"
#include "runtime/relay.h"
#include "runtime/schedule.h"
#include "runtime/staging.h"

typedef struct {
    int64_t batch;         /* the most samples of a step, on all ranks */
    int64_t micro_batches; /* 0 means 1, or for inference in a pipeline the usual number */
    rank_split split;      /* {0} shares out only the samples */
    bool training;
    bool untimed; /* where the context would time algorithms, the cost model chooses */
    loss_needs loss;
    const bool *frozen; /* these two are as in net_setup */
    const name_list *earlier_choices;
    bool local_statistics, no_overlap; /* see pleat_train_options */
    value_type gradient_messages;      /* the type in which gradients travel */
    int64_t halo_overlap_ratio;        /* 0 for the usual one */
} engine_setup;

/* Each thread that works on chunks has a *frame* of memory: the net's arena, and then these. */
typedef struct {
    /* Offsets in the frame. */
    int64_t nchw;    /* one input, or the gradients of all outputs, in NCDHW */
    int64_t targets; /* if they are not uploaded */
    int64_t loss_scratch;
    int64_t spare; /* see net_frame */
    int64_t floats;
} frame_layout;

/* An array of the device's, and its mirror on the host. */
typedef struct {
    float *on_device, *on_host;
} mirrored;

typedef struct {
    engine_setup setup;
    const graph *source; /* as the caller gave it */
    compute_device device;
    rank_grid grid;
    shard shard;          /* of all stages */
    pipeline_stage stage; /* this rank's, which is all of the shard if there is no pipeline */
    net net;
    float *weights;  /* the device's mirror of the caller's */
    float *gradient; /* on the device, laid out as the weights; 0 for layers that do not learn */

    int64_t chunk; /* samples */
    int frames;
    frame_layout frame;
    float *memory; /* the frames */
    /* A *run* of chunks has a gradient of its own. Those are added in order, so the sum does not
     * depend on which thread took which. */
    int64_t *run_starts; /* chunks */
    float *run_gradients;
    double *run_losses;

    /* For a device with memory of its own: this rank's inputs, then its targets. */
    mirrored batch;
    /* For a device that queues work: each micro-batch's sum of losses. */
    mirrored losses;
    device_event losses_arrival;

    relay relay;
    buckets buckets;
    staging staging;
    float *host_statistics; /* where local statistics are averaged */

    schedule_item *items; /* room for a step's */
    profile profile;
} engine;

/* `weights` is the graph's arena, on the host. Under a split, both have only this rank's parameters
 * (see graph_keep_part). They must outlive the engine, `made` must stay in place, and weights that
 * do not learn must not change. Call engine_free even on failure. */
pleat_status engine_create(pleat_context *context, const graph *g, float *weights,
                           const engine_setup *setup, engine *made, pleat_error *error);
void engine_free(engine *e);

static inline batch_cut engine_cut(const engine *e, int64_t samples)
{
    return cut_batch(samples, e->setup.batch, e->setup.micro_batches, e->grid.data.rank,
                     e->grid.data.size);
}

/* Of its stage. */
static inline int engine_ranks(const engine *e)
{
    return e->grid.data.size * e->grid.parts.size;
}

/* Whether it has the outputs, and takes the loss. */
static inline bool engine_is_last_stage(const engine *e)
{
    return e->grid.stages.rank + 1 == e->grid.stages.size;
}

/* These two are the model's, whichever stage has them. */
static inline tensor_shape engine_input(const engine *e, int index)
{
    return e->shard.graph.nodes[index].shape;
}

static inline tensor_shape engine_output(const engine *e, int index)
{
    return e->shard.graph.nodes[graph_output_place(&e->shard.graph, index)].shape;
}

/* Of the activations, their gradients and the workspaces. */
int64_t engine_activation_bytes(const engine *e);

/* Whether a tensor of this shape lies in the net as it would in NCDHW. */
bool engine_holds_nchw(const engine *e, tensor_shape shape);

/* Cuts chunks into runs that shrink toward the end, so that there are few gradients to add and yet
 * the threads finish together. Returns how many there are; `starts` may be NULL. */
int64_t cut_runs(int64_t chunks, int workers, int64_t *starts);
