/* Says that the layer before gives logits, even if sigmoids made them. Like any softmax over
 * classes, it is left to the loss and to pleat_model_probabilities. */
#include "graph/op.h"

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    return shape_pixels(inputs[0]) == 1
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "a softmax takes classes, not a feature map");
}

static bool is_identity(const node *n, tensor_shape input, bool training)
{
    return true;
}

const op op_softmax = {
    .name = "softmax", .settings = "", .infer = infer, .is_identity = is_identity};
