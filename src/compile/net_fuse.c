/* From nodes to steps. A step is a chain of nodes whose values in between nobody else reads:
 *
 *   conv [batchnorm, where no gradient passes] [relu]
 *   batchnorm [add] [activation]
 *   [relu] maxpool, and dense, add or maxpool [relu]
 *
 * It runs in the place of its last node, when all of its inputs are ready.
 *
 * A conversion goes wherever the types of neighbouring steps differ. */
#include "base/memory.h"
#include "compile/net.h"
#include "ops/conv.h"

typedef struct {
    int uses, user; /* how many inputs read the node, and the last node that does */
    bool learns, needs_gradient;
    enum { ENDS_CHAIN, INSIDE_CHAIN, SAME_AS_INPUT } role;
    /* Of the chain up to here: */
    int head, norm, residual; /* nodes; the last two are -1 if there are none */
    activation activation;
    int step;
} lowering;

static void survey(const graph *g, const net_setup *setup, lowering *nodes)
{
    for (int i = 0; i < g->count; i++) {
        const node *n = &g->nodes[i];
        nodes[i] = (lowering){.head = i, .norm = -1, .residual = -1};
        nodes[i].needs_gradient = nodes[i].learns =
            setup->training && n->param_count > 0 && !(setup->frozen && setup->frozen[n->number]);
        for (int j = 0; j < n->input_count; j++) {
            nodes[n->inputs[j]].uses++;
            nodes[n->inputs[j]].user = i;
            nodes[i].needs_gradient |= nodes[n->inputs[j]].needs_gradient;
        }
    }
}

/* The op at the head of the chain that ends in `index`, if the chain can go on; else NULL. */
static const op *open_chain(const graph *g, const lowering *nodes, int index)
{
    const lowering *at = &nodes[index];
    return at->uses == 1 && at->role == ENDS_CHAIN && at->activation == ACTIVATION_NONE
               ? g->nodes[at->head].op
               : NULL;
}

static lowering *extend(lowering *nodes, int from, int to)
{
    nodes[from].role = INSIDE_CHAIN;
    nodes[to].head = nodes[from].head;
    nodes[to].norm = nodes[from].norm;
    nodes[to].residual = nodes[from].residual;
    return &nodes[to];
}

static void fuse_activation(const graph *g, lowering *nodes, int i)
{
    const activation kind = g->nodes[i].op->function;
    const int source = g->nodes[i].inputs[0];
    const op *head = open_chain(g, nodes, source);
    /* SiLU's derivative needs its input, which x alone does not give after a residual sum. */
    const bool fits =
        head && head->fuses & 1U << kind && (kind != ACTIVATION_SILU || nodes[source].residual < 0);
    /* A ReLU commutes with a max pool, whose output is smaller. */
    const bool pooled =
        kind == ACTIVATION_RELU && nodes[i].uses == 1 && g->nodes[nodes[i].user].op == &op_maxpool;
    if (pooled && head != &op_batchnorm) {
        nodes[i].role = SAME_AS_INPUT;
        nodes[nodes[i].user].activation = kind;
    } else if (fits) {
        extend(nodes, source, i)->activation = kind;
    }
}

static void fuse_node(const graph *g, const net_setup *setup, lowering *nodes, int i)
{
    const node *n = &g->nodes[i];
    const int source = n->inputs[0];
    if (node_is_identity(g, n, setup->training)) {
        nodes[i].role = SAME_AS_INPUT;
    } else if (n->op->function != ACTIVATION_NONE) {
        fuse_activation(g, nodes, i);
    } else if (n->op == &op_batchnorm) {
        if (!nodes[i].needs_gradient && g->nodes[source].op == &op_conv &&
            open_chain(g, nodes, source) && !conv_node_is_dense(g, &g->nodes[source]))
            extend(nodes, source, i)->norm = i;
    } else if (n->op == &op_add && n->input_count == 2) {
        for (int j = 0; j < 2 && nodes[i].residual < 0; j++)
            if (open_chain(g, nodes, n->inputs[j]) == &op_batchnorm &&
                nodes[n->inputs[j]].residual < 0)
                extend(nodes, n->inputs[j], i)->residual = n->inputs[1 - j];
    }
}

/* The step that has the output of step `source` in `type`, which is added if there is none. */
static int step_with_type(net *made, int source, value_type type, bool needs_gradient)
{
    const layer *from = &made->steps[source].layer;
    const op *cast = type == VALUES_BF16 ? &op_to_bf16 : &op_to_fp32;
    if (from->type == type)
        return source;
    for (int i = source + 1; i < made->step_count; i++)
        if (made->steps[i].layer.op == cast && made->steps[i].sources[0] == source)
            return i;
    made->steps[made->step_count] = (net_step){.layer = {.op = cast,
                                                         .node = from->node,
                                                         .device = from->device,
                                                         .layout = from->layout,
                                                         .type = type,
                                                         .batch = from->batch,
                                                         .input_count = 1,
                                                         .inputs = {from->node->shape},
                                                         .needs_dx = {needs_gradient},
                                                         .dy_heir = NO_INPUT},
                                               .sources = {source}};
    return made->step_count++;
}

static void add_step(net *made, const graph *g, lowering *nodes, lowering *chain)
{
    const node *n = &g->nodes[chain->head];
    net_step step = {0};
    layer *l = &step.layer;
    *l = (layer){.op = n->share.runner ? n->share.runner : n->op,
                 .node = n,
                 .device = made->setup.device,
                 .layout = made->setup.layout,
                 .arithmetic = made->setup.arithmetic,
                 .batch = made->setup.batch,
                 .learns = nodes[chain->head].learns,
                 .input_count = n->input_count + (chain->residual >= 0),
                 .norm = chain->norm >= 0 ? &g->nodes[chain->norm] : NULL,
                 .activation = chain->activation,
                 .needs_x = n->op && n->op->needs_x,
                 .needs_y = n->op && (n->op->needs_y || chain->activation != ACTIVATION_NONE),
                 .dy_heir = n->op && n->op->reuses_dy ? 0 : NO_INPUT};
    for (int j = 0; j < l->input_count; j++) {
        const int source = j < n->input_count ? n->inputs[j] : chain->residual;
        step.sources[j] = nodes[source].step;
        l->inputs[j] = g->nodes[source].shape;
        l->needs_dx[j] = nodes[source].needs_gradient;
    }
    l->type = layer_type_after(l, made->steps[step.sources[0]].layer.type);
    for (int j = 0; j < l->input_count; j++)
        step.sources[j] = step_with_type(made, step.sources[j], l->type, l->needs_dx[j]);
    chain->step = made->step_count++;
    made->steps[chain->step] = step;
}

bool net_fuse(net *made, const graph *g)
{
    lowering *nodes = memory_zeroed(g->count, sizeof *nodes);
    if (!nodes)
        return false;
    survey(g, &made->setup, nodes);
    for (int i = 1; i < g->count; i++)
        fuse_node(g, &made->setup, nodes, i);
    for (int i = 0; i < g->count; i++) {
        if (nodes[i].role == SAME_AS_INPUT)
            nodes[i].step = nodes[g->nodes[i].inputs[0]].step;
        else if (nodes[i].role == ENDS_CHAIN)
            add_step(made, g, nodes, &nodes[i]);
    }
    step_with_type(made, made->step_count - 1, VALUES_FP32, nodes[g->count - 1].needs_gradient);
    free(nodes);
    return true;
}
