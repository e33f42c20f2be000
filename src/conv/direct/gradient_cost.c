/* The cost model of direct convolution's weight gradient. */
#include <math.h>

#include "conv/cost.h"
#include "conv/direct/direct.h"
#include "tensor/span.h"

/* A page, which is also one way of L1. */
enum { PAGE_FLOATS = 1024 };

/* The floats of L1 that `width` floats of each pixel take. Pixels that are a large power of two
 * apart share a few of its sets. */
static double room_in_l1(int64_t width, int64_t stride)
{
    return (double)max64(width, min64(stride & -stride, PAGE_FLOATS));
}

/* One step of a register tile, beyond its instructions. It takes a pixel of x and one of dy, from
 * L2 unless `depth` of those fit in L1. */
static double step_cost(const conv_plan *plan, const gradient_blocking *b, double depth)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const int64_t width = min64(b->results, cpu->kernels->panel),
                  x_pitch = b->x_floats ? b->x_width : g->c, dy_pitch = b->dy_floats ? width : g->k;
    const double room = room_in_l1(b->window, x_pitch) + room_in_l1(width, dy_pitch),
                 pages = (double)(min64(x_pitch, PAGE_FLOATS) + min64(dy_pitch, PAGE_FLOATS)) /
                         PAGE_FLOATS;
    return price(cpu, PRICE_AWAITED) * cache_misses(cpu, 0, depth * room) +
           price(cpu, PRICE_FAR_STEP) * pages;
}

/* The products of one row of taps, for one window of a patch of so many pixels. */
static double tap_row_cost(const conv_plan *plan, const gradient_blocking *b, double pixels)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const int64_t panels = ceil_div(b->results, cpu->kernels->panel);
    const bool joined = joins_taps(g, b);
    const double window = (double)b->sources / (double)ceil_div(b->sources, b->window);
    const double across = (double)ceil_div(g->cols.out, b->grid.cols);
    const double lines = pixels * across / (double)g->cols.out;
    const double calls = (double)(b->dy_floats ? panels : b->filter_parts) *
                         (price(cpu, PRICE_CALL) + price(cpu, PRICE_SPAN));
    double cost = 0;
    for (span s = {0}; next_gradient_span(&g->cols, joined, (range){0, g->cols.out}, &s);) {
        if (s.taps == 0)
            continue;
        const bool one_loop = s.count == 1 || (geometry_taps(g) == 1 && g->rows.stride == 1);
        const double pieces = (double)ceil_div(s.count, b->grid.cols),
                     depth = lines * (double)s.count / pieces, rows = window * (double)s.taps;
        double product =
            cost_product(plan, rows, b->results, multiplies_bf16(plan) ? 2 * depth : depth,
                         one_loop ? 0 : lines);
        if (!b->depthwise)
            product += ceil(rows / (double)cpu->kernels->tile_rows) * (double)panels * depth *
                       step_cost(plan, b, depth);
        cost += pieces / across * (product + calls);
    }
    return cost;
}

static double patch_cost(const conv_plan *plan, const gradient_blocking *b, double pixels)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    double tap_rows = 1; /* that are not in the padding */
    for (const conv_axis *axis = g->axes; axis < g->axes + AXIS_W; axis++) {
        int64_t terms = 0;
        for (span s = {0}; span_next(axis, false, (range){0, axis->out}, &s);)
            terms += s.count * s.taps;
        tap_rows *= (double)terms / (double)axis->out;
    }
    const double parts = (double)b->filter_parts, weights = (double)geometry_w_size(g),
                 x = (double)(most_source_pixels(&plan->task, &b->grid) * g->c),
                 dy = pixels * (double)g->k,
                 copied = (b->x_floats ? x * parts : 0) + (b->dy_floats ? dy : 0);
    const working_set set =
        private_set(cpu, x + (dy + weights) / parts + (double)(b->x_floats + b->dy_floats));
    /* The next patch arrives while this one is in use. */
    return tap_row_cost(plan, b, pixels) * tap_rows *
               (double)(ceil_div(b->sources, b->window) * b->groups) +
           (multiplies_bf16(plan) ? cost_pairing(cpu, 2 * copied)
                                  : cost_vectors(cpu, PRICE_COPY, copied)) +
           cost_traffic(cpu, PRICE_SUMMED, weights, set) +
           cost_traffic(cpu, PRICE_SPILLED, x + dy, private_set(cpu, 2 * (x + dy))) +
           (b->depthwise
                ? cost_traffic(cpu, PRICE_AWAITED, (x + dy) * tap_rows, private_set(cpu, x + dy))
                : 0) +
           cost_traffic(cpu, PRICE_SWEPT, x * (parts - 1),
                        shared_set((double)(g->n * geometry_x_size(g))));
}

double direct_gradient_cycles(const conv_plan *plan, const gradient_blocking *b)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const int64_t n = images_summed(plan, g->n);
    const double patches = (double)patch_count(&b->grid, n), weights = (double)geometry_w_size(g),
                 work = patches * patch_cost(plan, b,
                                             (double)(n * shape_pixels(b->grid.whole)) / patches) +
                        cost_tensors(plan, PRICE_SWEPT) +
                        (double)b->slots / patches * cost_tensors(plan, PRICE_COLD),
                 finish =
                     cost_copy(cpu, (double)b->slots * weights) + cost_gathering(plan, weights);
    return cost_shared(cpu, work, b->slots * b->filter_parts) +
           cost_shared(cpu, finish, cpu->threads);
}
