/* The cost model of nested transforms. */
#include "conv/cost.h"

#include <math.h>

#include "conv/nested/nested.h"

/* The multiply-adds on each line of filters that hide the wait for the next. */
#define HIDING_MULTIPLIES 32

/* One transform along an axis, of one float. Its arithmetic grows with the square of its size. */
static double axis_cost(const nesting *n, int axis)
{
    const double size = (double)n->axes[axis].size;
    return cost_vectors(&n->plan->cpu, PRICE_WINOGRAD,
                        size * (n->of_floats[axis]->size ? 0.2 + 0.04 * size : 0.5));
}

/* Both outer axes, for one float of a column that has so many planes of pixels. */
static double outer_cost(const nesting *n, int64_t planes)
{
    const double deep = (double)n->axes[AXIS_D].size, down = (double)n->axes[AXIS_H].size;
    return (down > 1 || deep == 1 ? (double)planes * axis_cost(n, AXIS_H) : 0) +
           (deep > 1 ? down * axis_cost(n, AXIS_D) : 0);
}

/* What a thread touches between two visits to its strips, and to the points of a row. */
typedef struct {
    working_set strips, row;
    double filters; /* floats of one section and one slab */
} working_sets;

static working_sets sets_of(const nesting *n)
{
    const cpu_team *cpu = &n->plan->cpu;
    const double filters = (double)filter_floats(n), own = (double)(n->at.end - n->at.sources),
                 row = (double)(n->at.sources - n->at.row_results),
                 shared = is_swept(n)   ? (double)(n->points * n->source.point)
                          : n->gradient ? 0
                                        : filters;
    return (working_sets){{row + own + shared / 2, private_set(cpu, row + own).all + shared},
                          private_set(cpu, row + (double)n->filter_point / (double)n->chunks),
                          filters};
}

/* One strip of a tensor through the outer transform, for some channels. */
static double strip_cost(const nesting *n, const strip_layout *s, int64_t parts, working_set set)
{
    const cpu_team *cpu = &n->plan->cpu;
    const tile_axis *deep = &n->axes[AXIS_D], *down = &n->axes[AXIS_H];
    const bool source = s == &n->source;
    const int64_t planes = min64(source ? deep->size : deep->step, s->side.d),
                  rows = min64(source ? down->size : down->step, s->side.h),
                  columns = min64(s->columns, s->side.w);
    const double floats = (double)(parts * s->part * columns);
    double cost = floats * outer_cost(n, planes) +
                  cost_traffic(cpu, PRICE_POINT, floats * (double)n->points, set) +
                  2 * price(cpu, PRICE_TRANSFORM) * (double)parts;
    if (n->plan->task.layout == LAYOUT_NCHW)
        cost += cost_vectors(cpu, PRICE_TRANSPOSE,
                             (double)(planes * rows * parts * s->part) *
                                 (double)round_up(columns, cpu->kernels->lanes));
    return cost;
}

/* Between the taps of all the filters and their outer points. */
static double packing_cost(const nesting *n, working_set set)
{
    const conv_geometry *g = &n->plan->task.geometry;
    const double pairs = (double)(g->groups * n->source.channels * n->panels * n->width),
                 along_row = n->choice.whole_filters
                                 ? (double)(g->planes.taps * g->rows.taps) * axis_cost(n, AXIS_W)
                                 : 0;
    return pairs * (along_row + (double)n->matrices * outer_cost(n, g->planes.taps)) +
           cost_traffic(&n->plan->cpu, PRICE_POINT, pairs * (double)(n->points * n->matrices),
                        set) +
           0.6 * cost_gathering(n->plan, pairs * (double)geometry_taps(g));
}

