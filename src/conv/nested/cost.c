/* The cost model of nested transforms. */
#include "conv/cost.h"

#include <math.h>

#include "conv/nested/nested.h"

/* The multiply-adds on each line of filters that hide the wait for the next. */
#define HIDING_MULTIPLIES 48

/* One transform along an axis, of one float. Winograd's arithmetic grows with its size. */
static double axis_cost(const nesting *n, int axis)
{
    const cpu_team *cpu = &n->plan->cpu;
    const axis_transform *t = n->of_floats[axis];
    const double points = (double)max64(t->points, n->axes[axis].size);
    if (t->size && !t->taps)
        return cost_vectors(cpu, axis == AXIS_W ? PRICE_FFT_ACROSS : PRICE_FFT_DOWN, points);
    return t->size ? cost_vectors(cpu, PRICE_AXIS_POINT, points) +
                         cost_vectors(cpu, PRICE_AXIS_SIZE, points * points) +
                         cost_vectors(cpu, PRICE_AXIS_PAIRED, n->gradient ? points : 0)
                   : cost_vectors(cpu, PRICE_AXIS_PLAIN, points);
}

/* Both outer axes, for one float of a column that has so many planes of pixels. */
static double outer_cost(const nesting *n, int64_t planes)
{
    const double deep = (double)n->axes[AXIS_D].size, down = (double)n->axes[AXIS_H].size;
    return (down > 1 || deep == 1 ? (double)planes * axis_cost(n, AXIS_H) : 0) +
           (deep > 1 ? down * axis_cost(n, AXIS_D) : 0);
}

/* What is touched between two visits to a strip, to the points of a row, and to a cell. */
typedef struct {
    working_set strips, row, cells;
} working_sets;

static working_sets sets_of(const nesting *n)
{
    const cpu_team *cpu = &n->plan->cpu;
    const double tiles = (double)(n->block * n->strip_tiles), points = (double)n->row_points,
                 cell = (double)(n->fold * n->cell), filters = (double)filter_floats(n);
    const double row =
        points * tiles *
            (double)(n->chunk + (n->chunks > 1 ? (1 + does_both(n)) * n->result.part : n->width)) +
        (n->choice.whole_filters ? 0 : points * (double)n->matrix);
    const double held = (double)(n->folded_points * n->results_per_point),
                 strips = (double)(n->at.filters - n->at.sources),
                 own = row + held + strips + (is_swept(n) || n->gradient ? filters : 0),
                 shared = is_swept(n)     ? (double)(n->points * n->source.point)
                          : n->correlates ? filters
                                          : 0;
    /* Beside their sums, filters are fetched so far ahead that they hardly count in L2. */
    const working_set all = {own + (does_both(n) ? 0 : shared), private_set(cpu, own).all + shared};
    const double section = row + held + filters + shared / (double)n->chunks;
    return (working_sets){all, private_set(cpu, row + cell),
                          n->choice.sectioned ? private_set(cpu, section) : all};
}

/* One strip of a tensor through the outer transform, for some parts of its channels. */
static double strip_cost(const nesting *n, const strip_layout *s, int64_t parts, working_set set)
{
    const cpu_team *cpu = &n->plan->cpu;
    const tile_axis *deep = &n->axes[AXIS_D], *down = &n->axes[AXIS_H];
    const bool source = s == &n->source;
    const int64_t planes = min64(source ? deep->size : deep->step, s->side.d),
                  rows = min64(source ? down->size : down->step, s->side.h),
                  columns = min64(s->columns, s->side.w);
    const double channels = (double)(parts * s->part), floats = channels * (double)columns,
                 pixels = (double)(planes * rows);
    double cost =
        floats * outer_cost(n, planes) + price(cpu, PRICE_AXIS_STRIP) * (double)parts +
        cost_traffic(cpu, PRICE_STRIP_LINE, channels * (double)(s->columns * n->points), set) +
        cost_vectors(cpu, PRICE_AXIS_PIXEL, floats * pixels);
    const int64_t together = n->segments == 1 && down->dilation == 1 ? rows : 1;
    if (n->plan->task.layout == LAYOUT_NCHW)
        cost += cost_vectors(cpu, PRICE_AXIS_TURN,
                             pixels / (double)together * channels *
                                 (double)round_up(together * columns, cpu->kernels->lanes));
    return cost;
}

