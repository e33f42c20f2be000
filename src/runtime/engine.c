/* Choosing how an engine runs its batches, and allocating its memory. */
#include "runtime/engine.h"

#include "base/memory.h"
#include "compile/lanes.h"
#include "compile/stage_cuts.h"
#include "compile/types.h"
#include "runtime/choices.h"
#include "runtime/explain.h"
#include "runtime/net_run.h"
#include "runtime/statistics.h"

#define A_BATCH "a batch of this size"

int64_t cut_runs(int64_t chunks, int workers, int64_t *starts)
{
    int64_t count = 0;
    for (int64_t at = 0; at < chunks; count++) {
        at += workers == 1 ? chunks : ceil_div(chunks - at, (int64_t)2 * workers);
        if (starts)
            starts[count + 1] = at;
    }
    return count;
}

bool engine_holds_nchw(const engine *e, tensor_shape shape)
{
    return e->net.setup.layout == LAYOUT_NHWC && (shape.c == 1 || shape_pixels(shape) == 1);
}

int64_t engine_activation_bytes(const engine *e)
{
    return float_bytes(e->frames * e->frame.floats);
}

static bool uses_host_memory(const engine *e)
{
    return device_traits(&e->device)->uses_host_memory;
}

static frame_layout lay_out_frame(const engine *e, bool adds_gradients)
{
    const graph *g = &e->shard.graph;
    const loss_needs *loss = &e->setup.loss;
    const int64_t read_here = uses_host_memory(e) ? e->chunk : 0; /* samples */
    int64_t nchw = 0;
    for (int i = 0; i < graph_output_count(g) && engine_is_last_stage(e); i++)
        if (!engine_holds_nchw(e, engine_output(e, i)))
            nchw += e->chunk * shape_values(engine_output(e, i));
    for (int i = 0; i < g->input_count; i++)
        nchw = max64(nchw, read_here * shape_values(engine_input(e, i)));
    frame_layout f = {.nchw = e->net.arena.floats};
    f.targets = f.nchw + round_up(nchw, LINE);
    f.loss_scratch = f.targets + round_up(read_here * loss->target_floats, LINE);
    f.spare = f.loss_scratch + round_up(e->chunk * loss->scratch_floats, LINE);
    f.floats = f.spare + (adds_gradients ? net_spare_floats(&e->net) : 0);
    return f;
}

static pleat_status allocate_frames(engine *e, pleat_error *error)
{
    const batch_cut cut = engine_cut(e, e->setup.batch);
    const int64_t chunks = ceil_div(largest_micro_batch(&cut), e->chunk);
    /* A shorter micro-batch has no more runs. */
    const int64_t runs = cut_runs(chunks, e->device.cpu.workers, NULL);
    const int64_t gradient = e->setup.training ? e->shard.graph.arena_floats : 0,
                  of_runs = runs > 1 ? runs * gradient : 0;
    e->frames = chunks > 1 ? e->device.cpu.threads : 1;
    e->frame = lay_out_frame(e, chunks > 1 || cut.micro_batches > 1);
    const int64_t floats = e->frames * e->frame.floats + of_runs;
    /* The gradient is yet to be taken. */
    if (uses_host_memory(e) && !memory_can_hold(float_bytes(floats + gradient)))
        return FAIL_MEMORY(error, float_bytes(floats + gradient), A_BATCH);
    TRY(device_alloc(&e->device, floats, A_BATCH, &e->memory, error));
    e->run_gradients = e->memory + e->frames * e->frame.floats;
    device_fill(&e->device, e->run_gradients, 0, of_runs);
    e->run_starts = memory_zeroed(runs + 1, sizeof *e->run_starts);
    e->run_losses = memory_zeroed(runs, sizeof *e->run_losses);
    return e->run_starts && e->run_losses ? PLEAT_OK : FAIL_MEMORY(error, 16 * runs, A_BATCH);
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
    relay_free(&e->relay);
    net_free(&e->net);
    profile_free(&e->profile);
    device_free(&e->device, e->memory);
    free(e->run_starts);
    free(e->run_losses);
    e->memory = NULL;
    e->run_starts = NULL;
    e->run_losses = NULL;
    e->frame = (frame_layout){0};
}

static pleat_status set_up(pleat_context *context, const net_setup *way, engine *e,
                           pleat_error *error)
{
    free_net(e);
    e->chunk = way->batch;
    TRY(net_create(context, &e->stage.graph, way, &e->net, error));
    TRY(relay_create(&e->stage, &e->net, &e->grid.stages, &e->relay, error));
    TRY(allocate_frames(e, error));
    TRY(profile_create(&e->net, e->frames, &e->profile, error));
    /* Timing queued layers means waiting for each, so only a verbose context does. */
    e->profile.is_timed = context->verbose || !device_traits(&e->device)->queues_work;
    net_load(&e->net, &(net_frame){.arena = e->memory, .params = e->weights});
    return PLEAT_OK;
}

/* Whether the tensors alone are too large, as the cost model lays them out. Tuning such a net would
 * only keep the user waiting for its refusal. */
