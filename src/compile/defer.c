/* Spares instance and group norm their two sweeps, and a U-Net the copy that joins two tensors:
 *
 *   conv, norm            the convolution gathers the sums that the norm needs
 *   concat, conv          the convolution reads both tensors, and writes both gradients
 *   norm, [concat], conv  in inference, the norm only makes a table, which each reader applies
 *
 * See conv/deferred.h. */
#include "compile/passes.h"
#include "graph/op.h"

typedef struct {
    int uses, takers; /* takers: the uses that could make it themselves */
    bool is_deferred;
} deferral;

typedef struct {
    const graph *g;
    const net_setup *setup;
    deferral *of;
} deferrer;

/* NULL unless the node runs on tensors of floats. */
static const op_runner *runner_of(const deferrer *d, const node *n)
{
    return n->op && d->setup->layout == LAYOUT_NHWC && d->setup->arithmetic == VALUES_FP32
               ? node_runner(n)->run[d->setup->device.kind]
               : NULL;
}

static bool runner_takes_deferred(const op_runner *run, const node *n)
{
    return run && run->takes_deferred && run->takes_deferred(n);
}

/* A runner that stands in for the op's own hands the work on to that. */
static bool takes_deferred(const deferrer *d, const node *n)
{
    return runner_takes_deferred(runner_of(d, n), n) &&
           runner_takes_deferred(n->op->run[d->setup->device.kind], n);
}

/* Only the transforms of three taps read two tensors as cheaply as one. */
static bool is_foldable_join(const deferrer *d, const node *join, const node *reader)
{
    if (!join->op || !join->op->fusion.joins_inputs || join->input_count != MAX_DEFERRED_INPUTS)
        return false;
    const node *first = &d->g->nodes[join->inputs[0]], *second = &d->g->nodes[join->inputs[1]];
    const tensor_shape a = first->shape, b = second->shape;
    const axis_window *rows = &node_windows(reader)[AXIS_H];
    return a.c + b.c == join->shape.c && a.c % LINE == 0 && b.c % LINE == 0 && rows->taps == 3 &&
           rows->stride == 1 && first->needs_gradient == second->needs_gradient;
}

/* Above 1 for an activation that is no rectifier. */
static float slope_of(const fused_neighbours *fused)
{
    return fused->activation == ACTIVATION_NONE         ? 1
           : fused->activation == ACTIVATION_RELU       ? 0
           : fused->activation == ACTIVATION_LEAKY_RELU ? fused->settings.alpha
                                                        : 2;
}

static bool can_give_table(const deferrer *d, const node *n)
{
    const op_runner *run = runner_of(d, n);
    return run && run->table_floats && !d->setup->training && !n->fused.has_residual &&
           slope_of(&n->fused) <= 1 && n->shape.c % LINE == 0;
}

static void choose_deferred(const deferrer *d)
{
    const graph *g = d->g;
    for (int i = 0; i < graph_output_count(g); i++)
        d->of[graph_output_place(g, i)].uses++;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        for (int i = 0; i < n->input_count; i++)
            d->of[n->inputs[i]].uses++;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        if (!takes_deferred(d, n))
            continue;
        const node *source = &g->nodes[n->inputs[0]];
        deferral *own = &d->of[n->inputs[0]];
        own->takers++;
        own->is_deferred = own->uses == 1 && is_foldable_join(d, source, n);
        for (int i = 0; own->is_deferred && i < source->input_count; i++)
            d->of[source->inputs[i]].takers++;
    }
    for (int place = 0; place < g->count; place++) {
        deferral *own = &d->of[place];
        if (can_give_table(d, &g->nodes[place]))
            own->is_deferred = own->takers == own->uses;
    }
}

/* Puts the tensors and tables that `source` is made of in the place of the reader's first input. */
static void read_deferred(const deferrer *d, const rewriter *r, int source, node *reader)
{
    const node *first = &d->g->nodes[source];
    const bool joins = first->op->fusion.joins_inputs;
    const int residual = reader->inputs[reader->input_count - 1];
    deferred_inputs *made = &reader->fused.deferred;
    reader->input_count = made->count = joins ? first->input_count : 1;
    for (int i = 0; i < made->count; i++) {
        const int place = joins ? first->inputs[i] : source;
        const node *n = &d->g->nodes[place];
        reader->inputs[i] = r->places[d->of[place].is_deferred ? n->inputs[0] : place];
        if (!d->of[place].is_deferred)
            continue;
        made->slopes[i] = slope_of(&n->fused);
        made->tables[i] = reader->input_count;
        reader->inputs[reader->input_count++] = r->places[place];
    }
    if (reader->fused.has_residual)
        reader->inputs[reader->input_count++] = residual;
}

static void ask_for_moments(const deferrer *d, const node *norm, node *source)
{
    const op_runner *run = runner_of(d, norm), *before = runner_of(d, source);
    if (run && run->table_floats && before && before->gathers_moments &&
        !source->fused.has_residual && source->fused.activation == ACTIVATION_NONE)
        source->fused.gathers_moments = true;
}

/* Nothing else reads the source, so its bias changes no output. */
static bool cancels_bias(const deferrer *d, const node *norm)
{
    const node *source = &d->g->nodes[norm->inputs[0]];
    return norm->op->fusion.centers_channels && d->of[norm->inputs[0]].uses == 1 &&
           source->fused.activation == ACTIVATION_NONE;
}

static pleat_status add_nodes(const deferrer *d, rewriter *r, pleat_error *error)
{
    for (int place = 0; place < d->g->count; place++) {
        const node *old = &d->g->nodes[place];
        if (d->of[place].is_deferred && old->op->fusion.joins_inputs)
            continue;
        node n = rewritten(r, old);
        if (n.input_count > 0) {
            ask_for_moments(d, old, &r->to->nodes[n.inputs[0]]);
            r->to->nodes[n.inputs[0]].fused.bias_cancels |= cancels_bias(d, old);
        }
        if (d->of[place].is_deferred) {
            n.fused.gives_table = true;
            n.shape = vector_shape(runner_of(d, old)->table_floats(old->shape.c));
        } else if (n.input_count > 0 && d->of[old->inputs[0]].is_deferred) {
            read_deferred(d, r, old->inputs[0], &n);
        }
        TRY(rewriter_add(r, place, &n, error));
    }
    rewriter_finish(r);
    return PLEAT_OK;
}

pleat_status defer_norms(rewriter *r, const net_setup *setup, pleat_error *error)
{
    const deferrer d = {r->from, setup, memory_zeroed(r->from->count, sizeof *d.of)};
    if (!d.of)
        return FAIL_MEMORY(error, (size_t)r->from->count * sizeof *d.of, "planning the network");
    choose_deferred(&d);
    const pleat_status status = add_nodes(&d, r, error);
    free(d.of);
    return status;
}
