#include "infer/windows/window_net.h"

#include "base/memory.h"
#include "infer/windows/reach.h"
#include "runtime/net_run.h"

static bool is_split(const window_net *n)
{
    return split_holders(n->engine.setup.split) > 1;
}

static bool can_read_in_place(const window_net *n)
{
    const engine *e = &n->engine;
    return device_traits(&e->device)->uses_host_memory && e->net.setup.layout == LAYOUT_NHWC &&
           !is_split(n);
}

static pleat_status allocate(window_net *n, pleat_error *error)
{
    const int64_t inputs = n->batch * shape_values(n->input),
                  outputs = can_read_in_place(n) ? 0 : n->batch * shape_values(n->output);
    n->inputs = floats_alloc(inputs);
    n->outputs = outputs > 0 ? floats_alloc(outputs) : NULL;
    return n->inputs && (n->outputs || outputs == 0)
               ? PLEAT_OK
               : FAIL_MEMORY(error, float_bytes(inputs + outputs), "a window");
}

/* A whole model runs on each rank by itself, so that none waits for another's plans. */
pleat_status window_net_create(pleat_context *context, pleat_context *alone,
                               const pleat_model *model, tensor_shape input, int64_t batch_windows,
                               window_net *made, pleat_error *error)
{
    const comm *world = &context->world;
    const int parts = split_holders(model->split);
    const graph *g = &model->graph;
    *made = (window_net){.batch = batch_windows, .sharers = world};
    if (!same_shape(input, g->nodes[0].shape)) {
        TRY(comm_agree(world, graph_resize(g, model->split, input, &made->resized, error), error));
        g = &made->resized;
    }
    const engine_setup setup = {.batch = batch_windows *
                                         (parts > 1 ? max64(world->size / parts, 1) : 1)};
    TRY(comm_agree(
        world,
        engine_create_on(parts > 1 ? context : alone, model, g, &setup, &made->engine, error),
        error));
    if (parts > 1)
        made->sharers = &made->engine.grid.data;
    made->delivers = comm_any(made->sharers, world->rank == 0);
    made->input = input;
    made->output = graph_output(g);
    return comm_agree(world, allocate(made, error), error);
}

void window_net_free(window_net *n)
{
    if (n->engine.source)
        engine_free(&n->engine);
    graph_free(&n->resized);
    free(n->inputs);
    free(n->outputs);
    *n = (window_net){0};
}

pleat_status window_net_run(window_net *n, int64_t count, const float **outputs, pleat_error *error)
{
    engine *e = &n->engine;
    const int64_t own = range_size(window_net_share(n, n->sharers->rank, count));
    const float *const inputs[] = {n->inputs};
    float *const targets[MAX_OUTPUTS] = {n->outputs};
    const step_work work = {
        .samples = {.count = is_split(n) ? count : own, .inputs = inputs, .channels_last = 1},
        .outputs = targets,
        .outputs_channels_last = 1};
    if (work.samples.count > 0)
        engine_step(e, schedule_forward, &work);
    *outputs = n->outputs ? n->outputs : net_output(&e->net, &(net_frame){.arena = e->memory}, 0);
    return engine_finish(e, error);
}

int64_t window_net_bytes(const window_net *n)
{
    const engine *e = &n->engine;
    int64_t floats = e->source->arena_floats + n->batch * shape_values(n->input) +
                     (n->outputs ? n->batch * shape_values(n->output) : 0);
    if (!device_traits(&e->device)->uses_host_memory)
        return float_bytes(floats);
    for (int i = 0; i < e->net.graph.count; i++)
        floats += e->net.layers[i].constant_floats;
    return float_bytes(floats + e->net.arena.floats);
}