static bool cannot_fit(pleat_context *context, const engine *e, net_setup way)
{
    const graph *g = &e->stage.graph;
    double most_floats = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        most_floats += 2 * (double)max64(way.stage.slots, 1) * (double)way.batch *
                       (double)shape_values(n->shape);
    if (!uses_host_memory(e) ||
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

static bool leads_its_stage(const pleat_context *context, const engine *e)
{
    return context->world.rank % engine_ranks(e) == 0;
}

static stage_setup stage_setup_of(const engine *e, const batch_cut *cut)
{
    const comm *stages = &e->grid.stages;
    return stages->size == 1 ? (stage_setup){0}
                             : (stage_setup){schedule_slots(cut->micro_batches, stages->rank,
                                                            stages->size, e->setup.training),
                                             stage_puts_off_weights(stages->rank), e->source};
}

static pleat_status create_net(pleat_context *context, const name_list *choices, engine *e,
                               pleat_error *error)
{
    const batch_cut cut = engine_cut(e, e->setup.batch);
    net_setup whole = {.device = e->device,
                       .layout = LAYOUT_NHWC,
                       .batch = largest_micro_batch(&cut),
                       .training = e->setup.training,
                       .workspace_limit = context->workspace_limit,
                       .frozen = e->setup.frozen,
                       .earlier_choices = choices,
                       .estimates = !leads_its_stage(context, e) ||
                                    (e->setup.untimed && context->tune_seconds > 0),
                       .arithmetic = context->arithmetic,
                       .stage = stage_setup_of(e, &cut),
                       .output_types = e->stage.output_types};
    const net_setup chunks = setup_in_lanes(whole);
    if (!e->setup.loss.sums_over_batch && !whole.stage.slots &&
        graph_suits_lanes(&e->shard.graph, &whole.device, whole.batch) &&
        set_up(context, &chunks, e, NULL) == PLEAT_OK)
        return PLEAT_OK;
    whole.estimates = whole.estimates || cannot_fit(context, e, whole);
    /* Plans again with smaller workspaces for as long as those are a real part of what is lacking.
     */
    for (;;) {
        const pleat_status status = set_up(context, &whole, e, error);
        const int64_t largest = largest_scratch_bytes(&e->net);
        if (status != PLEAT_ERROR_MEMORY ||
            largest < max64(32 * MIB, float_bytes(e->frame.floats) / 20))
            return status;
        whole.workspace_limit = largest / 2;
        context_notice(context,
                       "memory is short; planning again with workspaces of at most %.0f MiB",
                       (double)whole.workspace_limit / MIB);
    }
}

/* The first rank of each stage tunes while all others leave it the node's memory bus, and then the
 * rest follow them. Those first ranks are left with the choices of all stages. */
static pleat_status create_nets_in_turn(pleat_context *context, engine *e, pleat_error *error)
{
    const comm *world = &context->world;
    name_list choices = {0};
    pleat_status status = PLEAT_OK;
    for (int stage = 0; stage < e->grid.stages.size && status == PLEAT_OK; stage++) {
        const int leader = stage * engine_ranks(e);
        if (world->rank == leader)
            status = create_net(context, e->setup.earlier_choices, e, error);
        status = comm_agree(world, status, error);
        if (status == PLEAT_OK)
            status = share_choices(world, leader, &e->net.choices, &choices, error);
    }
    const bool leads = leads_its_stage(context, e);
    if (status == PLEAT_OK)
        status =
            comm_agree(world, leads ? PLEAT_OK : create_net(context, &choices, e, error), error);
    names_free(leads ? &e->net.choices : &choices);
    if (leads)
        e->net.choices = choices;
    return status;
}

static pleat_status check_device(const pleat_context *context, const engine *e, pleat_error *error)
{
    const backend_traits *traits = device_traits(&e->device);
    if (split_holders(e->setup.split) > 1 && !traits->takes_model_splits)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "device %s takes only a data split, not %s; use data=%d, or the device cpu",
                    context->device, split_format(e->setup.split).chars, context->world.size);
    if (context->arithmetic == VALUES_BF16 && !traits->takes_bf16_tensors)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "device %s trains and runs networks in fp32 only; use that precision, or the "
                    "device cpu",
                    context->device);
    return PLEAT_OK;
}

static pleat_status keep_stage(const pleat_context *context, engine *e, pleat_error *error)
{
    const comm *world = &context->world, *stages = &e->grid.stages;
    const graph *all = &e->shard.graph;
    const stage_options own = {e->source, stages->rank, stages->size, e->setup.training,
                               e->setup.frozen};
    TRY(comm_agree(world, stage_create(all, &own, &e->stage, error), error));
    if (stages->size == 1)
        return PLEAT_OK;
    const net_setup way = {
        .device = e->device, .training = e->setup.training, .arithmetic = context->arithmetic};
    return comm_agree(world, choose_port_types(all, &way, stages, &e->stage, error), error);
}

