#include "compile/price.h"

#include <math.h>

#include "base/hash.h"
#include "base/memory.h"
#include "compile/lanes.h"
#include "compile/shard.h"
#include "compile/stage.h"
#include "compile/types.h"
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

/* A tensor from another stage is copied out of an inbox. A loss reads the outputs and their targets
 * twice, writes the gradients, and reorders both. */
enum { INTAKE_MOVES = 2, LOSS_MOVES = 10 };

/* Beyond this many samples, time and memory are taken to grow in proportion. */
enum { MOST_PRICED_SAMPLES = 512, PRICE_SLOTS = 4093 };

/* In the place of a pleat_pass. */
enum { BOTH_GRADIENTS = PLEAT_GRAD_WEIGHT + 1 };

typedef struct conv_price {
    conv_geometry geometry;
    tensor_layout layout;
    double cycles[BOTH_GRADIENTS + 1]; /* by pleat_pass; 0 until it is asked for */
} conv_price;

typedef struct {
    rank_machine *machine;
    double samples;
    bool by_kernels, adds_gradients, joins_gradients;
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
    double *cycles = &price->cycles[task->with_weight_gradient ? BOTH_GRADIENTS : (int)task->pass];
    if (*cycles == 0)
        *cycles = cheapest_cycles(task, m->context->workspace_limit);
    return *cycles;
}

