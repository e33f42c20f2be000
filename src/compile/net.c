#include "compile/net.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "compile/error_limits.h"
#include "compile/front.h"
#include "compile/passes.h"
#include "compile/print.h"

/* `explainer` gets the graph after each pass; it is optional. */
static pleat_status run_passes(const pleat_context *explainer, const graph *g, net *made,
                               pleat_error *error)
{
    static const struct {
        const char *name;
        graph_pass *run;
    } passes[PASSES_BEFORE_LAST + 1] = {
        {"simplifying", simplify_nodes},  {"fusing", fuse_nodes},
        {"merging picks", merge_picks},   {"merging blocks", merge_blocks},
        {"deferring norms", defer_norms}, {"choosing types", choose_types}};
    for (int i = 0; i <= PASSES_BEFORE_LAST; i++) {
        graph *next = i < PASSES_BEFORE_LAST ? &made->earlier[i] : &made->graph;
        rewriter r;
        TRY(rewriter_start(g, next, &r, error));
        const pleat_status status = passes[i].run(&r, &made->setup, error);
        rewriter_free(&r);
        TRY(status);
        if (explainer && (i == 0 || next->count != g->count))
            print_graph(explainer, passes[i].name, next);
        g = next;
    }
    return PLEAT_OK;
}

static pleat_status check_size(const node *n, const net_setup *setup, pleat_error *error)
{
    const int64_t sample = shape_values(n->shape);
    if (sample > MAX_ELEMENTS / setup->batch)
        return FAIL_MEMORY(error, 4.0 * (double)setup->batch * (double)sample, n->name);
    const int64_t values = batch_size(setup->layout, setup->batch, n->shape),
                  most = device_traits(&setup->device)->max_tensor_values;
    if (values > most)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: a batch has %" PRId64 " values here, and the device takes 2^%d; use a "
                    "smaller one",
                    n->name, values, __builtin_ctzll((uint64_t)most));
    return PLEAT_OK;
}

static pleat_status make_layer(const graph *g, const node *n, const net_setup *setup, layer *l,
                               pleat_error *error)
{
    *l = (layer){.node = n,
                 .device = setup->device,
                 .layout = setup->layout,
                 .type = n->type,
                 .arithmetic = setup->arithmetic,
                 .batch = setup->batch,
                 .learns = n->learns,
                 .input_count = n->input_count,
                 .activation = n->fused.activation,
                 .activation_settings = n->fused.settings};
    for (int i = 0; i < n->input_count; i++) {
        l->inputs[i] = g->nodes[n->inputs[i]].shape;
        l->needs_dx[i] = g->nodes[n->inputs[i]].needs_gradient;
    }
    if (!n->op)
        return PLEAT_OK;
    l->run = node_runner(n)->run[setup->device.kind];
    l->backward_reads = n->op->backward_reads;
    l->backward_reads.output |= l->activation != ACTIVATION_NONE;
    l->in_place_gradient_input = n->op->has_in_place_gradient ? 0 : NO_INPUT;
    return l->run ? PLEAT_OK
                  : FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: %s does not run on device %s",
                         n->name, n->op->name, device_identify(&setup->device).isa);
}

static pleat_status make_layers(const pleat_context *explainer, const graph *g,
                                const net_setup *setup, net *made, pleat_error *error)
{
    made->setup = *setup;
    TRY(run_passes(explainer, g, made, error));
    g = &made->graph;
    made->layers = memory_zeroed(g->count, sizeof *made->layers);
    made->offsets = memory_zeroed(g->count, sizeof *made->offsets);
    if (!made->layers || !made->offsets)
        return FAIL_MEMORY(error, (size_t)g->count * sizeof *made->layers, "planning the network");
    const net_setup of_front = setup_of_front(*setup);
    made->front_end = front_end(g, setup);
    for (int i = 0; i < g->count; i++) {
        const bool in_front = i >= g->input_count && i < made->front_end;
        TRY(check_size(&g->nodes[i], setup, error));
        TRY(make_layer(g, &g->nodes[i], in_front ? &of_front : setup, &made->layers[i], error));
    }
    return PLEAT_OK;
}

/* The graph that ends in the outputs that users see. */
static const graph *whole_of(const net *network)
{
    return network->setup.stage.whole ? network->setup.stage.whole : &network->graph;
}

