/* The cost model of Winograd and FFT convolution. */
#include "conv/cost.h"

#include <math.h>

#include "conv/tiled/tiled.h"

/* One transform of a vector of channels, between the points and `rows` rows of pixels. */
static double transform_cycles(const tile_transform *transform, double rows)
{
    const double t = transform->size;
    if (transform->taps)
        return (2.2 + 0.1 * t) * t * (t + rows) + 30;
    return t * (t * (9 + 1.3 * log2(t)) + rows * (6 + 1.3 * log2(t))) + 200;
}

static double vectors(const cpu_team *cpu, int64_t channels)
{
    return (double)ceil_div(channels, cpu->kernels->lanes);
}

/* Transforming `weights` points of filters, with everything in cache. */
static double packing_cycles(const conv_plan *plan, const tiling *t, double weights)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    return weights / t->transform->points / (double)cpu->kernels->lanes *
               transform_cycles(t->transform, (double)g->rows.taps) +
           (t->channel_fold > 1 ? cost_pairing(cpu, weights) : 0) +
           cost_transpose(cpu, (double)geometry_w_size(g) / (double)t->windows);
}

/* The transforms of one block of one window. */
static double block_transform_cycles(const conv_plan *plan, const tiling *t)
{
    const cpu_team *cpu = &plan->cpu;
    const int64_t paired =
        !plan->variant.pairs ? 0 : t->sources + (t->tile_fold > 1 ? t->results : 0);
    return (double)t->block *
           (vectors(cpu, t->window_groups * t->sources) *
                transform_cycles(t->transform, fmin(t->transform->size, (double)t->source.h)) +
            vectors(cpu, t->window_groups * t->results) *
                transform_cycles(t->transform, (double)t->down.step) +
            cost_pairing(cpu, (double)(t->transform->points * paired)) + 300);
}

static double swept_cycles(const conv_plan *plan, const tiling *t)
{
    const cpu_team *cpu = &plan->cpu;
    const int64_t slabs = ceil_div(t->panels, t->slab_panels), slab = ceil_div(t->results, slabs);
    const double points = t->transform->points, block = (double)t->block,
                 chunk = (double)t->sources / (double)t->chunks,
                 visits = (double)(slabs * t->chunks),
                 weights = (double)geometry_w_size(&plan->task.geometry);
    const double product = plan->task.pass == PLEAT_GRAD_WEIGHT
                               ? cost_product(plan, chunk, slab, block)
                               : cost_product(plan, block, slab, chunk);
    const double held = (double)(block_floats(t) + window_filter_floats(t));
    const double work = block_transform_cycles(plan, t) +
                        packing_cycles(plan, t, points * (double)(t->sources * t->results)) +
                        visits * (points * (product + 100) + 0.5 * cost_traffic(cpu, held, held)) +
                        0.5 * cost_traffic(cpu, weights, weights);
    return cost_shared(cpu, work, slabs);
}

double tiled_cycles(const conv_plan *plan, const tiling *t)
{
    if (t->swept)
        return swept_cycles(plan, t);
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const int64_t blocks = ceil_div(g->n * t->image_tiles, t->block);
    const double points = t->transform->points, block = (double)t->block,
                 filters = (double)window_filter_floats(t);
    const double groups = (double)t->window_groups;

    double work = block_transform_cycles(plan, t);
    if (t->depthwise)
        work += points * (30 + 4 * block * vectors(cpu, t->window_groups));
    else if (gradient)
        work +=
            points * groups *
            (cost_product(plan, (double)t->sources, t->results, block) + 40 * (double)t->panels);
    else
        work += points * groups * (double)t->chunks *
                (cost_product(plan, block, t->results, (double)t->chunk) + 40);
    /* The blocks are written and read again. The filters are fetched while the products run, so
     * they cost little unless a block is too small to hide them; a gradient is also written back.
     */
    const double held = (double)block_floats(t),
                 footprint = held * (t->staged ? 0.7 : 1) + fmin(filters, 5e4);
    const double streaming =
        cost_traffic(cpu, filters, filters * (gradient && !t->staged ? 1 : 0.5) + footprint) *
        (gradient ? 2 : 1);
    const double hidden =
        fmin(0.6 * streaming, 0.5 * block * filters / (double)cpu->kernels->lanes);
    work += cost_traffic(cpu, held * (t->staged ? 1.4 : 1.8), footprint) + streaming - hidden;

    const double tensors = cost_tensor_floats(&plan->task);
    const int64_t slots = gradient ? gradient_slots(plan, t) : 1;
    const double packing = packing_cycles(plan, t, filters * (double)t->channel_fold) +
                           0.7 * cost_traffic(cpu, filters, filters);
    double total = (double)t->windows *
                   (work * (double)blocks + (plan->task.packed_once ? 0 : packing * (double)slots));
    total += 0.5 * cost_traffic(cpu, tensors, tensors);
    if (t->staged)
        return total / cpu->threads * 1.03 +
               cost_shared(cpu, 0, 1) * 3 * (double)(blocks * t->windows);
    return cost_shared(cpu, total, t->windows * (gradient ? slots : blocks));
}
