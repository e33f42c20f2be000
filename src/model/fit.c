/* Fitting a network's two ends to its weights and its data. */
#include <string.h>

#include "data/dataset.h"
#include "model/opening.h"
#include "nn/op.h"

int head_of(const graph *g)
{
    const image_shape output = graph_output(g);
    for (int i = g->count - 1; i > 0 && output.h * output.w == 1; i--) {
        const node *n = &g->nodes[i];
        if (n->op->joins)
            break;
        if (n->op == &op_dense || n->op == &op_conv)
            return n->shape.c == output.c ? i : g->count;
    }
    return g->count;
}

static bool has_the_classes(const donor *d, int64_t outputs, const name_list *wanted)
{
    if (!d->model || !d->model->classes_are_named)
        return outputs == wanted->count;
    const name_list *known = &d->model->classes;
    int64_t used = 0;
    for (int64_t i = 0; i < known->count; i++)
        used += strncmp(known->items[i], UNUSED_CLASS, strlen(UNUSED_CLASS)) != 0;
    for (int64_t i = 0; i < wanted->count && used == wanted->count; i++)
        if (names_find(known, wanted->items[i], i) < 0)
            return false;
    return used == wanted->count;
}

/* The outputs that the head should have, or 0 to leave it. */
static int64_t head_outputs(opening *o, const node *head)
{
    const pleat_dataset *data = o->options->data;
    const stored_tensor *stored = donor_find(o->weights, head, 0);
    const int64_t outputs = stored && stored->rank > 1 ? stored->shape[0] : 0;
    o->new_head = o->options->fine_tune && data && data->labels &&
                  (outputs == 0 || !has_the_classes(o->weights, outputs, &data->classes));
    return o->new_head ? data->classes.count : outputs;
}

pleat_status fit_graph(opening *o, pleat_error *error)
{
    const int64_t *asked = o->options->input;
    const node *first = &o->graph.nodes[1];
    image_shape input = o->graph.nodes[0].shape;
    const stored_tensor *stem =
        o->weights && first->op == &op_conv ? donor_find(o->weights, first, 0) : NULL;
    if (stem && stem->rank == 4 && stem->shape[1] <= MAX_DIMENSION)
        input.c = stem->shape[1] * first->attributes.groups;
    input = (image_shape){asked[0] ? asked[0] : input.c, asked[1] ? asked[1] : input.h,
                          asked[2] ? asked[2] : input.w};

    const int head = head_of(&o->graph);
    const int64_t outputs =
        o->weights && head < o->graph.count ? head_outputs(o, &o->graph.nodes[head]) : 0;
    graph fitted;
    const pleat_status status =
        graph_refit(&o->graph, input, outputs > 0 ? head : 0, outputs, &fitted, error);
    graph_free(&o->graph);
    o->graph = fitted;
    if (status != PLEAT_OK)
        error_prefix(error, "the network cannot take images of %s", format_shape(input).chars);
    return status;
}
