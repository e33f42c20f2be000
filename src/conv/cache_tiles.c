#include "conv/cache_tiles.h"

#include <math.h>

/* Sets fill unevenly, and the next patch arrives before the last has gone. */
#define USABLE_SHARE 0.9

/* Each patch takes its filters from the cache to the registers again. That costs this much of a
 * miss, which decides for large patches where the traffic is alike. */
#define REREAD_WEIGHT (1.0 / 64)

/* A store drains while the work goes on, and so costs less than a load. */
#define STORE_WEIGHT 0.25

typedef struct {
    int64_t sources, results; /* of a group */
} group_size;

static group_size group_of(const tile_problem *p)
{
    const conv_geometry *g = p->geometry;
    return (group_size){(p->transposed ? g->k : g->c) / g->groups,
                        (p->transposed ? g->c : g->k) / g->groups};
}

patch_grid tile_grid(const tile_problem *p, const conv_tile *tile)
{
    const conv_geometry *g = p->geometry;
    return patch_grid_of(g->n, p->transposed ? geometry_x_shape(g) : geometry_y_shape(g),
                         tile->pixels);
}

/* The most sources that `results` neighbours read along an axis. */
static int64_t axis_sources(const conv_axis *a, bool transposed, int64_t results)
{
    if (transposed)
        return min64(ceil_div(results + axis_reach(a) - 1, a->stride), a->out);
    return min64((results - 1) * min64(a->stride, axis_reach(a)) + axis_reach(a), a->in);
}

/* The same for a whole axis that is cut into blocks, each of which loads its own halo. */
static double axis_loads(const conv_axis *a, bool transposed, int64_t results, int64_t block)
{
    const int64_t whole = axis_sources(a, transposed, results);
    const int64_t halo =
        transposed ? ceil_div(axis_reach(a) - 1, a->stride) : max64(axis_reach(a) - a->stride, 0);
    return (double)(whole + (ceil_div(results, block) - 1) * min64(halo, whole));
}

static double slice_words(const tile_problem *p, int64_t used, int64_t channels)
{
    return (double)(p->has_sets ? channels : used);
}

static double footprint_on(const tile_problem *p, const patch_grid *grid, int64_t sources,
                           int64_t results)
{
    const conv_geometry *g = p->geometry;
    const group_size group = group_of(p);
    double source_pixels = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        source_pixels *= (double)axis_sources(&g->axes[axis], p->transposed, grid->size[axis]);
    const double image = source_pixels * slice_words(p, sources * ceil_div(results, group.results),
                                                     group.sources * g->groups) +
                         (double)(grid->planes * grid->rows * grid->cols) *
                             slice_words(p, results, group.results * g->groups);
    return ((double)grid->images * image + (double)(geometry_taps(g) * sources * results)) /
           (p->has_sets ? USABLE_SHARE : 1);
}

double tile_footprint(const tile_problem *p, const conv_tile *tile)
{
    const patch_grid grid = tile_grid(p, tile);
    return footprint_on(p, &grid, tile->sources, tile->results);
}

static double weighted_traffic(const tile_problem *p, const conv_tile *tile, double store_weight)
{
    const conv_geometry *g = p->geometry;
    const group_size group = group_of(p);
    const patch_grid grid = tile_grid(p, tile);
    const int64_t between_patches = tile->order == FILTERS_STAY ? tile->sources : group.sources;
    const bool kept = footprint_on(p, &grid, between_patches, tile->results) <= (double)p->words;
    /* What one patch shares with the next is then kept too; see patch_at for their order. */
    const int next = patches_along(&grid, AXIS_D) > 1   ? AXIS_D
                     : patches_along(&grid, AXIS_W) > 1 ? -1
                                                        : AXIS_H;
    double source = (double)(g->n * g->groups * group.sources);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        source *= axis_loads(&g->axes[axis], p->transposed, grid.whole.size[axis],
                             kept && axis == next ? grid.whole.size[axis] : grid.size[axis]);
    const double result = (double)(g->n * shape_values(grid.whole));
    const double visits = (double)ceil_div(group.sources, between_patches);
    return (double)geometry_w_size(g) * (kept ? 1 : (double)patch_count(&grid, g->n)) +
           source * (double)ceil_div(group.results, tile->results) +
           result * (visits - 1 + store_weight * visits);
}

double tile_traffic(const tile_problem *p, const conv_tile *tile)
{
    return weighted_traffic(p, tile, 1);
}

/* The size that cuts `total` into as many blocks as `limit` does, but evenly. */
static int64_t even_multiple(int64_t total, int64_t limit, int64_t step)
{
    return min64(round_up(even_block(total, limit), step), total);
}

/* Gives the tile as many results as fit; false if not even one step does. */
static bool widen(const tile_problem *p, int64_t step, conv_tile *tile)
{
    const patch_grid grid = tile_grid(p, tile);
    const int64_t group = group_of(p).results;
    const bool whole_groups = footprint_on(p, &grid, tile->sources, group) <= (double)p->words;
    const int64_t unit = whole_groups ? group : step,
                  total = whole_groups ? group * p->geometry->groups : group;
    int64_t fits = 0, fails = total / unit + 1;
    while (fails - fits > 1) {
        const int64_t middle = (fits + fails) / 2;
        const bool room = footprint_on(p, &grid, tile->sources, middle * unit) <= (double)p->words;
        *(room ? &fits : &fails) = middle;
    }
    tile->results = even_multiple(total, fits * unit, unit);
    return fits > 0;
}

bool tile_choose(const tile_problem *p, const tile_limits *limits, conv_tile *tile)
{
    const conv_geometry *g = p->geometry;
    const group_size group = group_of(p);
    const int64_t step = limits->source_step;
    *tile =
        (conv_tile){limits->most_pixels, even_multiple(group.sources, limits->most_sources, step),
                    group.results * g->groups, RESULTS_STAY};
    double least = INFINITY;
    int64_t last_patches = 0;
    for (int64_t pixels = limits->most_pixels; pixels >= limits->least_pixels;
         pixels -= max64(pixels / 4, 1)) {
        const patch_grid grid = tile_grid(p, &(conv_tile){.pixels = pixels});
        const int64_t patches = patch_count(&grid, g->n);
        for (int64_t most = limits->most_sources; most > 0 && patches != last_patches;) {
            conv_tile t = {grid_pixels(&grid), even_multiple(group.sources, most, step), 0,
                           RESULTS_STAY};
            const bool fits = widen(p, limits->result_step, &t);
            const bool has_choice = t.sources < group.sources && !limits->results_stay;
            for (int order = RESULTS_STAY; fits && order <= has_choice; order++) {
                t.order = (tile_order)order;
                const double cost = weighted_traffic(p, &t, STORE_WEIGHT) +
                                    REREAD_WEIGHT * (double)geometry_w_size(g) * (double)patches;
                *tile = cost < least ? t : *tile;
                least = fmin(cost, least);
            }
            /* With room for everything, smaller blocks cannot do better. */
            most = fits && t.results >= group.results ? 0 : t.sources * 3 / 4 / step * step;
        }
        last_patches = patches;
    }
    return least < INFINITY;
}
