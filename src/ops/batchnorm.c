/* Batch norm, then perhaps a residual sum (the layer's second input) and an activation. A layer
 * that learns uses the batch's statistics; any other uses the running ones. */
#include "ops/batchnorm.h"

#include <math.h>

#include "backend/gpu/gpu.h"
#include "base/memory.h"
#include "ops/onnx/forms.h"

extern const op op_batchnorm;

typedef struct {
    double epsilon, momentum;
} norm_settings;

static const setting settings[] = {
    {"eps", SETTING_REAL, SETTING_AT(norm_settings, epsilon), .usual = 1e-5},
    {"momentum", SETTING_REAL, SETTING_AT(norm_settings, momentum), .usual = 0.1},
    PARAMETER_SETTINGS,
    {0}};

static norm_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, norm_settings);
}

node batch_norm_after(int input)
{
    return node_of(&op_batchnorm, input);
}

double norm_epsilon(const node *norm)
{
    return settings_of(norm)->epsilon;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    static const char *const suffixes[] = {"weight", "bias", "running_mean", "running_var"};
    if (!(settings_of(n)->epsilon >= 0 && settings_of(n)->epsilon < INFINITY) ||
        !(settings_of(n)->momentum >= 0 && settings_of(n)->momentum <= 1))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "eps must be finite and not negative, and momentum from 0 to 1");
    for (n->param_count = 0; n->param_count < COUNT_OF(suffixes); n->param_count++)
        n->params[n->param_count] = (parameter){
            .suffix = suffixes[n->param_count],
            .rank = 1,
            .shape = {inputs[0].c},
            .start = n->param_count == NORM_WEIGHT || n->param_count == NORM_VARIANCE ? 1 : 0,
            .is_statistic = n->param_count >= NORM_MEAN};
    return PLEAT_OK;
}

/* It takes its sums in one sweep, and applies them in another. */
static op_cost cost(const node *n, const tensor_shape *inputs)
{
    return cost_of_sweeps(n, inputs, 1.5);
}

static value_range result_range(const node *n, const float *weights, const value_range *inputs)
{
    const parameter *p = n->params;
    value_range all = {0};
    for (const float *c = weights; c < weights + p->size; c++) {
        const double scale =
            c[p[NORM_WEIGHT].offset] / sqrt(c[p[NORM_VARIANCE].offset] + norm_epsilon(n));
        const double shift = c[p[NORM_BIAS].offset] - scale * c[p[NORM_MEAN].offset];
        const double a = scale * inputs->low + shift, b = scale * inputs->high + shift;
        all = (value_range){fmin(all.low, fmin(a, b)), fmax(all.high, fmax(a, b))};
    }
    return all;
}

/* Without a residual, x gives the activation's input again. With one, its dx is the gradient at
 * that input, which backward leaves in dy. */
static void plan_backward(layer *l)
{
    const bool residual = l->node->fused.has_residual;
    l->backward_reads.output = residual && l->activation != ACTIVATION_NONE;
    l->in_place_gradient_input = residual && l->needs_dx[1] ? 1 : 0;
}

/* ---- CPU ---- */

/* Sums are taken in floats over a run of pixels, about a value near their mean, and then go into
 * doubles. So a mean of 1e4 does not drown a deviation of 0.1. */
enum { RUN_PIXELS = 256, PART_FLOATS = 16 * 1024, PARTS_PER_WORKER = 8 };

/* Rows of a float for each channel, kept from forward to backward. */
enum { MEAN, SCALE, SHIFT, INVERSE_DEVIATION, SAVED_ROWS };

/* Rows of scratch for each part: two of doubles, two of float sums, their origin and a spare. */
enum { PART_ROWS = 8 };

typedef struct {
    norm_block block; /* of all the pixels */
    void (*kernel)(const norm_block *b);
    value_type type;
    int64_t row, parts; /* row: floats */
    float *scratch;
} norm_job;

static int64_t part_count(const layer *l, int64_t n)
{
    return clamp64(layer_values(l, n) / PART_FLOATS, 1,
                   (int64_t)PARTS_PER_WORKER * l->device.cpu.workers);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const int64_t row = round_up(l->node->shape.c, LINE);
    l->saved_floats = SAVED_ROWS * row;
    l->forward_scratch = l->backward_scratch = part_count(l, l->batch) * PART_ROWS * row;
    plan_backward(l);
    return PLEAT_OK;
}

