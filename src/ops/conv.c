/* Convolution. Its plans know their device, so both back ends run it alike. */
#include "ops/conv.h"

#include "backend/gpu/gpu.h"
#include "base/memory.h"
#include "conv/algorithm.h"
#include "ops/batchnorm.h"
#include "ops/dense.h"
#include "ops/norms/sweeps.h"
#include "ops/onnx/windows.h"
#include "tensor/problem.h"

extern const op op_conv;

typedef struct {
    axis_window window[SPATIAL_AXES];
    int64_t filters, groups, bias;
} conv_settings;

static const setting settings[] = {
    {"filters", SETTING_OUTPUTS, SETTING_AT(conv_settings, filters), .is_required = true},
    KERNEL_SETTING,
    STRIDE_SETTING(1),
    PAD_SETTING,
    DILATION_SETTING,
    {"groups", SETTING_SIZE, SETTING_AT(conv_settings, groups), .usual = 1},
    {"bias", SETTING_YES_NO, SETTING_AT(conv_settings, bias), .usual = 1},
    PARAMETER_SETTINGS,
    {0}};

static conv_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, conv_settings);
}

static pleat_status geometry_of(const node *n, const tensor_shape *inputs, int64_t batch,
                                conv_geometry *geometry, pleat_error *error)
{
    const conv_settings *s = settings_of(n);
    tensor_shape x = inputs[0];
    for (int i = 1; i < n->fused.deferred.count; i++)
        x.c += inputs[i].c;
    return geometry_create(batch, x, s->filters, s->groups, s->window, geometry, error);
}

bool conv_node_problem(const node *n, tensor_shape input, int64_t batch,
                       pleat_conv_problem *problem)
{
    if (n->op != &op_conv || input.d > 1)
        return false;
    const conv_settings *s = settings_of(n);
    const axis_window *rows = &s->window[AXIS_H], *cols = &s->window[AXIS_W];
    *problem = (pleat_conv_problem){.size = sizeof *problem,
                                    .n = batch,
                                    .c = input.c,
                                    .h = input.h,
                                    .w = input.w,
                                    .k = s->filters,
                                    .r = rows->taps,
                                    .s = cols->taps,
                                    .stride_h = rows->stride,
                                    .stride_w = cols->stride,
                                    .pad_top = rows->pad_before,
                                    .pad_left = cols->pad_before,
                                    .pad_bottom = rows->pad_after,
                                    .pad_right = cols->pad_after,
                                    .dilation_h = rows->dilation,
                                    .dilation_w = cols->dilation,
                                    .groups = s->groups};
    return true;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    conv_geometry g;
    TRY(geometry_of(n, inputs, 1, &g, error));
    n->shape = geometry_y_shape(&g);
    parameter *w = &n->params[WEIGHT];
    *w = (parameter){.suffix = "weight",
                     .rank = 2,
                     .shape = {g.k, g.c / g.groups},
                     .fan_in = geometry_w_size(&g) / g.k};
    for (int axis = first_filter_axis(n); axis < SPATIAL_AXES; axis++)
        w->shape[w->rank++] = g.axes[axis].taps;
    n->params[BIAS] = (parameter){.suffix = "bias", .rank = 1, .shape = {g.k}};
    n->param_count = settings_of(n)->bias ? 2 : 1;
    return PLEAT_OK;
}

/* A layer whose filters each cover the whole image once is a dense one. */
static const op *runs_as(const node *n, const tensor_shape *inputs)
{
    bool covers_once = settings_of(n)->groups == 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const conv_axis a = node_window_axis(n, inputs[0], axis);
        covers_once =
            covers_once && a.out == 1 && a.pad == 0 && a.taps == a.in && axis_reach(&a) == a.in;
    }
    return covers_once ? &op_dense : NULL;
}

/* A filter reads all the channels of its group. */
static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    const int64_t groups = settings_of(n)->groups, filters = n->shape.c / groups,
                  channels = inputs[0].c / groups;
    tensor_region read = region_under_windows(n, inputs, index, result);
    read.channels = (range){result.channels.first / filters * channels,
                            ceil_div(result.channels.end, filters) * channels};
    return read;
}

