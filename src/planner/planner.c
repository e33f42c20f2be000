/* Making a planner, and describing its model. */
#include "planner/planner.h"

#include "base/memory.h"
#include "graph/op.h"
#include "ops/conv.h"

/* A model of two figures is this many equal layers, whose gradients become ready in turn. */
enum { EQUAL_LAYERS = 64 };

typedef struct listed_layer {
    pleat_planned_layer layer;
    pleat_conv_problem problem;
} listed_layer;

static pleat_status check_options(const pleat_planner_options *o, pleat_error *error)
{
    TRY(check_figure("the batch", (double)o->batch, 1, (double)MAX_DIMENSION, error));
    TRY(check_figure("the number of parameters", o->parameters, 1, 1e18, error));
    TRY(check_figure("the flops per sample", o->flops_per_sample, 1, 1e24, error));
    TRY(check_figure("the bytes of an activation", (double)o->activation_bytes, 1, 16, error));
    TRY(check_figure("the bytes of a gradient", (double)o->gradient_bytes, 1, 16, error));
    TRY(check_figure("the number of micro-batches", (double)o->micro_batches, 1,
                     (double)MAX_DIMENSION, error));
    return check_figure("the exchanges' share", o->exchange_share, 1e-6, 0.999, error);
}

static void list_layer(pleat_planner *p, const node *n, listed_layer *listed)
{
    const graph *g = &p->graph;
    const op_cost cost = node_cost(n, shapes_read_by(g, n).of);
    listed->layer =
        (pleat_planned_layer){n->name, n->op->name, 0, cost.passes[PLEAT_FORWARD].flops, NULL};
    for (const parameter *w = n->params; w < n->params + n->param_count; w++)
        listed->layer.parameters += w->is_statistic ? 0 : (double)w->size;
    if (conv_node_problem(n, g->nodes[n->inputs[0]].shape, p->options.batch, &listed->problem))
        listed->layer.problem = &listed->problem;
    p->info.parameters += listed->layer.parameters;
    p->info.forward_flops += listed->layer.flops;
    p->info.backward_flops += p->price.nodes[n->number].backward_flops;
}

static pleat_status take_graph(pleat_planner *p, const graph *g, pleat_error *error)
{
    TRY(graph_refit(g, g->nodes[0].shape, 0, 0, &p->graph, error));
    p->learns_norms = graph_learns_norms(g);
    p->info.layer_count = g->count - g->input_count;
    p->listed = memory_zeroed(g->count, sizeof *p->listed);
    p->info.layers = p->layers = memory_zeroed(g->count, sizeof(pleat_planned_layer *));
    if (!p->listed || !p->layers)
        return FAIL_MEMORY(error, g->count * KIB, "planning");
    const step_setup one_sample = {{1, 1, 1, 1}, 1, .level = ROUGH};
    TRY(price_step(&p->machine, &p->graph, &one_sample, &p->price, error));
    for (int i = g->input_count; i < g->count; i++) {
        list_layer(p, &p->graph.nodes[i], &p->listed[i]);
        p->layers[i - g->input_count] = &p->listed[i].layer;
    }
    return PLEAT_OK;
}

static pleat_status set_up(pleat_planner *p, const graph *g, pleat_error *error)
{
    pleat_planner_options *o = &p->options;
    TRY(check_options(o, error));
    p->hardware = hardware_completed(&p->context->cpu, p->hardware);
    o->batch = o->batch ? o->batch : 1024;
    o->activation_bytes = o->activation_bytes ? o->activation_bytes : 4;
    o->gradient_bytes = o->gradient_bytes ? o->gradient_bytes : 4;
    o->exchange_share = o->exchange_share != 0 ? o->exchange_share : 0.1;
    p->info = (pleat_planner_info){.hardware = &p->hardware,
                                   .batch = o->batch,
                                   .exchange_share = o->exchange_share,
                                   .parameters = o->parameters,
                                   .forward_flops = o->flops_per_sample,
                                   .backward_flops = 2 * o->flops_per_sample};
    p->cost_count = g ? g->count : EQUAL_LAYERS;
    const pleat_hardware *h = &p->hardware;
    p->machine = (rank_machine){p->context, h->flops, h->memory_bandwidth, h->efficiency,
                                .runs_our_kernels = g && h->runs_pleat && h->efficiency == 0};
    p->cutter = nominal_machine(p->context);
    p->cutter.efficiency = h->efficiency;
    const int64_t most_stages = min64(p->cost_count, MAX_STAGES);
    p->price.stages = memory_zeroed(most_stages, sizeof *p->price.stages);
    p->price.crossings = memory_zeroed(most_stages * min64(most_stages, MAX_STAGE_OUTPUTS),
                                       sizeof *p->price.crossings);
    p->price.nodes = memory_zeroed(p->cost_count, sizeof *p->price.nodes);
    p->links = memory_zeroed(p->cost_count, sizeof *p->links);
    if (!p->price.stages || !p->price.crossings || !p->price.nodes || !p->links)
        return FAIL_MEMORY(error, p->cost_count * KIB, "planning");
    return g ? take_graph(p, g, error) : PLEAT_OK;
}

pleat_status planner_create(pleat_context *context, const graph *g,
                            const pleat_planner_options *options, pleat_planner **made,
                            pleat_error *error)
{
    pleat_planner *p = calloc(1, sizeof *p);
    if (!p)
        return FAIL_MEMORY(error, sizeof *p, "planning");
    p->context = context;
    p->options = *options;
    p->options.opening = NULL;
    p->hardware = options->hardware ? *options->hardware : (pleat_hardware){0};
    p->hardware.size = sizeof p->hardware;
    const pleat_status status = set_up(p, g, error);
    if (status == PLEAT_OK)
        *made = p;
    else
        planner_destroy(p);
    return status;
}

void planner_destroy(pleat_planner *p)
{
    if (!p)
        return;
    graph_free(&p->graph);
    free(p->price.nodes);
    free(p->price.stages);
    free(p->price.crossings);
    free(p->links);
    for (int i = 0; i < p->correction_count; i++)
        free(p->corrections[i].factors);
    rank_machine_free(&p->cutter);
    rank_machine_free(&p->machine);
    free(p->listed);
    free(p->layers);
    free(p);
}
