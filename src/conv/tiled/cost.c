/* The cost model of Winograd and FFT convolution. */
#include "conv/cost.h"

#include <math.h>

#include "conv/tiled/tiled.h"

/* Traffic costs this much more where it is not fetched ahead. */
#define UNFETCHED 1.5

/* The multiply-adds on each line of filters that hide the wait for the next. */
#define HIDING_MULTIPLIES 32

/* One transform of some channels, between the points and `rows` rows of pixels. `whole` is the
 * share of such transforms that have every pixel. */
static double transform_cost(const cpu_team *cpu, const tile_transform *transform, double channels,
                             double rows, double whole)
{
    const double size = transform->size, lines = ceil(channels / LINE),
                 vectors = size * (size + rows) * ceil(channels / (double)cpu->kernels->lanes);
    if (transform->taps) {
        const double partial = 1 - whole * floor(channels / LINE) / lines;
        return price(cpu, PRICE_TRANSFORM) +
               vectors *
                   (price(cpu, PRICE_WINOGRAD) + price(cpu, PRICE_WINOGRAD_PARTIAL) * partial);
    }
    return price(cpu, PRICE_TRANSFORM) + price(cpu, PRICE_FFT_PASS) * lines * (size + rows) +
           vectors * (price(cpu, PRICE_FFT) + price(cpu, PRICE_FFT_SIZE) * size +
                      price(cpu, PRICE_FFT_RADIX_7) * (transform->size % 7 == 0));
}

/* The share of an axis's tiles whose `size` positions, from `pad` before their step, are pixels. */
static double share_inside(const tile_axis *axis, int64_t size, int64_t pad, int64_t pixels)
{
    const int64_t count = ceil_div(axis->count, axis->dilation), before = pad / axis->dilation,
                  end = min64(floor_div(pixels / axis->dilation + before - size, axis->step) + 1,
                              count);
    return (double)max64(end - ceil_div(max64(before, 0), axis->step), 0) / (double)count;
}

/* The transform of one tile of the source or of the result, with a window's channels in `parts`. */
static double side_cost(const cpu_team *cpu, const tiling *t, bool source, int64_t parts)
{
    const tensor_side side = source ? t->source : t->result;
    const int64_t height = source ? t->transform->size : t->down.step,
                  width = source ? t->transform->size : t->across.step,
                  channels = t->window_groups * (source ? t->sources : t->results),
                  shared_rows =
                      max64(t->down.count - t->down.dilation, 0) * (height - t->down.step);
    const double rows =
                     fmin((double)height, (double)(side.h + shared_rows) / (double)t->down.count),
                 whole = share_inside(&t->down, height, source * t->down.pad, side.h) *
                         share_inside(&t->across, width, source * t->across.pad, side.w);
    return (double)parts *
           transform_cost(cpu, t->transform, (double)ceil_div(channels, parts), rows, whole);
}

/* All that is done to one tile of one window, apart from the products. */
static double tile_cost(const conv_plan *plan, const tiling *t, int64_t source_parts,
                        int64_t result_parts)
{
    const int64_t paired =
        !multiplies_bf16(plan) ? 0 : t->sources + (t->tile_fold > 1 ? t->results : 0);
    return side_cost(&plan->cpu, t, true, source_parts) +
           side_cost(&plan->cpu, t, false, result_parts) +
           cost_pairing(&plan->cpu, (double)(t->transform->points * paired));
}

/* Transforming all the filters, or their gradient, with the points in cache. */
static double packing_cost(const conv_plan *plan, const tiling *t)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const double pieces = (double)(t->windows * filter_pieces(t)),
                 filters = (double)(t->windows * (t->depthwise ? 1 : t->window_groups)) *
                           (double)(t->sources * t->panels * t->width);
    return pieces * transform_cost(cpu, t->transform, filters / pieces, (double)g->rows.taps, 1) +
           (t->channel_fold > 1 ? cost_pairing(cpu, filters * t->transform->points) : 0) +
           cost_gathering(plan, filters * (double)geometry_taps(g));
}

