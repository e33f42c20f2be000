/* Choosing how an engine runs its batches, and allocating its memory. */
#include "infer/engine.h"

#include "base/memory.h"
#include "compile/lanes.h"
#include "infer/engine_gpu.h"
#include "runtime/choices.h"

int64_t engine_cut_slots(int64_t chunks, int workers, int64_t *starts)
{
    int64_t count = 0;
    for (int64_t at = 0; at < chunks; count++) {
        at += workers == 1 ? chunks : ceil_div(chunks - at, (int64_t)2 * workers);
        if (starts)
            starts[count + 1] = at;
    }
    return count;
}

static int64_t own_batch(const engine *e)
{
    return ceil_div(e->setup.batch, e->grid.data.size);
}

static pleat_status allocate(engine *e, pleat_error *error)
{
    const int64_t chunks = ceil_div(own_batch(e), e->chunk),
                  slots = engine_cut_slots(chunks, e->cpu.workers, NULL);
    const int64_t gradient_floats = e->setup.training && chunks > 1 ? e->gradient_floats : 0;
    e->frames = chunks > 1 ? e->cpu.threads : 1;
    e->nchw_floats =
        round_up(e->chunk * max64(shape_values(e->input), shape_values(e->output)), LINE);
    e->frame_floats = e->net.arena.floats + e->nchw_floats + gradient_floats;
    const int64_t floats = e->frames * e->frame_floats + slots * gradient_floats;
    /* The trainer's gradient is yet to be taken. */
    const int64_t bytes = float_bytes(floats + (e->setup.training ? e->gradient_floats : 0));
    e->memory = memory_can_hold(bytes) ? floats_alloc(floats) : NULL;
    e->slot_starts = memory_zeroed(slots + 1, sizeof *e->slot_starts);
    e->losses = memory_zeroed(slots, sizeof *e->losses);
    if (!e->memory || !e->slot_starts || !e->losses)
        return FAIL_MEMORY(error, bytes, "a batch of this size");
    e->partials = e->memory + e->frames * e->frame_floats;
    floats_zero(e->partials, slots * gradient_floats);
    for (int frame = 1; frame <= e->frames; frame++)
        floats_zero(e->memory + frame * e->frame_floats - gradient_floats, gradient_floats);
    return profile_create(&e->net, e->frames, &e->profile, error);
}

/* Timing the layers would mean waiting for each, so only a verbose context does. */
static pleat_status allocate_on_gpu(const pleat_context *context, engine *e, pleat_error *error)
{
    e->frames = 1;
    e->frame_floats = e->net.arena.floats;
    TRY(device_alloc(e->gpu, e->frame_floats, "a batch of this size", &e->memory, error));
    TRY(profile_create(&e->net, e->frames, &e->profile, error));
    e->profile.is_timed = context->verbose;
    return PLEAT_OK;
}

static int64_t largest_scratch_bytes(const net *network)
{
    int64_t floats = 0;
    for (int i = 0; network->layers && i < network->graph.count; i++)
        floats = max64(floats, network->layers[i].workspace_floats);
    return float_bytes(floats);
}

static void free_net(engine *e)
{
    net_free(&e->net);
    profile_free(&e->profile);
    device_free(e->gpu, e->memory);
    free(e->slot_starts);
    free(e->losses);
    e->memory = NULL;
    e->slot_starts = NULL;
    e->losses = NULL;
    e->frame_floats = 0;
}

static pleat_status set_up(pleat_context *context, const net_setup *way, engine *e,
                           pleat_error *error)
{
    free_net(e);
    e->chunk = way->batch;
    TRY(net_create(context, &e->shard.graph, way, &e->net, error));
    TRY(e->gpu ? allocate_on_gpu(context, e, error) : allocate(e, error));
    net_load(&e->net, &(net_frame){.arena = e->memory, .params = e->weights});
    return PLEAT_OK;
}

/* Whether the tensors alone are too large, as the cost model lays them out. Tuning such a net would
 * only keep the user waiting for its refusal. */
static bool cannot_fit(pleat_context *context, const engine *e, net_setup way)
{
    const graph *g = &e->shard.graph;
    double most_floats = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        most_floats += 2 * (double)way.batch * (double)shape_values(n->shape);
    if (e->gpu ||
        (most_floats < MAX_ELEMENTS && memory_can_hold(float_bytes((int64_t)most_floats))))
        return false;
    way.estimates = true;
    net trial;
    const bool too_large =
        net_create(context, g, &way, &trial, NULL) == PLEAT_OK &&
        !memory_can_hold(float_bytes(trial.arena.floats) - largest_scratch_bytes(&trial));
    net_free(&trial);
    return too_large;
}

