/* Transposed convolution. It runs as its mirror, the convolution whose input gradient it is. */
#include "base/memory.h"
#include "ops/conv.h"
#include "ops/onnx/windows.h"

extern const op op_conv_transpose;

typedef struct {
    axis_window window[SPATIAL_AXES]; /* the mirror's, so the pads come off the result */
    int64_t output_pad[SPATIAL_AXES];
    int64_t filters, groups, bias;
    int64_t whole_input[SPATIAL_AXES]; /* the sizes, for cutting the node down */
} transposed_settings;

static const setting settings[] = {
    {"filters", SETTING_OUTPUTS, SETTING_AT(transposed_settings, filters), .is_required = true},
    KERNEL_SETTING,
    STRIDE_SETTING(1),
    PAD_SETTING,
    {"output_pad", SETTING_PER_AXIS, SETTING_AT(transposed_settings, output_pad),
     .axis_step = sizeof(int64_t), .may_be_zero = true},
    DILATION_SETTING,
    {"groups", SETTING_SIZE, SETTING_AT(transposed_settings, groups), .usual = 1},
    {"bias", SETTING_YES_NO, SETTING_AT(transposed_settings, bias), .usual = 1},
    PARAMETER_SETTINGS,
    {0}};

static transposed_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, transposed_settings);
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    transposed_settings *s = settings_of(n);
    conv_geometry mirror;
    TRY(geometry_create_mirror(1, inputs[0], s->filters, s->groups, s->window, s->output_pad,
                               &mirror, error));
    n->shape = geometry_x_shape(&mirror);
    memcpy(s->whole_input, inputs[0].size, sizeof s->whole_input);
    if (n->spatial_axes == 1 && (n->shape.h > 1 || mirror.rows.taps > 1))
        n->spatial_axes = 2;
    /* A result meets only the taps of its own phase of the stride. */
    int64_t fan_in = mirror.k / s->groups * geometry_taps(&mirror);
    parameter *w = &n->params[WEIGHT];
    *w = (parameter){.suffix = "weight", .rank = 2, .shape = {mirror.k, s->filters / s->groups}};
    for (int axis = first_filter_axis(n); axis < SPATIAL_AXES; axis++) {
        w->shape[w->rank++] = s->window[axis].taps;
        fan_in = ceil_div(fan_in, s->window[axis].stride);
    }
    w->fan_in = fan_in;
    n->params[BIAS] = (parameter){.suffix = "bias", .rank = 1, .shape = {s->filters}};
    w->split = n->params[BIAS].split = HELD_WHOLE;
    n->param_count = s->bias ? 2 : 1;
    return PLEAT_OK;
}

static conv_axis mirror_axis(const node *n, int axis, int64_t input_size)
{
    const axis_window *w = &settings_of(n)->window[axis];
    return (conv_axis){n->shape.size[axis], input_size,  w->taps,
                       w->stride,           w->dilation, w->pad_before};
}

/* The first input's window starts at or before the first result, even where a stride leaves gaps,
 * so that the mirror of a part has no negative padding. */
static range inputs_along(const node *n, int axis, range results)
{
    const conv_axis a = mirror_axis(n, axis, settings_of(n)->whole_input[axis]);
    if (range_size(results) == a.in)
        return (range){0, a.out};
    const range met = axis_outputs(&a, results);
    const int64_t first = min64(met.first, min64((results.first + a.pad) / a.stride, a.out - 1));
    return (range){first, max64(met.end, first + 1)};
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    result.channels = (range){0, inputs[0].c};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        result.axes[axis] = inputs_along(n, axis, result.axes[axis]);
    return result;
}

static void restrict_to(node *n, tensor_region result)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        axis_window *w = &settings_of(n)->window[axis];
        const range read = inputs_along(n, axis, result.axes[axis]);
        w->pad_before += result.axes[axis].first - read.first * w->stride;
    }
}

/* ---- Running ---- */

static conv_geometry mirror_of(const node *n, tensor_shape input, int64_t batch)
{
    conv_geometry g = {.n = batch, .c = n->shape.c, .k = input.c, .groups = settings_of(n)->groups};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        g.axes[axis] = mirror_axis(n, axis, input.size[axis]);
    if (!geometry_has_depth(&g))
        g.planes = UNIT_AXIS;
    return g;
}

static value_type choose_type(const node *n, const tensor_shape *inputs, const cpu_team *cpu,
                              value_type source)
{
    const conv_geometry mirror = mirror_of(n, inputs[0], 1);
    return conv_takes_bf16(cpu, &mirror) ? VALUES_BF16 : VALUES_FP32;
}

static const conv_plan *plan_of(const layer *l, pleat_pass pass)
{
    return &((const conv_state *)l->state)->plans[pass];
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const conv_task task = {.geometry = mirror_of(l->node, l->inputs[0], l->batch),
                            .layout = l->layout,
                            .arithmetic = l->arithmetic,
                            .device = l->device,
                            .type = l->type,
                            .transposed = true};
    TRY(plan_conv_passes(l, budget, task, error));
    l->constant_floats = l->learns ? 0 : conv_packed_floats(plan_of(l, PLEAT_FORWARD));
    return PLEAT_OK;
}

static void load(const layer *l, const layer_call *call)
{
    conv_pack(plan_of(l, PLEAT_FORWARD), call->params[WEIGHT], call->constants, call->scratch);
}