static pleat_status share_out(const pleat_context *context, const graph *g, engine *e,
                              pleat_error *error)
{
    const comm *world = &context->world;
    const engine_setup *setup = &e->setup;
    e->grid = grid_create(world, setup->split);
    const shard_options options = {setup->local_statistics,
                                   setup->halo_overlap_ratio ? setup->halo_overlap_ratio
                                                             : HALO_OVERLAP_RATIO,
                                   setup->loss.takes_strips};
    TRY(comm_agree(world, shard_create(g, &e->grid, options, &e->shard, error), error));
    TRY(keep_stage(context, e, error));
    if (!setup->training || engine_ranks(e) == 1)
        return PLEAT_OK;
    return comm_agree(world,
                      buckets_create(&e->device.cpu, g, &e->shard.partition, &e->grid,
                                     setup->frozen, setup->gradient_messages, &e->buckets, error),
                      error);
}

static pleat_status allocate_mirrored(const engine *e, int64_t floats, const char *what,
                                      mirrored *made, pleat_error *error)
{
    TRY(device_alloc(&e->device, floats, what, &made->on_device, error));
    return device_mirror_on_host(&e->device, made->on_device, floats, what, &made->on_host, error);
}

static void free_mirrored(const engine *e, const mirrored *array)
{
    device_free_mirror(&e->device, array->on_host);
    device_free(&e->device, array->on_device);
}

/* What does not depend on the net. It comes first, so that the net is planned in what is left. */
static pleat_status allocate_for_steps(const graph *g, float *weights, engine *e,
                                       pleat_error *error)
{
    const batch_cut cut = engine_cut(e, e->setup.batch);
    const int64_t items = longest_schedule(cut.micro_batches);
    e->items = memory_zeroed(items, sizeof *e->items);
    if (!e->items)
        return FAIL_MEMORY(error, (size_t)items * sizeof *e->items, "so many micro-batches");
    TRY(device_mirror_of_host(&e->device, weights, g->arena_floats, "the weights", &e->weights,
                              error));
    if (device_traits(&e->device)->queues_work) {
        TRY(allocate_mirrored(e, cut.micro_batches, "the loss", &e->losses, error));
        device_fill(&e->device, e->losses.on_device, 0, cut.micro_batches);
    }
    if (uses_host_memory(e))
        return PLEAT_OK;
    int64_t sizes[] = {ceil_div(cut.samples, cut.ranks), e->setup.loss.target_floats}, floats;
    for (int i = 0; i < g->input_count; i++)
        sizes[1] += shape_values(g->nodes[i].shape);
    if (!checked_product(sizes, 2, &floats))
        return FAIL_MEMORY(error, 4.0 * (double)sizes[0] * (double)sizes[1], A_BATCH);
    return allocate_mirrored(e, floats, A_BATCH, &e->batch, error);
}

static pleat_status allocate_for_training(engine *e, pleat_error *error)
{
    const int64_t floats = e->shard.graph.arena_floats;
    TRY(device_alloc(&e->device, floats, "the gradient", &e->gradient, error));
    device_fill(&e->device, e->gradient, 0, floats);
    if (engine_ranks(e) == 1)
        return PLEAT_OK;
    if (e->setup.local_statistics)
        TRY(device_mirror_on_host(&e->device, e->memory, statistics_floats(&e->net),
                                  "the statistics", &e->host_statistics, error));
    return staging_create(&e->device, &e->buckets, &e->staging, error);
}

pleat_status engine_create(pleat_context *context, const graph *g, float *weights,
                           const engine_setup *setup, engine *made, pleat_error *error)
{
    const comm *world = &context->world;
    *made = (engine){.setup = *setup, .source = g, .device = context_device(context)};
    if (setup->split.data == 0)
        made->setup.split = (rank_split){world->size, 1, 1, 1};
    if (!setup->training && setup->micro_batches == 0)
        made->setup.micro_batches = busy_micro_batches(made->setup.split, setup->batch);
    TRY(check_device(context, made, error));
    TRY(share_out(context, g, made, error));
    TRY(comm_agree(world, allocate_for_steps(g, weights, made, error), error));
    TRY(create_nets_in_turn(context, made, error));
    if (setup->training)
        TRY(comm_agree(world, allocate_for_training(made, error), error));
    if (context->arithmetic == VALUES_BF16)
        explain_precision(context, &made->net);
    if (setup->training && made->grid.stages.size > 1)
        explain_pipeline(context, g, made->grid.stages.size, setup->batch,
                         engine_cut(made, setup->batch).micro_batches);
    return PLEAT_OK;
}

void engine_free(engine *e)
{
    free_net(e);
    device_free_mirror(&e->device, e->weights);
    device_free(&e->device, e->gradient);
    free_mirrored(e, &e->batch);
    free_mirrored(e, &e->losses);
    device_free_event(&e->device, &e->losses_arrival);
    device_free_mirror(&e->device, e->host_statistics);
    staging_free(&e->staging);
    buckets_free(&e->buckets);
    free(e->items);
    stage_free(&e->stage);
    shard_free(&e->shard);
    grid_free(&e->grid);
    *e = (engine){0};
}
