/* Batch norm, then perhaps a residual sum (the layer's second input) and an activation. A layer
 * that learns uses the batch's statistics; any other uses the running ones. */
#include "ops/batchnorm.h"

#include "base/memory.h"
#include "graph/op.h"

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

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    static const char *const suffixes[] = {"weight", "bias", "running_mean", "running_var"};
    if (!(n->attributes.epsilon >= 0 && n->attributes.epsilon < INFINITY) ||
        !(n->attributes.momentum >= 0 && n->attributes.momentum <= 1))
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

static int64_t part_count(const layer *l, int64_t n)
{
    return clamp64(layer_values(l, n) / PART_FLOATS, 1,
                   (int64_t)PARTS_PER_WORKER * l->device.cpu.workers);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const int64_t row = round_up(l->node->shape.c, LINE);
    const bool residual = l->input_count > 1;
    l->saved_floats = SAVED_ROWS * row;
    l->forward_scratch = l->backward_scratch = part_count(l, l->batch) * PART_ROWS * row;
    l->needs_y = residual && l->activation != ACTIVATION_NONE;
    l->dy_heir = residual && l->needs_dx[1] ? 1 : 0;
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
                                .activation = l->activation},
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
        comm_all_reduce(l->node->share.peers, sums, 2 * job->row + 1, SUM_DOUBLES);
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
    const attributes *a = &l->node->attributes;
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
    b->y = l->needs_y ? call->y : NULL;
    /* The gradient at the activation's input replaces dy, unless x and dy alone give it again. */
    b->result = b->addend || l->input_count > 1 ? call->dy : NULL;
    double *sums = sum_channels(l, &job);
    const float *inverses = call->saved + INVERSE_DEVIATION * job.row;
    for (int64_t c = 0; c < b->channels; c++) {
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

const op op_batchnorm = {
    .name = "batchnorm",
    .settings = "eps momentum" PARAMETER_SETTINGS,
    .defaults = {.epsilon = 1e-5, .momentum = 0.1},
    .needs_x = true,
    .takes_raw_dy = true,
    .fuses = 1U << ACTIVATION_RELU | 1U << ACTIVATION_RELU6 | 1U << ACTIVATION_SILU,
    .infer = infer,
    .takes_bf16 = takes_any_type,
    .prepare = prepare,
    .forward = forward,
    .backward = backward,
};
