/* Inputs and outputs are floats at any precision. */
#include "compile/passes.h"
#include "ops/cast.h"

static value_type type_of(const graph *g, const node *n, const net_setup *setup)
{
    const op_runner *run = n->op ? node_runner(n)->run[setup->device.kind] : NULL;
    if (setup->arithmetic == VALUES_FP32 || !run || !run->choose_type)
        return VALUES_FP32;
    return run->choose_type(n, shapes_read_by(g, n).of, &setup->device.cpu,
                            g->nodes[n->inputs[0]].type);
}

static pleat_status add_conversion(graph *g, int *place, value_type type, pleat_error *error)
{
    const node conversion = conversion_of(&g->nodes[*place], *place, type);
    *place = g->count;
    return graph_append(g, &conversion, error);
}

/* Moves *place to a node that has the same result in `type`. Readers share one conversion. */
static pleat_status convert(graph *g, int *place, value_type type, pleat_error *error)
{
    if (g->nodes[*place].type == type)
        return PLEAT_OK;
    for (int i = *place + 1; i < g->count; i++) {
        if (is_conversion(&g->nodes[i]) && g->nodes[i].inputs[0] == *place) {
            *place = i;
            return PLEAT_OK;
        }
    }
    return add_conversion(g, place, type, error);
}

/* Each output has a gradient of its own, so two that have become one node get a copy. */
static pleat_status convert_outputs(graph *g, pleat_error *error)
{
    for (int *output = g->outputs; output < g->outputs + g->output_count; output++) {
        TRY(convert(g, output, VALUES_FP32, error));
        for (const int *earlier = g->outputs; earlier < output; earlier++)
            if (*earlier == *output)
                TRY(add_conversion(g, output, VALUES_FP32, error));
    }
    return PLEAT_OK;
}

pleat_status choose_types(rewriter *r, const net_setup *setup, pleat_error *error)
{
    const graph *from = r->from;
    graph *to = r->to;
    for (int place = 0; place < from->count; place++) {
        node n = rewritten(r, &from->nodes[place]);
        n.type = n.op ? type_of(to, &n, setup) : VALUES_FP32;
        for (int i = 0; i < n.input_count; i++)
            TRY(convert(to, &n.inputs[i], n.type, error));
        TRY(rewriter_add(r, place, &n, error));
    }
    rewriter_finish(r);
    return convert_outputs(to, error);
}
