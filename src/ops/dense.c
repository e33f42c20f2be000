/* A fully connected layer over the flattened (CHW) image. The weights outweigh a batch, so they
 * are never repacked: the activations are turned to suit them instead. */
#include "ops/dense.h"

#include "backend/cpu/arrays.h"
#include "backend/gpu/arrays.h"
#include "backend/gpu/product.h"
#include "base/memory.h"
#include "conv/bands/vectors.h"
#include "conv/sums.h"
#include "ops/onnx/products.h"

/* Only `infer` reads these, so the rest serves a convolution's node too. */
typedef struct {
    int64_t outputs, bias;
} dense_settings;

static const setting settings[] = {
    {"outputs", SETTING_OUTPUTS, SETTING_AT(dense_settings, outputs), .is_required = true},
    {"bias", SETTING_YES_NO, SETTING_AT(dense_settings, bias), .usual = 1},
    PARAMETER_SETTINGS,
    USE_SETTING("transposed", SETTING_YES_NO, transposed),
    {0}};

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const dense_settings *s = SETTINGS_OF(n, dense_settings);
    const int64_t units = s->outputs, features = shape_values(inputs[0]);
    n->shape = vector_shape(units);
    n->spatial_axes = 0;
    n->params[0] =
        (parameter){.suffix = "weight", .rank = 2, .shape = {units, features}, .fan_in = features};
    n->params[1] = (parameter){.suffix = "bias", .rank = 1, .shape = {units}};
    n->param_count = s->bias ? 2 : 1;
    return PLEAT_OK;
}

/* The CPU's vectors run over the images. */
static op_cost cost(const node *n, const tensor_shape *inputs)
{
    op_cost product = cost_of_product(n, inputs);
    product.batch_rounded_to = LANE_IMAGES;
    return product;
}

/* The products apply a ReLU themselves. */
static void apply_other_activation(const layer *l, const layer_call *call)
{
    if (l->activation != ACTIVATION_NONE && !layer_rectifies(l))
        device_activate(&l->device, l->type, l->activation, l->activation_settings, call->y,
                        call->y, layer_values(l, call->n));
}

/* ---- CPU ---- */

enum { UNIT_BLOCK = 48, FEATURE_BLOCK = 1024, FEW_IMAGES = 4 };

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

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const int64_t pitch = round_up(l->batch, LANE_IMAGES), features = shape_values(l->inputs[0]),
                  units = l->node->shape.c;
    l->backward_reads.inputs = l->learns ? INPUT(0) : 0;
    l->can_add_weight_gradient = true;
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

/* So few images would leave most lanes empty, so the lanes hold features. */
static void forward_few(const layer *l, const layer_call *call)
{
    const bool is_flat = nhwc_is_nchw(l->inputs[0]);
    if (!is_flat)
        array_to_nchw(&l->device.cpu, l->layout, call->n, l->inputs[0], call->x[0], call->scratch);
    const matrix_vectors product = {.vectors = call->n,
                                    .rows = l->node->shape.c,
                                    .cols = shape_values(l->inputs[0]),
                                    .matrix = call->params[WEIGHT],
                                    .x = is_flat ? call->x[0] : call->scratch,
                                    .bias = call->params[BIAS],
                                    .y = call->y,
                                    .y_vector = l->node->shape.c};
    multiply_vectors(&l->device.cpu, &product,
                     (band_function){l->activation, l->activation_settings});
}

