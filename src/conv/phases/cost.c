/* The cost model of the driver. */
#include "conv/cost.h"

#include <math.h>

#include "conv/phases/phases.h"

double phases_multiplies(const conv_plan *plan, const phasing *p)
{
    return (double)box_tiles(p->tiles) * (double)count_terms(plan, p) *
           (double)(p->source.channels * branch_results(p));
}

static double vectors_of(const cpu_team *cpu, int64_t floats)
{
    return (double)ceil_div(floats, cpu->kernels->lanes);
}

double cost_listed(const cpu_team *cpu, double rows, int64_t cols, double depth, double loops)
{
    const kernel_table *kernels = cpu->kernels;
    const double vectors = vectors_of(cpu, cols), panels = (double)ceil_div(cols, kernels->panel),
                 height = vectors / panels < vectors_of(cpu, kernels->panel) ? 8 : 6;
    rows = fmax(2 * ceil(rows / 2), 4);
    const double tiles = ceil(rows / height), sums = rows * vectors,
                 loads = rows * panels + tiles * (vectors + 2 * panels);
    return depth *
               (sums * price(cpu, PRICE_LISTED_MULTIPLY) + loads * price(cpu, PRICE_LISTED_LOAD)) +
           sums * price(cpu, PRICE_LISTED_SUM) +
           tiles * panels * (loops + 8) * price(cpu, PRICE_LISTED_TERM) +
           price(cpu, PRICE_LISTED_CALL);
}

double cost_listed_dots(const cpu_team *cpu, double rows, int64_t cols, double vectors,
                        double loops)
{
    const double height = cols == 1 ? 8 : 4,
                 tiles = ceil(rows / height) * (double)ceil_div(cols, most_dot_cols(cpu->kernels)),
                 sums = ceil(rows / height) * height * (double)cols;
    return vectors * (sums * price(cpu, PRICE_LISTED_MULTIPLY) +
                      tiles * (height + 3) * price(cpu, PRICE_DOTS_LOAD)) +
           sums * price(cpu, PRICE_DOT) + tiles * (loops + 8) * price(cpu, PRICE_LISTED_TERM) +
           price(cpu, PRICE_LISTED_CALL);
}

/* One pass along an axis, for each vector of points. */
static double pass_price(const cpu_team *cpu, const phasing *p, int axis)
{
    const line_transform *transform = p->axes[axis].transform;
    return !transform  ? 0
           : p->is_fft ? price(cpu, PRICE_LINE_FFT) * log2(transform->size)
                       : price(cpu, PRICE_LINE_WINOGRAD) * log2(transform->size);
}

/* Copying one staged pixel from the tensor, or to it. */
static double copy_cost(const cpu_team *cpu, const staged_side *side, bool is_source)
{
    const int64_t lanes = cpu->kernels->lanes, channels = side->channels,
                  across = side->axes[AXIS_W].stride;
    const double phases = (double)side_phases(side), vector = price(cpu, PRICE_STAGED_VECTOR),
                 run = price(cpu, PRICE_STAGED_RUN);
    if (side->unstaged)
        return 0;
    if (side->by_plane || (side->tensor.channel == 1 && side->slot[AXIS_W] == across * channels))
        return phases * vector * (double)channels / (double)lanes;
    if (side->tensor.channel > 1)
        return phases * (4 * channels > lanes
                             ? vectors_of(cpu, channels) * price(cpu, PRICE_STAGED_TURN)
                             : (double)channels * 0.5 * run);
    const int64_t together = is_source && side->phase == channels ? across : 1;
    return phases / (double)together * (run + vector * vectors_of(cpu, together * channels));
}

