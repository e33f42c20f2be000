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

static value_type type_of(const pleat_planner *p, const node *n)
{
    const value_type source = p->types[n->inputs[0]];
    const op_runner *run = n->op->run[BACKEND_CPU];
    const input_shapes inputs = shapes_read_by(&p->graph, n);
    if (node_is_identity(&p->graph, n, true))
        return source;
    return p->context->arithmetic == VALUES_BF16 && run->choose_type &&
                   !(n->op->runs_as && n->op->runs_as(n, inputs.of))
               ? run->choose_type(n, inputs.of, &p->context->cpu, source)
               : VALUES_FP32;
}

static void list_layer(pleat_planner *p, const node *n, listed_layer *listed)
{
    const graph *g = &p->graph;
    listed->layer = (pleat_planned_layer){n->name, n->op->name, 0, node_flops(n), NULL};
    for (const parameter *w = n->params; w < n->params + n->param_count; w++)
        listed->layer.parameters += w->is_statistic ? 0 : (double)w->size;
    if (conv_node_problem(n, g->nodes[n->inputs[0]].shape, p->options.batch, &listed->problem))
        listed->layer.problem = &listed->problem;
    p->types[n->number] = type_of(p, n);
    p->needs_gradient[n->number] = n->param_count > 0;
    for (int i = 0; i < n->input_count; i++)
        p->needs_gradient[n->number] |= p->needs_gradient[n->inputs[i]];
    p->info.parameters += listed->layer.parameters;
    p->info.forward_flops += listed->layer.flops;
    p->info.backward_flops += listed->layer.flops * (1 + p->needs_gradient[n->inputs[0]]);
}

static pleat_status take_graph(pleat_planner *p, const graph *g, pleat_error *error)
{
    TRY(graph_refit(g, g->nodes[0].shape, 0, 0, &p->graph, error));
    p->info.layer_count = g->count - 1;
    p->listed = memory_zeroed(g->count, sizeof *p->listed);
    p->info.layers = p->layers = memory_zeroed(g->count, sizeof(pleat_planned_layer *));
    if (!p->listed || !p->layers)
        return FAIL_MEMORY(error, g->count * KIB, "planning");
    for (int i = 1; i < g->count; i++) {
        list_layer(p, &p->graph.nodes[i], &p->listed[i]);
        p->layers[i - 1] = &p->listed[i].layer;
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
    p->costs = memory_zeroed(p->cost_count, sizeof *p->costs);
    if (!p->costs)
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
    free(p->costs);
    free(p->prices);
    free(p->listed);
    free(p->layers);
    free(p);
}
