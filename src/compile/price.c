#include "compile/price.h"

#include <math.h>

#include "base/hash.h"
#include "base/memory.h"
#include "compile/lanes.h"
#include "compile/shard.h"
#include "conv/algorithm.h"
#include "conv/plan.h"

/* Of the peak, in a product whose operands are at hand. */
#define PRODUCT_EFFICIENCY 0.85

/* A chunk in lanes stays in cache, where its values cost this much of what they do in memory. */
#define CACHED_SHARE 0.25

/* Values for each parameter: a weight, its gradient and its momentum. An update reads all three,
 * and writes two. */
enum { PARAMETER_COPIES = 3, UPDATE_MOVES = 5 };

/* Adding to a gradient reads it, where the first micro-batch only writes it. */
enum { ADDING_MOVES = 1 };

/* Samples are gathered, and then read and written again in the network's layout. */
enum { INPUT_MOVES = 3 };

/* Beyond this many samples, time and memory are taken to grow in proportion. */
enum { MOST_PRICED_SAMPLES = 512, PRICE_SLOTS = 4093 };

typedef struct conv_price {
    conv_geometry geometry;
    tensor_layout layout;
    double cycles[3]; /* by pleat_pass; 0 until it is asked for */
} conv_price;

typedef struct {
    rank_machine *machine;
    double samples;
    bool by_kernels, adds_gradients;
} pricing;

void rank_machine_free(rank_machine *machine)
{
    free(machine->known);
    net_free(&machine->outline);
}

double pass_seconds(const rank_machine *m, double flops, double floats)
{
    if (m->efficiency > 0)
        return flops / (m->flops * m->efficiency);
    return flops / (m->flops * PRODUCT_EFFICIENCY) + sizeof(float) * floats / m->memory_bandwidth;
}

void price_parameters(const rank_machine *machine, double floats, node_price *price)
{
    price->seconds[UPDATE] = pass_seconds(machine, 0, UPDATE_MOVES * floats);
    price->parameter_bytes = PARAMETER_COPIES * sizeof(float) * floats;
}

static double cheapest_cycles(const conv_task *task, int64_t workspace_limit)
{
    const cpu_team *cpu = &task->device.cpu;
    variant_list variants;
    variants.count = 0;
    for (int i = 0; conv_algorithm_at(task, i); i++)
        if (!conv_algorithm_at(task, i)->declines(task))
            conv_algorithm_at(task, i)->list_variants(task, cpu, &variants);
    double least = INFINITY;
    for (int i = 0; i < variants.count; i++) {
        const conv_plan plan = conv_plan_of(cpu, task, task, &variants.items[i]);
        if (conv_workspace_bytes(&plan) <= workspace_limit)
            least = fmin(least, plan.needs.cycles);
    }
    return least;
}

/* Networks repeat their layers, and splits their shares of them. */
static double remembered_cycles(const rank_machine *m, const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    conv_price *price = &m->known[hash_bytes(HASH_START, g, sizeof *g) % PRICE_SLOTS];
    if (price->layout != task->layout || memcmp(&price->geometry, g, sizeof *g) != 0)
        *price = (conv_price){.geometry = *g, .layout = task->layout};
    if (price->cycles[task->pass] == 0)
        price->cycles[task->pass] = cheapest_cycles(task, m->context->workspace_limit);
    return price->cycles[task->pass];
}

/* By the cost model that chooses the algorithms. Infinite if that has no answer. */
static double convolution_seconds(const pricing *at, const layer *l, pleat_pass pass)
{
    const cpu_team *all = &at->machine->context->cpu;
    conv_task task = {.layout = l->layout,
                      .pass = pass,
                      .arithmetic = l->arithmetic,
                      .device = l->device,
                      .type = l->type};
    if (l->node->op->convolution(l->node, l->inputs, l->batch, &task.geometry, NULL) != PLEAT_OK)
        return INFINITY;
    const double batches = at->samples / (double)l->batch,
                 runs = l->layout == LAYOUT_LANES ? ceil(batches / all->threads) : batches,
                 cycle = 2.0 * (double)all->kernels->lanes * all->threads / at->machine->flops;
    return remembered_cycles(at->machine, &task) * runs * cycle;
}

/* Arithmetic shrinks with the batch, but the weights must be moved however few samples there are.
 */
static double layer_seconds(const pricing *at, const layer *l, const op_cost *cost, pleat_pass pass)
{
    const double exact =
        at->by_kernels && l->node->op->convolution ? convolution_seconds(at, l, pass) : INFINITY;
    if (isfinite(exact))
        return exact;
    const pass_cost *work = &cost->passes[pass];
    const double multiple = at->by_kernels ? (double)max64(cost->batch_rounded_to, 1) : 1,
                 floats_each = l->layout == LAYOUT_LANES
                                   ? CACHED_SHARE
                                   : (double)value_bytes(l->type, 1) / sizeof(float);
    return pass_seconds(at->machine, ceil(at->samples / multiple) * multiple * work->flops,
                        at->samples * floats_each * work->tensor_values + work->parameter_values);
}

