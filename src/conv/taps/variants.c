/* The row `winograd-taps`: its tiles, its scratch and its cost. */
#include <math.h>

#include "conv/cost.h"
#include "conv/rounding.h"
#include "conv/taps/taps.h"

enum { WIDEST_SLAB = 64, THREAD_TASKS = 4, LEAST_POINTS = 6, LEAST_BLOCK = 4 };

static const axis_transform *transforms_of(const cpu_team *cpu)
{
    return axis_transforms_for(cpu->kernels, VALUES_FP32)->winograd;
}

tap_tiling tap_tiling_of(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t *knobs = plan->variant.knobs, threads = plan->cpu.threads;
    tap_tiling t = {.plan = plan,
                    .of_rows = transforms_of(&plan->cpu) + knobs[KNOB_DOWN],
                    .of_cols = transforms_of(&plan->cpu) + knobs[KNOB_ACROSS],
                    .sources = g->c / g->groups,
                    .results = g->k / g->groups,
                    .block = knobs[KNOB_TILES]};
    t.down = transformed_axis(&plan->task, AXIS_H, t.of_rows->size, false);
    t.across = transformed_axis(&plan->task, AXIS_W, t.of_cols->size, false);
    t.points = t.down.size * t.across.size;
    t.image_tiles = t.down.count * t.across.count;
    const int64_t parts = ceil_div(threads > 1 ? THREAD_TASKS * threads : 1,
                                   ceil_div(g->n * t.image_tiles, t.block) * g->groups);
    const int64_t lanes = plan->cpu.kernels->lanes,
                  widest = tap_products_for(plan->cpu.kernels)->widest;
    t.width = t.results > 4 * widest || round_up(t.results, lanes) % widest == 0 ? widest : lanes;
    t.chunk = min64(CHUNK_FILTERS / max64(t.width, LINE), t.sources);
    t.slab = round_up(even_block(t.results, clamp64(t.results / parts, LINE, WIDEST_SLAB)),
                      max64(t.width, LINE));
    t.group_slabs = ceil_div(t.results, t.slab);
    t.source_point = odd_lines(t.block * t.sources);
    t.result_point = odd_lines(t.block * t.slab);
    t.at.filters = LINE;
    t.at.half_way = t.at.filters + (int64_t)2 * FILTER_TAPS * t.chunk * t.width;
    t.at.results = t.at.half_way +
                   t.down.size * odd_lines((min64(t.block, t.across.count) * t.across.step + 2) *
                                           max64(t.slab, min64(t.sources, TRANSFORMED_TOGETHER)));
    t.at.sources = t.at.results + t.points * t.result_point;
    t.at.end = t.at.sources + t.points * t.source_point;
    return t;
}

static const char *declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->type != VALUES_FP32 || task->layout != LAYOUT_NHWC)
        return "it needs tensors of floats in NHWC";
    if (task->pass != PLEAT_FORWARD || !task->packed_once)
        return "it needs a forward pass whose filters are packed ahead of time";
    if (geometry_has_depth(g))
        return NEEDS_DEPTH_1;
    for (const conv_axis *a = g->axes + AXIS_H; a < g->axes + SPATIAL_AXES; a++)
        if (a->taps != FILTER_TAPS || a->stride > 1 || a->dilation > 1)
            return "it needs filters of 3x3, with a stride and a dilation of 1";
    return g->c / g->groups % LINE == 0 ? NULL : "it needs groups of a multiple of 16 channels";
}

/* The tiles along an axis, or 0 if a smaller transform needs no more. */
static int64_t tiles_along(const conv_axis *a, const axis_transform *transform)
{
    const int64_t step = transform->size - (FILTER_TAPS - 1), tiles = ceil_div(a->out, step);
    if (transform->taps != FILTER_TAPS || transform->size < LEAST_POINTS)
        return 0;
    return transform->size == LEAST_POINTS || ceil_div(a->out, step - 1) > tiles ? tiles : 0;
}

