/* PReLU: a rectifier that learns its slopes for negative inputs. As in PyTorch, 0 and NaN count as
 * negative. */
#include <float.h>
#include <math.h>

#include "backend/cpu/slopes.h"
#include "backend/gpu/slopes.h"
#include "ops/moves/constant.h"
#include "ops/onnx/arithmetic.h"
#include "ops/onnx/functions.h"

extern const op op_prelu;

typedef struct {
    int64_t shared; /* one slope for all channels */
} slope_settings;

static const setting prelu_settings[] = {
    {"shared", SETTING_YES_NO, SETTING_AT(slope_settings, shared), .usual = 0},
    WEIGHT_SETTINGS,
    {0}};

static slope_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, slope_settings);
}

/* Under a split, those of the rank's own channels. */
static int64_t slope_count(const node *n)
{
    return settings_of(n)->shared ? 1 : n->shape.c;
}

static pleat_status infer_prelu(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const bool shared = settings_of(n)->shared;
    n->param_count = 1;
    n->params[WEIGHT] = (parameter){.suffix = "weight",
                                    .rank = 1,
                                    .shape = {shared ? 1 : n->shape.c},
                                    .start = 0.25F,
                                    .split = shared ? HELD_WHOLE : SLICED_BY_CHANNEL};
    return PLEAT_OK;
}

static value_range result_range(const node *n, const float *weights, const value_range *inputs)
{
    value_range all = {0, inputs->high};
    for (int64_t i = 0; i < n->params[WEIGHT].size; i++) {
        const double slope = weights[n->params[WEIGHT].offset + i];
        all =
            (value_range){fmin(all.low, slope * inputs->low), fmax(all.high, slope * inputs->low)};
    }
    return all;
}

static sloped_values forward_values(const layer *l, const layer_call *call)
{
    return (sloped_values){call->x[0], call->x[0], call->y, layer_values(l, call->n)};
}

static sloped_values backward_values(const layer *l, const layer_call *call)
{
    return (sloped_values){call->x[0], call->dy, call->dx[0], layer_values(l, call->n)};
}

static float *wanted_gradient(const layer *l, const layer_call *call)
{
    return l->learns ? call->grads[WEIGHT] : NULL;
}

/* ---- CPU ---- */

static cpu_slopes_task task_of(const layer *l, sloped_values values)
{
    return (cpu_slopes_task){.values = values,
                             .type = l->type,
                             .layout = l->layout,
                             .pixels = shape_pixels(l->node->shape),
                             .slope_count = slope_count(l->node)};
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const cpu_slopes_task task = task_of(l, (sloped_values){.count = layer_values(l, l->batch)});
    l->forward_scratch = cpu_slopes_scratch(&l->device.cpu, &task, false);
    l->backward_scratch = cpu_slopes_scratch(&l->device.cpu, &task, l->learns);
    return PLEAT_OK;
}

static void run_on_cpu(const layer *l, const layer_call *call, sloped_values values,
                       float *gradient)
{
    cpu_slopes_task task = task_of(l, values);
    task.slopes = call->params[WEIGHT];
    task.gradient = gradient;
    cpu_apply_slopes(&l->device.cpu, &task, call->scratch);
}

static void forward(const layer *l, const layer_call *call)
{
    run_on_cpu(l, call, forward_values(l, call), NULL);
}

static void backward(const layer *l, const layer_call *call)
{
    run_on_cpu(l, call, backward_values(l, call), wanted_gradient(l, call));
}

static const op_runner on_cpu = {.takes_lanes = takes_any_layout,
                                 .choose_type = keeps_its_input_type,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

/* ---- GPU ---- */

static pleat_status prepare_on_gpu(layer *l, layer_budget *budget, pleat_error *error)
{
    if (l->learns)
        l->backward_scratch = gpu_slopes_scratch(layer_values(l, l->batch), slope_count(l->node));
    return PLEAT_OK;
}

static void run_on_gpu(const layer *l, const layer_call *call, sloped_values values,
                       float *gradient)
{
    gpu_apply_slopes(l->device.gpu, &values, call->params[WEIGHT], slope_count(l->node), gradient,
                     call->scratch);
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    run_on_gpu(l, call, forward_values(l, call), NULL);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    run_on_gpu(l, call, backward_values(l, call), wanted_gradient(l, call));
}

static const op_runner on_gpu = {
    .prepare = prepare_on_gpu, .forward = forward_on_gpu, .backward = backward_on_gpu};

/* ---- ONNX ---- */

/* Slopes that vary over the pixels, or that depend on the image: relu(x) + slope min(x, 0). */
static pleat_status add_as_arithmetic(importer *im, value x, value slope, const axis_order *order,
                                      pleat_error *error)
{
    TRY(require_computed(im, &slope, order, error));
    TRY(apply_function(im, ACTIVATION_CLIP, (function_settings){-FLT_MAX, 0}, &x, error));
    TRY(combine_values(im, '*', im->result, slope, error));
    const value negatives = im->result;
    TRY(apply_function(im, ACTIVATION_RELU, WITHOUT_SETTINGS, &x, error));
    return combine_values(im, '+', im->result, negatives, error);
}

static pleat_status import_prelu(importer *im, pleat_error *error)
{
    value *x = im->inputs[0], slope = *im->inputs[1], laid;
    TRY(require_image(x, error));
    /* Shapes line up at their last axes, but before opset 7 a vector lies along the channels. */
    if (im->opset < 7 && slope.shape.rank == 1)
        while (slope.shape.rank < x->shape.rank - 1)
            slope.shape.dims[slope.shape.rank++] = 1;
    axis_order order;
    tensor_shape shape;
    TRY(require_one_order(im, (value *[]){x, &slope}, 2, 0, &order, error));
    if (slope.kind != VALUE_CONSTANT)
        return add_as_arithmetic(im, *x, slope, &order, error);
    TRY(constant_in_order(im, &slope, &order, &laid, &shape, error));
    const int64_t channels = im->draft.nodes[x->layer].shape.c;
    if (shape_values(shape) > 1 && !same_shape(shape, vector_shape(channels)))
        return add_as_arithmetic(im, *x, slope, &order, error);
    node n = layer_on(&op_prelu, x);
    settings_of(&n)->shared = shape.c < channels;
    TRY(add_weighted_layer(im, &n, x->shape.rank, im->inputs + 1, error));
    result_like(im, x);
    return PLEAT_OK;
}

/* The weight is stored as PyTorch has it, and becomes Cx1x1 for an image. */
static void write_prelu(layer_writer *l, const char *op_type)
{
    if (l->rank > 2 && slope_count(l->n) > 1) {
        const char *inputs[] = {
            l->operands[1],
            write_integers(l->w, part_name(l, "axes"), (const int64_t[]){1, 2, 3}, l->rank - 2)};
        l->operands[1] = write_part(l, "Unsqueeze", "slope", inputs, 2);
    }
    write_main(l, op_type);
}

static const onnx_forms prelu_in_onnx = {
    (const onnx_operator[]){{"PRelu", import_prelu, 2, 2, .attributes = ""}, {0}},
    .written_as = "PRelu", .write = write_prelu};

const op op_prelu = {
    .name = "prelu",
    .version = 2,
    .settings = prelu_settings,
    .infer = infer_prelu,
    .backward_reads.inputs = INPUT(0),
    .has_in_place_gradient = true,
    .split = {.by_pixels = true, .by_channels = true},
    .rectifies = true,
    .result_range = result_range,
    .onnx = &prelu_in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
