/* What a product costs, and so which tile and how many splits it takes. */
#include <math.h>

#include "backend/gpu/product.h"

#define MAX_PARTIAL_FLOATS (16 * MIB)

static double group_count(const gpu_product *p)
{
    const gpu_grid grid = product_grid(p);
    return (double)grid.groups[0] * (double)grid.groups[1] * (double)grid.groups[2];
}

/* Groups that keep one multiprocessor busy. */
static double busy_groups(const gpu *g, const gpu_product *p)
{
    const product_tile *t = &product_tiles[p->tile];
    return g->facts.is_cpu ? 1 : 512.0 / product_threads(t);
}

static int64_t most_splits(const gpu_product *p)
{
    return max64(MAX_PARTIAL_FLOATS / (p->matrices * product_result_floats(p)), 1);
}

int64_t product_fewest_splits(const gpu_product *p)
{
    return min64(ceil_div(product_depth(p), p->longest_sum), most_splits(p));
}

int64_t product_splits(const gpu *g, const gpu_product *p, int64_t most)
{
    const int64_t shortest_sum = 96;
    gpu_product whole = *p;
    whole.splits = 1;
    const double filling =
        fmax(2, busy_groups(g, p)) * (double)g->facts.units / group_count(&whole);
    const int64_t splits = min64((int64_t)filling, product_depth(p) / shortest_sum);
    return min64(max64(splits, product_fewest_splits(p)), min64(most, most_splits(p)));
}

double gpu_multiply_seconds(const gpu *g, double multiplies)
{
    return multiplies / ((double)g->facts.units * (g->facts.is_cpu ? 1e10 : 2.2e11));
}

double gpu_sweep_seconds(const gpu *g, double floats)
{
    return 3e-6 + floats / ((double)g->facts.units * (g->facts.is_cpu ? 5e8 : 4.5e9));
}

double product_seconds(const gpu *g, const gpu_product *p)
{
    const product_tile *t = &product_tiles[p->tile];
    /* The multiprocessor with the most groups sets the time. A group's first fetch and its stores
     * cost about as much as `ends` terms. */
    const double ends = 32, units = (double)g->facts.units;
    const double groups = ceil(group_count(p) / units);
    const double terms = (double)round_up(ceil_div(product_depth(p), p->splits), t->k) + ends;
    const double busy = fmin(1, sqrt(groups / busy_groups(g, p)));
    const double speed = t->speed * busy * (product_takes_vectors(p) ? 1 : 0.7);
    const double results = (double)(p->matrices * product_result_floats(p));
    const double operands =
        (double)p->matrices *
        ((double)p->params.images * (p->params.source.image + (double)p->params.result.image) +
         p->params.filter_slot);
    const double multiplying =
        gpu_multiply_seconds(g, groups * units * t->m * t->n * terms) / speed;
    return hypot(multiplying, gpu_sweep_seconds(g, operands / (p->type == VALUES_BF16 ? 2 : 1))) +
           (p->splits > 1 ? gpu_sweep_seconds(g, 2 * results * (double)p->splits) : 0);
}

void product_choose(const gpu *g, gpu_product *p, int64_t most)
{
    double best = INFINITY;
    gpu_product trial = *p;
    for (trial.tile = 0; trial.tile < PRODUCT_TILES; trial.tile++) {
        trial.splits = product_splits(g, &trial, most);
        if (product_has_tile(&trial, trial.tile) && product_seconds(g, &trial) < best) {
            best = product_seconds(g, &trial);
            *p = trial;
        }
    }
}
