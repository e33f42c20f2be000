#include <string.h>

#include "model/onnx/importer.h"

tensor_shape image_of(const value *v)
{
    const onnx_shape *s = &v->shape;
    return image_shape(s->dims[1], s->rank == 4 ? s->dims[2] : 1,
                       s->rank > 2 ? s->dims[s->rank - 1] : 1);
}

pleat_status require_image(const value *v, pleat_error *error)
{
    switch (v->kind) {
    case VALUE_IMAGE:
        return PLEAT_OK;
    case VALUE_PADDED:
        return UNSUPPORTED(error, "Pad is supported only just before a convolution or a pool");
    case VALUE_PROBABILITIES:
        return UNSUPPORTED(error, "Softmax is supported only at the end of the network");
    default:
        return UNSUPPORTED(error, "'%s' is a constant; only an image is supported here", v->name);
    }
}

/* What a graph refuses is not the caller's mistake. */
static pleat_status from_graph(pleat_status status, pleat_error *error)
{
    return status == PLEAT_ERROR_ARGUMENT ? error_as(error, PLEAT_ERROR_UNSUPPORTED) : status;
}

node layer_on(const op *kind, const value *input)
{
    return (node){
        .op = kind, .attributes = kind->defaults, .input_count = 1, .inputs = {input->layer}};
}

pleat_status require_flat(importer *im, value *v, pleat_error *error)
{
    if (im->draft.nodes[v->layer].flat)
        return PLEAT_OK;
    const node flatten = layer_on(&op_flatten, v);
    v->layer = im->draft.count;
    return from_graph(graph_add(&im->draft, &flatten, error), error);
}

pleat_status require_layer(importer *im, value *v, pleat_error *error)
{
    TRY(require_image(v, error));
    const tensor_shape held = im->draft.nodes[v->layer].shape;
    if (v->shape.rank <= 4 && same_shape(image_of(v), held))
        return PLEAT_OK;
    if (v->shape.rank > 4 || v->shape.dims[1] != shape_values(held))
        return UNSUPPORTED(error, "'%s' is a Reshape of Nx%s to %s; only flattening is supported",
                           v->name, format_shape(held).chars, format_value(v).chars);
    return require_flat(im, v, error);
}

static pleat_status append_layer(importer *im, const node *n, int rank, pleat_error *error)
{
    TRY(from_graph(graph_add(&im->draft, n, error), error));
    const tensor_shape s = graph_output(&im->draft);
    /* Every image has the same batch, and an operator's image may be either of its first inputs. */
    const value *image = im->inputs[im->inputs[0]->kind == VALUE_CONSTANT];
    im->result = (value){.kind = VALUE_IMAGE,
                         .shape = {rank, {image->shape.dims[0], s.c, rank == 4 ? s.h : s.w, s.w}},
                         .layer = im->draft.count - 1,
                         .exclusive = true};
    return PLEAT_OK;
}

pleat_status add_layer(importer *im, node *n, int rank, pleat_error *error)
{
    choose_name(im, NULL, n->name);
    return append_layer(im, n, rank, error);
}

pleat_status add_weighted_layer(importer *im, node *n, int rank, value *const *tensors,
                                pleat_error *error)
{
    choose_name(im, tensors[0], n->name);
    TRY(append_layer(im, n, rank, error));
    const node *added = &im->draft.nodes[im->result.layer];
    for (int i = 0; i < added->param_count; i++) {
        const parameter *p = &added->params[i];
        const value *v = im->weights[im->result.layer].tensors[i] = tensors[i];
        if (!v)
            continue;
        TRY(require_constant(v, error));
        if (v->integer)
            return UNSUPPORTED(error, "'%s' holds integers, not real weights", v->name);
        if (shape_count(&v->shape) != p->size)
            return MALFORMED(error, "'%s' is %s, but an input of %s needs %s", v->name,
                             format_value(v).chars, format_value(im->inputs[0]).chars,
                             format_sizes(p->shape, p->rank).chars);
    }
    return PLEAT_OK;
}

/* A batch norm that is never measured scales each channel, and for inference folds into a
 * convolution before it. On the input, a convolution lets a small network keep its faster layout.
 */
pleat_status add_arithmetic_layer(importer *im, const value *x, pleat_error *error)
{
    node n = layer_on(x->layer == 0 ? &op_conv : &op_batchnorm, x);
    n.attributes.epsilon = 0;
    if (n.op == &op_conv) {
        n.attributes.outputs = n.attributes.groups = x->shape.dims[1];
        n.attributes.kernel[0] = n.attributes.kernel[1] = 1;
    }
    TRY(add_layer(im, &n, x->shape.rank, error));
    im->weights[im->result.layer].is_arithmetic = true;
    return PLEAT_OK;
}

/* Sets places[i] to the index in `g` of layer i of the draft, or leaves it 0 if that is left out,
 * as the sigmoid of a SiLU is. */
static pleat_status copy_live_layers(importer *im, int output, int *places, graph *g,
                                     pleat_error *error)
{
    const node *drafts = im->draft.nodes;
    bool live[MAX_NODES] = {false};
    live[output] = true;
    for (int i = output; i > 0; i--)
        for (int j = 0; live[i] && j < drafts[i].input_count; j++)
            live[drafts[i].inputs[j]] = true;
    TRY(decide_what_learns(im, live, error));
    TRY(graph_start(g, drafts[0].shape, error));
    for (int i = 1; i <= output; i++) {
        if (!live[i])
            continue;
        node n = {.op = drafts[i].op, .attributes = drafts[i].attributes};
        memcpy(n.name, drafts[i].name, sizeof n.name);
        for (; n.input_count < drafts[i].input_count; n.input_count++)
            n.inputs[n.input_count] = places[drafts[i].inputs[n.input_count]];
        for (int role = 0; role < LEARNT_ROLES; role++)
            n.attributes.tied_to[role] = places[n.attributes.tied_to[role]];
        places[i] = g->count;
        TRY(graph_add(g, &n, error));
    }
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

pleat_status assemble_model(importer *im, int output, pleat_model **model, pleat_error *error)
{
    int places[MAX_NODES] = {0};
    graph g = {0};
    const pleat_status status = copy_live_layers(im, output, places, &g, error);
    if (status != PLEAT_OK) {
        graph_free(&g);
        return from_graph(status, error);
    }
    TRY(model_create(&g, model, error));
    for (int i = 1; i <= output; i++)
        if (places[i] > 0)
            TRY(load_layer(im, &im->weights[i], &(*model)->graph.nodes[places[i]],
                           (*model)->weights, error));
    return PLEAT_OK;
}
