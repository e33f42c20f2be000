/* Choosing how an engine runs its batches, and allocating its memory. */
#include "train/engine.h"

#include "base/memory.h"
#include "conv/algorithm.h"
#include "nn/ops/conv.h"

/* Lanes pay when channels cannot fill the vectors, and a chunk's activations and gradient stay in
 * cache. The thread count plays no part, so it cannot change the results. */
static bool suits_lanes(const graph *g, int64_t batch_images)
{
    enum { FEW_CHANNELS = 16, MAX_ACTIVATIONS = 48 * 1024, MAX_PARAMETERS = 256 * 1024 };
    int64_t activations = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        activations += n->op == &op_relu ? 0 : image_size(n->shape);
        if (n->op && !n->op->in_lanes)
            return false;
        conv_task task = {.layout = LAYOUT_LANES};
        const conv_geometry *conv = &task.geometry;
        if (n->op != &op_conv ||
            conv_node_geometry(n, g->nodes[n->inputs[0]].shape, 1, &task.geometry, NULL) !=
                PLEAT_OK ||
            conv_node_is_dense(g, n))
            continue;
        if (min64(conv->c, conv->k) > FEW_CHANNELS || conv_direct_lanes.declines(&task))
            return false;
    }
    return batch_images >= LANE_IMAGES / 2 && activations <= MAX_ACTIVATIONS &&
           g->arena_floats <= MAX_PARAMETERS;
}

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

static pleat_status allocate(engine *e, const engine_setup *setup, pleat_error *error)
{
    const int64_t chunks = ceil_div(setup->batch, e->chunk),
                  slots = engine_cut_slots(chunks, e->cpu.workers, NULL);
    const int64_t gradient_floats = setup->training && chunks > 1 ? e->gradient_floats : 0;
    e->frames = chunks > 1 ? e->cpu.threads : 1;
    e->nchw_floats = round_up(e->chunk * max64(image_size(e->input), image_size(e->output)), LINE);
    e->frame_floats = e->net.arena_floats + e->nchw_floats + gradient_floats;
    const int64_t floats = e->frames * e->frame_floats + slots * gradient_floats;
    e->memory = floats_alloc(floats);
    e->slot_starts = memory_zeroed(slots + 1, sizeof *e->slot_starts);
    e->losses = memory_zeroed(slots, sizeof *e->losses);
    if (!e->memory || !e->slot_starts || !e->losses)
        return FAIL_MEMORY(error, float_bytes(floats), "a batch of this size");
    e->partials = e->memory + e->frames * e->frame_floats;
    floats_zero(e->partials, slots * gradient_floats);
    for (int frame = 1; frame <= e->frames; frame++)
        floats_zero(e->memory + frame * e->frame_floats - gradient_floats, gradient_floats);
    return profile_create(&e->net, e->frames, &e->profile, error);
}

static int64_t largest_scratch_bytes(const net *network)
{
    int64_t floats = 0;
    for (const net_step *step = network->steps; step < network->steps + network->step_count; step++)
        if (step->layer.op == &op_conv)
            floats =
                max64(floats, max64(step->layer.forward_scratch, step->layer.backward_scratch));
    return float_bytes(floats);
}

static pleat_status set_up(pleat_context *context, const pleat_model *model,
                           const engine_setup *setup, const net_setup *way, engine *made,
                           pleat_error *error)
{
    const graph *g = &model->graph;
    *made = (engine){.cpu = context->cpu,
                     .weights = model->weights,
                     .input = g->nodes[0].shape,
                     .output = graph_output(g),
                     .gradient_floats = g->arena_floats,
                     .chunk = way->batch};
    TRY(net_create(context, g, way, &made->net, error));
    TRY(allocate(made, setup, error));
    net_load(&made->net, &(net_frame){.arena = made->memory, .params = made->weights});
    return PLEAT_OK;
}

pleat_status engine_create(pleat_context *context, const pleat_model *model,
                           const engine_setup *setup, engine *made, pleat_error *error)
{
    net_setup whole = {context->cpu,
                       LAYOUT_NHWC,
                       setup->batch,
                       setup->training,
                       context->workspace_limit,
                       setup->frozen,
                       setup->earlier_choices};
    net_setup chunks = whole;
    chunks.cpu.threads = chunks.cpu.workers = 1;
    chunks.layout = LAYOUT_LANES;
    chunks.batch = LANE_IMAGES;
    *made = (engine){0};
    if (suits_lanes(&model->graph, setup->batch) &&
        set_up(context, model, setup, &chunks, made, NULL) == PLEAT_OK)
        return PLEAT_OK;
    /* Plans again with smaller workspaces for as long as those are a real part of what is lacking.
     */
    for (;;) {
        engine_free(made);
        const pleat_status status = set_up(context, model, setup, &whole, made, error);
        const int64_t largest = largest_scratch_bytes(&made->net);
        if (status != PLEAT_ERROR_MEMORY ||
            largest < max64(32 * MIB, float_bytes(made->frame_floats) / 20))
            return status;
        whole.workspace_limit = largest / 2;
        context_notice(context,
                       "memory is short; planning again with workspaces of at most %.0f MiB",
                       (double)whole.workspace_limit / MIB);
    }
}

void engine_free(engine *e)
{
    net_free(&e->net);
    profile_free(&e->profile);
    free(e->memory);
    free(e->slot_starts);
    free(e->losses);
    *e = (engine){0};
}
