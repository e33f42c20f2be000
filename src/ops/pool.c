/* Max and average pooling, with PyTorch's rules for padding and ceil mode. */
#include <inttypes.h>
#include <math.h>

#include "ops/gpu_pool.h"
#include "ops/onnx/windows.h"
#include "tensor/span.h"

extern const op op_maxpool, op_avgpool;

typedef struct {
    axis_window window[SPATIAL_AXES]; /* a stride of 0 stands for the window's size */
    int64_t ceil, count_pad;
} pool_settings;

static const setting max_settings[] = {
    KERNEL_SETTING,
    STRIDE_SETTING(0),
    PAD_SETTING,
    DILATION_SETTING,
    {"ceil", SETTING_YES_NO, SETTING_AT(pool_settings, ceil), .usual = 0},
    {0}};

static const setting average_settings[] = {
    KERNEL_SETTING,
    STRIDE_SETTING(0),
    PAD_SETTING,
    {"ceil", SETTING_YES_NO, SETTING_AT(pool_settings, ceil), .usual = 0},
    {"count_pad", SETTING_YES_NO, SETTING_AT(pool_settings, count_pad), .usual = 1},
    {0}};

static pool_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, pool_settings);
}

static bool takes_maxima(const node *n)
{
    return n->op == &op_maxpool;
}

/* No window starts in the trailing padding. */
static int64_t window_count(const axis_window *w, int64_t size, bool ceil)
{
    const int64_t room =
        w->pad_before + size + w->pad_after - window_reach(w) + (ceil ? w->stride - 1 : 0);
    return min64(floor_div(room, w->stride) + 1, ceil_div(w->pad_before + size, w->stride));
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    static const char *const units[] = {"planes", "rows", "columns"};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        axis_window *w = &settings_of(n)->window[axis];
        const int64_t size = inputs[0].size[axis];
        if (w->stride == 0)
            w->stride = w->taps;
        if (max64(w->pad_before, w->pad_after) >= window_reach(w))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "the padding must be smaller than the window");
        if (w->dilation > size)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "the dilation is larger than the image");
        n->shape.size[axis] = window_count(w, size, settings_of(n)->ceil);
        if (n->shape.size[axis] < 1)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "the window spans %" PRId64 " %s, but the padded input has only %" PRId64,
                        window_reach(w), units[axis], w->pad_before + size + w->pad_after);
    }
    return PLEAT_OK;
}

/* The kernels take each plane of a volume for an image. */
static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const axis_window *depth = &settings_of(l->node)->window[AXIS_D];
    if (depth->taps > 1 || depth->stride > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "pooling along the depth is not supported");
    l->saved_floats = takes_maxima(l->node) && layer_needs_gradient(l) ? layer_room(l) : 0;
    return PLEAT_OK;
}

/* ---- CPU ---- */

/* Backward rounds dx once for each window that holds the pixel, so those must be few. */
static value_type choose_type(const node *n, const tensor_shape *inputs, const cpu_team *cpu,
                              value_type source)
{
    const conv_axis rows = node_window_axis(n, inputs[0], AXIS_H),
                    cols = node_window_axis(n, inputs[0], AXIS_W);
    return axis_reach(&rows) <= 2 * rows.stride && axis_reach(&cols) <= 2 * cols.stride &&
                   rows.taps * cols.taps <= MAX_BF16_WINDOW
               ? source
               : VALUES_FP32;
}

/* In lanes, each channel of a block is an image whose 16 lanes play the part of channels. */
typedef struct {
    const layer *l;
    const layer_call *call;
    bool backward;
    conv_axis rows, cols;
    int64_t channels, bands;
} pool_job;

/* What an average divides by along one axis. Windows that reach past the padding are never in the
 * same span as others. */
static int64_t counted_taps(const pool_settings *a, const conv_axis *axis, int index, const span *s)
{
    return a->count_pad ? min64(axis->taps, axis->pad + axis->in + a->window[index].pad_after -
                                                s->dst * axis->stride)
                        : s->taps;
}