/* The products at one point, for one block of one window. */
static double point_cost(const conv_plan *plan, const tiling *t, double block)
{
    const double call = has_small_products(t) ? 0 : price(&plan->cpu, PRICE_CALL),
                 groups = t->depthwise ? 1 : (double)t->window_groups, sources = (double)t->sources;
    const int64_t cols = t->depthwise ? t->window_groups : t->results;
    if (!is_grad_weight(&plan->task))
        return groups * (double)t->chunks *
               (cost_product(plan, block, cols, sources / (double)t->chunks, 0) + call);
    const double runs =
        ceil(block / (double)(t->tile_fold * min64(t->transform->longest_sum, 128)));
    return groups * runs *
           (cost_product(plan, sources, cols, block / runs, 0) + call * (double)t->panels);
}

/* The filters' points, or their gradient's, pass by a block of tiles. They are fetched during the
 * products, for which few tiles leave too little time. */
static double passing_cost(const conv_plan *plan, double floats, double block, working_set set)
{
    const cpu_team *cpu = &plan->cpu;
    const double multiplies = block * LINE / (double)cpu->kernels->lanes; /* for each line */
    return cost_traffic(cpu, is_grad_weight(&plan->task) ? PRICE_SUMMED : PRICE_FETCHED, floats,
                        set) +
           cost_traffic(cpu, PRICE_AWAITED, floats * fmax(1 - multiplies / HIDING_MULTIPLIES, 0),
                        set);
}

/* Winograd's transforms ask for each line in good time. An FFT has too many points for that. */
static double points_traffic(const cpu_team *cpu, const tiling *t, double floats, working_set set)
{
    return (t->transform->taps ? 1 : UNFETCHED) * cost_traffic(cpu, PRICE_POINT, floats, set);
}

static double swept_cycles(const conv_plan *plan, const tiling *t)
{
    const cpu_team *cpu = &plan->cpu;
    const int64_t slab = min64(t->slab_panels * t->width, t->results),
                  slabs = ceil_div(t->results, slab);
    const double points = t->transform->points, block = (double)t->block,
                 chunks = (double)t->chunks, chunk = (double)t->sources / chunks;
    const double filters = (double)window_filter_floats(t),
                 sources = points * (double)t->source_point,
                 results = points * (double)t->result_point;
    const working_set held = private_set(cpu, sources + results + filters),
                      all = shared_set(sources * chunks + held.all);

    /* One slab meets one chunk. */
    const double product =
        (is_grad_weight(&plan->task) ? cost_product(plan, chunk, slab, block, 0)
                                     : cost_product(plan, block, slab, chunk, 0)) *
        (double)t->results / (double)(slab * slabs);
    const double visit =
        points * (product + price(cpu, PRICE_CALL)) + points_traffic(cpu, t, filters, held) +
        cost_traffic(cpu, is_grad_weight(&plan->task) ? PRICE_FETCHED : PRICE_SUMMED, results,
                     held) +
        cost_traffic(cpu, PRICE_FETCHED, sources, all) +
        cost_crossing(cpu, PRICE_SHARED_LINE, sources);
    const double work = block * tile_cost(plan, t, t->chunks, slabs) + packing_cost(plan, t) +
                        (double)slabs * chunks * visit +
                        points_traffic(cpu, t, sources * chunks, all) +
                        points_traffic(cpu, t, results * (double)slabs, held) +
                        UNFETCHED * cost_tensors(plan, PRICE_SCATTERED);
    return cost_shared(cpu, work, slabs) + cost_shared(cpu, 0, t->chunks);
}

/* What lies between two visits to a block's points, if `filters` floats of those count too. */
static working_set block_set(const conv_plan *plan, const tiling *t, double filters)
{
    const double pixels = (double)(t->block * t->down.step * t->across.step) *
                          (double)(t->window_groups * (t->sources + t->results)),
                 floats = (double)block_floats(t) + pixels;
    if (t->staged)
        return (working_set){(floats + filters) / plan->cpu.threads, floats + filters};
    if (is_grad_weight(&plan->task))
        return private_set(&plan->cpu, floats + filters);
    return (working_set){floats + filters, private_set(&plan->cpu, floats).all + filters};
}

