#include "train/optimizer.h"

#include <math.h>

#include "base/memory.h"
#include "model/freeze.h"

enum { BLOCK = 8192, RANGE_FLOATS = sizeof(range) / sizeof(float) };

double scheduled_rate(const pleat_train_options *options, int64_t step, int64_t steps)
{
    const int64_t warmup = (int64_t)(options->warmup * (double)steps);
    if (step < warmup)
        return options->learning_rate * (double)(step + 1) / (double)warmup;
    if (options->schedule == PLEAT_SCHEDULE_CONSTANT)
        return options->learning_rate;
    return options->learning_rate * 0.5 *
           (1 + cos(M_PI * (double)(step - warmup) / (double)(steps - warmup)));
}

/* Cuts the tensors that learn into blocks: those that are copies, or the others. Returns how many
 * blocks that made. */
static int64_t list_blocks(const pleat_model *model, bool of_copies, range *blocks)
{
    const graph *g = &model->graph;
    int64_t count = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (int i = 0; i < n->param_count; i++) {
            const parameter *p = &n->params[i];
            if (p->is_copy != of_copies || is_frozen(model->recipe.freeze, n, i))
                continue;
            const int64_t end = p->offset + p->size;
            for (int64_t at = p->offset; at < end; at += BLOCK)
                blocks[count++] = (range){at, min64(at + BLOCK, end)};
        }
    }
    return count;
}

static pleat_status upload_blocks(optimizer *o, const range *blocks, pleat_error *error)
{
    const int64_t count = o->update.block_count;
    TRY(device_alloc(&o->device, (RANGE_FLOATS + 1) * count + 1, "the optimizer", &o->memory,
                     error));
    o->update.blocks = (const range *)o->memory;
    o->update.scratch = o->memory + RANGE_FLOATS * count;
    return device_upload(&o->device, o->memory, blocks, RANGE_FLOATS * count, error);
}

pleat_status optimizer_create(const compute_device *device, const comm *parts,
                              const pleat_model *model, float *weights, optimizer *made,
                              pleat_error *error)
{
    const graph *g = &model->graph;
    *made = (optimizer){.device = *device, .update = {.parts = parts, .weights = weights}};
    weight_update *update = &made->update;
    for (int i = 0; i < 2 && model->run.moments[i]; i++)
        TRY(device_mirror_of_host(device, model->run.moments[i], g->arena_floats, "the optimizer",
                                  &update->moments[i], error));

    const int64_t most = g->arena_floats / BLOCK + (int64_t)g->count * MAX_NODE_PARAMS;
    range *blocks = memory_zeroed(most, sizeof *blocks);
    if (!blocks)
        return FAIL_MEMORY(error, most * (int64_t)sizeof *blocks, "the optimizer");
    /* A copy's gradient counts in the norm where its original is. */
    update->normed_blocks = list_blocks(model, false, blocks);
    update->block_count =
        update->normed_blocks + list_blocks(model, true, blocks + update->normed_blocks);
    const pleat_status status = upload_blocks(made, blocks, error);
    free(blocks);
    return status;
}

void optimizer_free(optimizer *o)
{
    device_free_mirror(&o->device, o->update.moments[0]);
    device_free_mirror(&o->device, o->update.moments[1]);
    device_free(&o->device, o->memory);
    *o = (optimizer){0};
}

void optimizer_step(const optimizer *o, const pleat_model *model, const float *gradient,
                    double rate)
{
    const pleat_train_options *recipe = &model->recipe;
    const double steps = (double)(model->run.step + 1);
    weight_update update = o->update;
    update.rule = recipe->optimizer == PLEAT_ADAMW ? UPDATE_ADAMW : UPDATE_SGD;
    update.clip_norm = recipe->clip_norm;
    update.gradient = gradient;
    update.step = (update_step){.rate = (float)rate,
                                .weight_decay = (float)recipe->weight_decay,
                                .momentum = (float)recipe->momentum,
                                .nesterov = recipe->nesterov,
                                .first_share = (float)(1 - recipe->momentum),
                                .second_share = (float)(1 - recipe->beta2),
                                .epsilon = (float)recipe->epsilon,
                                .first_correction = (float)(1 / (1 - pow(recipe->momentum, steps))),
                                .second_correction = (float)(1 / (1 - pow(recipe->beta2, steps)))};
    device_update(&o->device, &update);
}

pleat_status optimizer_copy_back(const optimizer *o, pleat_model *model, pleat_error *error)
{
    const weight_update *update = &o->update;
    const int64_t floats = model->graph.arena_floats;
    TRY(device_finish(&o->device, error));
    for (int i = 0; i < 2 && update->moments[i]; i++)
        TRY(device_download(&o->device, model->run.moments[i], update->moments[i], floats, error));
    return device_download(&o->device, model->weights, update->weights, floats, error);
}
