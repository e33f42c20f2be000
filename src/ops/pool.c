/* Max and average pooling, with PyTorch's rules for padding and ceil mode. */
#include <inttypes.h>

#include "graph/op.h"
#include "tensor/span.h"

static conv_axis axis_of(const node *n, tensor_shape input, int i)
{
    const attributes *a = &n->attributes;
    return (conv_axis){i ? input.w : input.h, i ? n->shape.w : n->shape.h,
                       a->kernel[i],          a->stride[i],
                       a->dilation[i],        a->pad[i]};
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    attributes *a = &n->attributes;
    for (int i = 0; i < 2; i++) {
        const int64_t size = i ? inputs[0].w : inputs[0].h,
                      padded = a->pad[i] + size + a->pad[i + 2];
        const int64_t reach = a->dilation[i] * (a->kernel[i] - 1) + 1;
        if (a->stride[i] == 0)
            a->stride[i] = a->kernel[i];
        if (max64(a->pad[i], a->pad[i + 2]) >= reach)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "the padding must be smaller than the window");
        if (a->dilation[i] > size)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "the dilation is larger than the image");
        int64_t count =
            floor_div(padded - reach + (a->ceil ? a->stride[i] - 1 : 0), a->stride[i]) + 1;
        /* No window starts in the trailing padding. */
        count -= (count - 1) * a->stride[i] >= a->pad[i] + size;
        if (count < 1)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "the window spans %" PRId64 " %s, but the padded input has only %" PRId64,
                        reach, i ? "columns" : "rows", padded);
        *(i ? &n->shape.w : &n->shape.h) = count;
    }
    return PLEAT_OK;
}

/* Backward rounds dx once for each window that holds the pixel, so those must be few. */
static bool takes_bf16(const layer *l)
{
    const conv_axis rows = axis_of(l->node, l->inputs[0], 0),
                    cols = axis_of(l->node, l->inputs[0], 1);
    return axis_reach(&rows) <= 2 * rows.stride && axis_reach(&cols) <= 2 * cols.stride &&
           rows.taps * cols.taps <= MAX_BF16_WINDOW;
}

static pleat_status prepare_max(layer *l, layer_budget *budget, pleat_error *error)
{
    l->saved_floats = layer_needs_gradient(l) ? layer_room(l) : 0;
    return PLEAT_OK;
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
static int64_t counted_taps(const attributes *a, const conv_axis *axis, int i, const span *s)
{
    return a->count_pad
               ? min64(axis->taps, axis->pad + axis->in + a->pad[i + 2] - s->dst * axis->stride)
               : s->taps;
}

static void pool_spans(const pool_job *job, int64_t image, const span *y, const span *x)
{
    const tensor_kernels *kernels = layer_kernels(job->l);
    const value_type type = job->l->type;
    const layer_call *call = job->call;
    const attributes *a = &job->l->node->attributes;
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
        1 / (float)(counted_taps(a, &job->rows, 0, y) * counted_taps(a, &job->cols, 1, x)),
        layer_rectifies(job->l),
        job->rows.stride < axis_reach(&job->rows) || job->cols.stride < axis_reach(&job->cols),
    };
    void *argmax = call->saved ? value_at(type, call->saved, y_at) : NULL,
         *input = value_at(type, job->backward ? call->dx[0] : call->x[0], x_at),
         *output = value_at(type, job->backward ? call->dy : call->y, y_at);
    if (job->l->op == &op_maxpool && job->backward)
        kernels->max_pool_backward(&block, output, argmax, input);
    else if (job->l->op == &op_maxpool)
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
    const int64_t images = lanes ? ceil_div(call->n, LANE_IMAGES) * l->node->shape.c : call->n;
    const int64_t bands =
        backward ? 1 : min64(ceil_div(l->device.cpu.threads, images), l->node->shape.h);
    const pool_job job = {l,
                          call,
                          backward,
                          axis_of(l->node, l->inputs[0], 0),
                          axis_of(l->node, l->inputs[0], 1),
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

const op op_maxpool = {
    .name = "maxpool",
    .settings = "kernel! stride pad dilation ceil",
    .defaults = {.dilation = {1, 1}},
    .reach = REACH_WINDOW,
    .in_lanes = true,
    .fuses = 1U << ACTIVATION_RELU,
    .infer = infer,
    .takes_bf16 = takes_bf16,
    .prepare = prepare_max,
    .forward = forward,
    .backward = backward,
};

const op op_avgpool = {
    .name = "avgpool",
    .settings = "kernel! stride pad ceil count_pad",
    .defaults = {.dilation = {1, 1}, .count_pad = 1},
    .reach = REACH_WINDOW,
    .in_lanes = true,
    .infer = infer,
    .takes_bf16 = takes_bf16,
    .forward = forward,
    .backward = backward,
};
