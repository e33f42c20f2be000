/* Says that the layer before gives logits, even if sigmoids made them. Like any softmax over
 * classes, it is left to the loss and to pleat_model_probabilities. */
#include "ops/onnx/forms.h"

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    return shape_pixels(inputs[0]) == 1
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "a softmax takes classes, not a feature map");
}

static bool is_identity(const node *n, const tensor_shape *inputs, bool training)
{
    return true;
}

/* It makes no layer. The importer adds one at the end, where that is needed. */
static pleat_status import_softmax(importer *im, pleat_error *error)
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

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Softmax", import_softmax, 1, 1, .attributes = "axis:i"},
                            {"LogSoftmax", import_softmax, 1, 1, .attributes = "axis:i"},
                            {0}},
    .written_as = "Softmax", .rank = NEEDS_FLAT};

const op op_softmax = {
    .name = "softmax",
    .version = 2,
    .comes_last = true,
    .infer = infer,
    .is_identity = is_identity,
    .onnx = &in_onnx,
};