static void pool_spans(const pool_job *job, int64_t image, const span *y, const span *x)
{
    const tensor_kernels *kernels = layer_kernels(job->l);
    const value_type type = job->l->type;
    const layer_call *call = job->call;
    const pool_settings *a = settings_of(job->l->node);
    const int64_t x_row = job->cols.in * job->channels, y_row = job->cols.out * job->channels;
    const int64_t x_at = (image * job->rows.in + y->src) * x_row + x->src * job->channels;
    const int64_t y_at = (image * job->rows.out + y->dst) * y_row + x->dst * job->channels;
    const pool_block block = {
        y->count,
        x->count,
        y->taps,
        x->taps,
        job->channels,
        y->src_tap * x_row,
        x->src_tap * job->channels,
        y->src_step * x_row,
        x->src_step * job->channels,
        y_row,
        1 / (float)(counted_taps(a, &job->rows, AXIS_H, y) *
                    counted_taps(a, &job->cols, AXIS_W, x)),
        layer_rectifies(job->l),
        job->rows.stride < axis_reach(&job->rows) || job->cols.stride < axis_reach(&job->cols),
    };
    void *argmax = call->saved ? value_at(type, call->saved, y_at) : NULL,
         *input = value_at(type, job->backward ? call->dx[0] : call->x[0], x_at),
         *output = value_at(type, job->backward ? call->dy : call->y, y_at);
    if (takes_maxima(job->l->node) && job->backward)
        kernels->max_pool_backward(&block, output, argmax, input);
    else if (takes_maxima(job->l->node))
        kernels->max_pool(&block, input, output, argmax);
    else if (job->backward)
        kernels->average_pool_backward(&block, output, input);
    else
        kernels->average_pool(&block, input, output);
}

static bool windows_tile(const conv_axis *a)
{
    return a->stride == a->taps && a->dilation == 1 && a->out * a->stride >= a->pad + a->in;
}

static void pool_band(const void *shared, int64_t item, int thread)
{
    const pool_job *job = shared;
    const int64_t image = item / job->bands, x_size = job->rows.in * job->cols.in * job->channels;
    if (job->backward && !(windows_tile(&job->rows) && windows_tile(&job->cols)))
        values_zero(job->l->type, value_at(job->l->type, job->call->dx[0], image * x_size), x_size);
    const range band = share_range(item % job->bands, job->bands, job->rows.out);
    for (span y = {0}; span_next(&job->rows, false, band, &y);)
        for (span x = {0}; span_next(&job->cols, false, (range){0, job->cols.out}, &x);)
            pool_spans(job, image, &y, &x);
}

static void pool(const layer *l, const layer_call *call, bool backward)
{
    const bool lanes = l->layout == LAYOUT_LANES;
    const int64_t images =
        l->node->shape.d * (lanes ? ceil_div(call->n, LANE_IMAGES) * l->node->shape.c : call->n);
    const int64_t bands =
        backward ? 1 : min64(ceil_div(l->device.cpu.threads, images), l->node->shape.h);
    const pool_job job = {l,
                          call,
                          backward,
                          node_window_axis(l->node, l->inputs[0], AXIS_H),
                          node_window_axis(l->node, l->inputs[0], AXIS_W),
                          lanes ? LANE_IMAGES : l->node->shape.c,
                          bands};
    parallel_for(l->device.cpu.threads, images * bands, pool_band, &job);
}

static void forward(const layer *l, const layer_call *call)
{
    pool(l, call, false);
}

static void backward(const layer *l, const layer_call *call)
{
    pool(l, call, true);
}

static const op_runner on_cpu = {.takes_lanes = takes_any_layout,
                                 .choose_type = choose_type,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

/* ---- GPU ---- */

static pleat_status prepare_on_gpu(layer *l, layer_budget *budget, pleat_error *error)
{
    const axis_window *windows = settings_of(l->node)->window;
    for (const axis_window *w = windows; w < windows + SPATIAL_AXES; w++)
        if (max64(w->taps * w->dilation, w->stride) > 16 * MIB)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "a device takes windows and strides of at most 2^24");
    return prepare(l, budget, error);
}

