#include "graph/graph.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "graph/op.h"

static pleat_status check_shape(tensor_shape shape, pleat_error *error)
{
    const int64_t sizes[] = {shape.c, shape.h, shape.w};
    int64_t size;
    if (!checked_product(sizes, 3, &size) || size == 0 || size > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "an image of %s is empty, or has 2^31 values or more",
                    format_sizes(sizes, 3).chars);
    return PLEAT_OK;
}

static pleat_status append(graph *g, const node *added, pleat_error *error)
{
    if (g->count == MAX_NODES)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a network may have at most %d layers",
                    MAX_NODES - 1);
    if (g->count == g->capacity) {
        const int capacity = 2 * g->capacity + 16;
        node *grown = realloc(g->nodes, (size_t)capacity * sizeof *grown);
        if (!grown)
            return FAIL_MEMORY(error, (size_t)capacity * sizeof *grown, "the graph");
        g->nodes = grown;
        g->capacity = capacity;
    }
    g->nodes[g->count] = *added;
    g->nodes[g->count++].share = (node_share){.whole = added->shape};
    return PLEAT_OK;
}

pleat_status graph_start(graph *g, tensor_shape input, pleat_error *error)
{
    *g = (graph){0};
    TRY(check_shape(input, error));
    return append(g, &(node){.name = "input", .shape = input}, error);
}

static pleat_status place_parameters(graph *g, node *n, pleat_error *error)
{
    for (parameter *p = n->params; p < n->params + n->param_count; p++) {
        if (!checked_product(p->shape, p->rank, &p->size) ||
            g->arena_floats + p->size > MAX_ELEMENTS)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "weights of %s take the network past 2^42 parameters",
                        format_sizes(p->shape, p->rank).chars);
        p->offset = g->arena_floats;
        g->arena_floats += round_up(p->size, LINE);
        const int index = (int)(p - n->params);
        if (!p->is_statistic && !is_constant(n, index) && !is_tied(n, index))
            g->parameters += p->size;
    }
    return PLEAT_OK;
}

/* Points a tie at the first node that has the tensor, and checks that the tensor fits. */
static pleat_status resolve_tie(const graph *g, node *n, int role, pleat_error *error)
{
    attributes *a = &n->attributes;
    const node *owner = &g->nodes[a->tied_to[role]];
    if (role >= n->param_count || role >= owner->param_count)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%s' and '%s' do not both have a %s to share",
                    owner->name, n->name, role == WEIGHT ? "weight" : "bias");
    if (is_tied(owner, role)) {
        a->transposed ^= role == WEIGHT && owner->attributes.transposed;
        a->tied_to[role] = owner->attributes.tied_to[role];
        owner = &g->nodes[a->tied_to[role]];
    }
    const parameter *own = &n->params[role], *shared = &owner->params[role];
    const bool transposed = role == WEIGHT && a->transposed;
    int64_t size;
    if (!checked_product(own->shape, own->rank, &size) || size != shared->size ||
        (transposed && (own->rank != 2 || shared->rank != 2 || own->shape[0] != shared->shape[1])))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is %s, so it cannot be %s%s, which is %s",
                    parameter_name(n, role).chars, format_sizes(own->shape, own->rank).chars,
                    transposed ? "the transpose of " : "", parameter_name(owner, role).chars,
                    format_sizes(shared->shape, shared->rank).chars);
    a->constant[role] = owner->attributes.constant[role];
    return PLEAT_OK;
}

pleat_status graph_add(graph *g, const node *added, pleat_error *error)
{
    node n = *added;
    if (n.name[0] && graph_find(g, n.name) >= 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the name '%s' is already taken", n.name);
    for (int number = g->count; !n.name[0] || graph_find(g, n.name) >= 0; number++)
        snprintf(n.name, sizeof n.name, "%s_%d", n.op->name, number);
    if (n.op->joins ? n.input_count < 2 : n.input_count != 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s takes %s", n.op->name,
                    n.op->joins ? "several inputs, as in from=a,b" : "one input");

    tensor_shape inputs[MAX_INPUTS];
    for (int i = 0; i < n.input_count; i++)
        inputs[i] = g->nodes[n.inputs[i]].shape;
    n.shape = inputs[0];
    n.flat = g->nodes[n.inputs[0]].flat;
    n.number = g->count;
    n.is_left_off = false;
    if (n.op->infer)
        TRY(n.op->infer(&n, inputs, error));
    TRY(check_shape(n.shape, error));
    n.flat = n.flat && shape_pixels(n.shape) == 1;
    if (n.attributes.transposed && !is_tied(&n, WEIGHT))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "transposed goes with weight_of");
    for (int role = 0; role < LEARNT_ROLES; role++)
        if (is_tied(&n, role))
            TRY(resolve_tie(g, &n, role, error));
    TRY(place_parameters(g, &n, error));
    return append(g, &n, error);
}

pleat_status graph_refit(const graph *g, tensor_shape input, int head, int64_t outputs, graph *copy,
                         pleat_error *error)
{
    pleat_status status = graph_start(copy, input, error);
    if (status == PLEAT_OK)
        copy->nodes[0].flat = g->nodes[0].flat && shape_pixels(input) == 1;
    for (int i = 1; i < g->count && status == PLEAT_OK; i++) {
        node n = g->nodes[i];
        n.attributes.outputs = i == head ? outputs : n.attributes.outputs;
        status = graph_add(copy, &n, error);
        if (status != PLEAT_OK)
            error_prefix(error, "%s", n.name);
    }
    if (status != PLEAT_OK)
        graph_free(copy);
    return status;
}

pleat_status graph_finish(const graph *g, pleat_error *error)
{
    if (g->count < 2)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the network has no layers");
    bool used[MAX_NODES] = {false};
    for (int i = 1; i < g->count; i++)
        for (int j = 0; j < g->nodes[i].input_count; j++)
            used[g->nodes[i].inputs[j]] = true;
    for (int i = 0; i < g->count - 1; i++) {
        if (!used[i])
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "nothing uses the result of '%s'",
                        g->nodes[i].name);
        if (g->nodes[i].op == &op_softmax)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%s' is a softmax, so it must come last",
                        g->nodes[i].name);
    }
    return PLEAT_OK;
}

bool is_learning_norm(const node *n)
{
    return n->op == &op_batchnorm && !(is_constant(n, WEIGHT) && is_constant(n, BIAS));
}

bool graph_learns_norms(const graph *g)
{
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        if (is_learning_norm(n))
            return true;
    return false;
}

int graph_find(const graph *g, const char *name)
{
    for (int i = 0; i < g->count; i++)
        if (strcmp(g->nodes[i].name, name) == 0)
            return i;
    return -1;
}

void graph_free(graph *g)
{
    free(g->nodes);
    *g = (graph){0};
}

tensor_name parameter_name(const node *owner, int index)
{
    tensor_name name;
    snprintf(name.chars, sizeof name.chars, "%s.%s", owner->name, owner->params[index].suffix);
    return name;
}