static void forward(const layer *l, const layer_call *call)
{
    deferred_source source = {0};
    const float *x = input_of_conv(l, call, &source);
    const conv_call mirrored = {.n = call->n,
                                .dy = x,
                                .deferred = source.count ? &source : NULL,
                                .w = call->params[WEIGHT],
                                .packed = l->learns ? NULL : call->constants,
                                .bias = call->params[BIAS],
                                .dx = call->y};
    conv_run(plan_of(l, PLEAT_FORWARD), &mirrored, call->scratch);
}

static void backward(const layer *l, const layer_call *call)
{
    const conv_call weights = {.n = call->n,
                               .x = call->dy,
                               .dy = call->x[0],
                               .dw = call->grads[WEIGHT],
                               .dbias = call->grads[BIAS]};
    if (l->learns && !call->puts_off_weights)
        conv_run(plan_of(l, PLEAT_GRAD_WEIGHT), &weights, call->scratch);
    const conv_call input = {
        .n = call->n, .x = call->dy, .w = call->params[WEIGHT], .y = call->dx[0]};
    if (input.y)
        conv_run(plan_of(l, PLEAT_GRAD_INPUT), &input, call->scratch);
}

/* Where direct-spread may run it. */
static bool takes_deferred(const node *n)
{
    bool spreads = settings_of(n)->groups == 1;
    for (const axis_window *w = node_windows(n); w < node_windows(n) + SPATIAL_AXES; w++)
        spreads = spreads && w->taps == w->stride;
    return spreads;
}

static const op_runner on_cpu = {.choose_type = choose_type,
                                 .takes_deferred = takes_deferred,
                                 .has_backward_halves = true,
                                 .prepare = prepare,
                                 .load = load,
                                 .forward = forward,
                                 .backward = backward};

static const op_runner on_gpu = {
    .prepare = prepare, .load = load, .forward = forward, .backward = backward};

/* ---- ONNX ---- */

/* Sets the pads that give `size` results. What the windows leave empty lies at the end. */
static void fit_result(int64_t input, int64_t size, bool trims_end_first, axis_window *w,
                       int64_t *output_pad)
{
    const int64_t excess = (input - 1) * w->stride + window_reach(w) + *output_pad - size;
    w->pad_before = (max64(excess, 0) + !trims_end_first) / 2;
    w->pad_after = max64(excess, 0) - w->pad_before;
    *output_pad -= min64(excess, 0);
}

static pleat_status read_result_size(importer *im, transposed_settings *s, pleat_error *error)
{
    const value *x = im->inputs[0];
    const int axes = x->shape.rank - 2;
    integer_list extra, sizes;
    auto_pad mode;
    TRY(list_setting(im, "output_padding", ATTRIBUTE_ONLY, &extra, error));
    TRY(list_setting(im, "output_shape", ATTRIBUTE_ONLY, &sizes, error));
    TRY(read_auto_pad(im, &mode, error));
    if ((extra.given && extra.count != axes) ||
        (sizes.given && sizes.count != axes && sizes.count != axes + 2))
        return MALFORMED(error, "'output_padding' and 'output_shape' should have %d entries", axes);
    for (int i = 0; i < axes; i++) {
        const int axis = SPATIAL_AXES - axes + i;
        const int64_t input = x->shape.dims[2 + i];
        axis_window *w = &s->window[axis];
        s->output_pad[axis] = extra.given ? extra.at[i] : 0;
        if (mode == PADS_VALID)
            w->pad_before = w->pad_after = 0;
        if (sizes.given || mode >= PADS_SAME_UPPER)
            fit_result(input, sizes.given ? sizes.at[sizes.count - axes + i] : input * w->stride,
                       mode == PADS_SAME_UPPER, w, &s->output_pad[axis]);
    }
    return PLEAT_OK;
}

static pleat_status import_conv_transpose(importer *im, pleat_error *error)
{
    const value *x = im->inputs[0], *filters = im->inputs[1];
    const int64_t groups = int_attribute(im, "group", 1);
    onnx_window w;
    TRY(read_filter_window(im, &w, error));
    if (groups < 1 || groups > x->shape.dims[1] || filters->shape.dims[0] != x->shape.dims[1])
        return MALFORMED(error, "filters of %s, or their 'group', do not fit an input of %s",
                         format_value(filters).chars, format_value(x).chars);
    node n = layer_on(&op_conv_transpose, x);
    transposed_settings *s = settings_of(&n);
    memcpy(s->window, w.axes, sizeof s->window);
    TRY(read_result_size(im, s, error));
    s->filters = filters->shape.dims[1] * groups;
    s->groups = groups;
    s->bias = im->inputs[2] != NULL;
    return add_weighted_layer(im, &n, x->shape.rank, im->inputs + 1, error);
}

static void write_conv_transpose(layer_writer *l, const char *op_type)
{
    const transposed_settings *s = settings_of(l->n);
    const int axes = l->rank - 2;
    write_window(l, op_type, s->window);
    write_ints(l->w, "output_padding", s->output_pad + SPATIAL_AXES - axes, axes);
    write_int(l->w, "group", s->groups);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){
        {"ConvTranspose", import_conv_transpose, 2, 3,
         .attributes = WINDOW_ATTRIBUTES "group:i output_padding:I output_shape:I"},
        {0}},
    .written_as = "ConvTranspose", .rank = NEEDS_IMAGE, .write = write_conv_transpose};

const op op_conv_transpose = {
    .name = "conv_transpose",
    .version = 2,
    .settings = settings,
    .infer = infer,
    .backward_reads.inputs = INPUT(0),
    .split = {.by_pixels = true, .input_region = input_region, .restrict_to = restrict_to},
    .fusion = {.activations = ENDS_WITH(ACTIVATION_RELU)},
    .cost = cost_of_product,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
