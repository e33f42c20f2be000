/* A model's inputs and outputs are floats at any precision. */
#include "compile/types.h"

#include "compile/passes.h"
#include "ops/cast.h"

static value_type type_of(const graph *g, const node *n, const net_setup *setup, value_type source)
{
    const op_runner *run = n->op ? node_runner(n)->run[setup->device.kind] : NULL;
    if (setup->arithmetic == VALUES_FP32 || !run || !run->choose_type)
        return VALUES_FP32;
    return run->choose_type(n, shapes_read_by(g, n).of, &setup->device.cpu, source);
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
static pleat_status convert_outputs(graph *g, const value_type *types, pleat_error *error)
{
    for (int *output = g->outputs; output < g->outputs + g->output_count; output++) {
        const value_type type = types ? types[output - g->outputs] : VALUES_FP32;
        TRY(convert(g, output, type, error));
        for (const int *earlier = g->outputs; earlier < output; earlier++)
            if (*earlier == *output)
                TRY(add_conversion(g, output, type, error));
    }
    return PLEAT_OK;
}

pleat_status choose_types(rewriter *r, const net_setup *setup, pleat_error *error)
{
    const graph *from = r->from;
    graph *to = r->to;
    for (int place = 0; place < from->count; place++) {
        node n = rewritten(r, &from->nodes[place]);
        n.type = n.op ? type_of(to, &n, setup, to->nodes[n.inputs[0]].type) : n.type;
        for (int i = 0; i < n.input_count; i++)
            TRY(convert(to, &n.inputs[i], n.type, error));
        TRY(rewriter_add(r, place, &n, error));
    }
    rewriter_finish(r);
    return convert_outputs(to, setup->output_types, error);
}

/* Where fusing then gives a node another, its stage converts. */
static void foresee_types(const graph *g, const net_setup *setup, value_type *types)
{
    for (int place = g->input_count; place < g->count; place++) {
        node n = g->nodes[place];
        const value_type source = types[n.inputs[0]];
        const bool is_identity = node_is_identity(g, &n, setup->training);
        n.op = op_that_runs(g, &n);
        types[place] = is_identity ? source : type_of(g, &n, setup, source);
    }
}

/* The first stage decides, because another processor might choose otherwise. */
pleat_status choose_port_types(const graph *shard, const net_setup *setup, const comm *stages,
                               pipeline_stage *s, pleat_error *error)
{
    const int64_t bytes = shard->count * (int64_t)sizeof(value_type);
    value_type *types = memory_zeroed(bytes, 1);
    const pleat_status status =
        comm_agree(stages, types ? PLEAT_OK : FAIL_MEMORY(error, bytes, "a stage"), error);
    if (status == PLEAT_OK) {
        foresee_types(shard, setup, types);
        comm_broadcast(stages, types, bytes, 0);
        for (int i = 0; i < s->in_count; i++)
            s->graph.nodes[stage_first_in(s) + i].type = s->ins[i].type = types[s->ins[i].source];
        for (int i = 0; i < s->out_count; i++)
            s->output_types[i] = s->outs[i].type = types[s->outs[i].source];
    }
    free(types);
    return status;
}
