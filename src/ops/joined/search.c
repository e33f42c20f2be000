/* Finding the joined layers of a graph whose chains are already fused. */
#include "ops/joined/search.h"

#include "conv/bands/pointwise.h"
#include "kernels/gated.h"
#include "ops/joined/joined.h"

extern const op op_add, op_batchnorm, op_conv, op_dense, op_global_avgpool, op_mul, op_scale;

enum { MOST_MEMBERS = 7, WIDEST_MLP = 384 /* channels of x and y together */ };

typedef struct {
    const graph *g;
    const int *uses;
    joined_nodes found;
    int count;
    const node *members[MOST_MEMBERS];
} search;

static int place_of(const search *s, const node *n)
{
    return (int)(n - s->g->nodes);
}

/* It learns what it can, and this rank has all of it. */
static bool can_join(const node *n)
{
    return n->op && n->needs_gradient && n->learns == (n->param_count > 0) && !n->share.runner &&
           !n->fused.has_residual && same_shape(n->shape, n->share.whole) &&
           (!n->share.peers || n->share.peers->size == 1);
}

static const node *last_member(const search *s)
{
    return s->members[s->count - 1];
}

static bool reads(const search *s, const node *reader, const node *n)
{
    for (int i = 0; i < reader->input_count; i++)
        if (reader->inputs[i] == place_of(s, n))
            return true;
    return false;
}

/* The first node that reads the last member, if that has so many uses and the node can join. */
static const node *next_node(const search *s, int uses)
{
    const node *last = last_member(s);
    for (const node *n = last + 1; n < s->g->nodes + s->g->count; n++)
        if (reads(s, n, last))
            return s->uses[place_of(s, last)] == uses && can_join(n) ? n : NULL;
    return NULL;
}

static const node *take(search *s, const node *n, const op *kind)
{
    return n && n->op == kind ? s->members[s->count++] = n : NULL;
}

/* The function after the last member, whether that has taken it in or not. */
static joined_function take_function(search *s)
{
    const fused_neighbours *fused = &last_member(s)->fused;
    const node *next = next_node(s, 1);
    if (fused->activation != ACTIVATION_NONE || !next || !next->op->fusion.function)
        return (joined_function){fused->activation, fused->settings};
    take(s, next, next->op);
    return (joined_function){next->op->fusion.function, node_activation_settings(next)};
}

static bool is_product(const search *s, const node *n)
{
    conv_geometry g;
    const tensor_shape *input = n ? &s->g->nodes[n->inputs[0]].shape : NULL;
    return n && n->op == &op_conv && op_conv.convolution(n, input, 1, &g, NULL) == PLEAT_OK &&
           is_pointwise(&g) && shape_pixels(n->shape) == shape_pixels(*input);
}

/* Each worker sums all the weights' gradients, which pays only if it has many pixels. */
static bool find_mlp(search *s, int64_t worker_pixels)
{
    const node *first = s->found.stages[JOINED_FIRST] = last_member(s);
    s->found.functions[0] = take_function(s);
    const node *second = s->found.stages[JOINED_SECOND] = take(s, next_node(s, 1), &op_conv);
    if (!is_product(s, first) || !is_product(s, second) ||
        second->fused.activation != ACTIVATION_NONE || first->shape.c < second->shape.c ||
        first->params[WEIGHT].fan_in + second->shape.c > min64(worker_pixels, WIDEST_MLP))
        return false;
    s->found.stages[JOINED_SCALE] = take(s, next_node(s, 1), &op_scale);
    /* If both terms of a sum are mlps, the later takes it. */
    const node *sum = next_node(s, 1);
    if (sum && sum->input_count == 2 && sum->fused.activation == ACTIVATION_NONE &&
        max64(sum->inputs[0], sum->inputs[1]) == place_of(s, last_member(s)))
        take(s, sum, &op_add);
    return true;
}

static bool find_gated_norm(search *s)
{
    const node *norm = s->found.stages[JOINED_NORM] = last_member(s);
    if (!gated_kernels_take(norm->fused.activation) ||
        !take(s, next_node(s, 2), &op_global_avgpool))
        return false;
    for (int i = 0; i < 2; i++) {
        if (!(s->found.stages[JOINED_FIRST + i] = take(s, next_node(s, 1), &op_dense)))
            return false;
        s->found.functions[i] = take_function(s);
    }
    return last_member(s)->shape.c == norm->shape.c && take(s, next_node(s, 1), &op_mul) &&
           reads(s, last_member(s), norm);
}

static node joined_node(const search *s, const op *kind)
{
    const node *last = last_member(s);
    node n = *last;
    n.op = kind;
    n.inputs[0] = s->members[0]->inputs[0];
    n.inputs[1] = (int)min64(last->inputs[0], last->inputs[1]);
    n.fused = (fused_neighbours){.has_residual = last->op == &op_add};
    n.input_count = 1 + n.fused.has_residual;
    n.learns = true;
    n.share.peers = NULL;
    n.param_count = 0;
    for (int i = 0; i < s->count; i++)
        for (int j = 0; j < s->members[i]->param_count; j++)
            n.params[n.param_count++] = s->members[i]->params[j];
    memcpy(n.name, s->members[0]->name, sizeof n.name);
    *SETTINGS_OF(&n, joined_nodes) = s->found;
    return n;
}

int find_joined(const graph *g, const int *uses, int place, const compute_device *device,
                int64_t batch, node *made, bool *taken)
{
    const node *first = &g->nodes[place];
    const op *kind = first->op == &op_conv ? &op_mlp : &op_gated_norm;
    search s = {g, uses, .count = 1, .members = {first}};
    if (!kind->run[device->kind] || !can_join(first))
        return 0;
    if (first->op == &op_conv
            ? !find_mlp(&s, batch * shape_pixels(first->shape) / device->cpu.workers)
            : first->op != &op_batchnorm || !find_gated_norm(&s))
        return 0;
    for (int i = 0; i < s.count; i++)
        taken[place_of(&s, s.members[i])] = true;
    *made = joined_node(&s, kind);
    return place_of(&s, last_member(&s));
}
