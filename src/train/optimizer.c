#include "train/optimizer.h"

#include <math.h>

#include "base/memory.h"
#include "model/freeze.h"
#include "train/optimizer_gpu.h"

enum { BLOCK = 8192 };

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

pleat_status optimizer_create(const cpu_team *cpu, const comm *parts, const pleat_model *model,
                              optimizer *made, pleat_error *error)
{
    const graph *g = &model->graph;
    const int64_t most = g->arena_floats / BLOCK + (int64_t)g->count * MAX_NODE_PARAMS;
    *made = (optimizer){*cpu, parts, memory_zeroed(most, sizeof(update_block)), 0, NULL};
    if (!made->blocks)
        return FAIL_MEMORY(error, most * (int64_t)sizeof(update_block), "the optimizer");
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (int i = 0; i < n->param_count; i++) {
            const parameter *p = &n->params[i];
            const int64_t end = is_frozen(model->recipe.freeze, n, i) ? 0 : p->offset + p->size;
            for (int64_t at = p->offset; at < end; at += BLOCK)
                made->blocks[made->count++] =
                    (update_block){{at, min64(at + BLOCK, end)}, p->is_copy, 0};
        }
    }
    return PLEAT_OK;
}

void optimizer_free(optimizer *o)
{
    gpu_optimizer_free(o);
    free(o->blocks);
    *o = (optimizer){0};
}

typedef struct {
    const optimizer *o;
    pleat_model *model;
    const float *gradient;
    update_step step;
    int64_t runs; /* of blocks, that tasks take */
} update_job;

static void measure_run(const void *shared, int64_t item, int thread)
{
    const update_job *job = shared;
    const range run = share_range(item, job->runs, job->o->count);
    for (update_block *b = job->o->blocks + run.first; b < job->o->blocks + run.end; b++)
        if (!b->is_copy)
            b->squares = job->o->cpu.kernels->sum_squares(job->gradient + b->floats.first,
                                                          range_size(b->floats));
}

static void update_run(const void *shared, int64_t item, int thread)
{
    const update_job *job = shared;
    const kernel_table *kernels = job->o->cpu.kernels;
    float *const *moments = job->model->run.moments;
    const range run = share_range(item, job->runs, job->o->count);
    for (int64_t i = run.first; i < run.end; i++) {
        const range *block = &job->o->blocks[i].floats;
        const int64_t at = block->first;
        if (job->model->recipe.optimizer == PLEAT_ADAMW)
            kernels->adamw(&job->step, job->gradient + at, moments[0] + at, moments[1] + at,
                           job->model->weights + at, range_size(*block));
        else
            kernels->sgd(&job->step, job->gradient + at, moments[0] + at, job->model->weights + at,
                         range_size(*block));
    }
}

static double clipping_scale(const update_job *job, double limit)
{
    parallel_for(job->o->cpu.threads, job->runs, measure_run, job);
    double squares = 0;
    for (int64_t i = 0; i < job->o->count; i++)
        squares += job->o->blocks[i].squares;
    comm_all_reduce(job->o->parts, &squares, 1, SUM_DOUBLES);
    return fmin(limit / (sqrt(squares) + 1e-6), 1);
}

void optimizer_step(const optimizer *o, pleat_model *model, const float *gradient, double rate)
{
    const pleat_train_options *recipe = &model->recipe;
    const double steps = (double)(model->run.step + 1);
    update_job job = {o,
                      model,
                      gradient,
                      {.rate = (float)rate,
                       .weight_decay = (float)recipe->weight_decay,
                       .gradient_scale = 1,
                       .momentum = (float)recipe->momentum,
                       .nesterov = recipe->nesterov,
                       .first_share = (float)(1 - recipe->momentum),
                       .second_share = (float)(1 - recipe->beta2),
                       .epsilon = (float)recipe->epsilon,
                       .first_correction = (float)(1 / (1 - pow(recipe->momentum, steps))),
                       .second_correction = (float)(1 / (1 - pow(recipe->beta2, steps)))},
                      min64(o->count, (int64_t)32 * o->cpu.threads)};
    if (o->on_gpu) {
        gpu_optimizer_step(o, recipe, &job.step, gradient);
        return;
    }
    if (recipe->clip_norm > 0)
        job.step.gradient_scale = (float)clipping_scale(&job, recipe->clip_norm);
    parallel_for(o->cpu.threads, job.runs, update_run, &job);
}
