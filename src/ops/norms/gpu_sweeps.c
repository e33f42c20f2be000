#include "ops/norms/gpu_sweeps.h"

norm_params norm_params_of(const layer *l, int64_t n)
{
    enum { GROUPS_PER_UNIT = 8, SHORTEST_RUN = 8, LONGEST_RUN = 256 };
    const tensor_shape shape = l->node->shape;
    const bool by_sample = l->node->op->split.sums_over_pixels;
    int64_t lanes = 1;
    while (lanes < min64(shape.c, WARP))
        lanes *= 2;
    const int64_t rows = GROUP_THREADS / lanes, pixels = (by_sample ? 1 : n) * shape_pixels(shape);
    const int64_t parts =
        ceil_div(GROUPS_PER_UNIT * l->device.gpu->facts.units, ceil_div(shape.c, lanes));
    const int64_t run =
        clamp64(ceil_div(l->batch * shape_pixels(shape), parts * rows), SHORTEST_RUN, LONGEST_RUN);
    return (norm_params){.channels = divisor_of(shape.c),
                         .sets = by_sample ? (int)n : 1,
                         .pixels = (int)pixels,
                         .parts = (int)ceil_div(pixels, run * rows),
                         .part_pixels = (int)(run * rows),
                         .lanes = (int)lanes,
                         .kind = (int)l->activation,
                         .alpha = l->activation_settings.alpha,
                         .beta = l->activation_settings.beta,
                         .population = pixels};
}

gpu_grid summing_grid(const norm_params *p)
{
    return (gpu_grid){
        {ceil_div(p->channels.value, p->lanes), ceil_div(p->pixels, p->part_pixels), p->sets},
        GROUP_THREADS};
}

gpu_grid finishing_grid(const norm_params *p)
{
    return (gpu_grid){{ceil_div(p->channels.value, FINISHING_LANES), 1, p->sets}, GROUP_THREADS};
}

static gpu_grid mapping_grid(const norm_params *p)
{
    gpu_grid grid = grid_of_items((int64_t)p->pixels * p->channels.value);
    grid.groups[2] = p->sets;
    return grid;
}

void sum_moments_on_gpu(const layer *l, const layer_call *call, norm_params p)
{
    GPU_LAUNCH(l->device.gpu, NORM("norm_moments"), summing_grid(&p), p, call->x[0], call->scratch);
}

void sum_gradients_on_gpu(const layer *l, const layer_call *call, norm_params p)
{
    GPU_LAUNCH(l->device.gpu, NORM("norm_gradient_sums"), summing_grid(&p), p, call->x[0],
               l->backward_reads.output ? call->y : NULL, call->more_dy, call->saved, call->dy,
               call->scratch);
}

void normalize_on_gpu(const layer *l, const layer_call *call, norm_params p)
{
    GPU_LAUNCH(l->device.gpu, NORM("norm_forward"), mapping_grid(&p), p, call->x[0], call->x[1],
               call->saved, call->y);
}

void propagate_gradient_on_gpu(const layer *l, const layer_call *call, norm_params p)
{
    GPU_LAUNCH(l->device.gpu, NORM("norm_backward"), mapping_grid(&p), p, call->x[0], call->saved,
               call->dy, call->dx[0]);
}
