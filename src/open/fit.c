/* Fitting a network's two ends to its weights and its data. */
#include <stdlib.h>

#include "data/classes.h"
#include "graph/op.h"
#include "infer/windows/reach.h"
#include "open/opening.h"

int head_of(const graph *g)
{
    const tensor_shape output = graph_output(g);
    const bool classifies = shape_pixels(output) == 1 && graph_output_count(g) == 1;
    for (int i = g->count - 1; i >= g->input_count && classifies; i--) {
        const node *n = &g->nodes[i];
        if (n->input_count > 1)
            break;
        if (setting_of_kind(n->op->settings, SETTING_OUTPUTS))
            return n->shape.c == output.c && n->params[WEIGHT].shape[0] == output.c ? i : g->count;
    }
    return g->count;
}

static bool are_numbered_below(const name_list *classes, int64_t end)
{
    for (int64_t i = 0; i < classes->count; i++)
        if (strtoll(classes->items[i], NULL, 10) >= end)
            return false;
    return true;
}

static pleat_status has_the_classes(const donor *d, int64_t outputs, const name_list *wanted,
                                    bool *has, pleat_error *error)
{
    if (!d->model || !d->model->classes_are_named) {
        *has = labels_of(outputs) == wanted->count &&
               (!classes_are_numbers(wanted) || are_numbered_below(wanted, wanted->count));
        return PLEAT_OK;
    }
    const name_list *known = &d->model->classes;
    int64_t used = 0;
    for (int64_t i = 0; i < known->count; i++)
        used += !is_unused_class(known->items[i]);
    int32_t *places;
    TRY(find_classes(known, wanted, &places, error));
    *has = used == wanted->count;
    for (int64_t i = 0; i < wanted->count; i++)
        *has = *has && places[i] >= 0;
    free(places);
    return PLEAT_OK;
}

/* Sets *outputs to those that the head should have, or to 0 to leave it. */
static pleat_status fit_head(opening *o, const node *head, int64_t *outputs, pleat_error *error)
{
    const pleat_dataset *data = o->options->data;
    const stored_tensor *stored = donor_find(o->weights, head, 0);
    *outputs = stored && stored->rank > 1 ? stored->shape[0] : 0;
    if (!o->options->fine_tune || !data || !(data->labels || data->answers.task))
        return PLEAT_OK;
    bool keeps = false;
    if (*outputs > 0 && o->answers == (described(o) ? described(o)->answers.task : PLEAT_TASK_AUTO))
        TRY(has_the_classes(o->weights, *outputs, &data->classes, &keeps, error));
    o->new_head = !keeps;
    /* A classifier with a single output keeps to that for two classes. */
    const bool stays_single = !o->answers && labels_of(head->shape.c) == data->classes.count &&
                              !(described(o) && described(o)->answers.task);
    if (o->new_head)
        *outputs = stays_single ? head->shape.c : data->classes.count;
    return PLEAT_OK;
}

pleat_status fit_graph(opening *o, pleat_error *error)
{
    const node *first = &o->graph.nodes[o->graph.input_count];
    tensor_shape input = o->graph.nodes[0].shape;
    const stored_tensor *stem = o->weights && first->op->convolution && first->inputs[0] == 0
                                    ? donor_find(o->weights, first, 0)
                                    : NULL;
    if (stem && stem->rank == first->params[WEIGHT].rank && stem->shape[1] <= MAX_DIMENSION)
        input.c = stem->shape[1] * (input.c / first->params[WEIGHT].shape[1]);
    input = with_asked_sizes(o, input);
    const int64_t *patch = o->options->patch;
    const bool is_3d = o->graph.nodes[0].spatial_axes == SPATIAL_AXES;
    if (patch[AXIS_H] > 0 && (is_3d ? patch[AXIS_D] == 0 : patch[AXIS_D] > 1))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the network is %d-D, so its patch has %s sizes",
                    2 + is_3d, is_3d ? "three" : "two");

    const int head = o->head = o->task ? o->graph.count : head_of(&o->graph);
    int64_t outputs = 0;
    if (o->weights && head < o->graph.count)
        TRY(fit_head(o, &o->graph.nodes[head], &outputs, error));
    /* A new head learns, and by itself. */
    if (o->new_head)
        o->graph.nodes[head].use = (parameter_use){0};
    if (o->task)
        TRY(fit_head_of_voxels(o, error));
    if (patch[AXIS_W] > 0)
        graph_follow_input(&o->graph, input);
    graph fitted;
    const pleat_status status =
        graph_refit(&o->graph, input, outputs > 0 ? head : 0, outputs, &fitted, error);
    if (status != PLEAT_OK && patch[AXIS_W] > 0 && o->graph.nodes[0].spatial_axes > 0)
        explain_refused_patch(&o->graph, input, error);
    else if (status != PLEAT_OK)
        error_prefix(error, "the network cannot take images of %s", format_shape(input).chars);
    graph_free(&o->graph);
    o->graph = fitted;
    return status;
}