/* Staging and transforming one side of a box of these sizes. */
static double staging_cost(const cpu_team *cpu, const phasing *p, const staged_side *side,
                           const int64_t box[BOX_AXES])
{
    if (side->in_place)
        return 0;
    const side_axis *axes = side->axes;
    const int64_t across = slots_for(&axes[AXIS_W], box[AXIS_W]);
    const double slot_rows = (double)(box[AXIS_IMAGES] * slots_for(&axes[AXIS_D], box[AXIS_D]) *
                                      slots_for(&axes[AXIS_H], box[AXIS_H])),
                 stretches = (double)ceil_div(across, side->row_slots),
                 rows = slot_rows * (double)(axes[AXIS_D].span * axes[AXIS_H].span),
                 step = (double)p->axes[AXIS_W].step,
                 pixels = (double)across * step + stretches * ((double)axes[AXIS_W].span - step),
                 calls = (double)(axes[AXIS_D].phases * axes[AXIS_H].phases *
                                  (side->by_plane   ? side->channels
                                   : side->unstaged ? axes[AXIS_W].phases
                                                    : 1)),
                 vectors = vectors_of(cpu, side->slot[AXIS_H]) * (double)p->axes[AXIS_W].points;
    /* A transposition takes whole squares. */
    const double lanes = (double)cpu->kernels->lanes, stride = (double)axes[AXIS_W].stride,
                 copied =
                     side->tensor.channel > 1 && !side->by_plane
                         ? stretches * ceil(pixels * stride / stretches / lanes) * lanes / stride
                         : pixels;
    return rows * (copied * copy_cost(cpu, side, side == &p->source) +
                   stretches * price(cpu, PRICE_STAGED_ROW) * (1 + 0.5 * calls) +
                   vectors * pass_price(cpu, p, AXIS_W)) +
           slot_rows * vectors * (double)p->axes[AXIS_H].points *
               ((double)axes[AXIS_D].span * pass_price(cpu, p, AXIS_H) +
                (double)p->axes[AXIS_D].points * pass_price(cpu, p, AXIS_D)) +
           stretches * (double)box[AXIS_IMAGES] * 2 * price(cpu, PRICE_STAGED_ROW);
}

/* The products of one batch of so many tiles. */
static double product_cost(const conv_plan *plan, const phasing *p, double tiles)
{
    const cpu_team *cpu = &plan->cpu;
    const double sums = (double)(p->branches * p->points),
                 terms = (double)count_terms(plan, p) / sums,
                 sources = (double)p->source.channels / (double)p->chunks,
                 calls = sums * (double)p->chunks * vectors_of(cpu, branch_results(p)) /
                         vectors_of(cpu, p->panel);
    if (p->dots)
        return calls *
               cost_listed_dots(cpu, tiles, p->panel, terms * vectors_of(cpu, p->width), terms);
    if (plan->task.pass != PLEAT_GRAD_WEIGHT)
        return calls * cost_listed(cpu, tiles, p->panel, terms * sources,
                                   p->term_channels > 1 || sources == 1 ? 0 : terms);
    const bool even = p->source.axes[AXIS_W].halo == 0 && p->source.axes[AXIS_H].halo == 0;
    return calls *
           (cost_listed(cpu, terms * sources, p->panel, tiles,
                        even ? 1 : tiles / (double)p->batch[AXIS_W]) +
            terms * sources * price(cpu, PRICE_LISTED_ROW) * (1 + vectors_of(cpu, p->panel)));
}

/* Making all the matrices from the filters, or the other way round. */
static double filter_cost(const conv_plan *plan, const phasing *p)
{
    const cpu_team *cpu = &plan->cpu;
    const double matrices = (double)packed_matrix_floats(p),
                 taps =
                     matrices / (double)p->matrices * (double)geometry_taps(&plan->task.geometry),
                 pass = p->is_fft ? pass_price(cpu, p, AXIS_W) + pass_price(cpu, p, AXIS_H) +
                                        pass_price(cpu, p, AXIS_D)
                                  : 0;
    return cost_gathering(plan, taps) +
           (pass + price(cpu, PRICE_MATRIX)) * matrices / (double)cpu->kernels->lanes;
}

/* A visit to x and y. In NCHW, each piece of a plane that is staged starts with lines that nothing
 * has asked for. */
static double tensor_cost(const conv_plan *plan, const phasing *p)
{
    enum { LATE_FLOATS = 6 * LINE };
    const staged_side *wider = p->source.channels > p->result.channels ? &p->source : &p->result;
    const side_axis *across = &wider->axes[AXIS_W], *down = &wider->axes[AXIS_H];
    const int64_t *box = wider == &p->source ? p->block : p->batch,
                  row = box[AXIS_W] * p->axes[AXIS_W].step * across->stride * across->advance,
                  rows = row < across->extent
                             ? 1
                             : box[AXIS_H] * p->axes[AXIS_H].step * down->stride * down->advance;
    const double late =
        wider->tensor.channel > 1 ? LATE_FLOATS / (double)max64(row * rows, LATE_FLOATS / 2) : 0;
    return (1 + late) * cost_tensors(plan, PRICE_UNSTAGED);
}