static void list_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    const conv_geometry *g = &task->geometry;
    const axis_transform *all = transforms_of(cpu);
    for (int down = PLAIN_SUM + 1; all[down].size > 0; down++) {
        for (int across = PLAIN_SUM + 1; all[across].size > 0; across++) {
            const int64_t tiles =
                g->n * tiles_along(&g->rows, &all[down]) * tiles_along(&g->cols, &all[across]);
            for (int64_t limit = MOST_TAP_TILES, before = 0; tiles > 0 && limit >= LEAST_BLOCK;
                 limit -= 2) {
                const int64_t block = even_block(tiles, limit);
                if (block != before)
                    variant_add(list, &conv_winograd_taps, (int64_t[KNOBS]){down, across, 0, block},
                                "f%dx%d-%d", all[down].size - 2, all[across].size - 2, (int)block);
                before = block;
            }
        }
    }
}

/* Of one block, for one source and one vector of filters. */
static double product_cost(const tap_tiling *t)
{
    enum { SUMS_IN_FLIGHT = 4 }; /* at each point of two */
    const cpu_team *cpu = &t->plan->cpu;
    const double points = (double)t->points,
                 evaluated = points + FILTER_TAPS * (double)t->down.size;
    return points * (double)t->block * price(cpu, PRICE_TAP_MULTIPLY) +
           evaluated * price(cpu, PRICE_TAP_POINT) +
           points * (double)max64(SUMS_IN_FLIGHT - 1 - t->block, 0) +
           points * ((double)t->block * price(cpu, PRICE_PANEL_SUM) + price(cpu, PRICE_TILE) / 2) /
               (double)t->chunk;
}

static double cycles_of(const tap_tiling *t)
{
    const cpu_team *cpu = &t->plan->cpu;
    const conv_geometry *g = &t->plan->task.geometry;
    const int64_t blocks = ceil_div(g->n * t->image_tiles, t->block), held = blocks * g->groups;
    const double vectors = (double)ceil_div(t->results, cpu->kernels->lanes),
                 points = (double)(t->points * t->block), sources = points * (double)t->sources,
                 /* Threads that share a block each transform it. */
        transforms = (double)(held % cpu->threads ? held + cpu->threads - 1 : held),
                 weights = (double)geometry_w_size(g);
    const double work =
        (double)held * vectors * (double)t->sources * product_cost(t) +
        cost_vectors(cpu, PRICE_TAP_TRANSFORM,
                     transforms * sources + (double)held * points * (double)t->results) +
        cost_traffic(cpu, PRICE_STRIP_AGAIN, (double)held * vectors * sources,
                     private_set(cpu, sources + 2 * points * (double)t->slab +
                                          fmin(weights, (double)cache_bytes(cpu, 1) / 16))) +
        cost_traffic(cpu, PRICE_FETCHED, (double)blocks * weights, shared_set(weights)) +
        cost_tensors(t->plan, PRICE_PIXEL_LINE);
    return cost_shared(cpu, work, held * t->group_slabs);
}

static conv_needs needs(const conv_plan *plan)
{
    const tap_tiling t = tap_tiling_of(plan);
    const conv_geometry *g = &plan->task.geometry;
    const transform_shape shape = {.points = {0, t.of_rows->size, t.of_cols->size},
                                   .depth = t.chunk + t.sources / t.chunk};
    return (conv_needs){.packed_floats = g->groups * group_tap_floats(&t),
                        .scratch_floats = plan->cpu.threads * t.at.end,
                        .cycles = cycles_of(&t),
                        .multiplies = (double)(g->n * t.image_tiles * t.points) *
                                      (double)t.sources * (double)g->k,
                        .rounding = {.step = {1, t.down.step, t.across.step},
                                     .spacing = {1, 1, 1},
                                     .error = transform_error(plan, shape),
                                     .magnification = transform_magnification(shape),
                                     .grows_outward = true},
                        .ends_results = true};
}

const conv_algorithm conv_winograd_taps = {"winograd-taps", declines,  list_variants,
                                           needs,           taps_pack, taps_run};
