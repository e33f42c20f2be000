/* Batch norm on a GPU. Where other ranks have the rest of the batch, the sums meet on the host. */
#include "ops/batchnorm.h"

#include "base/memory.h"
#include "ops/gpu/layers.h"

#define NORM(entry) kernel_named(PROGRAM_NORM, entry)

/* Channels to a group, in the kernels that add up the parts. */
enum { FINISHING_LANES = 8 };

static norm_params params_of(const layer *l, int64_t n)
{
    enum { GROUPS_PER_UNIT = 8, SHORTEST_RUN = 8, LONGEST_RUN = 256 };
    const tensor_shape shape = l->node->shape;
    int64_t lanes = 1;
    while (lanes < min64(shape.c, WARP))
        lanes *= 2;
    const int64_t rows = GROUP_THREADS / lanes, pixels = n * shape_pixels(shape);
    const int64_t parts =
        ceil_div(GROUPS_PER_UNIT * l->device.gpu->facts.units, ceil_div(shape.c, lanes));
    const int64_t run =
        clamp64(ceil_div(l->batch * shape_pixels(shape), parts * rows), SHORTEST_RUN, LONGEST_RUN);
    return (norm_params){.channels = divisor_of(shape.c),
                         .pixels = (int)pixels,
                         .parts = l->learns ? (int)ceil_div(pixels, run * rows) : 0,
                         .part_pixels = (int)(run * rows),
                         .lanes = (int)lanes,
                         .kind = (int)l->activation,
                         .learns = l->learns,
                         .epsilon = (float)l->node->attributes.epsilon,
                         .momentum = (float)l->node->attributes.momentum,
                         .population = pixels};
}

static gpu_grid summing_grid(const norm_params *p)
{
    return (gpu_grid){
        {ceil_div(p->channels.value, p->lanes), ceil_div(p->pixels, p->part_pixels), 1},
        GROUP_THREADS};
}

static gpu_grid finishing_grid(const norm_params *p)
{
    return (gpu_grid){{ceil_div(p->channels.value, FINISHING_LANES), 1, 1}, GROUP_THREADS};
}

static bool has_peers(const layer *l)
{
    return l->learns && l->node->share.peers && l->node->share.peers->size > 1;
}

/* Two doubles for each channel. */
static int64_t part_floats(const layer *l)
{
    return 4 * l->node->shape.c;
}

static pleat_status prepare(layer *l, pleat_error *error)
{
    TRY(gpu_require_fp64(l->device.gpu, "batch norm", error));
    const norm_params p = params_of(l, l->batch);
    l->saved_floats = STAT_ROWS * l->node->shape.c;
    l->forward_scratch = l->backward_scratch = summing_grid(&p).groups[1] * part_floats(l);
    if (has_peers(l))
        l->state = floats_alloc(l->forward_scratch + 2);
    return l->state || !has_peers(l) ? PLEAT_OK
                                     : FAIL_MEMORY(error, 4 * l->forward_scratch, "a layer");
}

/* Leaves the sums of all ranks as the only part. A rank whose device has failed still takes part.
 */
static void join_peers(const layer *l, float *sums, norm_params *p)
{
    const int64_t count = part_floats(l) / 2;
    double *totals = l->state;
    floats_zero(l->state, part_floats(l));
    gpu_download(l->device.gpu, totals, sums, p->parts * part_floats(l), NULL);
    for (int64_t i = count; i < p->parts * count; i++)
        totals[i % count] += totals[i];
    totals[count] = p->pixels;
    comm_all_reduce(l->node->share.peers, totals, count + 1, SUM_DOUBLES);
    gpu_upload(l->device.gpu, sums, totals, part_floats(l), NULL);
    p->parts = 1;
    p->population = (int64_t)totals[count];
}

static void forward(const layer *l, const layer_call *call)
{
    norm_params p = params_of(l, call->n);
    if (l->learns)
        GPU_LAUNCH(l->device.gpu, NORM("norm_moments"), summing_grid(&p), p, call->x[0],
                   call->scratch);
    if (has_peers(l))
        join_peers(l, call->scratch, &p);
    p.lanes = FINISHING_LANES;
    GPU_LAUNCH(l->device.gpu, NORM("norm_statistics"), finishing_grid(&p), p, call->scratch,
               call->params[NORM_WEIGHT], call->params[NORM_BIAS], call->params[NORM_MEAN],
               call->params[NORM_VARIANCE], call->saved);
    GPU_LAUNCH(l->device.gpu, NORM("norm_forward"), grid_of_items(layer_values(l, call->n)), p,
               call->x[0], call->x[1], call->saved, call->y);
}

static void backward(const layer *l, const layer_call *call)
{
    norm_params p = params_of(l, call->n);
    p.keeps_dy = call->more_dy || l->input_count > 1;
    if (l->learns || p.keeps_dy)
        GPU_LAUNCH(l->device.gpu, NORM("norm_gradient_sums"), summing_grid(&p), p, call->x[0],
                   l->needs_y ? call->y : NULL, call->more_dy, call->saved, call->dy,
                   call->scratch);
    p.lanes = FINISHING_LANES;
    GPU_LAUNCH(l->device.gpu, NORM("norm_gradients"), finishing_grid(&p), p, call->scratch,
               call->saved, l->learns ? call->grads[NORM_WEIGHT] : NULL, call->grads[NORM_BIAS]);
    if (!call->dx[0])
        return;
    if (has_peers(l)) {
        join_peers(l, call->scratch, &p);
        GPU_LAUNCH(l->device.gpu, NORM("norm_gradients"), finishing_grid(&p), p, call->scratch,
                   call->saved, NULL, NULL);
    }
    GPU_LAUNCH(l->device.gpu, NORM("norm_backward"), grid_of_items(layer_values(l, call->n)), p,
               call->x[0], call->saved, call->dy, call->dx[0]);
}

const gpu_layer gpu_batchnorm = {prepare, forward, backward};

void gpu_fold_norm(const layer *l, const layer_call *call, float *w, float *bias)
{
    const int64_t weights = l->node->params[0].size;
    const fold_params p = {divisor_of(weights / l->node->shape.c), (int)weights,
                           (float)l->norm->attributes.epsilon};
    float *const *norm = call->norm_params;
    GPU_LAUNCH(l->device.gpu, NORM("fold_norm"), grid_of_threads(weights), p, call->params[0],
               call->params[1], norm[NORM_WEIGHT], norm[NORM_BIAS], norm[NORM_MEAN],
               norm[NORM_VARIANCE], w, bias);
}
