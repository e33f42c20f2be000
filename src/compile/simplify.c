#include "compile/passes.h"
#include "graph/op.h"

const op *op_that_runs(const graph *g, const node *n)
{
    const op *better = n->op && n->op->runs_as && !n->share.runner
                           ? n->op->runs_as(n, shapes_read_by(g, n).of)
                           : NULL;
    return better ? better : n->op;
}

pleat_status simplify_nodes(rewriter *r, const net_setup *setup, pleat_error *error)
{
    const graph *from = r->from, *to = r->to;
    for (int place = 0; place < from->count; place++) {
        const node *source = &from->nodes[place];
        if (node_is_identity(from, source, setup->training)) {
            r->places[place] = r->places[source->inputs[0]];
            continue;
        }
        node n = rewritten(r, source);
        n.needs_gradient = n.learns =
            setup->training && n.param_count > 0 && !(setup->frozen && setup->frozen[n.number]);
        /* An earlier stage may wait for the gradient of an input. */
        n.needs_gradient |= !n.op && source->needs_gradient;
        for (int i = 0; i < n.input_count; i++)
            n.needs_gradient |= to->nodes[n.inputs[i]].needs_gradient;
        n.op = op_that_runs(from, source);
        TRY(rewriter_add(r, place, &n, error));
    }
    rewriter_finish(r);
    return PLEAT_OK;
}