/* By the cost model that chooses the algorithms. Infinite if that has no answer. */
static double convolution_seconds(const pricing *at, const layer *l, int pass)
{
    if (!at->by_kernels || !l->node->op->convolution)
        return INFINITY;
    const cpu_team *all = &at->machine->context->cpu;
    conv_task task = {.layout = l->layout,
                      .pass = pass == BOTH_GRADIENTS ? PLEAT_GRAD_INPUT : (pleat_pass)pass,
                      .with_weight_gradient = pass == BOTH_GRADIENTS,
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
    const double exact = convolution_seconds(at, l, (int)pass);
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

static void price_layer(const pricing *at, const layer *l, bool puts_off, node_price *price)
{
    const op_cost cost = node_cost(l->node, l->inputs);
    /* Without a pass of their own, the parameters' gradients come of the sweep for the input's. */
    bool runs[3] = {[PLEAT_FORWARD] = true,
                    [PLEAT_GRAD_INPUT] = l->learns && cost.passes[PLEAT_GRAD_WEIGHT].flops == 0,
                    [PLEAT_GRAD_WEIGHT] = l->learns};
    for (int i = 0; i < l->input_count; i++)
        runs[PLEAT_GRAD_INPUT] |= l->needs_dx[i];
    double seconds[3];
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        seconds[pass] = runs[pass] ? layer_seconds(at, l, &cost, pass) : 0;
        price->backward_flops += pass != PLEAT_FORWARD && runs[pass] ? cost.passes[pass].flops : 0;
    }
    if (at->joins_gradients && !puts_off && runs[PLEAT_GRAD_INPUT] && runs[PLEAT_GRAD_WEIGHT])
        seconds[PLEAT_GRAD_INPUT] =
            fmin(seconds[PLEAT_GRAD_INPUT],
                 convolution_seconds(at, l, BOTH_GRADIENTS) - seconds[PLEAT_GRAD_WEIGHT]);
    if (l->learns && at->adds_gradients)
        seconds[PLEAT_GRAD_WEIGHT] += pass_seconds(
            at->machine, 0, ADDING_MOVES * cost.passes[PLEAT_GRAD_WEIGHT].parameter_values);
    const double put_off = price->put_off_share * price->seconds[BACKWARD] +
                           (puts_off && layer_has_backward_halves(l)) * seconds[PLEAT_GRAD_WEIGHT];
    price->seconds[FORWARD] += seconds[PLEAT_FORWARD];
    price->seconds[BACKWARD] += seconds[PLEAT_GRAD_INPUT] + seconds[PLEAT_GRAD_WEIGHT];
    price->put_off_share = put_off > 0 ? put_off / price->seconds[BACKWARD] : 0;
}

/* The first `model_inputs` of the net's inputs are samples, and the rest come from other stages. */
static void price_net(const pricing *at, const net *network, int model_inputs, step_price *price,
                      stage_price *stage)
{
    const double batches = at->samples / (double)network->setup.batch,
                 slots = fmax(network->setup.stage.slots, 1);
    for (int place = 0; place < network->graph.count; place++) {
        const layer *l = &network->layers[place];
        node_price *own = &price->nodes[l->node->number];
        const double floats = at->samples * (double)shape_values(l->node->shape);
        if (l->node->op)
            price_layer(at, l, network->setup.stage.puts_off_weights, own);
        else if (place < model_inputs)
            own->seconds[FORWARD] += pass_seconds(at->machine, 0, INPUT_MOVES * floats);
        else
            stage->intake_seconds += pass_seconds(at->machine, 0, INTAKE_MOVES * floats);
        stage->memory_bytes += l->node->op ? 0 : sizeof(float) * floats;
        if (l->node->op || place < model_inputs)
            own->activation_bytes +=
                slots * batches *
                (double)float_bytes(floats_kept(&network->arena, &network->graph, place));
    }
    /* Each thread has one chunk in hand. */
    const bool in_lanes = network->setup.layout == LAYOUT_LANES;
    const double arenas =
        in_lanes ? fmin(ceil(batches), at->machine->context->cpu.threads) : batches;
    stage->memory_bytes += arenas * (double)float_bytes(network->arena.floats);
    price->in_chunks = in_lanes && batches > 1;
}

static void price_loss(const pricing *at, const graph *g, step_price *price)
{
    const node *output = &g->nodes[graph_output_place(g, 0)];
    price->nodes[output->number].seconds[FORWARD] += pass_seconds(
        at->machine, 0, LOSS_MOVES * at->samples * (double)shape_values(output->shape));
}

/* One rank's graph of all stages. */
typedef struct {
    const graph *whole;
    const shard *own;
    const step_setup *setup;
    const comm *alone; /* a group of one */
} priced_shard;

static void price_updates(const pricing *at, const priced_shard *s, step_price *price,
                          stage_price *stage)
{
    for (int64_t number = stage->nodes.first; number < stage->nodes.end; number++) {
        const node *n = &s->whole->nodes[number];
        node_price *own = &price->nodes[number];
        int64_t floats = 0;
        for (const parameter *w = n->params; w < n->params + n->param_count; w++)
            floats += range_size(partition_floats(&s->own->partition, n, w, 0));
        price_parameters(at->machine, (double)floats, own);
        own->seconds[UPDATE] *= !(s->setup->frozen && s->setup->frozen[number]);
        stage->memory_bytes += own->parameter_bytes;
    }
}

/* `own` is NULL if there is no pipeline. */
static pleat_status price_stage(const pricing *at, const priced_shard *s, const pipeline_stage *own,
                                int index, step_price *price, pleat_error *error)
{
    const pleat_context *context = at->machine->context;
    const graph *g = own ? &own->graph : &s->own->graph;
    const step_setup *setup = s->setup;
    const int stages = split_stages(setup->split);
    net_setup way = {.device.cpu = context->cpu,
                     .layout = LAYOUT_NHWC,
                     .batch = min64(setup->samples, MOST_PRICED_SAMPLES),
                     .training = true,
                     .frozen = setup->frozen,
                     .arithmetic = context->arithmetic,
                     .stage = own ? setup->stages[index] : (stage_setup){0},
                     .output_types = own ? own->output_types : NULL};
    if (at->by_kernels && !own && graph_suits_lanes(g, &way.device, setup->samples))
        way = setup_in_lanes(way);
    net *network = &at->machine->outline;
    TRY(net_outline(g, &way, network, error));

    stage_price stage = {.nodes = {0, s->whole->count}};
    for (const node *n = s->whole->nodes; own && n < s->whole->nodes + s->whole->count; n++) {
        stage.nodes.first += n->stage < index;
        stage.nodes.end -= n->stage > index;
    }
    price_net(at, network, s->whole->input_count, price, &stage);
    if (index == stages - 1)
        price_loss(at, &network->graph, price);
    price_updates(at, s, price, &stage);
    const traffic_count count = {&s->own->partition, setup->local_statistics,
                                 setup->level == DETAILED};
    for (const layer *l = network->layers; l < network->layers + network->graph.count; l++)
        add_traffic(&count, l, &price->nodes[l->node->number].traffic);
    if (price->stages)
        price->stages[index] = stage;
    return PLEAT_OK;
}

static void add_crossings(const priced_shard *s, const pipeline_stage *stage, int index,
                          step_price *price)
{
    crossing *own = price->crossings + price->crossing_count;
    for (const stage_port *port = stage->outs; port < stage->outs + stage->out_count; port++) {
        crossing *c = own;
        while (c < price->crossings + price->crossing_count && c->to != port->peer)
            c++;
        if (c == price->crossings + price->crossing_count)
            price->crossings[price->crossing_count++] = (crossing){.from = index, .to = port->peer};
        const double floats = (double)value_bytes(port->type, port->values) / sizeof(float);
        c->values[FORWARD] += floats;
        c->values[BACKWARD] += port->has_gradient ? floats : 0;
        if (s->setup->level == DETAILED)
            add_port_traffic(s->own, port,
                             &price->nodes[s->own->graph.nodes[port->source].number].traffic);
    }
}

static pleat_status price_stages(const pricing *at, const priced_shard *s, step_price *price,
                                 pleat_error *error)
{
    const int stages = split_stages(s->setup->split);
    if (stages == 1)
        return price_stage(at, s, NULL, 0, price, error);
    const pleat_context *context = at->machine->context;
    const net_setup typing = {
        .device.cpu = context->cpu, .training = true, .arithmetic = context->arithmetic};
    pleat_status status = PLEAT_OK;
    for (int index = 0; index < stages && status == PLEAT_OK; index++) {
        const stage_options options = {s->whole, index, stages, true, s->setup->frozen};
        pipeline_stage stage;
        status = stage_create(&s->own->graph, &options, &stage, error);
        if (status == PLEAT_OK)
            status = choose_port_types(&s->own->graph, &typing, s->alone, &stage, error);
        if (status == PLEAT_OK)
            status = price_stage(at, s, &stage, index, price, error);
        if (status == PLEAT_OK)
            add_crossings(s, &stage, index, price);
        stage_free(&stage);
    }
    return status;
}

pleat_status price_step(rank_machine *machine, const graph *whole, const step_setup *setup,
                        step_price *price, pleat_error *error)
{
    const pricing at = {machine, (double)setup->samples,
                        machine->runs_our_kernels && setup->level == DETAILED,
                        setup->adds_gradients, setup->joins_gradients};
    if (at.by_kernels && !machine->known &&
        !(machine->known = memory_zeroed(PRICE_SLOTS, sizeof *machine->known)))
        return FAIL_MEMORY(error, PRICE_SLOTS * sizeof *machine->known, "planning");
    memset(price->nodes, 0, (size_t)whole->count * sizeof *price->nodes);
    price->crossing_count = 0;

    /* With no transport, the grid is rank 0's and its groups have only their sizes. */
    fabric unconnected;
    const comm alone = comm_start(&unconnected, NULL, (transport_handle){0});
    const rank_grid grid = grid_create(&alone, setup->split);
    shard own;
    pleat_status status = shard_create(
        whole, &grid, (shard_options){setup->local_statistics, HALO_OVERLAP_RATIO, true}, &own,
        error);
    if (status == PLEAT_OK) {
        price->output_in_strips = own.output.in_strips;
        status = price_stages(&at, &(priced_shard){whole, &own, setup, &alone}, price, error);
    }
    shard_free(&own);
    return status;
}
