/* The same tensor for every sample, which may be learnt. Its input only counts the samples. */
#include "ops/moves/constant.h"

#include <math.h>

#include "ops/moves/move.h"
#include "ops/moves/patterns.h"

extern const op op_constant;

typedef struct {
    number_list shape;
} constant_settings;

static const setting settings[] = {
    {"shape", SETTING_LIST, SETTING_AT(constant_settings, shape), .is_required = true},
    WEIGHT_SETTINGS,
    {0}};

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const number_list *sizes = &SETTINGS_OF(n, constant_settings)->shape;
    if (sizes->count > LAYER_AXES)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "shape has at most %d axes", LAYER_AXES);
    n->shape = shape_of_sizes(sizes->at, (int)sizes->count);
    n->spatial_axes = (int)sizes->count - 1;
    parameter *p = &n->params[WEIGHT];
    *p = (parameter){.suffix = "weight", .split = HELD_WHOLE};
    p->rank = node_sizes(n, false, p->shape);
    n->param_count = 1;
    return PLEAT_OK;
}

static strided_move move_of(const layer *l, int64_t n)
{
    const tensor_view view = channels_last_view(l->node->shape);
    strided_move move = move_of_view(&view, n, shape_values(l->node->shape));
    move.loops[0].from = 0;
    return move;
}

static void forward(const layer *l, const layer_call *call)
{
    layer_move(l, move_of(l, call->n), call->params[WEIGHT], call->y);
}

static void backward(const layer *l, const layer_call *call)
{
    if (l->learns)
        layer_move(l, move_reversed(move_of(l, call->n)), call->dy, call->grads[WEIGHT]);
    if (call->dx[0])
        device_fill(&l->device, call->dx[0], 0, call->n * shape_values(l->inputs[0]));
}

static const op_runner runner = {.forward = forward, .backward = backward};

/* ---- ONNX ---- */

/* `tensor` holds the layer's CxDxHxW. */
static pleat_status add_constant(importer *im, const value *tensor, tensor_shape shape,
                                 int spatial_axes, pleat_error *error)
{
    value *weight = pool_copy(&im->memory, tensor, 1, sizeof *weight);
    if (!weight)
        return FAIL_MEMORY(error, sizeof *weight, "the graph");
    if (weight->integer)
        TRY(require_numbers(im, weight, error));
    for (int64_t i = 0; weight->integer && i < shape_values(shape); i++)
        if (!(fabs(weight->numbers[i]) <= 0x1p24))
            return UNSUPPORTED(error, "it has an integer that a float cannot hold, or the size of "
                                      "the batch");
    weight->integer = false;
    weight->name = weight->name ? weight->name : "";
    node n = node_of(&op_constant, 0);
    SETTINGS_OF(&n, constant_settings)->shape = listed_sizes(shape, spatial_axes);
    return add_weighted_layer(im, &n, 2, &weight, error);
}

pleat_status require_computed(importer *im, value *v, const axis_order *order, pleat_error *error)
{
    if (v->kind != VALUE_CONSTANT)
        return PLEAT_OK;
    value laid;
    tensor_shape shape;
    TRY(constant_in_order(im, v, order, &laid, &shape, error));
    TRY(add_constant(im, &laid, shape, spatial_axes_of(order), error));
    result_in_order(im, order);
    im->result.name = v->name;
    *v = im->result;
    return PLEAT_OK;
}

pleat_status give_each_sample(importer *im, pleat_error *error)
{
    const value tensor = im->result;
    onnx_shape sizes = {0};
    for (int i = tensor.shape.dims[0] == 1; i < tensor.shape.rank; i++)
        sizes.dims[sizes.rank++] = tensor.shape.dims[i];
    int axes;
    const tensor_shape shape = shape_holding(sizes, &axes);
    TRY(add_constant(im, &tensor, shape, axes, error));
    onnx_shape *seen = &im->result.shape;
    *seen = tensor.shape;
    for (int i = seen->rank; i < 2; i++)
        seen->dims[i] = 1;
    seen->dims[0] = times_batch(im, seen->dims[0]);
    im->result.name = tensor.name;
    return PLEAT_OK;
}

/* The weight is expanded to the batch of the input. */
static void write_constant_layer(layer_writer *l, const char *op_type)
{
    const char *parts[] = {
        write_part(l, "Shape", "batch", l->operands, 1),
        write_integers(l->w, part_name(l, "ones"), (const int64_t[]){1, 1, 1, 1}, l->rank - 1)};
    write_int(l->w, "end", 1);
    l->operands[0] = l->operands[1];
    l->operands[1] = write_part(l, "Concat", "sizes", parts, 2);
    write_int(l->w, "axis", 0);
    write_main(l, op_type);
}

static const onnx_forms in_onnx = {
    .written_as = "Expand", .rank = RESHAPES, .write = write_constant_layer};

const op op_constant = {
    .name = "constant",
    .version = 2,
    .settings = settings,
    .infer = infer,
    .split.input_region = region_of_whole_input,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner},
};
