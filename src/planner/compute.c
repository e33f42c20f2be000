/* The time and the memory of each layer on the first part, which has the largest share of all. */
#include <math.h>

#include "base/memory.h"
#include "compile/lanes.h"
#include "conv/algorithm.h"
#include "ops/conv.h"
#include "planner/planner.h"

/* Of the peak, in a product whose operands are at hand. */
#define PRODUCT_EFFICIENCY 0.85

/* Values for each parameter: a weight, its gradient and its momentum. An update reads all three,
 * and writes two. */
enum { PARAMETER_COPIES = 3, UPDATE_MOVES = 5 };

/* Beyond this many images, time is taken to grow in proportion. */
enum { MOST_PRICED_IMAGES = 512, PRICE_SLOTS = 1021 };

typedef struct conv_price {
    conv_geometry geometry;
    tensor_layout layout;
    double cycles[3]; /* by pleat_pass */
} conv_price;

typedef struct {
    pleat_planner *p;
    const partition *cut;
    double images;
    bool kernels, in_lanes;
} pricing;

double node_flops(const node *n)
{
    const bool multiplies = n->params[WEIGHT].fan_in > 0;
    return multiplies ? 2 * (double)n->params[0].size * (double)(shape_pixels(n->shape)) : 0;
}

bool prices_kernels(const pleat_planner *p)
{
    return p->hardware.runs_pleat && p->hardware.efficiency == 0 && p->graph.count > 0;
}

bool runs_in_lanes(const pleat_planner *p, rank_split split, int64_t images)
{
    return prices_kernels(p) && split_parts(split) == 1 &&
           graph_suits_lanes(&p->graph, &(compute_device){0}, images);
}

/* Arithmetic shrinks with the batch, but the weights must be moved however few images there are. */
static double pass_seconds(const pleat_planner *p, double flops, double words)
{
    const pleat_hardware *h = &p->hardware;
    if (h->efficiency > 0)
        return flops / (h->flops * h->efficiency);
    return flops / (h->flops * PRODUCT_EFFICIENCY) + sizeof(float) * words / h->memory_bandwidth;
}

static double cheapest_cycles(const pleat_planner *p, const cpu_team *cpu, const conv_task *task)
{
    variant_list variants;
    variants.count = 0;
    for (int i = 0; conv_algorithm_at(task, i); i++)
        if (!conv_algorithm_at(task, i)->declines(task))
            conv_algorithm_at(task, i)->list_variants(task, cpu, &variants);
    double least = INFINITY;
    for (int i = 0; i < variants.count; i++) {
        const conv_plan plan = conv_plan_of(cpu, task, task, &variants.items[i]);
        if (conv_workspace_bytes(&plan) <= p->context->workspace_limit)
            least = fmin(least, plan.needs.cycles);
    }
    return least;
}

/* Networks repeat their layers, and splits their shares of them. */
static const conv_price *price_of(pleat_planner *p, const cpu_team *cpu, conv_task task)
{
    const conv_geometry *g = &task.geometry;
    const int64_t hash = (((g->n * 31 + g->c) * 31 + g->k) * 31 + g->rows.in) * 31 + g->rows.taps;
    conv_price *price = &p->prices[(hash * 7 + g->cols.out) % PRICE_SLOTS];
    if (price->layout != task.layout || memcmp(&price->geometry, g, sizeof *g) != 0) {
        *price = (conv_price){.geometry = *g, .layout = task.layout};
        for (task.pass = PLEAT_FORWARD; task.pass <= PLEAT_GRAD_WEIGHT; task.pass++)
            price->cycles[task.pass] = cheapest_cycles(p, cpu, &task);
    }
    return price;
}

/* By the cost model that chooses the algorithms. Leaves `seconds` alone if it has no answer. */
static void price_kernels(const pricing *at, const node *n, box operand, box result,
                          double seconds[3])
{
    pleat_planner *p = at->p;
    cpu_team cpu = p->context->cpu;
    const double cycle = 2.0 * (double)cpu.kernels->lanes * cpu.threads / p->hardware.flops;
    conv_task task = {.layout = at->in_lanes ? LAYOUT_LANES : LAYOUT_NHWC};
    conv_geometry *g = &task.geometry;
    n->op->convolution(n, shapes_read_by(&p->graph, n).of, 1, g, NULL);
    g->groups = range_size(operand.channels) / (g->c / g->groups);
    g->c = range_size(operand.channels);
    g->k = range_size(result.channels);
    g->rows.in = range_size(operand.rows);
    g->rows.out = range_size(result.rows);
    g->n = at->in_lanes ? LANE_IMAGES : (int64_t)fmin(at->images, MOST_PRICED_IMAGES);
    const double runs =
        at->in_lanes ? ceil(at->images / LANE_IMAGES / cpu.threads) : at->images / (double)g->n;
    if (at->in_lanes)
        cpu.threads = cpu.workers = 1;
    task.arithmetic =
        p->context->arithmetic == VALUES_BF16 && !at->in_lanes ? VALUES_BF16 : VALUES_FP32;
    task.type =
        task.arithmetic == VALUES_BF16 && conv_takes_bf16(&cpu, g) ? VALUES_BF16 : VALUES_FP32;
    const conv_price *price = price_of(p, &cpu, task);
    for (int pass = 0; pass < 3; pass++)
        if (isfinite(price->cycles[pass]))
            seconds[pass] = price->cycles[pass] * runs * cycle;
}