static pool_axis gpu_axis(const layer *l, int axis)
{
    const axis_window *w = &settings_of(l->node)->window[axis];
    return (pool_axis){(int)l->inputs[0].size[axis],
                       (int)l->node->shape.size[axis],
                       (int)w->taps,
                       (int)w->dilation,
                       (int)w->pad_before,
                       (int)w->pad_after,
                       divisor_of(w->stride)};
}

static pool_params gpu_params(const layer *l, int64_t n, tensor_shape written)
{
    const pool_params p = {.rows = gpu_axis(l, AXIS_H),
                           .cols = gpu_axis(l, AXIS_W),
                           .count_pad = (int)settings_of(l->node)->count_pad,
                           .relu = layer_rectifies(l)};
    return gpu_pool_writing(p, n, written);
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    const pool_params p = gpu_params(l, call->n, l->node->shape);
    if (takes_maxima(l->node))
        GPU_LAUNCH(l->device.gpu, kernel_in("pool", "max_pool"), grid_of_threads(p.count), p,
                   call->x[0], call->y, call->saved);
    else
        gpu_average_pool(l, call, p);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    gpu_pool_backward(l, call, gpu_params(l, call->n, l->inputs[0]));
}

static const op_runner on_gpu = {
    .prepare = prepare_on_gpu, .forward = forward_on_gpu, .backward = backward_on_gpu};

/* ---- ONNX ---- */

/* In ceil mode a window may start in the border of a Pad, but not in a layer's own padding. */
static pleat_status add_pool(importer *im, node *n, const onnx_window *w, pleat_error *error)
{
    const tensor_shape input = image_of(im->inputs[0]);
    TRY(add_layer(im, n, im->inputs[0]->shape.rank, error));
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (window_count(&w->axes[axis], input.size[axis], w->ceil) !=
            image_of(&im->result).size[axis])
            return UNSUPPORTED(error, "the Pad before it cannot be merged with its windows");
    return PLEAT_OK;
}

static pleat_status import_max_pool(importer *im, pleat_error *error)
{
    onnx_window w;
    TRY(read_pool_window(im, -INFINITY, &w, error));
    node n = window_layer(&op_maxpool, im->inputs[0], &w);
    settings_of(&n)->ceil = w.ceil;
    return add_pool(im, &n, &w, error);
}

static pleat_status import_global_max_pool(importer *im, pleat_error *error)
{
    TRY(require_channels(im, im->inputs[0], error));
    node n = layer_on(&op_maxpool, im->inputs[0]);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        settings_of(&n)->window[axis].taps = im->draft.nodes[n.inputs[0]].shape.size[axis];
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

/* The zeros of a Pad count. Padding after them that does not count is ceil mode. */
static pleat_status count_only_the_pad(const value *x, const onnx_window *w, pool_settings *s,
                                       pleat_error *error)
{
    s->count_pad = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (w->axes[axis].pad_before)
            return UNSUPPORTED(error, "the Pad before it needs count_include_pad");
        s->window[axis].pad_after = x->pad_after[axis];
        s->ceil = s->ceil || w->axes[axis].pad_after;
    }
    return PLEAT_OK;
}

static pleat_status import_average_pool(importer *im, pleat_error *error)
{
    const value *x = im->inputs[0];
    onnx_window w;
    TRY(read_pool_window(im, 0, &w, error));
    if (windows_are_dilated(w.axes))
        return UNSUPPORTED(error, "attribute 'dilations' is not supported");
    node n = window_layer(&op_avgpool, x, &w);
    pool_settings *s = settings_of(&n);
    s->ceil = w.ceil;
    s->count_pad = int_attribute(im, "count_include_pad", 0) != 0;
    if (x->kind == VALUE_PADDED && !s->count_pad)
        TRY(count_only_the_pad(x, &w, s, error));
    return add_pool(im, &n, &w, error);
}