static norm_job job_of(const layer *l, const layer_call *call)
{
    const tensor_shape shape = l->node->shape;
    const int64_t row = round_up(shape.c, LINE);
    return (norm_job){.block = {.pixels = call->n * shape_pixels(shape),
                                .channels = shape.c,
                                .x = call->x[0],
                                .mean = call->saved + MEAN * row,
                                .scale = call->saved + SCALE * row,
                                .shift = call->saved + SHIFT * row,
                                .activation = l->activation,
                                .settings = l->activation_settings},
                      .type = l->type,
                      .row = row,
                      .parts = part_count(l, call->n),
                      .scratch = call->scratch};
}

static norm_block some_pixels(const norm_job *job, range pixels)
{
    norm_block b = job->block;
    const int64_t at = pixels.first * b.channels;
    b.pixels = range_size(pixels);
    b.x = value_at(job->type, b.x, at);
    b.y = b.y ? value_at(job->type, b.y, at) : NULL;
    b.dy = b.dy ? value_at(job->type, b.dy, at) : NULL;
    b.addend = b.addend ? value_at(job->type, b.addend, at) : NULL;
    b.result = b.result ? value_at(job->type, b.result, at) : NULL;
    return b;
}

/* The parts are summed last to first: the layer before has just left the last ones in cache, and
 * the sweep that follows starts with the first ones. */
static void sum_part(const void *shared, int64_t item, int thread)
{
    const norm_job *job = shared;
    const int64_t part = job->parts - 1 - item, row = job->row;
    const range pixels = share_range(part, job->parts, job->block.pixels);
    float *scratch = job->scratch + part * PART_ROWS * row;
    double *totals = memset(scratch, 0, 2 * (size_t)row * sizeof(double));
    for (int64_t first = pixels.first; first < pixels.end; first += RUN_PIXELS) {
        norm_block b = some_pixels(job, (range){first, min64(first + RUN_PIXELS, pixels.end)});
        const bool moments = !b.dy;
        for (int64_t c = 0; moments && job->type == VALUES_BF16 && c < b.channels; c++)
            scratch[6 * row + c] = bf16_to_float(((const bf16 *)b.x)[c]);
        if (moments)
            b.mean = job->type == VALUES_BF16 ? scratch + 6 * row : b.x;
        b.first = scratch + 4 * row;
        b.second = b.first + row;
        floats_zero(b.first, 2 * row);
        job->kernel(&b);
        for (int64_t c = 0; c < b.channels; c++) {
            const double origin = moments ? b.mean[c] : 0, shifted = origin * (double)b.pixels;
            totals[c] += shifted + b.first[c];
            totals[row + c] += origin * (shifted + 2.0 * b.first[c]) + b.second[c];
        }
    }
}

/* Returns the job's two sums for each channel, as two rows. */
static double *sum_channels(const layer *l, const norm_job *job)
{
    parallel_for(l->device.cpu.threads, job->parts, sum_part, job);
    double *totals = (double *)job->scratch;
    for (int64_t part = 1; part < job->parts; part++)
        for (int64_t i = 0; i < 2 * job->row; i++)
            totals[i] += totals[part * PART_ROWS / 2 * job->row + i];
    return totals;
}

/* Adds the other ranks' sums, and returns the number of values in each. */
static double join_peers(const layer *l, const norm_job *job, double *sums)
{
    double *count = sums + 2 * job->row;
    *count = (double)job->block.pixels;
    if (l->learns && l->node->share.peers)
        comm_all_reduce(l->node->share.peers, sums, batch_sum_doubles(l->node->shape.c),
                        SUM_DOUBLES);
    return *count;
}

static void map_part(const void *shared, int64_t part, int thread)
{
    const norm_job *job = shared;
    const norm_block b = some_pixels(job, share_range(part, job->parts, job->block.pixels));
    job->kernel(&b);
}

static void map_pixels(const layer *l, norm_job *job)
{
    norm_block *b = &job->block;
    b->stream = b->result != b->dy && worth_streaming(l->type, b->result, b->pixels, b->channels);
    parallel_for(l->device.cpu.threads, job->parts, map_part, job);
}

