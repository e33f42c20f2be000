/* Activations, dropout, and the softmax at the end of a classifier. */
#include <float.h>

#include "model/onnx/operators.h"

static pleat_status add_activation(importer *im, const op *kind, pleat_error *error)
{
    TRY(require_layer(im, im->inputs[0], error));
    node n = layer_on(kind, im->inputs[0]);
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

pleat_status import_relu(importer *im, pleat_error *error)
{
    return add_activation(im, &op_relu, error);
}

pleat_status import_sigmoid(importer *im, pleat_error *error)
{
    return add_activation(im, &op_sigmoid, error);
}

pleat_status import_tanh(importer *im, pleat_error *error)
{
    return add_activation(im, &op_tanh, error);
}

pleat_status import_swish(importer *im, pleat_error *error)
{
    return float_attribute(im, "alpha", 1) == 1 ? add_activation(im, &op_silu, error)
                                                : UNSUPPORTED(error, "attribute 'alpha' must be 1");
}

pleat_status import_clip(importer *im, pleat_error *error)
{
    double low = -FLT_MAX, high = FLT_MAX;
    TRY(number_setting(im, "min", 1, &low, error));
    TRY(number_setting(im, "max", 2, &high, error));
    if (low <= -FLT_MAX && high >= FLT_MAX)
        return import_identity(im, error);
    if (low == 0 && (high == 6 || high >= FLT_MAX))
        return add_activation(im, high == 6 ? &op_relu6 : &op_relu, error);
    return UNSUPPORTED(error, "min %g and max %g are neither ReLU nor ReLU6", low, high);
}

pleat_status import_dropout(importer *im, pleat_error *error)
{
    double ratio = 0.5, training = !int_attribute(im, "is_test", im->opset >= 7);
    TRY(number_setting(im, "ratio", 1, &ratio, error));
    TRY(number_setting(im, NULL, 2, &training, error));
    if (training != 0 && ratio > 0)
        return UNSUPPORTED(error, "training_mode is not supported; export the model for inference");
    TRY(require_layer(im, im->inputs[0], error));
    node n = layer_on(&op_dropout, im->inputs[0]);
    n.attributes.rate = decimal_of(ratio);
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

pleat_status import_softmax(importer *im, pleat_error *error)
{
    const value *x = im->inputs[0];
    int axis;
    TRY(require_image(x, error));
    TRY(resolve_axis(int_attribute(im, "axis", im->opset < 13 ? 1 : -1), x->shape.rank, &axis,
                     error));
    if (axis != 1 || shape_span(&x->shape, 2, x->shape.rank) != 1)
        return UNSUPPORTED(error, "axis %d of %s does not hold classes", axis,
                           format_value(x).chars);
    im->result = *x;
    im->result.kind = VALUE_PROBABILITIES;
    return PLEAT_OK;
}
