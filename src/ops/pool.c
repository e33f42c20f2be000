/* Max and average pooling, with PyTorch's rules for padding and ceil mode. */
#include "ops/pool.h"

#include <inttypes.h>

#include "ops/gpu_pool.h"
#include "ops/onnx/windows.h"
#include "tensor/span.h"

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
    {"dilation", SETTING_PER_AXIS, WINDOW_MEMBER(dilation), .usual = 1, .version = 2},
    {"ceil", SETTING_YES_NO, SETTING_AT(pool_settings, ceil), .usual = 0},
    {"count_pad", SETTING_YES_NO, SETTING_AT(pool_settings, count_pad), .usual = 1},
    {0}};

int64_t window_count(const axis_window *w, int64_t size, bool ceil)
{
    const int64_t room =
        w->pad_before + size + w->pad_after - window_reach(w) + (ceil ? w->stride - 1 : 0);
    return min64(floor_div(room, w->stride) + 1, ceil_div(w->pad_before + size, w->stride));
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    static const char *const units[] = {"planes", "rows", "columns"};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        axis_window *w = &pool_of(n)->window[axis];
        const int64_t size = inputs[0].size[axis];
        if (w->stride == 0)
            w->stride = w->taps;
        if (max64(w->pad_before, w->pad_after) >= window_reach(w))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "the padding must be smaller than the window");
        if (w->dilation > size)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "the dilation is larger than the image");
        n->shape.size[axis] = window_count(w, size, pool_of(n)->ceil);
        if (n->shape.size[axis] < 1)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "the window spans %" PRId64 " %s, but the padded input has only %" PRId64,
                        window_reach(w), units[axis], w->pad_before + size + w->pad_after);
    }
    return PLEAT_OK;
}

/* The kernels pool images. So a volume takes two *stages*: each of its planes is pooled, and then
 * the results along the depth, with planes as rows. The first maximum still wins. */
typedef struct {
    conv_axis rows, cols;
    int64_t pads_after[2];
    int64_t images, channels;
    bool rectifies;
    void *input, *output, *argmax; /* backward, the first two are gradients */
} pool_stage;

static bool pools_depth(const node *n)
{
    const axis_window *depth = &pool_of(n)->window[AXIS_D];
    return depth->taps > 1 || depth->stride > 1;
}

/* The floats between the stages. */
static int64_t middle_room(const layer *l)
{
    const int64_t values = layer_values(l, l->batch) / l->node->shape.d * l->inputs[0].d;
    return pools_depth(l->node) ? round_up(floats_holding(l->type, values), LINE) : 0;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    l->forward_scratch = middle_room(l);
    l->backward_scratch = layer_needs_gradient(l) ? middle_room(l) : 0;
    if (takes_maxima(l->node) && layer_needs_gradient(l))
        l->saved_floats = middle_room(l) + layer_room(l);
    return PLEAT_OK;
}

/* In lanes, each channel of a block is an image whose 16 lanes play the part of channels. Returns
 * how many stages there are. */
static int list_stages(const layer *l, const layer_call *call, bool backward, pool_stage stages[2])
{
    const node *n = l->node;
    const axis_window *windows = pool_of(n)->window;
    const bool lanes = l->layout == LAYOUT_LANES;
    const int64_t volumes = lanes ? ceil_div(call->n, LANE_IMAGES) * n->shape.c : call->n;
    stages[0] = (pool_stage){node_window_axis(n, l->inputs[0], AXIS_H),
                             node_window_axis(n, l->inputs[0], AXIS_W),
                             {windows[AXIS_H].pad_after, windows[AXIS_W].pad_after},
                             volumes * l->inputs[0].d,
                             lanes ? LANE_IMAGES : n->shape.c,
                             layer_rectifies(l),
                             backward ? call->dx[0] : (float *)call->x[0],
                             backward ? call->dy : call->y,
                             call->saved};
    if (!pools_depth(n))
        return 1;
    stages[1] = (pool_stage){node_window_axis(n, l->inputs[0], AXIS_D),
                             UNIT_AXIS,
                             {windows[AXIS_D].pad_after, 0},
                             volumes,
                             n->shape.h * n->shape.w * stages[0].channels,
                             stages[0].rectifies,
                             call->scratch,
                             stages[0].output,
                             call->saved ? call->saved + middle_room(l) : NULL};
    stages[0].output = call->scratch;
    stages[0].rectifies = false;
    return 2;
}