/* One slab of one block, at one outer point. */
static double row_cost(const nesting *n, double tiles, const working_sets *sets)
{
    const cpu_team *cpu = &n->plan->cpu;
    const double size = (double)n->axes[AXIS_W].size, chunks = (double)n->chunks,
                 panels = (double)n->slab_panels, sources = (double)n->source.channels / chunks,
                 cells = chunks * panels, width = (double)n->width,
                 channels = chunks * (double)n->chunk + panels * width,
                 made = n->choice.whole_filters ? 0 : cells * sources * width;
    const double product = n->gradient
                               ? cost_matmul(cpu, sources, n->width, tiles, 0)
                               : cost_matmul(cpu, 2 * ceil(tiles / 2), n->width, sources, 0);
    const double calls = cells * (n->choice.whole_filters ? 1 : 2) +
                         (chunks + panels) * (double)n->axes[AXIS_W].dilation;
    const double filters = cells * (double)n->cell,
                 multiplies =
                     tiles * size / (double)n->matrices * LINE / (double)cpu->kernels->lanes;
    return cells * size * 1.3 * product + calls * price(cpu, PRICE_CALL) +
           (tiles * channels + made) * axis_cost(n, AXIS_W) +
           cost_traffic(cpu, PRICE_POINT, size * (tiles * channels + made), sets->row) +
           cost_traffic(cpu, n->gradient ? PRICE_SUMMED : PRICE_FETCHED, filters, sets->strips) +
           cost_traffic(cpu, PRICE_AWAITED, filters * fmax(1 - multiplies / HIDING_MULTIPLIES, 0),
                        sets->strips);
}

double nested_cycles(const nesting *n)
{
    const conv_plan *plan = n->plan;
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const working_sets sets = sets_of(n);
    const int64_t blocks = ceil_div(all_strips(n, g->n), n->block),
                  slabs = ceil_div(n->panels, n->slab_panels);
    const double strips = (double)(all_strips(n, g->n) * g->groups),
                 tiles = (double)all_strips(n, g->n) * (double)n->strip_tiles / (double)blocks,
                 visits = (double)(blocks * g->groups), weights = (double)geometry_w_size(g);
    const double sources = strips * strip_cost(n, &n->source, n->chunks, sets.strips),
                 rest = (strips * strip_cost(n, &n->result, 1, sets.strips) +
                         visits * (double)n->points * row_cost(n, tiles, &sets)) *
                            (double)n->panels / (double)n->slab_panels +
                        cost_tensors(plan, PRICE_SWEPT);
    if (is_swept(n)) {
        const double shared =
                         strips * (double)(n->points * n->chunks * n->chunk * n->source.columns),
                     sections = private_set(cpu, sets.filters).all;
        const double sweeping =
            rest + (double)blocks * packing_cost(n, (working_set){sets.filters, sections}) +
            cost_traffic(cpu, PRICE_FETCHED, shared * (double)slabs, sets.strips) +
            cost_crossing(cpu, PRICE_SHARED_LINE, shared) / 2 +
            (n->gradient ? cost_copy(cpu, weights) * (double)(blocks - 1) : 0);
        return visits * (cost_shared(cpu, sources / visits, n->block * n->chunks) +
                         cost_shared(cpu, sweeping / visits, slabs));
    }
    const int64_t runs = nested_runs(n, blocks);
    const double packing = packing_cost(n, n->gradient ? sets.strips : shared_set(sets.filters));
    if (n->gradient)
        return cost_shared(cpu, sources + rest + (double)runs * packing, g->groups * runs) +
               (runs > 1 ? cost_shared(cpu, cost_copy(cpu, (double)runs * weights), cpu->threads)
                         : 0);
    return cost_shared(cpu, sources + rest, g->groups * blocks) +
           (plan->task.packed_once
                ? cost_traffic(cpu, PRICE_FETCHED, sets.filters, filter_set(sets.filters))
                : cost_shared(cpu, packing, n->chunks * n->panels * ceil_div(n->chunk, n->piece)) +
                      cost_crossing(cpu, PRICE_SHARED_LINE, sets.filters) / 2);
}
