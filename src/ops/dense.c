/* A fully connected layer over the flattened (CHW) image. The weights outweigh a batch, so they
 * are never repacked: the activations are turned to suit them instead. */
#include "backend/cpu/arrays.h"
#include "base/memory.h"
#include "conv/sums.h"
#include "graph/op.h"

enum { UNIT_BLOCK = 48, FEATURE_BLOCK = 1024 };

typedef struct {
    const layer *l;
    const layer_call *call;
    int64_t features, units;
    int64_t pitch; /* images in a row of a transposed matrix */
    const float *x;
    float *result;
} dense_job;

static dense_job job_of(const layer *l, const layer_call *call)
{
    return (dense_job){
        l,    call, shape_values(l->inputs[0]), l->node->shape.c, round_up(call->n, LANE_IMAGES),
        NULL, NULL};
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const int64_t units = n->attributes.outputs, features = shape_values(inputs[0]);
    n->shape = image_shape(units, 1, 1);
    n->flat = true;
    n->params[0] =
        (parameter){.suffix = "weight", .rank = 2, .shape = {units, features}, .fan_in = features};
    n->params[1] = (parameter){.suffix = "bias", .rank = 1, .shape = {units}};
    n->param_count = n->attributes.bias ? 2 : 1;
    return PLEAT_OK;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const int64_t pitch = round_up(l->batch, LANE_IMAGES), features = shape_values(l->inputs[0]),
                  units = l->node->shape.c;
    l->needs_x = l->learns;
    l->forward_scratch = l->layout == LAYOUT_LANES ? 0 : pitch * (2 * features + units);
    l->backward_scratch = max64(pitch * features, channel_sums_scratch(l->layout, units));
    return PLEAT_OK;
}

