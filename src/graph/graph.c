#include "graph/graph.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "graph/op.h"

static pleat_status check_shape(tensor_shape shape, pleat_error *error)
{
    const int64_t sizes[] = {shape.c, shape.d, shape.h, shape.w};
    int64_t size;
    if (!checked_product(sizes, COUNT_OF(sizes), &size) || size == 0 || size > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "an image of %s is empty, or has 2^31 values or more",
                    format_shape(shape).chars);
    return PLEAT_OK;
}

pleat_status graph_reserve(graph *g, int count, pleat_error *error)
{
    if (count <= g->capacity)
        return PLEAT_OK;
    node *grown = realloc(g->nodes, (size_t)count * sizeof *grown);
    if (!grown)
        return FAIL_MEMORY(error, (size_t)count * sizeof *grown, "the graph");
    g->nodes = grown;
    g->capacity = count;
    return PLEAT_OK;
}

pleat_status graph_append(graph *g, const node *added, pleat_error *error)
{
    if (g->count == g->capacity)
        TRY(graph_reserve(g, 2 * g->capacity + 16, error));
    g->nodes[g->count++] = *added;
    g->input_count += !added->op;
    return PLEAT_OK;
}

static pleat_status append_whole(graph *g, node *n, pleat_error *error)
{
    if (g->count == MAX_NODES)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a network may have at most %d layers",
                    MAX_NODES - 1);
    n->number = g->count;
    n->share = (node_share){.whole = n->shape, .held = whole_region(n->shape)};
    return graph_append(g, n, error);
}

static pleat_status check_name(const graph *g, const char *name, pleat_error *error)
{
    return graph_find(g, name) < 0
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "the name '%s' is already taken", name);
}

/* A vector that has gained pixels is an image, and an image that has gained depth a volume. */
static int axes_holding(tensor_shape shape, int axes)
{
    if (shape.d > 1)
        return SPATIAL_AXES;
    return (shape.h > 1 && axes < 2) || (shape.w > 1 && axes == 0) ? 2 : axes;
}

pleat_status graph_add_input(graph *g, const char *name, tensor_shape shape, int spatial_axes,
                             pleat_error *error)
{
    node n = {.shape = shape, .spatial_axes = axes_holding(shape, spatial_axes)};
    snprintf(n.name, sizeof n.name, "%s", name);
    if (g->count > g->input_count)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "input '%s' must come before the layers", n.name);
    if (g->input_count == MAX_INPUTS)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a network may have at most %d inputs",
                    MAX_INPUTS);
    TRY(check_name(g, n.name, error));
    TRY(check_shape(shape, error));
    return append_whole(g, &n, error);
}

pleat_status graph_start(graph *g, tensor_shape input, pleat_error *error)
{
    *g = (graph){0};
    return graph_add_input(g, "input", input, 2, error);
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
    parameter_use *a = &n->use;
    const node *owner = &g->nodes[a->tied_to[role]];
    if (role >= n->param_count || role >= owner->param_count)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%s' and '%s' do not both have a %s to share",
                    owner->name, n->name, role == WEIGHT ? "weight" : "bias");
    if (is_tied(owner, role)) {
        a->transposed ^= role == WEIGHT && owner->use.transposed;
        a->tied_to[role] = owner->use.tied_to[role];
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
    a->constant[role] = owner->use.constant[role];
    return PLEAT_OK;
}

static pleat_status check_arity(const node *n, pleat_error *error)
{
    static const struct {
        int least, most;
        const char *words;
    } arities[] = {[ONE_INPUT] = {1, 1, "one input"},
                   [TWO_INPUTS] = {2, 2, "two inputs, as in from=a,b"},
                   [SEVERAL_INPUTS] = {2, MAX_INPUTS, "several inputs, as in from=a,b"}};
    return n->input_count >= arities[n->op->arity].least &&
                   n->input_count <= arities[n->op->arity].most
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "%s takes %s", n->op->name,
                      arities[n->op->arity].words);
}

static void give_free_name(const graph *g, node *n)
{
    int number = g->count;
    do
        snprintf(n->name, sizeof n->name, "%s_%d", n->op->name, number++);
    while (graph_find(g, n->name) >= 0);
}

/* Such a window takes a signal for an image of one row. */
static bool has_window_with_height(const node *n)
{
    const axis_window *rows = &node_windows(n)[AXIS_H];
    return n->op->split.has_window && (rows->taps > 1 || rows->pad_before || rows->pad_after);
}