static void price_product(const pricing *at, const node *n, box operand, box result, double words,
                          layer_cost *cost)
{
    const graph *g = &at->p->graph;
    const bool dense = !n->op->convolution || n->op->runs_as(n, shapes_read_by(g, n).of);
    const double share = (double)range_size(result.channels) / (double)n->shape.c;
    /* pleat's dense layers fill whole vectors with images. */
    const double images =
        dense && at->kernels ? ceil(at->images / LANE_IMAGES) * LANE_IMAGES : at->images;
    const double flops =
        images * node_flops(n) * share * (double)range_size(result.rows) / (double)n->shape.h;
    const double each = pass_seconds(at->p, flops, words + share * (double)n->params[0].size);
    double seconds[3] = {each, each, each};
    if (at->kernels && !dense)
        price_kernels(at, n, operand, result, seconds);
    cost->seconds[FORWARD] = seconds[PLEAT_FORWARD];
    cost->seconds[BACKWARD] = seconds[PLEAT_GRAD_WEIGHT] +
                              at->p->needs_gradient[n->inputs[0]] * seconds[PLEAT_GRAD_INPUT];
}

static void price_node(const pricing *at, const node *n, layer_cost *cost)
{
    const tensor_shape input = at->p->graph.nodes[n->inputs[0]].shape;
    const node_plan *plan = &at->cut->nodes[n->number];
    const box operand = spread_box(&plan->operand, input, at->cut->split, 0),
              result = spread_box(&plan->result, n->shape, at->cut->split, 0);
    if (node_is_identity(&at->p->graph, n, true))
        return;
    const double results = at->images * (double)(box_area(result) * n->shape.w);
    /* Tensors that ranks exchange, and those in lanes, are floats at any precision. */
    const bool halved =
        at->p->types[n->number] == VALUES_BF16 && !at->in_lanes && split_parts(at->cut->split) == 1;
    const double held = halved ? 0.5 : 1;
    /* A chunk in lanes stays in cache. */
    const double words = (results + at->images * (double)(box_area(operand) * input.w)) *
                         (at->in_lanes ? 0.25 : held);
    const bool fused = n->op->fusion.function != ACTIVATION_NONE || n->op->fusion.is_sum;
    if (n->params[WEIGHT].fan_in > 0) {
        price_product(at, n, operand, result, words, cost);
    } else {
        /* Batch norm sweeps twice each way, and a fused op shares its neighbour's sweep. */
        const double sweeps = n->op->fusion.is_batch_norm ? 1.5 : fused ? 0.3 : 1;
        cost->seconds[FORWARD] = pass_seconds(at->p, 0, sweeps * words);
        cost->seconds[BACKWARD] = 1.5 * cost->seconds[FORWARD] * at->p->needs_gradient[n->number];
    }
    double parameters = 0;
    for (const parameter *w = n->params; w < n->params + n->param_count; w++)
        parameters += (double)w->size / (double)n->shape.c * (double)range_size(result.channels);
    cost->seconds[UPDATE] = pass_seconds(at->p, 0, UPDATE_MOVES * parameters);
    cost->parameter_bytes = PARAMETER_COPIES * sizeof(float) * parameters;
    cost->activation_bytes = fused ? 0 : sizeof(float) * held * results;
}

pleat_status price_compute(pleat_planner *p, const partition *cut, int64_t images, detail level,
                           pleat_error *error)
{
    const graph *g = &p->graph;
    const bool kernels = level == DETAILED && prices_kernels(p);
    if (kernels && !p->prices && !(p->prices = memory_zeroed(PRICE_SLOTS, sizeof *p->prices)))
        return FAIL_MEMORY(error, PRICE_SLOTS * sizeof *p->prices, "planning");
    const pricing at = {p, cut, (double)images, kernels,
                        kernels && runs_in_lanes(p, cut->split, images)};
    /* The images are gathered, and then turned into the network's layout. */
    const double input = (double)images * (double)shape_values(g->nodes[0].shape);
    p->costs[0].seconds[FORWARD] = pass_seconds(p, 0, 3 * input);
    p->costs[0].activation_bytes = 2 * sizeof(float) * input;
    for (int i = 1; i < g->count; i++)
        price_node(&at, &g->nodes[i], &p->costs[i]);
    return PLEAT_OK;
}

void price_figures(pleat_planner *p, int64_t images)
{
    const double parameters = p->info.parameters / p->cost_count;
    const double pass =
        pass_seconds(p, (double)images * p->info.forward_flops / p->cost_count, parameters);
    for (int i = 0; i < p->cost_count; i++)
        p->costs[i] =
            (layer_cost){.seconds = {pass, 2 * pass, pass_seconds(p, 0, UPDATE_MOVES * parameters)},
                         .parameter_bytes = PARAMETER_COPIES * sizeof(float) * parameters};
}
