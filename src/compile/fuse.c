/* A *chain* is a run of nodes whose values in between nobody else reads. Its first node, the head,
 * takes in the others, as far as its op's row allows:
 *
 *   conv [relu], and where no gradient passes, conv [batchnorm] [add] [activation]
 *   batchnorm [add] [activation]
 *   [relu] maxpool, and dense, add or maxpool [relu]
 *
 * It runs in the place of its last node, when all of its inputs are ready. */
#include "base/memory.h"
#include "compile/passes.h"
#include "graph/op.h"

typedef struct {
    int uses, user; /* how many inputs and outputs read the node, and the last node that does */
    enum { ENDS_CHAIN, INSIDE_CHAIN, TAKEN_BY_USER } role;
    /* Of the chain up to here: */
    int head, residual;
    fused_neighbours fused;
} chain_link;

static void start_links(const graph *g, chain_link *links)
{
    for (int i = 0; i < g->count; i++) {
        links[i].head = i;
        for (int j = 0; j < g->nodes[i].input_count; j++) {
            links[g->nodes[i].inputs[j]].uses++;
            links[g->nodes[i].inputs[j]].user = i;
        }
    }
    for (int i = 0; i < graph_output_count(g); i++)
        links[graph_output_place(g, i)].uses++;
}

/* What the chain that ends at `place` can still take in of `next`. */
static op_fusion open_end(const graph *g, const chain_link *links, int place, const node *next)
{
    const chain_link *end = &links[place];
    const op *head = g->nodes[end->head].op;
    if (!head || end->uses != 1 || end->role != ENDS_CHAIN ||
        end->fused.activation != ACTIVATION_NONE)
        return (op_fusion){0};
    op_fusion open = head->fusion;
    open.takes_norm = open.takes_norm && end->head == place;
    /* A layer that exchanges halos computes its edges again, without the other input. */
    if (!next->needs_gradient && !g->nodes[end->head].share.runner) {
        open.takes_residual |= open.frozen_takes_residual;
        if (open.frozen_takes_any_activation)
            open.activations = ENDS_WITH(ACTIVATION_LAST_INLINE + 1) - 1;
    }
    open.takes_residual = open.takes_residual && !end->fused.has_residual;
    return open;
}

static chain_link *extend(chain_link *links, int from, int to)
{
    links[from].role = INSIDE_CHAIN;
    links[to].head = links[from].head;
    links[to].residual = links[from].residual;
    links[to].fused = links[from].fused;
    return &links[to];
}

/* After a residual sum, x alone does not give the input that some derivatives need. */
static void fuse_activation(const graph *g, chain_link *links, int place)
{
    const activation kind = g->nodes[place].op->fusion.function;
    const int source = g->nodes[place].inputs[0];
    const op_fusion before = open_end(g, links, source, &g->nodes[place]);
    const op *after = links[place].uses == 1 ? g->nodes[links[place].user].op : NULL;
    /* A ReLU is cheaper on a pool's smaller output, except where batch norm applies it for free. */
    if (kind == ACTIVATION_RELU && after && after->fusion.commutes_with_relu &&
        !before.is_batch_norm) {
        links[place].role = TAKEN_BY_USER;
        links[links[place].user].fused.activation = kind;
    } else if ((before.activations & ENDS_WITH(kind)) &&
               (!links[source].fused.has_residual || !g->nodes[place].needs_gradient ||
                derives_from_output(kind, node_activation_settings(&g->nodes[place])))) {
        fused_neighbours *fused = &extend(links, source, place)->fused;
        fused->activation = kind;
        fused->settings = node_activation_settings(&g->nodes[place]);
    }
}

static void fuse_sum(const graph *g, chain_link *links, int place)
{
    const int *inputs = g->nodes[place].inputs;
    /* In inference, a shortcut's 1x1 layer comes later, and adds more cheaply. */
    const int first = !g->nodes[place].needs_gradient && inputs[1] > inputs[0];
    for (int turn = 0; turn < 2; turn++) {
        const int i = first ^ turn;
        if (open_end(g, links, inputs[i], &g->nodes[place]).takes_residual) {
            chain_link *chain = extend(links, inputs[i], place);
            chain->fused.has_residual = true;
            chain->residual = inputs[!i];
            return;
        }
    }
}

static void fuse_node(const graph *g, chain_link *links, int place)
{
    const node *n = &g->nodes[place];
    const op_fusion *is = &n->op->fusion;
    if (is->function != ACTIVATION_NONE)
        fuse_activation(g, links, place);
    else if (is->is_sum && n->input_count == 2)
        fuse_sum(g, links, place);
    else if ((is->is_batch_norm || is->is_scale) && !n->needs_gradient &&
             open_end(g, links, n->inputs[0], n).takes_norm)
        extend(links, n->inputs[0], place)->fused.norm = n;
}

static pleat_status add_chains(const chain_link *links, rewriter *r, pleat_error *error)
{
    for (int place = 0; place < r->from->count; place++) {
        const chain_link *chain = &links[place];
        if (chain->role == TAKEN_BY_USER)
            r->places[place] = r->places[r->from->nodes[place].inputs[0]];
        if (chain->role != ENDS_CHAIN)
            continue;
        node n = rewritten(r, &r->from->nodes[chain->head]);
        n.fused = chain->fused;
        n.needs_gradient = r->from->nodes[place].needs_gradient;
        if (n.fused.has_residual)
            n.inputs[n.input_count++] = r->places[chain->residual];
        TRY(rewriter_add(r, place, &n, error));
    }
    rewriter_finish(r);
    return PLEAT_OK;
}

pleat_status fuse_nodes(rewriter *r, const net_setup *setup, pleat_error *error)
{
    const graph *from = r->from;
    chain_link *links = memory_zeroed(from->count, sizeof *links);
    if (!links)
        return FAIL_MEMORY(error, (size_t)from->count * sizeof *links, "planning the network");
    start_links(from, links);
    for (int place = from->input_count; place < from->count; place++)
        fuse_node(from, links, place);
    const pleat_status status = add_chains(links, r, error);
    free(links);
    return status;
}
