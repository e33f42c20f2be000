/* Reductions along any of a sample's axes, which keep a size of 1. Equal maxima or minima share the
 * gradient, as in PyTorch's amax. onnx/reductions.c has the ONNX forms. */
#include "ops/axes.h"
#include "ops/onnx/reductions.h"
#include "ops/swept.h"

static const setting settings[] = {{"axes", SETTING_WORD, SETTING_AT(reduce_settings, axes),
                                    .is_required = true, .words = AXIS_SET_WORDS},
                                   {0}};

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    n->shape = shape_without(inputs[0], reduced_axes(n));
    show_axes(n, reduced_axes(n));
    return PLEAT_OK;
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    return region_along(result, inputs[0], reduced_axes(n));
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    l->backward_scratch = 2 * layer_values(l, l->batch);
    return PLEAT_OK;
}

static float share_of_each(const layer *l)
{
    return l->node->op == &op_reduce_mean
               ? (float)((double)shape_values(l->node->shape) / (double)shape_values(l->inputs[0]))
               : 1;
}

static void forward(const layer *l, const layer_call *call)
{
    const op *kind = l->node->op;
    const swept_tensor x = like_input(l, 0, call->x[0]);
    SWEEP(l, call, kind == &op_reduce_l2 ? TERM_PRODUCT : TERM_FIRST, x, x,
          .result = like_result(l, call->y), .fold = fold_of(kind), .times = share_of_each(l));
    if (kind == &op_reduce_l2)
        device_activate(&l->device, l->type, ACTIVATION_SQRT, NO_SETTINGS, call->y, call->y,
                        layer_values(l, call->n));
}

static void backward(const layer *l, const layer_call *call)
{
    const op *kind = l->node->op;
    const swept_tensor x = like_input(l, 0, call->x[0]), dx = like_input(l, 0, call->dx[0]);
    const swept_tensor y = like_result(l, call->y), dy = like_result(l, call->dy);
    const swept_tensor count = in_scratch(l, call, 0, l->node->shape),
                       part = in_scratch(l, call, 1, l->node->shape);
    if (kind == &op_reduce_l2) {
        SWEEP(l, call, TERM_NORM_SLOPE, x, y, dy, .result = dx);
    } else if (fold_of(kind) == FOLD_SUM) {
        SWEEP(l, call, TERM_FIRST, dy, .result = dx, .times = share_of_each(l));
    } else if (fold_of(kind) == FOLD_PRODUCT) {
        /* Zeros are counted apart, since y / x says nothing there. */
        SWEEP(l, call, TERM_IS_ZERO, x, .result = count);
        SWEEP(l, call, TERM_ONE_FOR_ZERO, x, .result = part, .fold = FOLD_PRODUCT);
        SWEEP(l, call, TERM_PRODUCT, part, dy, .result = part);
        SWEEP(l, call, TERM_FACTOR_SLOPE, x, count, part, .result = dx);
    } else {
        SWEEP(l, call, TERM_IS_EQUAL, x, y, .result = count);
        SWEEP(l, call, TERM_QUOTIENT, dy, count, .result = part);
        SWEEP(l, call, TERM_IF_EQUAL, x, y, part, .result = dx);
    }
}

static const op_runner runner = {.prepare = prepare, .forward = forward, .backward = backward};

#define REDUCTION(word, operator, ...)                                                   \
    const op op_reduce_##word = {                                                        \
        .name = "reduce_" #word,                                                         \
        .version = 2,                                                                    \
        .settings = settings,                                                            \
        .infer = infer,                                                                  \
        .split.input_region = input_region,                                              \
        .onnx = &(const onnx_forms){.written_as = (operator), .write = write_reduction}, \
        .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner},                       \
        __VA_ARGS__}

#define READS_BOTH .backward_reads = {INPUT(0), true}

REDUCTION(sum, "ReduceSum", .backward_reads.inputs = 0);
REDUCTION(mean, "ReduceMean", .result_range = range_of_inputs);
REDUCTION(max, "ReduceMax", READS_BOTH, .result_range = range_of_inputs);
REDUCTION(min, "ReduceMin", READS_BOTH, .result_range = range_of_inputs);
REDUCTION(prod, "ReduceProd", .backward_reads.inputs = INPUT(0));
REDUCTION(l2, "ReduceL2", READS_BOTH);
