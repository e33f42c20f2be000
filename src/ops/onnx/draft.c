#include <string.h>

#include "ops/list.h"
#include "ops/onnx/importer.h"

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

pleat_status from_graph(pleat_status status, pleat_error *error)
{
    return status == PLEAT_ERROR_ARGUMENT ? error_as(error, PLEAT_ERROR_UNSUPPORTED) : status;
}

node layer_on(const op *kind, const value *input)
{
    return node_of(kind, input->layer);
}

pleat_status layer_on_all_inputs(importer *im, const op *kind, node *n, pleat_error *error)
{
    *n = node_of(kind, 0);
    for (n->input_count = 0; n->input_count < im->input_count; n->input_count++) {
        value *x = im->inputs[n->input_count];
        TRY(require_layer(im, x, error));
        if (x->shape.rank != im->inputs[0]->shape.rank)
            return UNSUPPORTED(error, "its inputs differ in rank: they are %s and %s",
                               format_value(im->inputs[0]).chars, format_value(x).chars);
        n->inputs[n->input_count] = x->layer;
    }
    return PLEAT_OK;
}

pleat_status require_flat(importer *im, value *v, pleat_error *error)
{
    if (im->draft.nodes[v->layer].spatial_axes == 0)
        return PLEAT_OK;
    const node flatten = layer_on(op_named(slice_of("flatten")), v);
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

pleat_status add_plain_layer(importer *im, const op *kind, pleat_error *error)
{
    TRY(require_layer(im, im->inputs[0], error));
    node n = layer_on(kind, im->inputs[0]);
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}