static void forward(const layer *l, const layer_call *call)
{
    const norm_settings *a = settings_of(l->node);
    norm_job job = job_of(l, call);
    job.kernel = layer_kernels(l)->norm_moments;
    double *sums = l->learns ? sum_channels(l, &job) : NULL;
    const double count = sums ? join_peers(l, &job, sums) : 0;
    for (int64_t c = 0; c < job.block.channels; c++) {
        float *running_mean = call->params[NORM_MEAN] + c;
        float *running_variance = call->params[NORM_VARIANCE] + c;
        double mean = *running_mean, variance = *running_variance;
        if (sums && count > 0) {
            mean = sums[c] / count;
            variance = sums[job.row + c] / count - mean * mean;
            variance = variance < 0 ? 0 : variance;
            *running_mean += (float)(a->momentum * (mean - *running_mean));
        }
        /* One value has no unbiased variance, and leaves the estimate alone. */
        if (count > 1)
            *running_variance +=
                (float)(a->momentum * (variance * count / (count - 1) - *running_variance));
        const double inverse = 1 / sqrt(variance + a->epsilon);
        const double scale = call->params[NORM_WEIGHT][c] * inverse;
        call->saved[MEAN * job.row + c] = (float)mean;
        call->saved[SCALE * job.row + c] = (float)scale;
        call->saved[SHIFT * job.row + c] =
            (float)(call->params[NORM_BIAS][c] + ((float)mean - mean) * scale);
        call->saved[INVERSE_DEVIATION * job.row + c] = (float)inverse;
    }
    job.kernel = layer_kernels(l)->norm_forward;
    job.block.addend = call->x[1];
    job.block.result = call->y;
    map_pixels(l, &job);
}

static void backward(const layer *l, const layer_call *call)
{
    norm_job job = job_of(l, call);
    norm_block *b = &job.block;
    job.kernel = layer_kernels(l)->norm_gradient_sums;
    b->dy = call->dy;
    b->addend = call->more_dy;
    b->y = l->backward_reads.output ? call->y : NULL;
    /* The gradient at the activation's input replaces dy, unless x and dy alone give it again. */
    b->result = b->addend || l->input_count > 1 ? call->dy : NULL;
    double *sums = sum_channels(l, &job);
    const float *inverses = call->saved + INVERSE_DEVIATION * job.row;
    for (int64_t c = 0; c < b->channels && l->learns; c++) {
        call->grads[NORM_BIAS][c] = (float)sums[c];
        call->grads[NORM_WEIGHT][c] = (float)(sums[job.row + c] * inverses[c]);
    }
    if (!call->dx[0])
        return;

    const double count = join_peers(l, &job, sums);
    b->first = job.scratch + 4 * job.row;
    b->second = b->first + job.row;
    for (int64_t c = 0; c < b->channels; c++) {
        const double inverse = inverses[c], share = l->learns ? -b->scale[c] / count : 0;
        b->first[c] = (float)(share * sums[c]);
        b->second[c] = (float)(share * sums[job.row + c] * inverse * inverse);
    }
    job.kernel = layer_kernels(l)->norm_backward;
    b->activation = b->result ? ACTIVATION_NONE : b->activation;
    b->result = call->dx[0];
    map_pixels(l, &job);
}