/* Between the taps of all the filters and their outer points. */
static double packing_cost(const nesting *n, working_set set)
{
    const cpu_team *cpu = &n->plan->cpu;
    const conv_geometry *g = &n->plan->task.geometry;
    const double pairs = (double)g->groups * (double)n->source.channels *
                         (double)(n->panels * n->width),
                 weights = (double)geometry_w_size(g),
                 along_row = n->choice.whole_filters
                                 ? (double)(g->planes.taps * g->rows.taps) * axis_cost(n, AXIS_W)
                                 : 0;
    return pairs * (along_row + (double)n->matrices * outer_cost(n, g->planes.taps)) +
           cost_traffic(cpu, PRICE_PIECE_LINE, pairs * (double)(n->points * n->matrices), set) +
           price(cpu, PRICE_AXIS_STRIP) * pairs / (double)(n->piece * n->width) +
           cost_vectors(cpu, PRICE_AXIS_GATHER, pairs * (double)geometry_taps(g)) +
           cost_traffic(cpu, PRICE_SWEPT, weights, filter_set(weights));
}

/* One product of a cell at one point; see point_products.h. */
static double product_cost(const nesting *n, double rows, double depth)
{
    const cpu_team *cpu = &n->plan->cpu;
    const kernel_table *kernels = cpu->kernels;
    const double lanes = (double)kernels->lanes, vectors = (double)n->width / lanes,
                 even = 2 * ceil(rows / 2), in_flight = 8,
                 tiles = ceil(even /
                              floor((double)(kernels->tile_rows * kernels->panel) /
                                    (double)clamp64(n->width, kernels->panel / 2, kernels->panel)));
    return depth * (price(cpu, PRICE_PANEL_MULTIPLY) * fmax(even * vectors, in_flight) +
                    price(cpu, PRICE_PANEL_LOAD) * (even + tiles * vectors)) +
           price(cpu, PRICE_PANEL_SUM) * even * vectors;
}

/* One slab of one block, at one outer point or complex pair of them: its results, or the sums of
 * its weight gradient. A run that does both counts the sources with the first. */
static double row_cost(const nesting *n, bool sums, double tiles, const working_sets *sets)
{
    const cpu_team *cpu = &n->plan->cpu;
    const double size = (double)n->row_points, chunks = (double)n->chunks,
                 panels = (double)n->slab_panels, sources = (double)n->source.channels / chunks,
                 cells = chunks * panels, width = (double)n->width,
                 own_chunks = sums && n->correlates ? 0 : chunks,
                 channels = own_chunks * (double)n->chunk + panels * width,
                 made = n->choice.whole_filters ? 0 : cells * sources * width,
                 filters = cells * sources * width * (double)(n->fold * n->matrices);
    const double calls = cells * (n->choice.whole_filters ? 1 : 2) +
                         (own_chunks + panels) * (double)n->axes[AXIS_W].dilation,
                 multiplies = tiles * size / (double)(n->fold * n->matrices) * LINE /
                              (double)cpu->kernels->lanes;
    const double revisited =
        size * tiles * ((cells - own_chunks) * sources + (cells - panels) * width);
    return cells * size *
               (sums ? product_cost(n, sources, tiles) : product_cost(n, tiles, sources)) +
           calls * price(cpu, PRICE_AXIS_CALL) + (tiles * channels + made) * axis_cost(n, AXIS_W) +
           cost_traffic(cpu, PRICE_ROW_LINE, size * (tiles * channels + made), sets->row) +
           cost_traffic(cpu, PRICE_ROW_AGAIN, revisited,
                        n->choice.sectioned ? sets->cells : sets->row) +
           cost_traffic(cpu, sums ? PRICE_CELL_SUM : PRICE_CELL_LINE, filters, sets->cells) +
           cost_traffic(cpu, PRICE_CELL_AWAITED,
                        filters * fmax(1 - multiplies / HIDING_MULTIPLIES, 0), sets->cells);
}