/* ---- CPU ---- */

/* Backward rounds dx once for each window that holds the pixel, so those must be few. An average
 * would also be rounded between the stages. */
static value_type choose_type(const node *n, const tensor_shape *inputs, const cpu_team *cpu,
                              value_type source)
{
    const axis_window *w = pool_of(n)->window;
    return window_reach(&w[AXIS_H]) <= 2 * w[AXIS_H].stride &&
                   window_reach(&w[AXIS_W]) <= 2 * w[AXIS_W].stride &&
                   window_reach(&w[AXIS_D]) <= (takes_maxima(n) ? w[AXIS_D].stride : 1) &&
                   max64(w[AXIS_H].taps * w[AXIS_W].taps, w[AXIS_D].taps) <= MAX_BF16_WINDOW
               ? source
               : VALUES_FP32;
}

typedef struct {
    const layer *l;
    pool_stage stage;
    bool backward;
    int64_t bands;
} pool_job;

/* What an average divides by along one axis. */
static int64_t counted_taps(const pool_job *job, const conv_axis *a, int64_t pad_after,
                            const span *s)
{
    const int64_t room = a->pad + a->in + pad_after - s->dst * a->stride;
    return pool_of(job->l->node)->count_pad ? min64(a->taps, ceil_div(room, a->dilation)) : s->taps;
}

static void pool_spans(const pool_job *job, int64_t image, const span *y, const span *x)
{
    const tensor_kernels *kernels = layer_kernels(job->l);
    const value_type type = job->l->type;
    const pool_stage *s = &job->stage;
    const int64_t x_row = s->cols.in * s->channels, y_row = s->cols.out * s->channels;
    const int64_t x_at = (image * s->rows.in + y->src) * x_row + x->src * s->channels;
    const int64_t y_at = (image * s->rows.out + y->dst) * y_row + x->dst * s->channels;
    const pool_block block = {
        y->count,
        x->count,
        y->taps,
        x->taps,
        s->channels,
        y->src_tap * x_row,
        x->src_tap * s->channels,
        y->src_step * x_row,
        x->src_step * s->channels,
        y_row,
        1 / (float)(counted_taps(job, &s->rows, s->pads_after[0], y) *
                    counted_taps(job, &s->cols, s->pads_after[1], x)),
        s->rectifies,
        s->rows.stride < axis_reach(&s->rows) || s->cols.stride < axis_reach(&s->cols),
    };
    void *argmax = s->argmax ? value_at(type, s->argmax, y_at) : NULL,
         *input = value_at(type, s->input, x_at), *output = value_at(type, s->output, y_at);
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

static bool stage_tiles(const pool_stage *s)
{
    return windows_tile(&s->rows) && windows_tile(&s->cols);
}

/* Only the last window reaches past the padding, but a dilated one may share a span with others. */
static void pool_row_span(const pool_job *job, int64_t image, const span *y)
{
    const conv_axis *cols = &job->stage.cols;
    const int64_t last = cols->out - (cols->dilation > 1);
    for (span x = {0}; span_next(cols, false, (range){0, last}, &x);)
        pool_spans(job, image, y, &x);
    for (span x = {0}; span_next(cols, false, (range){last, cols->out}, &x);)
        pool_spans(job, image, y, &x);
}

static void pool_rows(const pool_job *job, int64_t image, range rows)
{
    const conv_axis *axis = &job->stage.rows;
    const int64_t last = rows.end - (axis->dilation > 1);
    for (span y = {0}; span_next(axis, false, (range){rows.first, last}, &y);)
        pool_row_span(job, image, &y);
    for (span y = {0}; span_next(axis, false, (range){last, rows.end}, &y);)
        pool_row_span(job, image, &y);
}

/* Backward, windows that overlap or leave gaps add to zeros. Those are written a few rows ahead,
 * and so are still in cache. */
static void pool_into_zeros(const pool_job *job, int64_t image)
{
    enum { VALUES_TOGETHER = 16384 };
    const pool_stage *s = &job->stage;
    const int64_t row = s->cols.in * s->channels,
                  together = max64(VALUES_TOGETHER / row / s->rows.stride, 1);
    for (int64_t first = 0, zeroed = 0; first < s->rows.out; first += together) {
        const range rows = {first, min64(first + together, s->rows.out)};
        const int64_t end =
            rows.end == s->rows.out ? s->rows.in : max64(axis_inputs(&s->rows, rows).end, zeroed);
        values_zero(job->l->type,
                    value_at(job->l->type, s->input, (image * s->rows.in + zeroed) * row),
                    (end - zeroed) * row);
        zeroed = end;
        pool_rows(job, image, rows);
    }
}

static void pool_band(const void *shared, int64_t item, int thread)
{
    const pool_job *job = shared;
    if (job->backward && !stage_tiles(&job->stage))
        pool_into_zeros(job, item);
    else
        pool_rows(job, item / job->bands,
                  share_range(item % job->bands, job->bands, job->stage.rows.out));
}

static void pool(const layer *l, const layer_call *call, bool backward)
{
    pool_stage stages[2];
    const int count = list_stages(l, call, backward, stages), threads = l->device.cpu.threads;
    for (int i = 0; i < count; i++) {
        const pool_stage *s = &stages[backward ? count - 1 - i : i];
        const int64_t bands =
            backward && !stage_tiles(s) ? 1 : min64(ceil_div(threads, s->images), s->rows.out);
        parallel_for_nearby(threads, s->images * bands, pool_band,
                            &(pool_job){l, *s, backward, bands});
    }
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
    const axis_window *windows = pool_of(l->node)->window;
    for (const axis_window *w = windows; w < windows + SPATIAL_AXES; w++)
        if (max64(w->taps * w->dilation, w->stride) > 16 * MIB)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "a device takes windows and strides of at most 2^24");
    if (middle_room(l) > GPU_MAX_FLOATS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "a device needs a smaller batch for this pool");
    return prepare(l, budget, error);
}