static const op_runner on_cpu = {.choose_type = keeps_its_input_type,
                                 .gradient = GRADIENT_IN_PARTS,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

static void fold_norm_on_cpu(const layer *l, const layer_call *call, float *w, float *bias)
{
    float *const *norm = call->norm_params;
    const int64_t filter = l->node->params[WEIGHT].fan_in;
    for (int64_t k = 0; k < l->node->shape.c; k++) {
        const double scale =
            norm[NORM_WEIGHT][k] / sqrt(norm[NORM_VARIANCE][k] + norm_epsilon(l->node->fused.norm));
        const double own_bias = call->params[BIAS] ? call->params[BIAS][k] : 0;
        bias[k] = (float)((own_bias - norm[NORM_MEAN][k]) * scale + norm[NORM_BIAS][k]);
        l->device.cpu.kernels->scale_floats(call->params[WEIGHT] + k * filter, (float)scale, 0,
                                            w + k * filter, filter);
    }
}

/* ---- GPU. Where other ranks have the rest of the batch, the sums meet on the host. ---- */

#define NORM(entry) kernel_in("norm", entry)

/* Channels to a group, in the kernels that add up the parts. */
enum { FINISHING_LANES = 8 };

static norm_params params_of(const layer *l, int64_t n)
{
    enum { GROUPS_PER_UNIT = 8, SHORTEST_RUN = 8, LONGEST_RUN = 256 };
    const tensor_shape shape = l->node->shape;
    int64_t lanes = 1;
    while (lanes < min64(shape.c, WARP))
        lanes *= 2;
    const int64_t rows = GROUP_THREADS / lanes, pixels = n * shape_pixels(shape);
    const int64_t parts =
        ceil_div(GROUPS_PER_UNIT * l->device.gpu->facts.units, ceil_div(shape.c, lanes));
    const int64_t run =
        clamp64(ceil_div(l->batch * shape_pixels(shape), parts * rows), SHORTEST_RUN, LONGEST_RUN);
    return (norm_params){.channels = divisor_of(shape.c),
                         .pixels = (int)pixels,
                         .parts = l->learns ? (int)ceil_div(pixels, run * rows) : 0,
                         .part_pixels = (int)(run * rows),
                         .lanes = (int)lanes,
                         .kind = (int)l->activation,
                         .alpha = l->activation_settings.alpha,
                         .beta = l->activation_settings.beta,
                         .learns = l->learns,
                         .epsilon = (float)settings_of(l->node)->epsilon,
                         .momentum = (float)settings_of(l->node)->momentum,
                         .population = pixels};
}

static gpu_grid summing_grid(const norm_params *p)
{
    return (gpu_grid){
        {ceil_div(p->channels.value, p->lanes), ceil_div(p->pixels, p->part_pixels), 1},
        GROUP_THREADS};
}

static gpu_grid finishing_grid(const norm_params *p)
{
    return (gpu_grid){{ceil_div(p->channels.value, FINISHING_LANES), 1, 1}, GROUP_THREADS};
}

static bool has_peers(const layer *l)
{
    return l->learns && l->node->share.peers && l->node->share.peers->size > 1;
}

/* Two doubles for each channel. */
static int64_t part_floats(const layer *l)
{
    return 4 * l->node->shape.c;
}

static pleat_status prepare_on_gpu(layer *l, layer_budget *budget, pleat_error *error)
{
    plan_backward(l);
    TRY(gpu_require_fp64(l->device.gpu, "batch norm", error));
    const norm_params p = params_of(l, l->batch);
    l->saved_floats = STAT_ROWS * l->node->shape.c;
    l->forward_scratch = l->backward_scratch = summing_grid(&p).groups[1] * part_floats(l);
    if (has_peers(l))
        l->state = floats_alloc(l->forward_scratch + 2);
    return l->state || !has_peers(l) ? PLEAT_OK
                                     : FAIL_MEMORY(error, 4 * l->forward_scratch, "a layer");
}

/* Leaves the sums of all ranks as the only part. A rank whose device has failed still takes part.
 */
static void join_peers_on_host(const layer *l, float *sums, norm_params *p)
{
    const int64_t count = part_floats(l) / 2;
    double *totals = l->state;
    floats_zero(l->state, part_floats(l));
    gpu_download(l->device.gpu, totals, sums, p->parts * part_floats(l), NULL);
    for (int64_t i = count; i < p->parts * count; i++)
        totals[i % count] += totals[i];
    totals[count] = p->pixels;
    comm_all_reduce(l->node->share.peers, totals, count + 1, SUM_DOUBLES);
    gpu_upload(l->device.gpu, sums, totals, part_floats(l), NULL);
    p->parts = 1;
    p->population = (int64_t)totals[count];
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    norm_params p = params_of(l, call->n);
    if (l->learns)
        GPU_LAUNCH(l->device.gpu, NORM("norm_moments"), summing_grid(&p), p, call->x[0],
                   call->scratch);
    if (has_peers(l))
        join_peers_on_host(l, call->scratch, &p);
    p.lanes = FINISHING_LANES;
    GPU_LAUNCH(l->device.gpu, NORM("norm_statistics"), finishing_grid(&p), p, call->scratch,
               call->params[NORM_WEIGHT], call->params[NORM_BIAS], call->params[NORM_MEAN],
               call->params[NORM_VARIANCE], call->saved);
    GPU_LAUNCH(l->device.gpu, NORM("norm_forward"), grid_of_items(layer_values(l, call->n)), p,
               call->x[0], call->x[1], call->saved, call->y);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    norm_params p = params_of(l, call->n);
    p.keeps_dy = call->more_dy || l->input_count > 1;
    if (l->learns || p.keeps_dy)
        GPU_LAUNCH(l->device.gpu, NORM("norm_gradient_sums"), summing_grid(&p), p, call->x[0],
                   l->backward_reads.output ? call->y : NULL, call->more_dy, call->saved, call->dy,
                   call->scratch);
    p.lanes = FINISHING_LANES;
    GPU_LAUNCH(l->device.gpu, NORM("norm_gradients"), finishing_grid(&p), p, call->scratch,
               call->saved, l->learns ? call->grads[NORM_WEIGHT] : NULL, call->grads[NORM_BIAS]);
    if (!call->dx[0])
        return;
    if (has_peers(l)) {
        join_peers_on_host(l, call->scratch, &p);
        GPU_LAUNCH(l->device.gpu, NORM("norm_gradients"), finishing_grid(&p), p, call->scratch,
                   call->saved, NULL, NULL);
    }
    GPU_LAUNCH(l->device.gpu, NORM("norm_backward"), grid_of_items(layer_values(l, call->n)), p,
               call->x[0], call->saved, call->dy, call->dx[0]);
}

static const op_runner on_gpu = {.gradient = GRADIENT_IN_PARTS,
                                 .prepare = prepare_on_gpu,
                                 .forward = forward_on_gpu,
                                 .backward = backward_on_gpu};

static void fold_norm_on_gpu(const layer *l, const layer_call *call, float *w, float *bias)
{
    const int64_t weights = l->node->params[0].size;
    const fold_params p = {divisor_of(weights / l->node->shape.c), (int)weights,
                           (float)norm_epsilon(l->node->fused.norm)};
    float *const *norm = call->norm_params;
    GPU_LAUNCH(l->device.gpu, NORM("fold_norm"), grid_of_threads(weights), p, call->params[0],
               call->params[1], norm[NORM_WEIGHT], norm[NORM_BIAS], norm[NORM_MEAN],
               norm[NORM_VARIANCE], w, bias);
}

const float *fold_filters(const layer *l, const layer_call *call, float *room, float *bias)
{
    static void (*const fold_norm[])(const layer *, const layer_call *, float *, float *) = {
        [BACKEND_CPU] = fold_norm_on_cpu, [BACKEND_GPU] = fold_norm_on_gpu};
    if (l->node->fused.norm) {
        fold_norm[l->device.kind](l, call, room, bias);
        return room;
    }
    if (call->params[BIAS])
        device_copy(&l->device, VALUES_FP32, call->params[BIAS], bias, l->node->shape.c);
    else
        device_fill(&l->device, bias, 0, l->node->shape.c);
    return call->params[WEIGHT];
}

/* ---- ONNX ---- */

static pleat_status import_batch_norm(importer *im, pleat_error *error)
{
    /* Each of these has been the way to ask for the statistics of the batch. */
    if (int_attribute(im, "training_mode", 0) || !int_attribute(im, "is_test", im->opset >= 7) ||
        (im->opset < 14 && im->node->n_output > 1 && im->node->output[1][0]))
        return UNSUPPORTED(error, "training_mode is not supported; export the model for inference");
    if (!int_attribute(im, "spatial", 1))
        return UNSUPPORTED(error, "attribute 'spatial' must be 1");
    TRY(require_layer(im, im->inputs[0], error));
    node n = layer_on(&op_batchnorm, im->inputs[0]);
    settings_of(&n)->epsilon = decimal_of(float_attribute(im, "epsilon", 1e-5F));
    /* ONNX's momentum is the share of the old statistics; PyTorch's is that of the new. */
    settings_of(&n)->momentum = decimal_of(1 - decimal_of(float_attribute(im, "momentum", 0.9F)));
    return add_weighted_layer(im, &n, im->inputs[0]->shape.rank, im->inputs + 1, error);
}

static void write_batchnorm(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_float(l->w, "epsilon", (float)settings_of(l->n)->epsilon);
    write_float(l->w, "momentum", (float)(1 - settings_of(l->n)->momentum));
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){
        {"BatchNormalization", import_batch_norm, 5, 5,
         .attributes = "epsilon:f momentum:f is_test:i spatial:i training_mode:i"},
        {0}},
    .written_as = "BatchNormalization", .write = write_batchnorm};

const op op_batchnorm = {
    .name = "batchnorm",
    .settings = settings,
    .infer = infer,
    .backward_reads.inputs = INPUT(0),
    .split = {.by_pixels = true, .by_channels = true, .sums_over_batch = true},
    .fusion = {.is_batch_norm = true,
               .takes_residual = true,
               .activations = ENDS_WITH(ACTIVATION_RELU) | ENDS_WITH(ACTIVATION_RELU6) |
                              ENDS_WITH(ACTIVATION_SILU)},
    .cost = cost,
    .result_range = result_range,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
