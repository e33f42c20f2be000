#include "train/optimizer_gpu.h"

#include "backend/gpu/gpu.h"
#include "base/memory.h"

#define TRAINING(entry) kernel_named(PROGRAM_TRAINING, entry)

enum { RANGE_FLOATS = sizeof(range) / sizeof(float) };

typedef struct gpu_optimizer {
    gpu *gpu;
    float *weights, *moments[2];
    float *blocks; /* a range for each, then the squares of each, then the clipping scale */
} gpu_optimizer;

static pleat_status upload_blocks(const optimizer *o, pleat_error *error)
{
    gpu_optimizer *own = o->on_gpu;
    TRY(gpu_alloc(own->gpu, (RANGE_FLOATS + 1) * o->count + 1, "the optimizer", &own->blocks,
                  error));
    range *ranges = memory_zeroed(o->count, sizeof *ranges);
    if (!ranges)
        return FAIL_MEMORY(error, o->count * (int64_t)sizeof *ranges, "the optimizer");
    for (int64_t i = 0; i < o->count; i++)
        ranges[i] = o->blocks[i].floats;
    const pleat_status status =
        gpu_upload(own->gpu, own->blocks, ranges, RANGE_FLOATS * o->count, error);
    free(ranges);
    return status;
}

pleat_status optimizer_move_to_gpu(optimizer *o, gpu *g, float *weights, const pleat_model *model,
                                   pleat_error *error)
{
    const int64_t floats = model->graph.arena_floats;
    gpu_optimizer *own = o->on_gpu = malloc(sizeof *own);
    if (!own)
        return FAIL_MEMORY(error, sizeof *own, "the optimizer");
    *own = (gpu_optimizer){.gpu = g, .weights = weights};
    for (int i = 0; i < 2 && model->run.moments[i]; i++) {
        TRY(gpu_alloc(g, floats, "the optimizer", &own->moments[i], error));
        TRY(gpu_upload(g, own->moments[i], model->run.moments[i], floats, error));
    }
    return upload_blocks(o, error);
}

pleat_status optimizer_copy_back(const optimizer *o, pleat_model *model, pleat_error *error)
{
    const gpu_optimizer *own = o->on_gpu;
    const int64_t floats = model->graph.arena_floats;
    TRY(gpu_finish(own->gpu, error));
    for (int i = 0; i < 2 && own->moments[i]; i++)
        TRY(gpu_download(own->gpu, model->run.moments[i], own->moments[i], floats, error));
    return gpu_download(own->gpu, model->weights, own->weights, floats, error);
}

void gpu_optimizer_step(const optimizer *o, const pleat_train_options *recipe,
                        const update_step *step, const float *gradient)
{
    const gpu_optimizer *own = o->on_gpu;
    const update_params p = {.blocks = (int)o->count,
                             .nesterov = step->nesterov,
                             .rate = step->rate,
                             .weight_decay = step->weight_decay,
                             .momentum = step->momentum,
                             .clip_norm = (float)recipe->clip_norm,
                             .first_share = step->first_share,
                             .second_share = step->second_share,
                             .epsilon = step->epsilon,
                             .first_correction = step->first_correction,
                             .second_correction = step->second_correction};
    const gpu_grid grid = {{o->count, 1, 1}, GROUP_THREADS};
    float *squares = own->blocks + RANGE_FLOATS * o->count;
    float *scale = recipe->clip_norm > 0 ? squares + o->count : NULL;
    if (scale) {
        GPU_LAUNCH(own->gpu, TRAINING("block_squares"), grid, p, own->blocks, gradient, squares);
        GPU_LAUNCH(own->gpu, TRAINING("clipping_scale"), grid_of_threads(1), p, squares, scale);
    }
    if (recipe->optimizer == PLEAT_ADAMW)
        GPU_LAUNCH(own->gpu, TRAINING("adamw"), grid, p, own->blocks, scale, gradient,
                   own->moments[0], own->moments[1], own->weights);
    else
        GPU_LAUNCH(own->gpu, TRAINING("sgd"), grid, p, own->blocks, scale, gradient,
                   own->moments[0], own->weights);
}

void gpu_optimizer_free(optimizer *o)
{
    gpu_optimizer *own = o->on_gpu;
    if (!own)
        return;
    gpu_free(own->gpu, own->moments[0]);
    gpu_free(own->gpu, own->moments[1]);
    gpu_free(own->gpu, own->blocks);
    free(own);
}