/* One block of one window, through all the stages. */
static double block_cost(const conv_plan *plan, const tiling *t, double block)
{
    const cpu_team *cpu = &plan->cpu;
    const double held = (double)block_floats(t), filters = (double)window_filter_floats(t);
    /* Filters pass by just once, and so push out less than their size. */
    const working_set near = {block_set(plan, t, filters / 2).own, block_set(plan, t, 0).all};
    const double cost = block * tile_cost(plan, t, 1, 1) +
                        t->transform->points * point_cost(plan, t, block) + price(cpu, PRICE_SPAN) +
                        points_traffic(cpu, t, held, near) +
                        passing_cost(plan, filters, block, block_set(plan, t, filters));
    if (!t->staged)
        return cost;
    /* Each stage deals the block out anew. */
    const double spilled = held * cache_misses(cpu, 1, near.own);
    return cost + cost_crossing(cpu, PRICE_SHARED_LINE, spilled) +
           cost_crossing(cpu, PRICE_HANDED_LINE,
                         held - spilled + is_grad_weight(&plan->task) * filters);
}

/* The time that the filters take, beyond passing by the blocks from where the last one left them.
 */
static double filter_cycles(const conv_plan *plan, const tiling *t, double block, int64_t blocks)
{
    const cpu_team *cpu = &plan->cpu;
    const double window = (double)window_filter_floats(t), filters = window * (double)t->windows;
    const working_set set = block_set(plan, t, window);
    if (is_grad_weight(&plan->task)) {
        const int64_t slots = gradient_slots(plan, t);
        const double each = packing_cost(plan, t) + points_traffic(cpu, t, filters, set),
                     partials = (double)(slots * geometry_w_size(&plan->task.geometry));
        return cost_shared(cpu, each * (double)slots,
                           t->staged ? cpu->threads : slots * t->windows) +
               (slots > 1 ? cost_shared(cpu, cost_copy(cpu, partials), cpu->threads) : 0);
    }
    /* Each thread reads all of them, unless the threads have points or windows of their own. */
    const double sharers = (double)(t->staged ? cpu->threads : min64(t->windows, cpu->threads));
    if (plan->task.packed_once) {
        const working_set cold = shared_set(filter_set(filters).all + set.all);
        return (passing_cost(plan, filters, block, cold) -
                passing_cost(plan, filters, block, set)) /
               sharers;
    }
    return cost_shared(cpu, packing_cost(plan, t), t->windows * filter_pieces(t)) +
           cost_crossing(cpu, PRICE_SHARED_LINE, filters) / sharers;
}

double tiled_cycles(const conv_plan *plan, const tiling *t)
{
    if (t->swept)
        return swept_cycles(plan, t);
    const cpu_team *cpu = &plan->cpu;
    const int64_t tiles = plan->task.geometry.n * t->image_tiles,
                  blocks = ceil_div(tiles, t->block);
    const double block = (double)tiles / (double)blocks, count = (double)(blocks * t->windows);
    const bool fetches_pixels = !t->staged && !outgrows_l2(t) && t->windows == 1;
    const double work = count * block_cost(plan, t, block) +
                        (fetches_pixels ? 1 : UNFETCHED) * cost_tensors(plan, PRICE_SCATTERED),
                 filters = filter_cycles(plan, t, block, blocks);
    /* A correlation's results are written and read back out of every core's own cache. */
    if (t->staged)
        return (is_grad_weight(&plan->task) ? 1 : 1.12) * work / cpu->threads +
               3 * count * cost_shared(cpu, 0, cpu->threads) + filters;
    return cost_shared(cpu, work,
                       t->windows *
                           (is_grad_weight(&plan->task) ? gradient_slots(plan, t) : blocks)) +
           filters;
}
