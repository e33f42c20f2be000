/* Softmax and its logarithm, along any axis. A model leaves a last softmax over its classes to the
 * loss and to pleat_model_probabilities. */
#include "ops/axes.h"
#include "ops/onnx/forms.h"
#include "ops/onnx/order.h"
#include "ops/swept.h"

extern const op op_softmax, op_log_softmax;

typedef struct {
    int64_t axis;
} softmax_settings;

static const setting settings[] = {
    {"axis", SETTING_WORD, SETTING_AT(softmax_settings, axis), .words = AXIS_WORDS}, {0}};

static int axis_of(const node *n)
{
    return (int)SETTINGS_OF(n, softmax_settings)->axis;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    show_axes(n, 1U << axis_of(n));
    return PLEAT_OK;
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    return region_along(result, inputs[0], 1U << axis_of(n));
}

static op_cost cost(const node *n, const tensor_shape *inputs)
{
    return cost_of_sweeps(n, inputs, 2);
}

static softmax_kind softmax_of_sample(const node *n)
{
    if (*shape_axis(&n->shape, axis_of(n)) != shape_values(n->shape))
        return NO_SOFTMAX;
    return n->op == &op_softmax ? SOFTMAX : LOG_SOFTMAX;
}

static tensor_shape shape_of_sums(const layer *l)
{
    return shape_without(l->node->shape, 1U << axis_of(l->node));
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    l->backward_scratch = l->batch * shape_values(shape_of_sums(l));
    l->forward_scratch = 2 * l->backward_scratch;
    return PLEAT_OK;
}

static void forward(const layer *l, const layer_call *call)
{
    const swept_tensor x = like_input(l, 0, call->x[0]), y = like_result(l, call->y);
    const swept_tensor sums = in_scratch(l, call, 0, shape_of_sums(l)),
                       most = in_scratch(l, call, 1, shape_of_sums(l));
    SWEEP(l, call, TERM_FIRST, x, .result = most, .fold = FOLD_MAX);
    if (l->node->op == &op_softmax) {
        SWEEP(l, call, TERM_EXP_DIFFERENCE, x, most, .result = y);
        SWEEP(l, call, TERM_FIRST, y, .result = sums);
        SWEEP(l, call, TERM_QUOTIENT, y, sums, .result = y);
        return;
    }
    SWEEP(l, call, TERM_EXP_DIFFERENCE, x, most, .result = sums);
    device_activate(&l->device, VALUES_FP32, ACTIVATION_LOG, NO_SETTINGS, call->scratch,
                    call->scratch, call->n * shape_values(sums.shape));
    SWEEP(l, call, TERM_LOG_SOFTMAX, x, most, sums, .result = y);
}

static void backward(const layer *l, const layer_call *call)
{
    const bool is_log = l->node->op == &op_log_softmax;
    const swept_tensor y = like_result(l, call->y), dy = like_result(l, call->dy),
                       sums = in_scratch(l, call, 0, shape_of_sums(l));
    SWEEP(l, call, is_log ? TERM_FIRST : TERM_PRODUCT, dy, y, .result = sums);
    SWEEP(l, call, is_log ? TERM_LOG_SOFTMAX_SLOPE : TERM_SOFTMAX_SLOPE, y, dy, sums,
          .result = like_input(l, 0, call->dx[0]));
}

static const op_runner runner = {.prepare = prepare, .forward = forward, .backward = backward};

/* Before opset 13, the axis and all that follow it were taken as one. */
static pleat_status import_softmax(importer *im, pleat_error *error)
{
    value *x = im->inputs[0];
    const onnx_shape shape = x->shape;
    int axis;
    TRY(require_image(x, error));
    TRY(resolve_axis(int_attribute(im, "axis", im->opset < 13 ? 1 : -1), shape.rank, &axis, error));
    TRY(spare_the_batch(im, 1U << axis, error));
    if (im->opset < 13) {
        x->shape.dims[axis] = shape_span(&shape, axis, shape.rank);
        x->shape.rank = axis + 1;
    }
    axis_order order;
    TRY(require_any_order(im, x, 1U << axis, &order, error));
    node n = layer_on(strcmp(im->node->op_type, "Softmax") == 0 ? &op_softmax : &op_log_softmax, x);
    SETTINGS_OF(&n, softmax_settings)->axis = order.of[axis];
    TRY(add_elementwise_layer(im, &n, x, error));
    im->result.shape = shape;
    return PLEAT_OK;
}

static void write_softmax(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_int(l->w, "axis", axis_in_onnx(axis_of(l->n), l->rank));
}

#define SOFTMAX_OP(word, operator)                                                              \
    static const onnx_forms word##_in_onnx = {                                                  \
        (const onnx_operator[]){{operator, import_softmax, 1, 1, .attributes = "axis:i"}, {0}}, \
        .written_as = (operator), .write = write_softmax};                                      \
    const op op_##word = {.name = #word,                                                        \
                          .version = 2,                                                         \
                          .settings = settings,                                                 \
                          .infer = infer,                                                       \
                          .backward_reads.output = true,                                        \
                          .has_in_place_gradient = true,                                        \
                          .split.input_region = input_region,                                   \
                          .cost = cost,                                                         \
                          .softmax_of_sample = softmax_of_sample,                               \
                          .onnx = &word##_in_onnx,                                              \
                          .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner}}

SOFTMAX_OP(softmax, "Softmax");
SOFTMAX_OP(log_softmax, "LogSoftmax");