/* Each result of a classifier, and each gradient, depends on the whole image anyway. */
static bool needs_guard(const net *network)
{
    const graph *g = whole_of(network);
    bool has_pixels = false;
    for (int i = 0; i < graph_output_count(g); i++)
        has_pixels |= shape_pixels(g->nodes[graph_output_place(g, i)].share.whole) > 1;
    return has_pixels && !network->setup.training;
}

static pleat_status prepare_layers(pleat_context *context, net *made, pleat_error *error)
{
    const net_setup *setup = &made->setup;
    /* A quarter of one workspace may be kept, unless memory matters enough to halve the tensors. */
    const int64_t spare_floats = setup->arithmetic == VALUES_FP32
                                     ? setup->workspace_limit / 16 / max64(setup->stage.slots, 1)
                                     : 0;
    layer_budget budget = {
        context,        setup->workspace_limit, spare_floats,      setup->earlier_choices,
        &made->choices, setup->estimates,       needs_guard(made), 0};
    later_products later;
    count_later_products(whole_of(made), &later);
    int64_t constant_floats = 0, learnt_end = 0;
    for (int i = made->graph.input_count; i < made->graph.count; i++) {
        layer *l = &made->layers[i];
        if (!setup->training && setup->arithmetic == VALUES_FP32)
            budget.error_limit =
                error_limit(&later, setup->stage.whole ? l->node->number : i, budget.guarded);
        const pleat_status status = l->run->prepare ? l->run->prepare(l, &budget, error) : PLEAT_OK;
        if (status != PLEAT_OK) {
            error_prefix(error, "%s", l->node->name);
            return status;
        }
        made->offsets[i] = (layer_offsets){constant_floats, learnt_end};
        for (const parameter *p = l->node->params;
             l->learns && p < l->node->params + l->node->param_count; p++)
            learnt_end = max64(learnt_end, p->offset + p->size);
        constant_floats += round_up(l->constant_floats, LINE);
    }
    return device_alloc(&setup->device, constant_floats, "packing the filters", &made->constants,
                        error);
}

static pleat_status place_net(net *made, pleat_error *error)
{
    if (made->front_end)
        return place_with_front(&made->graph, made->layers, made->front_end,
                                made->setup.device.cpu.threads, &made->arena, error);
    return made->setup.stage.slots
               ? place_in_slots(&made->graph, made->setup.stage.slots, &made->arena, error)
               : place_buffers(&made->arena, error);
}

static void explain_start(const pleat_context *context, const graph *g, const net_setup *setup)
{
    context_notice(context, "compiling for %s: a batch of %" PRId64 ", %s",
                   setup->training ? "training" : "inference", setup->batch,
                   setup->layout == LAYOUT_LANES ? "a sample in each vector lane"
                                                 : "channels last");
    print_graph(context, "sharding", g);
}

pleat_status net_create(pleat_context *context, const graph *g, const net_setup *setup, net *made,
                        pleat_error *error)
{
    *made = (net){0};
    const bool explains = context->verbose && !setup->estimates;
    if (explains)
        explain_start(context, g, setup);
    TRY(make_layers(explains ? context : NULL, g, setup, made, error));
    TRY(prepare_layers(context, made, error));
    TRY(trace_buffers(&made->graph, made->layers, setup, &made->arena, error));
    TRY(place_net(made, error));
    if (explains && made->front_end)
        context_notice(context, "each thread takes one sample at a time up to %%%d",
                       made->front_end - 1);
    if (explains)
        context_notice(context, "after placing: %d buffers share %.1f MiB",
                       made->arena.buffer_count, (double)float_bytes(made->arena.floats) / MIB);
    return PLEAT_OK;
}

static void free_layers(net *network)
{
    for (int i = 0; network->layers && i < network->graph.count; i++) {
        layer *l = &network->layers[i];
        if (l->state && l->run->release)
            l->run->release(l);
        free(l->state);
    }
    free(network->layers);
    free(network->offsets);
    network->layers = NULL;
    network->offsets = NULL;
    placement_free(&network->arena);
}

pleat_status net_outline(const graph *g, const net_setup *setup, net *made, pleat_error *error)
{
    free_layers(made);
    TRY(make_layers(NULL, g, setup, made, error));
    return trace_buffers(&made->graph, made->layers, setup, &made->arena, error);
}

void net_free(net *network)
{
    free_layers(network);
    device_free(&network->setup.device, network->constants);
    names_free(&network->choices);
    graph_free(&network->graph);
    for (int i = 0; i < PASSES_BEFORE_LAST; i++)
        graph_free(&network->earlier[i]);
    *network = (net){0};
}
