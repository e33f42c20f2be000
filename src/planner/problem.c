#include "planner/problem.h"

#include <math.h>

#include "conv/bounds.h"
#include "conv/direct/direct.h"

/* The largest share of the work when ranks take images, then planes and rows, and then filters. */
static conv_geometry share_of(conv_geometry g, int64_t ranks)
{
    const int64_t images = ceil_div(g.n, ranks);
    ranks /= ceil_div(g.n, images);
    g.n = images;
    for (int axis = AXIS_D; axis <= AXIS_H; axis++) {
        const int64_t outputs = ceil_div(g.axes[axis].out, ranks);
        ranks /= ceil_div(g.axes[axis].out, outputs);
        g.axes[axis].out = outputs;
    }
    const int64_t groups = ceil_div(g.groups, ranks);
    ranks /= ceil_div(g.groups, groups);
    g.c = g.c / g.groups * groups;
    g.k = ceil_div(g.k / g.groups, ranks) * groups;
    g.groups = groups;
    return g;
}

/* The kernels' own tile, or in a memory too small for that, the best of any shape. */
static void choose_tile(const cpu_team *cpu, const conv_task *task, int64_t words,
                        pleat_conv_traffic *t)
{
    enum { LEAST_KERNEL_WORDS = DIRECT_CACHE_FLOATS / 8 };
    static const tile_limits any = {1, 1, 1, 1 << 20, 1 << 20, false};
    tile_problem problem = direct_tile_problem(task, words);
    conv_tile tile;
    const bool suits_kernels =
        words >= LEAST_KERNEL_WORDS && direct_best_tile(task, cpu, words, &tile);
    problem.has_sets = problem.has_sets && suits_kernels;
    if (!suits_kernels && !tile_choose(&problem, &any, &tile))
        return;
    const patch_grid grid = tile_grid(&problem, &tile);
    t->tile_images = grid.images;
    t->tile_planes = grid.planes;
    t->tile_rows = grid.rows;
    t->tile_cols = grid.cols;
    t->tile_channels = tile.sources;
    t->tile_filters = tile.results;
    t->filters_stay =
        tile.order == FILTERS_STAY || tile.sources == task->geometry.c / task->geometry.groups;
    t->tile_is_run = suits_kernels && words == DIRECT_CACHE_FLOATS;
    t->tile_words = tile_traffic(&problem, &tile);
}

pleat_status count_traffic(const cpu_team *cpu, const conv_geometry *g, int64_t fast_memory,
                           int64_t ranks, const pleat_hardware *hardware, pleat_conv_traffic *t,
                           pleat_error *error)
{
    TRY(check_figure("the fast memory, in bytes,", (double)fast_memory, sizeof(float), 0x1p52,
                     error));
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        TRY(check_figure("a side of the filters", (double)g->axes[axis].taps, 1, (double)MIB,
                         error));
    const pleat_hardware h = hardware_completed(cpu, *hardware);
    const int64_t words = fast_memory ? fast_memory / (int64_t)sizeof(float) : DIRECT_CACHE_FLOATS;
    const conv_work work = conv_work_of(g);
    *t = (pleat_conv_traffic){.multiplies = work.multiplies,
                              .sequential = conv_bound(&work, (double)words, 1),
                              .per_rank = conv_bound(&work, (double)words, (double)ranks)};
    t->network_words = fmax(t->per_rank.footprint - t->per_rank.compulsory, 0);
    choose_tile(cpu, &(conv_task){.geometry = share_of(*g, ranks)}, words, t);
    t->compute_seconds =
        2 * work.multiplies / (double)ranks / h.flops / (h.efficiency > 0 ? h.efficiency : 1);
    t->memory_seconds = sizeof(float) * fmax(t->tile_words, t->per_rank.best) / h.memory_bandwidth;
    return PLEAT_OK;
}