static void price_layer(const pricing *at, const layer *l, node_price *price)
{
    const op_cost cost = node_cost(l->node, l->inputs);
    /* Without a pass of their own, the parameters' gradients come of the sweep for the input's. */
    bool runs[3] = {[PLEAT_GRAD_INPUT] = l->learns && cost.passes[PLEAT_GRAD_WEIGHT].flops == 0,
                    [PLEAT_GRAD_WEIGHT] = l->learns};
    for (int i = 0; i < l->input_count; i++)
        runs[PLEAT_GRAD_INPUT] |= l->needs_dx[i];
    price->seconds[FORWARD] += layer_seconds(at, l, &cost, PLEAT_FORWARD);
    for (pleat_pass pass = PLEAT_GRAD_INPUT; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        price->seconds[BACKWARD] += runs[pass] ? layer_seconds(at, l, &cost, pass) : 0;
        price->backward_flops += runs[pass] * cost.passes[pass].flops;
    }
    if (l->learns && at->adds_gradients)
        price->seconds[BACKWARD] += pass_seconds(
            at->machine, 0, ADDING_MOVES * cost.passes[PLEAT_GRAD_WEIGHT].parameter_values);
}

static void price_net(const pricing *at, const net *network, step_price *price)
{
    const double batches = at->samples / (double)network->setup.batch;
    for (int place = 0; place < network->graph.count; place++) {
        const layer *l = &network->layers[place];
        node_price *own = &price->nodes[l->node->number];
        own->activation_bytes +=
            batches * (double)float_bytes(floats_kept(&network->arena, &network->graph, place));
        if (l->node->op) {
            price_layer(at, l, own);
            continue;
        }
        const double floats = at->samples * (double)shape_values(l->node->shape);
        own->seconds[FORWARD] += pass_seconds(at->machine, 0, INPUT_MOVES * floats);
        price->memory_bytes += sizeof(float) * floats;
    }
    /* Each thread has one chunk in hand. */
    const bool in_lanes = network->setup.layout == LAYOUT_LANES;
    const double arenas =
        in_lanes ? fmin(ceil(batches), at->machine->context->cpu.threads) : batches;
    price->memory_bytes += arenas * (double)float_bytes(network->arena.floats);
    price->in_chunks = in_lanes && batches > 1;
}

static pleat_status price_shard(const pricing *at, const graph *whole, const shard *own,
                                const step_setup *setup, step_price *price, pleat_error *error)
{
    const pleat_context *context = at->machine->context;
    net_setup way = {.device.cpu = context->cpu,
                     .layout = LAYOUT_NHWC,
                     .batch = min64(setup->samples, MOST_PRICED_SAMPLES),
                     .training = true,
                     .frozen = setup->frozen,
                     .arithmetic = context->arithmetic};
    if (at->by_kernels && graph_suits_lanes(&own->graph, &way.device, setup->samples))
        way = setup_in_lanes(way);
    net *network = &at->machine->outline;
    TRY(net_outline(&own->graph, &way, network, error));
    price_net(at, network, price);
    const traffic_count count = {&own->partition, setup->local_statistics,
                                 setup->level == DETAILED};
    for (int place = 0; place < network->graph.count; place++) {
        const layer *l = &network->layers[place];
        add_traffic(&count, l, &price->nodes[l->node->number].traffic);
    }
    for (const node *n = whole->nodes; n < whole->nodes + whole->count; n++) {
        int64_t floats = 0;
        for (const parameter *w = n->params; w < n->params + n->param_count; w++)
            floats += range_size(partition_floats(&own->partition, n, w, 0));
        price_parameters(at->machine, (double)floats, &price->nodes[n->number]);
        price->memory_bytes += price->nodes[n->number].parameter_bytes;
    }
    return PLEAT_OK;
}

pleat_status price_step(rank_machine *machine, const graph *whole, const step_setup *setup,
                        step_price *price, pleat_error *error)
{
    const pricing at = {machine, (double)setup->samples,
                        machine->runs_our_kernels && setup->level == DETAILED,
                        setup->adds_gradients};
    if (at.by_kernels && !machine->known &&
        !(machine->known = memory_zeroed(PRICE_SLOTS, sizeof *machine->known)))
        return FAIL_MEMORY(error, PRICE_SLOTS * sizeof *machine->known, "planning");
    memset(price->nodes, 0, (size_t)whole->count * sizeof *price->nodes);
    *price = (step_price){.nodes = price->nodes};

    /* With no transport, the grid is rank 0's and its groups have only their sizes. */
    fabric unconnected;
    const comm alone = comm_start(&unconnected, NULL, (transport_handle){0});
    const rank_grid grid = grid_create(&alone, setup->split);
    shard own;
    pleat_status status = shard_create(
        whole, &grid, (shard_options){setup->local_statistics, HALO_OVERLAP_RATIO, true}, &own,
        error);
    if (status == PLEAT_OK)
        status = price_shard(&at, whole, &own, setup, price, error);
    shard_free(&own);
    return status;
}