static pleat_status create_net(pleat_context *context, const name_list *choices, engine *e,
                               pleat_error *error)
{
    net_setup whole = {
        context_device(context),  LAYOUT_NHWC,     own_batch(e), e->setup.training,
        context->workspace_limit, e->setup.frozen, choices,      context->world.rank > 0,
        context->arithmetic};
    net_setup chunks = whole;
    chunks.device.cpu.threads = chunks.device.cpu.workers = 1;
    chunks.layout = LAYOUT_LANES;
    chunks.batch = LANE_IMAGES;
    chunks.arithmetic = VALUES_FP32;
    if (graph_suits_lanes(&e->shard.graph, &whole.device, whole.batch) &&
        set_up(context, &chunks, e, NULL) == PLEAT_OK)
        return PLEAT_OK;
    whole.estimates = whole.estimates || cannot_fit(context, e, whole);
    /* Plans again with smaller workspaces for as long as those are a real part of what is lacking.
     */
    for (;;) {
        const pleat_status status = set_up(context, &whole, e, error);
        const int64_t largest = largest_scratch_bytes(&e->net);
        if (status != PLEAT_ERROR_MEMORY ||
            largest < max64(32 * MIB, float_bytes(e->frame_floats) / 20))
            return status;
        whole.workspace_limit = largest / 2;
        context_notice(context,
                       "memory is short; planning again with workspaces of at most %.0f MiB",
                       (double)whole.workspace_limit / MIB);
    }
}

/* Rank 0 tunes while the others leave it the node's memory bus, and then they follow it. */
static pleat_status create_nets_in_turn(pleat_context *context, engine *e, pleat_error *error)
{
    const comm *world = &context->world;
    const bool leads = world->rank == 0;
    TRY(comm_agree(
        world, leads ? create_net(context, e->setup.earlier_choices, e, error) : PLEAT_OK, error));
    name_list choices = {0};
    pleat_status status = share_choices(world, leads ? &e->net.choices : &choices, error);
    if (status == PLEAT_OK)
        status =
            comm_agree(world, leads ? PLEAT_OK : create_net(context, &choices, e, error), error);
    names_free(&choices);
    return status;
}

/* How a net that was asked for bf16 falls short of that; NULL if it does not. */
static const char *precision_caveat(const net *network)
{
    if (network->setup.arithmetic == VALUES_FP32)
        return "this network stays in fp32 at this batch: it fits in the cache, where bf16 would "
               "be slower";
    bool holds_bf16 = false;
    for (int i = 0; i < network->graph.count; i++) {
        const layer *l = &network->layers[i];
        if (l->node->share.runner && l->node->op->convolution)
            return "layers that exchange halos keep their tensors in fp32, so bf16 saves little "
                   "memory under this split";
        holds_bf16 |= l->type == VALUES_BF16;
    }
    if (!holds_bf16)
        return "this network stays in fp32: it has no convolution that bf16 would help";
    return network->setup.device.cpu.kernels->bf16->native
               ? NULL
               : "bf16 is converted in software here; it saves memory, but may cost time";
}

/* Training makes an engine for each evaluation too, so a caveat is not repeated. */
static void explain_precision(pleat_context *context, const engine *e)
{
    const char *caveat = precision_caveat(&e->net);
    if (caveat && atomic_exchange(&context->precision_caveat, caveat) != caveat)
        context_notice(context, "%s", caveat);
}

pleat_status engine_create(pleat_context *context, const pleat_model *model,
                           const engine_setup *setup, engine *made, pleat_error *error)
{
    const graph *g = &model->graph;
    const comm *world = &context->world;
    *made = (engine){.setup = *setup,
                     .cpu = context->cpu,
                     .gpu = context->gpu,
                     .weights = model->weights,
                     .input = g->nodes[0].shape,
                     .output = graph_output(g),
                     .gradient_floats = g->arena_floats};
    rank_split split;
    TRY(model_split_on(model, world, &split, error));
    if (made->gpu && split_parts(split) > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "device %s takes only a data split, not %s; use data=%d, or the device cpu",
                    context->device, split_format(split).chars, world->size);
    if (made->gpu && context->arithmetic == VALUES_BF16)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "device %s trains and runs networks in fp32 only; use that precision, or the "
                    "device cpu",
                    context->device);
    TRY(comm_agree(world, model_refresh(model, error), error));
    made->grid = grid_create(world, split);
    const shard_options options = {setup->local_statistics, setup->halo_overlap_ratio
                                                                ? setup->halo_overlap_ratio
                                                                : HALO_OVERLAP_RATIO};
    TRY(comm_agree(world, shard_create(g, &made->grid, options, &made->shard, error), error));
    if (setup->training && world->size > 1)
        TRY(comm_agree(world,
                       buckets_create(&made->cpu, g, &made->shard.partition, &made->grid,
                                      setup->frozen, setup->narrow_gradients, &made->buckets,
                                      error),
                       error));
    if (made->gpu)
        TRY(comm_agree(world, gpu_engine_create(made, own_batch(made), error), error));
    TRY(create_nets_in_turn(context, made, error));
    if (context->arithmetic == VALUES_BF16)
        explain_precision(context, made);
    return PLEAT_OK;
}

void engine_free(engine *e)
{
    free_net(e);
    gpu_engine_free(e);
    buckets_free(&e->buckets);
    shard_free(&e->shard);
    grid_free(&e->grid);
    *e = (engine){0};
}