/* Each panel reads the sources, and each chunk the results. */
static double rereading_cost(const cpu_team *cpu, const phasing *p, working_set block)
{
    return cost_traffic(cpu, PRICE_STAGED_AGAIN,
                        (double)(p->source.floats * p->panels + p->result.floats * p->chunks),
                        block);
}

static double swept_cycles(const conv_plan *plan, const phasing *p, double staging, double products)
{
    const cpu_team *cpu = &plan->cpu;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const double staged = (double)(p->source.floats + p->result.floats),
                 blocks = (double)phases_blocks(p, plan->task.geometry.n);
    const working_set block = shared_set(staged);
    const double adding =
        gradient ? (blocks - 1) * cost_copy(cpu, (double)geometry_w_size(&plan->task.geometry)) : 0;
    staging += cost_traffic(cpu, PRICE_STAGED, staged, block) + tensor_cost(plan, p) / blocks;
    products += filter_cost(plan, p) +
                rereading_cost(
                    cpu, p, shared_set(staged + (double)(p->branch_matrices * p->matrix_floats)));
    return blocks * (2 * cost_shared(cpu, staging / 2, (int64_t)8 * cpu->threads) +
                     cost_shared(cpu, products, gradient ? p->panels * p->chunks : p->panels)) +
           adding / cpu->threads;
}

static double fused_cycles(const conv_plan *plan, const phasing *p, double staging, double products)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const int64_t blocks = phases_blocks(p, g->n);
    const double staged = (double)(p->source.floats + p->result.floats),
                 matrices = (double)packed_matrix_floats(p);
    working_set all = private_set(cpu, staged + matrices);
    all.all = gradient ? all.all : private_set(cpu, staged).all + matrices;
    const double traffic = cost_traffic(cpu, PRICE_STAGED, staged, private_set(cpu, 1.5 * staged)) +
                           rereading_cost(cpu, p, all) +
                           (gradient ? 2 : 1) * cost_traffic(cpu, PRICE_MATRICES, matrices, all);
    for (int axis = 0; gradient && !p->is_fft && axis < SPATIAL_AXES; axis++)
        staging += p->axes[axis].transform ? cost_vectors(cpu, PRICE_AXIS_PAIRED, staged) : 0;
    const double work = (double)blocks * (staging + products + traffic) + tensor_cost(plan, p),
                 filters = filter_cost(plan, p) + cost_traffic(cpu, PRICE_STAGED, matrices, all);
    if (gradient) {
        const int64_t shares = phases_partials(plan, p, g->n),
                      rounds = shares * ceil_div(blocks, shares * blocks_summed_together(p));
        const double uneven = (double)(ceil_div(blocks, shares) * shares) / (double)blocks;
        return cost_shared(cpu, work * (shares > cpu->threads ? 1 : uneven), blocks) +
               cost_shared(cpu,
                           (double)rounds * (filters + cost_copy(cpu, (double)geometry_w_size(g))),
                           shares);
    }
    const double packing = cost_shared(cpu, filters, p->panels * p->chunks) +
                           cost_crossing(cpu, PRICE_SHARED_LINE, matrices) / cpu->threads;
    return cost_shared(cpu, work, blocks) + (plan->task.packed_once ? 0 : packing);
}

double phases_cycles(const conv_plan *plan, const phasing *p)
{
    const cpu_team *cpu = &plan->cpu;
    const double tiles =
                     (double)box_tiles(p->tiles) / (double)phases_blocks(p, plan->task.geometry.n),
                 fill = tiles / (double)box_tiles(p->block),
                 batches = (double)box_tiles(p->block) / (double)box_tiles(p->batch),
                 staging = fill * (staging_cost(cpu, p, &p->source, p->block) +
                                   batches * staging_cost(cpu, p, &p->result, p->batch)) +
                           batches * price(cpu, PRICE_SPAN),
                 products = batches * product_cost(plan, p, tiles / batches);
    return (p->swept ? swept_cycles : fused_cycles)(plan, p, staging, products);
}