pleat_status graph_add(graph *g, const node *added, pleat_error *error)
{
    node n = *added;
    if (n.name[0])
        TRY(check_name(g, n.name, error));
    else
        give_free_name(g, &n);
    TRY(check_arity(&n, error));

    const input_shapes inputs = shapes_read_by(g, &n);
    n.shape = inputs.of[0];
    n.spatial_axes = g->nodes[n.inputs[0]].spatial_axes;
    if (n.spatial_axes == 1 && has_window_with_height(&n))
        n.spatial_axes = 2;
    n.is_left_off = false;
    if (n.op->infer)
        TRY(n.op->infer(&n, inputs.of, error));
    TRY(check_shape(n.shape, error));
    n.spatial_axes = axes_holding(n.shape, n.spatial_axes);
    if (n.use.transposed && !is_tied(&n, WEIGHT))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "transposed goes with weight_of");
    for (int role = 0; role < LEARNT_ROLES; role++)
        if (is_tied(&n, role))
            TRY(resolve_tie(g, &n, role, error));
    TRY(place_parameters(g, &n, error));
    return append_whole(g, &n, error);
}

pleat_status graph_add_output(graph *g, int place, pleat_error *error)
{
    if (g->output_count == MAX_OUTPUTS)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a network may have at most %d outputs",
                    MAX_OUTPUTS);
    g->outputs[g->output_count++] = place;
    return PLEAT_OK;
}

pleat_status graph_add_named_output(graph *g, int place, const char *name, const graph_end *end,
                                    pleat_error *error)
{
    bool is_taken = graph_find(g, name) >= 0 && graph_find(g, name) < g->input_count;
    for (int i = 0; i < g->output_count; i++)
        is_taken |= strcmp(g->output_names[i], name) == 0;
    if (name[0] && is_taken)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "an input or another output is named '%s'", name);
    TRY(graph_add_output(g, place, error));
    snprintf(g->output_names[g->output_count - 1], MAX_NAME, "%s", name);
    g->output_ends[g->output_count - 1] = *end;
    return PLEAT_OK;
}

/* Declared sizes hold only for the shape that they were declared for. */
static graph_end end_for(graph_end end, const node *old, const node *now)
{
    end.is_reshaped &= same_shape(old->shape, now->shape);
    return end;
}

pleat_status graph_copy_inputs(const graph *g, tensor_shape input, graph *copy, pleat_error *error)
{
    for (int i = 0; i < g->input_count; i++) {
        const node *n = &g->nodes[i];
        TRY(graph_add_input(copy, n->name, i == 0 ? input : n->shape, n->spatial_axes, error));
        copy->input_ends[i] = end_for(g->input_ends[i], n, &copy->nodes[i]);
    }
    return PLEAT_OK;
}

pleat_status graph_copy_outputs(const graph *g, const int *places, graph *copy, pleat_error *error)
{
    for (int i = 0; i < g->output_count; i++) {
        const int old = g->outputs[i], place = places ? places[old] : old;
        const graph_end end = end_for(g->output_ends[i], &g->nodes[old], &copy->nodes[place]);
        TRY(graph_add_named_output(copy, place, g->output_names[i], &end, error));
    }
    return PLEAT_OK;
}

static pleat_status refit(const graph *g, tensor_shape input, int head, int64_t outputs,
                          graph *copy, pleat_error *error)
{
    TRY(graph_copy_inputs(g, input, copy, error));
    for (int i = g->input_count; i < g->count; i++) {
        node n = g->nodes[i];
        if (i == head)
            *setting_number(setting_of_kind(n.op->settings, SETTING_OUTPUTS), &n) = outputs;
        const pleat_status status = graph_add(copy, &n, error);
        if (status != PLEAT_OK) {
            error_prefix(error, "%s", n.name);
            return status;
        }
    }
    return graph_copy_outputs(g, NULL, copy, error);
}

pleat_status graph_refit(const graph *g, tensor_shape input, int head, int64_t outputs, graph *copy,
                         pleat_error *error)
{
    *copy = (graph){0};
    const pleat_status status = refit(g, input, head, outputs, copy, error);
    if (status != PLEAT_OK)
        graph_free(copy);
    return status;
}

pleat_status graph_finish(const graph *g, pleat_error *error)
{
    if (g->count == g->input_count)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the network has no layers");
    bool is_read[MAX_NODES] = {false}, is_output[MAX_NODES] = {false};
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        for (int i = 0; i < n->input_count; i++)
            is_read[n->inputs[i]] = true;
    for (int i = 0; i < graph_output_count(g); i++)
        is_output[graph_output_place(g, i)] = true;
    for (int i = 0; i < g->count; i++) {
        const node *n = &g->nodes[i];
        if (!is_read[i] && !is_output[i])
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "nothing uses the result of '%s'", n->name);
    }
    return PLEAT_OK;
}

void list_input_shapes(const graph *g, const node *n, tensor_shape *shapes)
{
    for (int i = 0; i < max64(n->input_count, 1); i++)
        shapes[i] = g->nodes[n->inputs[i]].shape;
}

input_shapes shapes_read_by(const graph *g, const node *n)
{
    input_shapes shapes;
    list_input_shapes(g, n, shapes.of);
    return shapes;
}

bool node_is_identity(const graph *g, const node *n, bool training)
{
    return n->is_left_off || (n->op && n->op->is_identity &&
                              n->op->is_identity(n, shapes_read_by(g, n).of, training));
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

void graph_empty(graph *g)
{
    *g = (graph){.nodes = g->nodes, .capacity = g->capacity};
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