static double thin_cycles(const nesting *n)
{
    const cpu_team *cpu = &n->plan->cpu;
    const int64_t all = all_strips(n, n->plan->task.geometry.n), blocks = ceil_div(all, n->block),
                  runs = n->gradient ? nested_runs(n, blocks) : 0;
    const double strips = (double)all, tiles = strips * (double)n->strip_tiles,
                 points = (double)(n->points * n->axes[AXIS_W].size),
                 sources = (double)n->source.channels, filters = (double)filter_floats(n),
                 rows = (double)n->folded_points * axis_cost(n, AXIS_W),
                 whole_tile = rows + (double)n->axes[AXIS_W].size * axis_cost(n, AXIS_H);
    const double held = (double)(n->points * n->result.point) + points * (double)n->lanes +
                        (double)thin_slab_floats(n);
    const working_set set = private_set(cpu, held);
    const double staging = (double)(blocks * n->lanes) * whole_tile +
                           price(cpu, PRICE_SCALAR) * tiles * points * sources,
                 slab =
                     strips * strip_cost(n, &n->result, 1, set) + tiles * LINE * rows +
                     cost_vectors(cpu, PRICE_PANEL_MULTIPLY, 2 * tiles * LINE * points * sources),
                 fetching = cost_traffic(cpu, n->gradient ? PRICE_CELL_SUM : PRICE_CELL_LINE,
                                         (double)blocks * filters, shared_set(held + filters)),
                 packing = filters / points * whole_tile + cost_copy(cpu, filters);
    return cost_shared(cpu,
                       staging + (double)n->panels * slab + fetching + (double)runs * packing +
                           cost_tensors(n->plan, PRICE_PIXEL_LINE),
                       n->gradient ? runs : blocks) +
           (n->gradient || n->plan->task.packed_once ? 0 : cost_shared(cpu, packing, n->panels));
}

/* Before the blocks of a fused correlation. */
static double cycles_to_ready_filters(const nesting *n)
{
    const cpu_team *cpu = &n->plan->cpu;
    const double filters = (double)filter_floats(n);
    if (n->plan->task.packed_once)
        return cost_traffic(cpu, PRICE_FETCHED, filters, filter_set(filters));
    return cost_shared(cpu, packing_cost(n, shared_set(filters)),
                       n->chunks * n->panels * ceil_div(n->chunk, n->piece)) +
           cost_crossing(cpu, PRICE_AXIS_HANDED, filters);
}

double nested_cycles(const nesting *n)
{
    if (n->choice.thin)
        return thin_cycles(n);
    const conv_plan *plan = n->plan;
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const working_sets sets = sets_of(n);
    const int64_t blocks = ceil_div(all_strips(n, g->n), n->block), slabs = slab_count(n);
    const double strips = (double)all_strips(n, g->n) * (double)g->groups,
                 visits = (double)blocks * (double)g->groups,
                 tiles = strips * (double)n->strip_tiles / visits,
                 weights = (double)geometry_w_size(g), filters = (double)filter_floats(n);
    const double rows = (n->correlates ? row_cost(n, false, tiles, &sets) : 0) +
                        (n->gradient ? row_cost(n, true, tiles, &sets) : 0),
                 x_again = does_both(n) * (double)geometry_x_size(g) /
                           (double)(geometry_x_size(g) + geometry_y_size(g));
    const double sources = strips * strip_cost(n, &n->source, n->chunks, sets.strips),
                 rest = ((1 + does_both(n)) * strips * strip_cost(n, &n->result, 1, sets.strips) +
                         visits * (double)n->folded_points * rows) *
                            (double)n->panels / (double)n->slab_panels +
                        (1 + x_again) * cost_tensors(plan, PRICE_PIXEL_LINE);
    if (is_swept(n)) {
        const double shared =
            strips * (double)(n->points * n->chunks * n->chunk * n->source.columns);
        const double sweeping =
            rest + (double)blocks * (n->choice.stored ? 0 : packing_cost(n, sets.cells)) +
            cost_traffic(cpu, PRICE_STRIP_AGAIN, shared * (double)slabs, sets.strips) +
            cost_crossing(cpu, PRICE_AXIS_HANDED, shared) +
            (n->gradient ? cost_copy(cpu, weights) * (double)(blocks - 1) : 0);
        /* Stored filters arrive during the products, so the slower of the two counts most. */
        const double stored = n->choice.stored ? (double)slabs * filters : 0,
                     fetching = visits * cost_traffic(cpu, PRICE_SWEPT, stored, filter_set(stored));
        return visits * (cost_shared(cpu, sources / visits, n->block * n->chunks) +
                         cost_shared(cpu, hypot(sweeping, fetching) / visits, slabs));
    }
    const int64_t runs = nested_runs(n, blocks);
    const double packing = n->correlates ? cycles_to_ready_filters(n) : 0;
    if (!n->gradient)
        return cost_shared(cpu, sources + rest, g->groups * blocks) + packing;
    return cost_shared(cpu, sources + rest + (double)runs * packing_cost(n, sets.strips),
                       g->groups * runs) +
           (runs > 1 ? cost_shared(cpu, cost_copy(cpu, (double)runs * weights), cpu->threads) : 0) +
           packing;
}
