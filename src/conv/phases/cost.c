/* The cost model of the driver. */
#include "conv/cost.h"

#include <math.h>

#include "conv/phases/phases.h"

double phases_multiplies(const conv_plan *plan, const phasing *p)
{
    return (double)box_tiles(p->tiles) * (double)count_terms(plan, p) *
           (double)(p->source.channels * group_results(p));
}

static double vectors_of(const cpu_team *cpu, int64_t floats)
{
    return (double)ceil_div(floats, cpu->kernels->lanes);
}

/* One pass along an axis, for each vector of points. */
static double pass_price(const cpu_team *cpu, const phasing *p, int axis)
{
    const line_transform *transform = p->axes[axis].transform;
    return !transform  ? 0
           : p->is_fft ? price(cpu, PRICE_WINOGRAD_LANES) * 0.28 * log2(transform->size)
                       : price(cpu, PRICE_WINOGRAD_LANES) * 0.7;
}

/* Copying one staged pixel from the tensor, or to it. */
static double copy_cost(const cpu_team *cpu, const staged_side *side, bool is_source)
{
    const int64_t across = side->axes[AXIS_W].stride, lanes = cpu->kernels->lanes;
    const double phases = (double)side_phases(side), copy = 0.5 * price(cpu, PRICE_WINOGRAD_LANES);
    if (side->by_plane ||
        (is_source && side->tensor.channel == 1 && side->slot[AXIS_W] == side->channels))
        return phases * copy * (double)side->channels / (double)lanes;
    if (side->tensor.channel > 1)
        return phases * fmin(0.4 * (double)side->channels, vectors_of(cpu, side->channels)) *
               price(cpu, PRICE_SCALAR) * (4 * side->channels > lanes ? 1.5 : 2.5);
    const int64_t together = is_source && side->phase == side->channels ? across : 1;
    return phases / (double)together *
           (price(cpu, PRICE_SCALAR) + copy * vectors_of(cpu, together * side->channels));
}

/* Staging and transforming one side of a box of these sizes. */
static double staging_cost(const cpu_team *cpu, const phasing *p, const staged_side *side,
                           const int64_t box[BOX_AXES])
{
    const side_axis *axes = side->axes;
    const int64_t across = slots_for(&axes[AXIS_W], box[AXIS_W]);
    const double slot_rows = (double)(box[AXIS_IMAGES] * slots_for(&axes[AXIS_D], box[AXIS_D]) *
                                      slots_for(&axes[AXIS_H], box[AXIS_H])),
                 stretches = (double)ceil_div(across, side->row_slots),
                 rows = slot_rows * (double)(axes[AXIS_D].span * axes[AXIS_H].span),
                 step = (double)p->axes[AXIS_W].step,
                 pixels = (double)across * step + stretches * ((double)axes[AXIS_W].span - step),
                 copies = (double)(axes[AXIS_D].phases * axes[AXIS_H].phases *
                                   (side->by_plane ? side->channels : 1)),
                 vectors = vectors_of(cpu, side->slot[AXIS_H]) * (double)p->axes[AXIS_W].points;
    return rows * (pixels * copy_cost(cpu, side, side == &p->source) +
                   stretches * price(cpu, PRICE_STRIP) * (0.7 + 0.3 * copies) +
                   vectors * pass_price(cpu, p, AXIS_W)) +
           slot_rows * vectors * (double)p->axes[AXIS_H].points *
               ((double)axes[AXIS_D].span * pass_price(cpu, p, AXIS_H) +
                (double)p->axes[AXIS_D].points * pass_price(cpu, p, AXIS_D)) +
           stretches * (double)box[AXIS_IMAGES] * price(cpu, PRICE_CALL);
}

/* The products of one batch of so many tiles. */
static double product_cost(const conv_plan *plan, const phasing *p, double tiles)
{
    const cpu_team *cpu = &plan->cpu;
    const int64_t lanes = cpu->kernels->lanes;
    const double sums = (double)(p->groups * p->points),
                 terms = (double)count_terms(plan, p) / sums,
                 sources = (double)p->source.channels / (double)p->chunks,
                 panels = vectors_of(cpu, group_results(p)) / vectors_of(cpu, p->panel),
                 calls = sums * (double)p->chunks * panels;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const double wanted = gradient ? terms * sources : tiles, rows = fmax(2 * ceil(wanted / 2), 4);
    double each;
    if (p->dots)
        each = 4 * ceil(tiles / 4) / tiles *
               cost_dot_products(cpu, p->panel, 1, (int64_t)(terms * (double)p->width)) * tiles;
    else if (gradient)
        each = cost_matmul(cpu, rows, p->panel, tiles, tiles / (double)p->batch[AXIS_W]) +
               rows * price(cpu, PRICE_SCALAR) * (0.5 + 0.3 * (double)p->panel / (double)lanes);
    else
        each = cost_matmul(cpu, rows, p->panel, terms * sources, terms);
    return calls * (each + 0.3 * price(cpu, PRICE_CALL));
}