static void forward(const layer *l, const layer_call *call)
{
    if (l->layout == LAYOUT_NHWC && l->batch <= FEW_IMAGES) {
        forward_few(l, call);
        return;
    }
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
    apply_other_activation(l, call);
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
                .accumulate = job->call->adds_weight_gradient,
                .across = true,
                .stream =
                    !job->call->adds_weight_gradient &&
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
    const bool learns = l->learns && !call->puts_off_weights;
    if (learns && call->grads[1])
        channel_sums(&l->device.cpu, l->layout, VALUES_FP32, call->dy, call->n, l->node->shape,
                     call->grads[1], call->scratch);
    job.x = job.result = call->scratch;
    if (learns) {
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

static const op_runner on_cpu = {.takes_lanes = takes_any_layout,
                                 .has_backward_halves = true,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

/* ---- GPU ---- */

typedef struct {
    gpu_product forward, input, weights;
} dense_state;

static gpu_product planned(const layer *l, product_form form, int64_t left, int64_t right)
{
    gpu_product p = product_of_matrices(form, l->batch, left, right, 1);
    product_choose(l->device.gpu, &p, INT32_MAX);
    return p;
}

/* An input that has both channels and pixels is put in the weights' order, and saved so. */
static int64_t turned_floats(const layer *l)
{
    return nhwc_is_nchw(l->inputs[0]) ? 0 : round_up(l->batch * shape_values(l->inputs[0]), LINE);
}

static pleat_status prepare_on_gpu(layer *l, layer_budget *budget, pleat_error *error)
{
    const int64_t features = shape_values(l->inputs[0]), units = l->node->shape.c;
    if (features * units > GPU_MAX_FLOATS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "a device takes 2^30 weights in one layer");
    dense_state *s = l->state = malloc(sizeof *s);
    if (!s)
        return FAIL_MEMORY(error, sizeof *s, "a layer");
    *s = (dense_state){planned(l, FORM_DENSE, features, units),
                       planned(l, FORM_CORRELATE, units, features),
                       planned(l, FORM_GRADIENT, units, features)};
    s->forward.params.relu = layer_rectifies(l);
    l->can_add_weight_gradient = true;
    l->saved_floats = turned_floats(l);
    l->backward_reads.inputs = l->learns && !l->saved_floats ? INPUT(0) : 0;
    l->forward_scratch = product_scratch_floats(&s->forward);
    l->backward_scratch =
        max64(turned_floats(l) + product_scratch_floats(&s->input),
              max64(product_scratch_floats(&s->weights), gpu_channel_sums_scratch(units)));
    return PLEAT_OK;
}

static void multiply(const layer *l, gpu_product p, int64_t n, const float *left,
                     const float *right, const float *bias, float *result, float *scratch)
{
    p.params.images = (int)n;
    product_run_whole(l->device.gpu, &p, left, right, bias, result, scratch);
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    const dense_state *s = l->state;
    if (call->saved)
        gpu_to_nchw(l->device.gpu, call->n, l->inputs[0], call->x[0], call->saved);
    multiply(l, s->forward, call->n, call->saved ? call->saved : call->x[0], call->params[0],
             call->params[1], call->y, call->scratch);
    apply_other_activation(l, call);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    const dense_state *s = l->state;
    if (l->learns && call->grads[1])
        gpu_channel_sums(l->device.gpu, LAYOUT_NHWC, call->dy, call->n, l->node->shape,
                         SUMS_OF_VALUES, call->grads[1], call->scratch);
    gpu_product weights = s->weights;
    weights.params.accumulate = call->adds_weight_gradient;
    if (l->learns)
        multiply(l, weights, call->n, call->dy, call->saved ? call->saved : call->x[0], NULL,
                 call->grads[0], call->scratch);
    if (!call->dx[0])
        return;
    multiply(l, s->input, call->n, call->dy, call->params[0], NULL,
             call->saved ? call->scratch : call->dx[0], call->scratch + turned_floats(l));
    if (call->saved)
        gpu_from_nchw(l->device.gpu, call->n, l->inputs[0], call->scratch, call->dx[0]);
}

static const op_runner on_gpu = {
    .prepare = prepare_on_gpu, .forward = forward_on_gpu, .backward = backward_on_gpu};

/* ---- ONNX ---- */

/* The weights are units x features, which is B transposed.
 */
static void write_dense(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_int(l->w, "transB", !l->n->use.transposed);
}

static const onnx_forms in_onnx = {product_operators, .written_as = "Gemm", .rank = NEEDS_FLAT,
                                   .write = write_dense};

const op op_dense = {
    .name = "dense",
    .settings = settings,
    .infer = infer,
    .backward_reads.inputs = INPUT(0),
    .split = {.by_channels = true, .input_region = region_of_whole_input},
    .fusion = {.activations = ENDS_WITH(ACTIVATION_RELU), .frozen_takes_any_activation = true},
    .cost = cost,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
