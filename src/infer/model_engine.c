#include "infer/model_engine.h"

#include "base/memory.h"
#include "data/companions.h"
#include "task/list.h"

pleat_status engine_create_on(pleat_context *context, const pleat_model *model, const graph *g,
                              const engine_setup *setup, engine *made, pleat_error *error)
{
    const comm *world = &context->world;
    engine_setup with_split = *setup;
    /* A checkpoint holds the best epoch's score, whose rounding must not depend on a timing. */
    with_split.untimed = model->trainer && model->run.best.awaits_score;
    *made = (engine){0};
    TRY(model_split_on(model, world, &with_split.split, error));
    TRY(comm_agree(world, model_refresh(model, error), error));
    return engine_create(context, g, model->weights, &with_split, made, error);
}

pleat_status engine_create_for(pleat_context *context, const pleat_model *model,
                               const engine_setup *setup, engine *made, pleat_error *error)
{
    return engine_create_on(context, model, &model->graph, setup, made, error);
}

/* Patches come with their targets, which the loss reads, or in an evaluation every rank. */
pleat_status feed_create_for(const engine *e, sample_source source, int64_t capacity, feed *made,
                             pleat_error *error)
{
    const bool reads_targets =
        source.data->cases && (engine_is_last_stage(e) || !e->setup.training);
    source.is_unread = shape_values(e->stage.graph.nodes[0].shape) == 0 && !reads_targets;
    return feed_create(&e->device.cpu, &e->grid.data, &source, capacity, made, error);
}

static void read_input(const void *user, int input, int64_t sample, float *to)
{
    const fed_batch *fed = user;
    const batch *samples = fed->samples;
    const int64_t index = sample_index(&samples->run, sample),
                  floats = shape_values(samples->source->shape);
    if (input > 0)
        companion_read(samples->source->data, input, index, fed->e->source, to);
    else if (samples->images)
        floats_copy(to, samples->images + sample * floats, floats);
    else
        sample_copy(fed->e->device.cpu.kernels, samples->source, index, samples->run.epoch, to);
}

static void read_target(const void *user, int64_t sample, float *to)
{
    const fed_batch *fed = user;
    fed->task->row->read_target(fed->task, fed->samples, sample, to);
}

step_work work_on(const fed_batch *fed)
{
    const batch *samples = fed->samples;
    const bound_task *t = fed->task;
    return (step_work){.samples = {.count = samples->whole,
                                   .inputs = samples->images && fed->e->source->input_count == 1
                                                 ? &samples->images
                                                 : NULL,
                                   .read_input = read_input,
                                   .read_target = read_target,
                                   .user = fed},
                       .loss = {t ? task_loss_on(t, &fed->e->device)->take : NULL, t}};
}