/* Moves the pads of the windows to a Pad node. */
static void write_explicit_pad(layer_writer *l, axis_window windows[SPATIAL_AXES], float fill)
{
    int64_t sizes[2 * MAX_AXES] = {0};
    for (int axis = 2; axis < l->rank; axis++) {
        axis_window *w = &windows[SPATIAL_AXES - (l->rank - axis)];
        sizes[axis] = w->pad_before;
        sizes[l->rank + axis] = w->pad_after;
        w->pad_before = w->pad_after = 0;
    }
    const char *inputs[] = {l->operands[0],
                            write_integers(l->w, part_name(l, "pads"), sizes, 2 * l->rank),
                            write_scalar(l->w, part_name(l, "fill"), fill)};
    l->operands[0] = write_part(l, "Pad", "padded", inputs, 3);
}

/* Runtimes disagree on two things in ceil mode: whether a window may start in the trailing padding,
 * and whether an average counts the taps that overhang it. Where either would matter, the pool is
 * written in floor mode, with the overhang as padding that is not counted. */
static void write_pool(layer_writer *l, const char *op_type)
{
    pool_settings s = *settings_of(l->n);
    int64_t overhang[SPATIAL_AXES];
    bool drops_window = false, overhangs = false, oversized = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_window *w = &s.window[axis];
        const int64_t padded = w->pad_before + l->input.size[axis] + w->pad_after;
        const int64_t end = (l->n->shape.size[axis] - 1) * w->stride + window_reach(w);
        overhang[axis] = max64(end - padded, 0);
        overhangs = overhangs || end > padded;
        drops_window = drops_window || end < padded;
    }
    const bool miscounts = s.count_pad && overhangs, ceil = s.ceil && !drops_window && !miscounts;
    if (miscounts && windows_are_padded(s.window))
        write_explicit_pad(l, s.window, 0);
    /* ONNX Runtime wants less padding than taps, even when they are dilated. */
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_window *w = &s.window[axis];
        oversized = oversized ||
                    max64(w->pad_before, w->pad_after + (ceil ? 0 : overhang[axis])) >= w->taps;
    }
    for (int axis = 0; axis < SPATIAL_AXES && (!ceil || oversized); axis++)
        s.window[axis].pad_after += overhang[axis];
    if (oversized)
        write_explicit_pad(l, s.window, -INFINITY);
    write_window(l, op_type, s.window);
    write_int(l->w, "ceil_mode", ceil && !oversized);
    if (!takes_maxima(l->n))
        write_int(l->w, "count_include_pad", s.count_pad && !miscounts);
}

static const onnx_forms max_in_onnx = {
    (const onnx_operator[]){{"MaxPool", import_max_pool, 1, 1,
                             .attributes = WINDOW_ATTRIBUTES "ceil_mode:i storage_order:i"},
                            {"GlobalMaxPool", import_global_max_pool, 1, 1, .attributes = ""},
                            {0}},
    .written_as = "MaxPool", .rank = NEEDS_IMAGE, .write = write_pool};

static const onnx_forms average_in_onnx = {
    (const onnx_operator[]){{"AveragePool", import_average_pool, 1, 1,
                             .attributes = WINDOW_ATTRIBUTES "ceil_mode:i count_include_pad:i"},
                            {0}},
    .written_as = "AveragePool", .rank = NEEDS_IMAGE, .write = write_pool};

const op op_maxpool = {
    .name = "maxpool",
    .settings = max_settings,
    .infer = infer,
    .split = {.by_pixels = true,
              .by_channels = true,
              .input_region = region_under_windows,
              .has_window = true},
    .fusion = {.activations = ENDS_WITH(ACTIVATION_RELU), .commutes_with_relu = true},
    .picks_values = true,
    .result_range = range_of_inputs,
    .onnx = &max_in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};

const op op_avgpool = {
    .name = "avgpool",
    .settings = average_settings,
    .infer = infer,
    .split = {.by_pixels = true,
              .by_channels = true,
              .input_region = region_under_windows,
              .has_window = true},
    .result_range = range_of_inputs,
    .onnx = &average_in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