static int64_t channel_groups(const node *n)
{
    return settings_of(n)->groups;
}

static void restrict_to(node *n, tensor_region result)
{
    conv_settings *s = settings_of(n);
    if (s->groups > 1)
        s->groups = range_size(result.channels) / (s->filters / s->groups);
    s->filters = range_size(result.channels);
}

/* ---- Running ---- */

/* Lanes pay only where channels cannot fill the vectors. */
static bool takes_lanes(const node *n, const tensor_shape *inputs)
{
    enum { FEW_CHANNELS = 16 };
    conv_task task = {.layout = LAYOUT_LANES};
    return runs_as(n, inputs) || (geometry_of(n, inputs, 1, &task.geometry, NULL) == PLEAT_OK &&
                                  min64(task.geometry.c, task.geometry.k) <= FEW_CHANNELS &&
                                  !conv_direct_lanes.declines(&task));
}

/* Convolutions are what bf16 speeds up, so they convert their input if they must. */
static value_type choose_type(const node *n, const tensor_shape *inputs, const cpu_team *cpu,
                              value_type source)
{
    conv_geometry g;
    return geometry_of(n, inputs, 1, &g, NULL) == PLEAT_OK && conv_takes_bf16(cpu, &g)
               ? VALUES_BF16
               : VALUES_FP32;
}

/* The constants are the bias, then the packed filters. */
static int64_t bias_floats(const layer *l)
{
    return round_up(l->node->shape.c, LINE);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    conv_task task = {
        .layout = l->layout, .arithmetic = l->arithmetic, .device = l->device, .type = l->type};
    TRY(geometry_of(l->node, l->inputs, l->batch, &task.geometry, error));
    TRY(plan_conv_passes(l, budget, task, error));
    const conv_state *state = l->state;
    l->moment_floats = conv_moment_floats(&state->plans[PLEAT_FORWARD]);
    if (!l->learns) {
        l->constant_floats = bias_floats(l) + conv_packed_floats(&state->plans[PLEAT_FORWARD]);
        l->forward_scratch += l->node->fused.norm ? geometry_w_size(&task.geometry) : 0;
        return PLEAT_OK;
    }
    const int64_t kept =
        state->both.variant.algorithm
            ? 0
            : conv_kept_floats(&state->plans[PLEAT_FORWARD], &state->plans[PLEAT_GRAD_WEIGHT]);
    l->saved_floats = kept <= budget->spare_floats ? kept : 0;
    budget->spare_floats -= l->saved_floats;
    return PLEAT_OK;
}

static pleat_status prepare_on_gpu(layer *l, layer_budget *budget, pleat_error *error)
{
    if (l->node->fused.norm)
        TRY(gpu_require_fp64(l->device.gpu, "batch norm", error));
    return prepare(l, budget, error);
}

static void load(const layer *l, const layer_call *call)
{
    const conv_plan *plan = &((const conv_state *)l->state)->plans[PLEAT_FORWARD];
    const float *w =
        fold_filters(l, call, call->scratch + conv_workspace_floats(plan), call->constants);
    conv_pack(plan, w, call->constants + bias_floats(l), call->scratch);
}

static conv_ending ending_of(const layer *l, const layer_call *call)
{
    return only_rectifies(l)
               ? (conv_ending){0}
               : (conv_ending){l->node->fused.has_residual ? call->x[l->input_count - 1] : NULL,
                               l->activation, l->activation_settings};
}

static void forward(const layer *l, const layer_call *call)
{
    const conv_plan *plan = &((const conv_state *)l->state)->plans[PLEAT_FORWARD];
    deferred_source source = {0};
    const float *x = input_of_conv(l, call, &source);
    const conv_call run = {.n = call->n,
                           .x = x,
                           .deferred = source.count ? &source : NULL,
                           .moments = call->moments,
                           .w = call->params[0],
                           .packed = l->learns ? NULL : call->constants + bias_floats(l),
                           .bias = l->learns ? call->params[1] : call->constants,
                           .y = call->y,
                           .ending = ending_of(l, call),
                           .kept = call->saved};
    run_conv_pass(l, plan, call, run);
}