/* y[unit][image] = w[unit][feature] x[feature][image] */
static void forward_units(const void *shared, int64_t item, int thread)
{
    const dense_job *job = shared;
    const range units = block_range(item, UNIT_BLOCK, job->units);
    const float *bias = job->call->params[1];
    for (int64_t first = 0; first < job->features; first += FEATURE_BLOCK) {
        const bool last = first + FEATURE_BLOCK >= job->features;
        const matmul m = {
            .rows = range_size(units),
            .cols = round_up(job->call->n, job->l->layout == LAYOUT_LANES
                                               ? LANE_IMAGES
                                               : job->l->device.cpu.kernels->lanes),
            .inner = {min64(FEATURE_BLOCK, job->features - first), 1, job->pitch},
            .middle = ONCE,
            .outer = ONCE,
            .a = job->call->params[0] + units.first * job->features + first,
            .b = job->x + first * job->pitch,
            .c = job->result + units.first * job->pitch,
            .a_row = job->features,
            .c_row = job->pitch,
            .row_bias = last && bias ? bias + units.first : NULL,
            .accumulate = first > 0,
            .relu = last && layer_rectifies(job->l),
        };
        job->l->device.cpu.kernels->matmul(&m);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    dense_job job = job_of(l, call);
    job.x = call->x[0];
    job.result = call->y;
    if (l->layout == LAYOUT_NHWC) {
        float *flat = call->scratch, *turned = flat + job.pitch * job.features;
        transposition t = plain_transposition(call->n, job.features, job.features, job.pitch);
        t.padded_rows = job.pitch;
        array_to_nchw(&l->device.cpu, l->layout, call->n, l->inputs[0], call->x[0], flat);
        l->device.cpu.kernels->to_lines(&t, flat, turned);
        job.x = turned;
        job.result = turned + job.pitch * job.features;
    }
    parallel_for(l->device.cpu.threads, ceil_div(job.units, UNIT_BLOCK), forward_units, &job);
    if (l->layout == LAYOUT_NHWC) {
        const transposition t = plain_transposition(call->n, job.units, job.units, job.pitch);
        l->device.cpu.kernels->from_lines(&t, job.result, call->y);
    }
}

/* The strides of dy from unit to unit, and from image to image. */
static int64_t dy_unit(const dense_job *job)
{
    return job->l->layout == LAYOUT_LANES ? LANE_IMAGES : 1;
}

static int64_t dy_image(const dense_job *job)
{
    return job->l->layout == LAYOUT_LANES ? 1 : job->units;
}

/* dw[unit][feature] = dy[unit][image] x[image][feature], a tile's rows at a time so that dw is
 * written in the order of memory. */
static void weight_gradient_units(const void *shared, int64_t item, int thread)
{
    const dense_job *job = shared;
    const kernel_table *kernels = job->l->device.cpu.kernels;
    const range units = block_range(item, UNIT_BLOCK, job->units);
    for (int64_t first = 0; first < job->features; first += FEATURE_BLOCK) {
        for (int64_t unit = units.first; unit < units.end; unit += kernels->tile_rows) {
            const matmul m = {
                .rows = min64(kernels->tile_rows, units.end - unit),
                .cols = min64(FEATURE_BLOCK, job->features - first),
                .inner = {job->call->n, dy_image(job), job->features},
                .middle = ONCE,
                .outer = ONCE,
                .a = job->call->dy + unit * dy_unit(job),
                .b = job->x + first,
                .c = job->call->grads[0] + unit * job->features + first,
                .a_row = dy_unit(job),
                .c_row = job->features,
                .stream =
                    worth_streaming(VALUES_FP32, job->call->grads[0], job->units, job->features),
            };
            kernels->matmul(&m);
        }
    }
}

static int64_t input_gradient_block(const dense_job *job)
{
    return round_up(
        even_block(job->features,
                   min64(FEATURE_BLOCK, ceil_div(job->features, job->l->device.cpu.threads))),
        64);
}

/* dx[image][feature] = dy[image][unit] w[unit][feature]. Large weights come from memory, and are
 * read as a few streams at a time. */
static void input_gradient_features(const void *shared, int64_t item, int thread)
{
    const dense_job *job = shared;
    const range features = block_range(item, input_gradient_block(job), job->features);
    const int64_t depth = float_bytes(job->units * job->features) <= MIB / 2 ? 128 : 16;
    for (int64_t unit = 0; unit < job->units; unit += depth) {
        const matmul m = {
            .rows = job->call->n,
            .cols = range_size(features),
            .inner = {min64(depth, job->units - unit), dy_unit(job), job->features},
            .middle = ONCE,
            .outer = ONCE,
            .a = job->call->dy + unit * dy_unit(job),
            .b = job->call->params[0] + unit * job->features + features.first,
            .c = job->result + features.first,
            .a_row = dy_image(job),
            .c_row = job->features,
            .b_ahead = 2 * job->l->device.cpu.kernels->panel,
            .accumulate = unit > 0,
        };
        job->l->device.cpu.kernels->matmul(&m);
    }
}

static void backward(const layer *l, const layer_call *call)
{
    dense_job job = job_of(l, call);
    if (l->learns && call->grads[1])
        channel_sums(&l->device.cpu, l->layout, VALUES_FP32, call->dy, call->n, l->node->shape,
                     call->grads[1], call->scratch);
    job.x = job.result = call->scratch;
    if (l->learns) {
        array_to_nchw(&l->device.cpu, l->layout, call->n, l->inputs[0], call->x[0], call->scratch);
        parallel_for(l->device.cpu.threads, ceil_div(job.units, UNIT_BLOCK), weight_gradient_units,
                     &job);
    }
    if (!call->dx[0])
        return;
    parallel_for(l->device.cpu.threads, ceil_div(job.features, input_gradient_block(&job)),
                 input_gradient_features, &job);
    array_from_nchw(&l->device.cpu, l->layout, call->n, l->inputs[0], job.result, call->dx[0]);
}

const op op_dense = {
    .name = "dense",
    .settings = "outputs! bias transposed" PARAMETER_SETTINGS,
    .defaults = {.bias = 1},
    .reach = REACH_IMAGE,
    .needs_x = true,
    .in_lanes = true,
    .fuses = 1U << ACTIVATION_RELU,
    .infer = infer,
    .prepare = prepare,
    .forward = forward,
    .backward = backward,
};
