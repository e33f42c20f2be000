#include "backend/gpu/update.h"

#define TRAINING(entry) kernel_in("training", entry)

static gpu_grid grid_of_blocks(int64_t count)
{
    return (gpu_grid){{count, 1, 1}, GROUP_THREADS};
}

void gpu_update(gpu *g, const weight_update *update)
{
    const update_step *step = &update->step;
    const update_params p = {.blocks = (int)update->normed_blocks,
                             .nesterov = step->nesterov,
                             .rate = step->rate,
                             .weight_decay = step->weight_decay,
                             .momentum = step->momentum,
                             .clip_norm = (float)update->clip_norm,
                             .first_share = step->first_share,
                             .second_share = step->second_share,
                             .epsilon = step->epsilon,
                             .first_correction = step->first_correction,
                             .second_correction = step->second_correction};
    const float *blocks = (const float *)update->blocks, *squares = update->scratch;
    const float *scale = update->clip_norm > 0 ? squares + update->block_count : NULL;
    if (scale) {
        GPU_LAUNCH(g, TRAINING("block_squares"), grid_of_blocks(update->normed_blocks), p, blocks,
                   update->gradient, squares);
        GPU_LAUNCH(g, TRAINING("clipping_scale"), grid_of_threads(1), p, squares, scale);
    }
    const gpu_grid grid = grid_of_blocks(update->block_count);
    if (update->rule == UPDATE_ADAMW)
        GPU_LAUNCH(g, TRAINING("adamw"), grid, p, blocks, scale, update->gradient,
                   update->moments[0], update->moments[1], update->weights);
    else
        GPU_LAUNCH(g, TRAINING("sgd"), grid, p, blocks, scale, update->gradient, update->moments[0],
                   update->weights);
}
