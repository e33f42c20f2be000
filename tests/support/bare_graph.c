/* The given gradients of the outputs are the samples' targets, and the "loss" hands them on. */
#include "bare_graph.h"

#include "base/memory.h"

typedef struct {
    const graph *g;
    const bare_step *step;
    int64_t *places; /* in the batch, of this rank's samples */
} bare_run;

static int64_t output_floats(const graph *g, int index)
{
    return shape_values(g->nodes[graph_output_place(g, index)].shape);
}

static void read_input(const void *user, int input, int64_t sample, float *to)
{
    const bare_run *r = user;
    const int64_t floats = shape_values(r->g->nodes[input].shape);
    floats_copy(to, r->step->inputs[input] + r->places[sample] * floats, floats);
}

static void read_target(const void *user, int64_t sample, float *to)
{
    const bare_run *r = user;
    for (int i = 0; i < graph_output_count(r->g); i++) {
        const int64_t floats = output_floats(r->g, i);
        floats_copy(to, r->step->output_gradients[i] + r->places[sample] * floats, floats);
        to += floats;
    }
}

static double hand_on_targets(const void *user, const loss_call *call)
{
    const bare_run *r = user;
    const float *from = call->targets;
    for (int64_t sample = 0; sample < call->n; sample++) {
        for (int i = 0; i < graph_output_count(r->g); i++) {
            const int64_t floats = output_floats(r->g, i);
            device_copy(call->device, VALUES_FP32, from, call->gradients[i] + sample * floats,
                        floats);
            from += floats;
        }
    }
    return 0;
}

static void gather_output(const engine *e, const bare_run *r, int index, const float *own)
{
    const batch_cut cut = engine_cut(e, r->step->samples);
    const int64_t floats = output_floats(r->g, index);
    float *all = r->step->outputs[index];
    floats_zero(all, cut.samples * floats);
    for (int64_t i = 0; i < own_samples(&cut); i++)
        floats_copy(all + r->places[i] * floats, own + i * floats, floats);
    comm_all_reduce(&e->grid.data, all, cut.samples * floats, SUM_FLOATS);
}

static void run_step(engine *e, const graph *g, const bare_step *step)
{
    const batch_cut cut = engine_cut(e, step->samples);
    const bare_run r = {g, step, memory_zeroed(2 * cut.samples, sizeof(int64_t))};
    int64_t *in_order = r.places + cut.samples;
    for (int64_t i = 0; i < cut.samples; i++)
        in_order[i] = i;
    pick_own_samples(&cut, in_order, r.places);
    float *own[MAX_OUTPUTS] = {NULL};
    for (int i = 0; i < graph_output_count(g); i++)
        own[i] = floats_alloc(cut.samples * output_floats(g, i));
    const step_work work = {.samples = {cut.samples, NULL, read_input, read_target, &r},
                            .noise = step->noise,
                            .outputs = own,
                            .loss = {e->setup.training ? hand_on_targets : NULL, &r}};
    /* Whatever a step leaves behind in the gradient must not reach the next. */
    for (const layer *l = e->net.layers; l < e->net.layers + e->net.graph.count; l++)
        for (const parameter *p = l->node->params; p < l->node->params + l->node->param_count; p++)
            if (l->learns && !p->is_statistic)
                device_fill(&e->device, e->gradient + p->offset, 1e30F, p->size);
    engine_step(e, e->setup.training ? schedule_training : schedule_forward, &work);
    for (int i = 0; i < graph_output_count(g); i++) {
        if (step->outputs)
            gather_output(e, &r, i, own[i]);
        free(own[i]);
    }
    free(r.places);
}

static pleat_status run_on(engine *e, const graph *g, float *weights, const bare_step *step,
                           pleat_error *error)
{
    run_step(e, g, step);
    TRY(engine_finish(e, error));
    if (!e->setup.training)
        return PLEAT_OK;
    TRY(device_download(&e->device, step->gradient, e->gradient, g->arena_floats, error));
    return device_download(&e->device, weights, e->weights, g->arena_floats, error);
}

pleat_status run_bare_graph(pleat_context *context, const graph *g, float *weights,
                            engine_setup setup, const bare_step *step, pleat_error *error)
{
    setup.batch = max64(setup.batch, step->samples);
    setup.loss = (loss_needs){.sums_over_batch = setup.loss.sums_over_batch};
    for (int i = 0; setup.training && i < graph_output_count(g); i++)
        setup.loss.target_floats += output_floats(g, i);
    engine e;
    pleat_status status = engine_create(context, g, weights, &setup, &e, error);
    if (status == PLEAT_OK)
        status = run_on(&e, g, weights, step, error);
    engine_free(&e);
    return status;
}
