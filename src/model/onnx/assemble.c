#include "model/onnx/assemble.h"

#include "model/onnx/learning.h"

/* Sets places[i] to the index in `g` of layer i of the draft, or leaves it 0 if that is left out,
 * as the sigmoid of a SiLU is. */
static pleat_status copy_live_layers(importer *im, int *places, graph *g, pleat_error *error)
{
    const node *drafts = im->draft.nodes;
    bool live[MAX_NODES] = {false};
    for (int i = 0; i < im->draft.output_count; i++)
        live[im->draft.outputs[i]] = true;
    for (int i = im->draft.count - 1; i > 0; i--)
        for (int j = 0; live[i] && j < drafts[i].input_count; j++)
            live[drafts[i].inputs[j]] = true;
    TRY(decide_what_learns(im, live, error));
    TRY(graph_copy_inputs(&im->draft, drafts[0].shape, g, error));
    for (int i = 0; i < g->input_count; i++)
        places[i] = i;
    for (int i = g->input_count; i < im->draft.count; i++) {
        if (!live[i])
            continue;
        node n = drafts[i];
        for (int j = 0; j < n.input_count; j++)
            n.inputs[j] = places[n.inputs[j]];
        for (int role = 0; role < LEARNT_ROLES; role++)
            n.use.tied_to[role] = places[n.use.tied_to[role]];
        places[i] = g->count;
        TRY(graph_add(g, &n, error));
    }
    TRY(graph_copy_outputs(&im->draft, places, g, error));
    return graph_finish(g, error);
}

static pleat_status load_parameter(const importer *im, const layer_weights *from, int index,
                                   const parameter *p, float *to, pleat_error *error)
{
    const value *tensor = from->tensors[index];
    if (tensor && !tensor->numbers)
        return tensor_floats(tensor->stored, im->path, tensor->transposed, to, error);
    const double *numbers = tensor            ? tensor->numbers
                            : index == WEIGHT ? from->scale
                            : index == BIAS   ? from->shift
                                              : NULL;
    for (int64_t i = 0; i < p->size; i++)
        to[i] = numbers ? (float)numbers[i] : index == WEIGHT ? 1 : p->start;
    return PLEAT_OK;
}

static pleat_status load_layer(const importer *im, const layer_weights *from, const node *n,
                               float *arena, pleat_error *error)
{
    for (int i = 0; i < n->param_count; i++)
        TRY(load_parameter(im, from, i, &n->params[i], arena + n->params[i].offset, error));
    return PLEAT_OK;
}

pleat_status assemble_model(importer *im, pleat_model **model, pleat_error *error)
{
    int places[MAX_NODES] = {0};
    graph g = {0};
    const pleat_status status = copy_live_layers(im, places, &g, error);
    if (status != PLEAT_OK) {
        graph_free(&g);
        return from_graph(status, error);
    }
    TRY(model_create(&g, model, error));
    for (int i = 1; i < im->draft.count; i++)
        if (places[i] > 0)
            TRY(load_layer(im, &im->weights[i], &(*model)->graph.nodes[places[i]],
                           (*model)->weights, error));
    return PLEAT_OK;
}
