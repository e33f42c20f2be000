#include <math.h>

#include "ops/norms/norms.h"
#include "ops/norms/sweeps.h"

/* clang-format off */
#define NORM_SETTINGS \
    {"eps", SETTING_REAL, SETTING_AT(norm_settings, epsilon), .usual = 1e-5}, \
    {"affine", SETTING_YES_NO, SETTING_AT(norm_settings, affine), .usual = 1}, \
    {"bias", SETTING_YES_NO, SETTING_AT(norm_settings, bias), .usual = 1}, \
    PARAMETER_SETTINGS
/* clang-format on */

static const setting instance_settings[] = {NORM_SETTINGS, {0}};

static const setting group_settings[] = {
    {"groups", SETTING_SIZE, SETTING_AT(norm_settings, groups), .is_required = true},
    NORM_SETTINGS,
    {0}};

static const setting layer_settings[] = {
    {"center", SETTING_YES_NO, SETTING_AT(norm_settings, center), .usual = 1}, NORM_SETTINGS, {0}};

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const norm_settings *s = norm_settings_of(n);
    if (!(s->epsilon >= 0 && isfinite((float)s->epsilon)))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "eps must be finite and not negative");
    if (n->op == &op_instancenorm && n->spatial_axes == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a vector has no pixels to normalise over; use layernorm");
    if (n->op == &op_groupnorm && n->shape.c % s->groups != 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%lld channels do not make %lld equal groups",
                    (long long)n->shape.c, (long long)s->groups);
    n->param_count = !s->affine ? 0 : s->bias ? 2 : 1;
    n->params[WEIGHT] = n->params[BIAS] = (parameter){0};
    for (int role = 0; role < n->param_count; role++)
        n->params[role] = (parameter){.suffix = role == WEIGHT ? "weight" : "bias",
                                      .rank = 1,
                                      .shape = {n->shape.c},
                                      .start = role == WEIGHT ? 1 : 0};
    return PLEAT_OK;
}

#define NORM_ROW(word)                                                              \
    .name = #word, .version = 2, .infer = infer, .backward_reads.inputs = INPUT(0), \
    .normalizes = true, .onnx = &word##_in_onnx

#define OVER_PIXELS(centers)                     \
    .fusion = {.centers_channels = (centers),    \
               .takes_residual = true,           \
               .activations = NORM_ACTIVATIONS}, \
    .cost = cost_of_norm, .run = {[BACKEND_CPU] = &groups_on_cpu, [BACKEND_GPU] = &groups_on_gpu}

const op op_instancenorm = {
    NORM_ROW(instancenorm), OVER_PIXELS(true), .settings = instance_settings,
    .split = {.by_pixels = true, .by_channels = true, .sums_over_pixels = true}};

const op op_groupnorm = {NORM_ROW(groupnorm), OVER_PIXELS(false), .settings = group_settings,
                         .split = {.by_pixels = true, .sums_over_pixels = true}};

const op op_layernorm = {
    NORM_ROW(layernorm),
    .settings = layer_settings,
    .has_in_place_gradient = true,
    .split.by_pixels = true,
    .fusion.activations =
        ENDS_WITH(ACTIVATION_RELU) | ENDS_WITH(ACTIVATION_SILU) | ENDS_WITH(ACTIVATION_GELU),
    .run = {[BACKEND_CPU] = &pixels_on_cpu, [BACKEND_GPU] = &pixels_on_gpu},
};