/* Making all the matrices from the filters, or the other way round. */
static double filter_cost(const conv_plan *plan, const phasing *p)
{
    const cpu_team *cpu = &plan->cpu;
    const double matrices = (double)packed_matrix_floats(p),
                 taps =
                     matrices / (double)p->matrices * (double)geometry_taps(&plan->task.geometry);
    const double pass =
        fmax(pass_price(cpu, p, AXIS_W), pass_price(cpu, p, AXIS_H) + pass_price(cpu, p, AXIS_D));
    return cost_gathering(plan, taps) + pass * matrices / (double)cpu->kernels->lanes;
}

static double swept_cycles(const conv_plan *plan, const phasing *p, double staging, double products)
{
    const cpu_team *cpu = &plan->cpu;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const double sources = (double)p->source.floats, results = (double)p->result.floats,
                 blocks = (double)phases_blocks(p, plan->task.geometry.n);
    const working_set block = shared_set(sources + results);
    const double reading =
        cost_traffic(cpu, PRICE_SCATTERED,
                     0.5 * (sources * (double)p->panels + results * (double)p->chunks), block);
    const double adding =
        gradient ? (blocks - 1) * cost_copy(cpu, (double)geometry_w_size(&plan->task.geometry)) : 0;
    staging += cost_traffic(cpu, PRICE_SCATTERED, sources + results, block) +
               cost_tensors(plan, PRICE_COLD) / blocks;
    return blocks * (2 * cost_shared(cpu, staging / 2, (int64_t)8 * cpu->threads) +
                     cost_shared(cpu, products + reading + filter_cost(plan, p),
                                 gradient ? p->panels * p->chunks : p->panels)) +
           adding / cpu->threads;
}

static double fused_cycles(const conv_plan *plan, const phasing *p, double staging, double products)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const int64_t blocks = phases_blocks(p, g->n);
    const double sources = (double)p->source.floats, results = (double)p->result.floats,
                 matrices = (double)packed_matrix_floats(p);
    const working_set block = private_set(cpu, sources + results);
    working_set all = private_set(cpu, sources + results + matrices);
    all.all = gradient ? all.all : block.all + matrices;
    const double traffic =
        cost_traffic(cpu, PRICE_SCATTERED, sources + results, private_set(cpu, 1.5 * block.own)) +
        cost_traffic(cpu, PRICE_POINT, sources * (double)p->panels + results * (double)p->chunks,
                     block) +
        (gradient ? 2 : 1) * cost_traffic(cpu, PRICE_POINT, matrices, all);
    const double work =
        (double)blocks * (staging + products + traffic) + cost_tensors(plan, PRICE_SWEPT);
    const double filters = filter_cost(plan, p) + cost_traffic(cpu, PRICE_SWEPT, matrices, all);
    if (gradient) {
        const int64_t shares = phases_partials(plan, p, g->n);
        const double uneven = (double)(ceil_div(blocks, shares) * shares) / (double)blocks;
        return cost_shared(cpu, work * (shares > cpu->threads ? 1 : uneven), blocks) +
               cost_shared(cpu,
                           (double)max64(shares, blocks / blocks_summed_together(p)) *
                               (filters + cost_copy(cpu, (double)geometry_w_size(g))),
                           shares);
    }
    return cost_shared(cpu, work, blocks) +
           (plan->task.packed_once
                ? 0
                : cost_shared(cpu, filters, p->panels * p->chunks) +
                      cost_crossing(cpu, PRICE_SHARED_LINE, matrices) / cpu->threads);
}

double phases_cycles(const conv_plan *plan, const phasing *p)
{
    const cpu_team *cpu = &plan->cpu;
    const double blocks = (double)phases_blocks(p, plan->task.geometry.n),
                 tiles = (double)box_tiles(p->tiles) / blocks,
                 fill = tiles / (double)box_tiles(p->block),
                 batches = (double)box_tiles(p->block) / (double)box_tiles(p->batch);
    const double staging =
        fill * ((p->source.in_place ? 0 : staging_cost(cpu, p, &p->source, p->block)) +
                (p->result.in_place ? 0 : batches * staging_cost(cpu, p, &p->result, p->batch))) +
        batches * price(cpu, PRICE_SPAN);
    return (p->swept ? swept_cycles : fused_cycles)(
        plan, p, staging, batches * product_cost(plan, p, tiles / batches));
}
