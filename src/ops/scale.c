/* A learnt factor for each channel, as at the end of a ConvNeXt block, and perhaps a bias. */
#include "ops/scale.h"

#include <math.h>

#include "ops/onnx/forms.h"
#include "ops/swept.h"

typedef struct {
    double start;
    int64_t bias;
} scale_settings;

static const setting settings[] = {
    {"start", SETTING_REAL, SETTING_AT(scale_settings, start), .usual = 1},
    {"bias", SETTING_YES_NO, SETTING_AT(scale_settings, bias), .usual = 0},
    PARAMETER_SETTINGS,
    {0}};

node scale_after(int input, double start)
{
    node n = node_of(&op_scale, input);
    SETTINGS_OF(&n, scale_settings)->start = start;
    return n;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const scale_settings *own = SETTINGS_OF(n, scale_settings);
    if (!isfinite((float)own->start))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "start must be finite as a float");
    n->param_count = own->bias ? 2 : 1;
    n->params[WEIGHT] = (parameter){
        .suffix = "weight", .rank = 1, .shape = {n->shape.c}, .start = (float)own->start};
    if (own->bias)
        n->params[BIAS] = (parameter){.suffix = "bias", .rank = 1, .shape = {n->shape.c}};
    return PLEAT_OK;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    l->backward_reads.inputs = l->learns ? INPUT(0) : 0;
    l->backward_scratch = l->learns ? l->batch * l->node->shape.c : 0;
    return PLEAT_OK;
}

static swept_tensor by_channel(const layer *l, const float *values)
{
    return shared_floats(values, vector_shape(l->node->shape.c));
}

static void forward(const layer *l, const layer_call *call)
{
    SWEEP(l, call, call->params[BIAS] ? TERM_MULTIPLY_ADD : TERM_PRODUCT,
          like_input(l, 0, call->x[0]), by_channel(l, call->params[WEIGHT]),
          by_channel(l, call->params[BIAS]), .result = like_result(l, call->y));
}

/* Each sample's sums come first, so that threads can share the work. */
static void backward(const layer *l, const layer_call *call)
{
    const swept_tensor dy = like_result(l, call->dy);
    for (int role = 0; l->learns && role < l->node->param_count; role++) {
        const swept_tensor sums = in_scratch(l, call, 0, vector_shape(l->node->shape.c));
        SWEEP(l, call, role == WEIGHT ? TERM_PRODUCT : TERM_FIRST, dy, like_input(l, 0, call->x[0]),
              .result = sums);
        SWEEP(l, call, TERM_FIRST, sums, .result = by_channel(l, call->grads[role]));
    }
    if (call->dx[0])
        SWEEP(l, call, TERM_PRODUCT, dy, by_channel(l, call->params[WEIGHT]),
              .result = like_input(l, 0, call->dx[0]));
}

static const op_runner runner = {.choose_type = keeps_its_input_type,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

/* The parameters get axes that line them up with the channels. onnx/arithmetic.c reads this. */
static void write_scale(layer_writer *l, const char *op_type)
{
    const char *axes = part_name(l, "axes");
    if (l->rank > 2)
        write_integers(l->w, axes, (const int64_t[]){1, 2, 3}, l->rank - 2);
    for (int role = 0; role < l->n->param_count && l->rank > 2; role++)
        l->operands[1 + role] = write_part(l, "Unsqueeze", role == BIAS ? "shifts" : "factors",
                                           (const char *[]){l->operands[1 + role], axes}, 2);
    const char *bias = l->n->param_count > BIAS ? l->operands[1 + BIAS] : NULL;
    const char *output = l->output;
    l->operand_count = 2;
    l->output = bias ? part_name(l, "scaled") : output;
    write_main(l, op_type);
    if (bias)
        write_node(l->w, "Add", part_name(l, "shift"), output, (const char *[]){l->output, bias},
                   2);
    l->output = output;
}

static const onnx_forms in_onnx = {.written_as = "Mul", .write = write_scale};

const op op_scale = {
    .name = "scale",
    .version = 2,
    .settings = settings,
    .infer = infer,
    .backward_reads.inputs = INPUT(0),
    .has_in_place_gradient = true,
    .split = {.by_pixels = true, .by_channels = true},
    .fusion.is_scale = true,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner},
};
