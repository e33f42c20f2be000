#include "conv/cost.h"

#include <math.h>

#include "conv/algorithm.h"

/* The multiply-adds that must be in flight to hide their latency. */
#define SUMS_IN_FLIGHT 8

typedef struct {
    double rows, depth, loops;
    double per_multiply;
    bool columnwise;
} product;

/* Covering all the rows with register tiles that are `vectors` wide. */
static double cost_column(const cpu_team *cpu, const product *p, int64_t vectors, bool ragged)
{
    const kernel_table *kernels = cpu->kernels;
    const bool tall = 2 * vectors * kernels->lanes <= kernels->panel && !p->columnwise;
    const double tiles = ceil(p->rows / (double)(kernels->tile_rows * (tall ? 2 : 1))),
                 sums = p->rows * (double)vectors, loads = p->rows + tiles * (double)vectors;
    const double turns = fmax(fmax(loads, SUMS_IN_FLIGHT * tiles), sums);
    const double step = p->per_multiply * sums + price(cpu, PRICE_STALL) * (turns - sums) +
                        price(cpu, PRICE_STEP) * tiles;
    return step * p->depth + tiles * (price(cpu, PRICE_TILE) + price(cpu, PRICE_LOOP) * p->loops) +
           (ragged ? price(cpu, PRICE_RAGGED_SUM) * p->rows : 0);
}

static double cost_columns(const cpu_team *cpu, const product *p, int64_t cols)
{
    const int64_t lanes = cpu->kernels->lanes, panel = cpu->kernels->panel, panels = cols / panel,
                  rest = cols % panel / lanes;
    double cost = 0;
    if (panels > 0)
        cost += (double)panels * cost_column(cpu, p, panel / lanes, false);
    if (rest > 0)
        cost += cost_column(cpu, p, rest, false);
    if (cols % lanes > 0)
        cost += cost_column(cpu, p, 1, true);
    return cost;
}

double cost_matmul(const cpu_team *cpu, double rows, int64_t cols, double depth, double loops)
{
    return cost_columns(cpu, &(product){rows, depth, loops, price(cpu, PRICE_MULTIPLY), false},
                        cols);
}

double cost_product(const conv_plan *plan, double rows, int64_t cols, double depth, double loops)
{
    const cpu_team *cpu = &plan->cpu;
    product p = {rows, depth, loops, price(cpu, PRICE_MULTIPLY),
                 geometry_is_depthwise(&plan->task.geometry)};
    if (p.columnwise)
        p.per_multiply += price(cpu, PRICE_COLUMNWISE);
    if (multiplies_bf16(plan)) {
        p.depth = ceil(depth / 2);
        p.per_multiply += cpu->kernels->bf16->native ? 0 : price(cpu, PRICE_EMULATED_PAIR);
    }
    return cost_columns(cpu, &p, cols);
}

double cost_dot_products(const cpu_team *cpu, int64_t rows, int64_t cols, int64_t length)
{
    /* A tile of few rows loads more than it multiplies. */
    const double multiplies = (double)length * (rows < 2 ? 1.8 : rows < 3 ? 1.25 : 1);
    return (double)(rows * cols) *
           (cost_vectors(cpu, PRICE_DOT_MULTIPLY, multiplies) + price(cpu, PRICE_DOT));
}

working_set private_set(const cpu_team *cpu, double floats)
{
    return (working_set){floats, floats * (double)min64(cpu->threads, MOST_CACHE_SHARERS)};
}

working_set filter_set(double floats)
{
    enum { LAYERS = 8 };
    return shared_set(LAYERS * floats);
}

/* One of more than 32 MiB serves too many cores, or too slowly, to count as more. */
int64_t cache_bytes(const cpu_team *cpu, int level)
{
    static const cache_sizes reference = {{32 * KIB, MIB, 32 * MIB}};
    const int64_t known = cpu->caches.bytes[level];
    return min64(known > 0 ? known : reference.bytes[level], 32 * MIB);
}

/* Of a cache, what a working set can count on. Sets fill unevenly, and the last level also serves
 * other cores. */
static double usable_floats(const cpu_team *cpu, int level)
{
    static const double usable[CACHE_LEVELS] = {0.6, 0.8, 0.25};
    return usable[level] * (double)cache_bytes(cpu, level) / sizeof(float);
}

double cache_misses(const cpu_team *cpu, int level, double floats)
{
    const double room = usable_floats(cpu, level);
    return floats > room ? 1 - room / floats : 0;
}

double cost_traffic(const cpu_team *cpu, priced line, double floats, working_set set)
{
    double per_line = 0;
    for (int level = 0; level < CACHE_LEVELS; level++)
        per_line += price(cpu, (priced)((int)line + level)) *
                    cache_misses(cpu, level, level + 1 < CACHE_LEVELS ? set.own : set.all);
    return floats / LINE * per_line;
}

double cost_tensors(const conv_plan *plan, priced line)
{
    const conv_geometry *g = &plan->task.geometry;
    const double floats =
        (double)floats_holding(plan->task.type, g->n * (geometry_x_size(g) + geometry_y_size(g)));
    return cost_traffic(&plan->cpu, line, floats, shared_set(floats));
}

double cost_not_streaming(const conv_plan *plan)
{
    const conv_task *task = &plan->task;
    const tensor_side side = result_side(task);
    const int64_t pixels = task->geometry.n * side.h * side.w;
    if (task->pass == PLEAT_GRAD_WEIGHT ||
        !worth_streaming(task->type, NULL, pixels, side.channels))
        return 0;
    const double floats = (double)floats_holding(task->type, pixels * side.channels);
    return cost_traffic(&plan->cpu, PRICE_SWEPT, floats, shared_set(floats));
}

double cost_vectors(const cpu_team *cpu, priced what, double floats)
{
    return price(cpu, what) * floats / (double)cpu->kernels->lanes;
}

double cost_copy(const cpu_team *cpu, double floats)
{
    return cost_vectors(cpu, PRICE_COPY, floats) +
           cost_traffic(cpu, PRICE_SWEPT, 2 * floats, shared_set(2 * floats));
}

double cost_gathering(const conv_plan *plan, double floats)
{
    /* The input gradient takes them one source channel at a time. */
    const double slower =
        is_grad_input(&plan->task) && geometry_taps(&plan->task.geometry) > 1 ? 1.7 : 1;
    const double weights = (double)geometry_w_size(&plan->task.geometry);
    return slower * cost_vectors(&plan->cpu, PRICE_GATHER, floats) +
           cost_traffic(&plan->cpu, PRICE_SWEPT, weights, filter_set(weights));
}

double cost_crossing(const cpu_team *cpu, priced line, double floats)
{
    return price(cpu, line) * floats / LINE * (1 - 1.0 / cpu->threads);
}

double cost_pairing(const cpu_team *cpu, double values)
{
    return cost_vectors(cpu, PRICE_PAIRING, values) * (cpu->kernels->bf16->native ? 1 : 2);
}

double cost_shared(const cpu_team *cpu, double total, int64_t items)
{
    const double each = total / (double)items, turns = (double)ceil_div(items, cpu->threads);
    if (items == 1 || cpu->threads == 1)
        return total;
    /* Threads never finish together. */
    return each * (turns + 0.2) + price(cpu, PRICE_BARRIER) * log2(cpu->threads);
}