static pool_axis gpu_axis(const conv_axis *a, int64_t pad_after)
{
    return (pool_axis){(int)a->in,  (int)a->out,    (int)a->taps,         (int)a->dilation,
                       (int)a->pad, (int)pad_after, divisor_of(a->stride)};
}

static pool_params gpu_params(const layer *l, const pool_stage *s, bool backward)
{
    const pool_params p = {.rows = gpu_axis(&s->rows, s->pads_after[0]),
                           .cols = gpu_axis(&s->cols, s->pads_after[1]),
                           .count_pad = (int)pool_of(l->node)->count_pad,
                           .relu = s->rectifies};
    return gpu_pool_writing(p, s->images,
                            backward ? image_shape(s->channels, s->rows.in, s->cols.in)
                                     : image_shape(s->channels, s->rows.out, s->cols.out));
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    pool_stage stages[2];
    const int count = list_stages(l, call, false, stages);
    for (const pool_stage *s = stages; s < stages + count; s++) {
        const pool_params p = gpu_params(l, s, false);
        if (takes_maxima(l->node))
            GPU_LAUNCH(l->device.gpu, kernel_in("pool", "max_pool"), grid_of_threads(p.count), p,
                       s->input, s->output, s->argmax);
        else
            gpu_average_pool(l, p, s->input, s->output);
    }
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    pool_stage stages[2];
    for (int i = list_stages(l, call, true, stages); i-- > 0;) {
        const pool_stage *s = &stages[i];
        gpu_pool_backward(l, gpu_params(l, s, true), s->output, s->argmax, s->input);
    }
}

static const op_runner on_gpu = {
    .prepare = prepare_on_gpu, .forward = forward_on_gpu, .backward = backward_on_gpu};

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
    .onnx = &maxpool_in_onnx,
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
    .onnx = &avgpool_in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
