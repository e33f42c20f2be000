#include "compile/print.h"

#include <stdio.h>
#include <stdlib.h>

#include "ops/list.h"

static const char *activation_name(activation kind)
{
    for (int i = 0; op_at(i) && kind != ACTIVATION_NONE; i++)
        if (op_at(i)->fusion.function == kind)
            return op_at(i)->name;
    return "";
}

node_kind kind_of(const node *n)
{
    const fused_neighbours *fused = &n->fused;
    node_kind kind;
    snprintf(kind.chars, sizeof kind.chars, "%s%s%s%s%s%s%s%s", n->op ? n->op->name : "input",
             fused->gives_table ? " table" : "", n->share.runner ? "+halo" : "",
             fused->norm ? "+" : "", fused->norm ? fused->norm->op->name : "",
             fused->has_residual ? "+add" : "", fused->activation != ACTIVATION_NONE ? "+" : "",
             activation_name(fused->activation));
    return kind;
}

void print_graph(const pleat_context *context, const char *after_pass, const graph *g)
{
    context_notice(context, "after %s: %d nodes", after_pass, g->count);
    for (int place = 0; place < g->count; place++) {
        const node *n = &g->nodes[place];
        text_buffer inputs = {0};
        for (int i = 0; i < n->input_count; i++)
            text_append(&inputs, "%s%%%d", i ? ", " : "", n->inputs[i]);
        context_notice(context, "  %%%d = %s(%s): %s%s, %s", place, kind_of(n).chars,
                       inputs.length ? inputs.chars : "", format_shape(n->shape).chars,
                       n->type == VALUES_BF16 ? " bf16" : "", n->name);
        free(inputs.chars);
    }
}
