#include "ops/onnx/order.h"

tensor_shape image_of(const value *v)
{
    const onnx_shape *s = &v->shape;
    tensor_shape shape = vector_shape(s->rank > 1 ? s->dims[1] : 1);
    for (int back = 1; back <= min64(s->rank - 2, SPATIAL_AXES); back++)
        shape.size[SPATIAL_AXES - back] = s->dims[s->rank - back];
    return shape;
}

pleat_status require_image(const value *v, pleat_error *error)
{
    switch (v->kind) {
    case VALUE_IMAGE:
        return PLEAT_OK;
    case VALUE_SEQUENCE:
        return UNSUPPORTED(error, "'%s' is a sequence; only SequenceAt reads one", v->name);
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

static pleat_status append_layer(importer *im, const node *n, int rank, pleat_error *error)
{
    TRY(from_graph(graph_add(&im->draft, n, error), error));
    im->result = (value){.kind = VALUE_IMAGE, .layer = im->draft.count - 1, .exclusive = true};
    const axis_order order = usual_order((int)min64(rank, 1 + LAYER_AXES));
    result_in_order(im, &order);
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

pleat_status add_elementwise_layer(importer *im, node *n, const value *x, pleat_error *error)
{
    const value seen = *x;
    TRY(require_image(x, error));
    TRY(add_layer(im, n, x->shape.rank, error));
    result_like(im, &seen);
    return PLEAT_OK;
}