static void backward(const layer *l, const layer_call *call)
{
    const conv_state *state = l->state;
    const bool of_weights = l->learns && !call->puts_off_weights, of_input = call->dx[0];
    const conv_call input = {
        .n = call->n, .dy = call->dy, .w = call->params[WEIGHT], .dx = call->dx[0]};
    conv_call weights = {.n = call->n,
                         .x = call->x[0],
                         .dy = call->dy,
                         .dw = call->grads[WEIGHT],
                         .dbias = call->grads[BIAS],
                         .kept = call->saved};
    if (of_weights && weights.dbias && l->node->fused.bias_cancels) {
        device_fill(&l->device, weights.dbias, 0, l->node->shape.c);
        weights.dbias = NULL;
    }
    if (of_weights && of_input && state->both.variant.algorithm) {
        weights.w = input.w;
        weights.dx = input.dx;
        run_conv_pass(l, &state->both, call, weights);
        return;
    }
    if (of_weights)
        run_conv_pass(l, &state->plans[PLEAT_GRAD_WEIGHT], call, weights);
    if (of_input)
        run_conv_pass(l, &state->plans[PLEAT_GRAD_INPUT], call, input);
}

static bool takes_deferred(const node *n)
{
    return settings_of(n)->groups == 1;
}

static const op_runner on_cpu = {.takes_lanes = takes_lanes,
                                 .takes_deferred = takes_deferred,
                                 .gathers_moments = true,
                                 .has_backward_halves = true,
                                 .choose_type = choose_type,
                                 .prepare = prepare,
                                 .load = load,
                                 .forward = forward,
                                 .backward = backward};

static const op_runner on_gpu = {
    .prepare = prepare_on_gpu, .load = load, .forward = forward, .backward = backward};

const conv_plan *conv_layer_plan(const layer *l, pleat_pass pass)
{
    return l->run && l->run->forward == forward && l->algos[pass]
               ? &((const conv_state *)l->state)->plans[pass]
               : NULL;
}

/* ---- ONNX ---- */

static pleat_status import_conv(importer *im, pleat_error *error)
{
    const value *x = im->inputs[0], *filters = im->inputs[1];
    const int rank = filters->shape.rank;
    onnx_window w;
    TRY(read_filter_window(im, &w, error));
    TRY(apply_auto_pad(im, &w, error));
    node n = window_layer(&op_conv, x, &w);
    if (take_in_pad(im, 0, &n))
        drop_pad(im, x);
    settings_of(&n)->filters = filters->shape.dims[0];
    settings_of(&n)->groups = int_attribute(im, "group", 1);
    settings_of(&n)->bias = im->inputs[2] != NULL;
    return add_weighted_layer(im, &n, rank, im->inputs + 1, error);
}

static void write_conv(layer_writer *l, const char *op_type)
{
    write_window(l, op_type, settings_of(l->n)->window);
    write_int(l->w, "group", settings_of(l->n)->groups);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Conv", import_conv, 2, 3, .attributes = WINDOW_ATTRIBUTES "group:i"},
                            {0}},
    .written_as = "Conv", .rank = NEEDS_IMAGE, .write = write_conv};

const op op_conv = {
    .name = "conv",
    .settings = settings,
    .infer = infer,
    .runs_as = runs_as,
    .backward_reads.inputs = INPUT(0) | INPUT(1), /* the second only in a join */
    .split = {.by_pixels = true,
              .by_channels = true,
              .input_region = input_region,
              .has_window = true,
              .channel_groups = channel_groups,
              .restrict_to = restrict_to},
    .fusion = {.takes_norm = true,
               .activations = ENDS_WITH(ACTIVATION_RELU),
               .frozen_takes_residual = true,
               .frozen_takes_any_activation = true},
    .cost = cost_of_product,
    .convolution = geometry_of,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
