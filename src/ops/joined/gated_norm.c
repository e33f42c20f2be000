/* y = a gate, where a = f(batchnorm(x)) and two dense layers make the gate of a's mean, as in a
 * block of EfficientNet. `a` is never stored. Its gradient, dy gate + pull, is linear in dy, so one
 * sweep takes the sums that both the gate and the norm need. */
#include "base/memory.h"
#include "kernels/bands.h"
#include "kernels/gated.h"
#include "ops/batchnorm.h"
#include "ops/joined/joined.h"

enum { PART_FLOATS = 32 * 1024 };

/* Arrays [sample][channel] that are kept for backward: the means, and then each dense layer's
 * result before and after its function. */
enum { POOLED, SQUEEZED, SQUEEZED_ACTIVE, EXCITED, GATE, KEPT_ARRAYS };

typedef struct {
    const layer *l;
    const layer_call *call;
    layer norm;                    /* its share of each of the call's arrays comes first */
    int64_t pixels, channels, row; /* of a sample; row: floats that hold the channels' sums */
    int64_t parts;                 /* of a sample */
    int64_t array;                 /* floats, in any array of a vector for each sample */
    gated_sweep sweep;
    norm_block rows;
} gated_job;

static gated_job job_of(const layer *l, const layer_call *call)
{
    const joined_nodes *nodes = joined_in(l->node);
    const tensor_shape shape = l->node->shape;
    const int64_t widest = max64(shape.c, nodes->stages[JOINED_FIRST]->shape.c);
    gated_job job = {l,
                     call,
                     *l,
                     .pixels = shape_pixels(shape),
                     .channels = shape.c,
                     .row = round_up(shape.c, LINE),
                     .parts = clamp64(shape_values(shape) / PART_FLOATS, 1, shape_pixels(shape)),
                     .array = round_up(l->batch * widest, LINE)};
    job.norm.node = nodes->stages[JOINED_NORM];
    job.norm.activation = job.norm.node->fused.activation;
    prepare_sweeps(&job.norm);
    return job;
}

static float *kept(const gated_job *job, int index)
{
    return job->call->saved + job->norm.saved_floats + index * job->array;
}

/* Of the means, and of each dense layer's result. */
static float *gradient_of_vectors(const gated_job *job, int index)
{
    return job->call->scratch + job->norm.backward_scratch + index * job->array;
}

static float *sums_of(const gated_job *job, int64_t sample, int64_t part)
{
    return gradient_of_vectors(job, 3) + (sample * job->parts + part) * GATED_SUM_ROWS * job->row;
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const gated_job job = job_of(l, NULL);
    l->saved_floats = job.norm.saved_floats + KEPT_ARRAYS * job.array;
    l->forward_scratch = l->backward_scratch =
        job.norm.backward_scratch + 3 * job.array + l->batch * job.parts * GATED_SUM_ROWS * job.row;
    return PLEAT_OK;
}

/* Sweeps take turns to go backward, so that each starts with what is still in cache. */
static void sweep_part(const void *shared, int64_t item, int thread)
{
    const gated_job *job = shared;
    const layer_call *call = job->call;
    if (job->sweep == GATED_GATE || job->sweep == GATED_SUMS)
        item = call->n * job->parts - 1 - item;
    const int64_t sample = item / job->parts, part = item % job->parts;
    const range pixels = share_range(part, job->parts, job->pixels);
    const int64_t at = (sample * job->pixels + pixels.first) * job->channels;
    gated_block b = {job->rows, kept(job, GATE) + sample * job->channels,
                     gradient_of_vectors(job, 0) + sample * job->channels,
                     sums_of(job, sample, part)};
    b.norm.pixels = range_size(pixels);
    b.norm.channels = job->channels;
    b.norm.activation = job->norm.activation;
    b.norm.x = call->x[0] + at;
    b.norm.dy = job->sweep >= GATED_SUMS ? call->dy + at : NULL;
    if (job->sweep == GATED_GATE) {
        b.norm.result = call->y + at;
        b.norm.stream = worth_streaming(VALUES_FP32, call->y, call->n * job->pixels, job->channels);
    } else if (job->sweep == GATED_BACKWARD) {
        b.norm.result = call->dx[0] + at;
    } else {
        floats_zero(b.sums, (job->sweep == GATED_SUMS ? GATED_SUM_ROWS : 1) * job->row);
    }
    const gated_kernels *kernels =
        kernels_of_family(job->l->device.cpu.kernels, VALUES_FP32, "gated");
    kernels->sweep(job->sweep, &b);
}

/* Leaves a sample's sums in its first part, and copies out the first row of them. */
static void total_sample(const void *shared, int64_t sample, int thread)
{
    const gated_job *job = shared;
    const kernel_table *kernels = job->l->device.cpu.kernels;
    const bool pools = job->sweep == GATED_POOL;
    float *sums = sums_of(job, sample, 0);
    kernels->sum_rows(sums, job->parts, GATED_SUM_ROWS * job->row, sums,
                      (pools ? 1 : GATED_SUM_ROWS) * job->row, false);
    kernels->scale_floats(sums, pools ? 1 / (float)job->pixels : 1, 0,
                          (pools ? kept(job, POOLED) : gradient_of_vectors(job, 2)) +
                              sample * job->channels,
                          job->channels);
}

static void run_sweep(gated_job *job, gated_sweep sweep)
{
    const int threads = job->l->device.cpu.threads;
    job->sweep = sweep;
    parallel_for(threads, job->call->n * job->parts, sweep_part, job);
    if (sweep == GATED_POOL || sweep == GATED_SUMS)
        parallel_for(threads, job->call->n, total_sample, job);
}

/* ---- The dense layers: 0 squeezes, and 1 excites. A task takes a block of their weights. ---- */

enum { BLOCK_CHANNELS = 64 };

typedef struct {
    const gated_job *job;
    int index;
    joined_stage stage;
    int64_t inputs, outputs;
    const float *x, *w;
    float *y, *active;
} dense_job;

static dense_job dense_of(const gated_job *job, int index)
{
    const joined_stage stage = index ? JOINED_SECOND : JOINED_FIRST;
    const node *n = joined_in(job->l->node)->stages[stage];
    return (dense_job){job,
                       index,
                       stage,
                       n->params[WEIGHT].fan_in,
                       n->shape.c,
                       kept(job, index ? SQUEEZED_ACTIVE : POOLED),
                       joined_array(job->l, job->call->params, stage, WEIGHT),
                       kept(job, index ? EXCITED : SQUEEZED),
                       kept(job, index ? GATE : SQUEEZED_ACTIVE)};
}

static void forward_block(const void *shared, int64_t item, int thread)
{
    const dense_job *d = shared;
    const range own = block_range(item, LINE, d->outputs);
    const float *bias = joined_array(d->job->l, d->job->call->params, d->stage, BIAS);
    bands_kernels_for(d->job->l->device.cpu.kernels)
        ->multiply_vectors(&(matrix_vectors){
            d->job->call->n, range_size(own), d->inputs, d->w + own.first * d->inputs, d->x,
            bias ? bias + own.first : NULL, d->y + own.first, d->outputs});
}

static void forward_dense(const gated_job *job, int index)
{
    const cpu_team *cpu = &job->l->device.cpu;
    const dense_job d = dense_of(job, index);
    const joined_function f = joined_in(job->l->node)->functions[index];
    parallel_for(cpu->threads, ceil_div(d.outputs, LINE), forward_block, &d);
    cpu->kernels->activate(f.kind, f.settings, d.y, d.active, job->call->n * d.outputs);
}

/* Even items make some inputs' columns of dw, and odd ones the same of dx. */
static void backward_block(const void *shared, int64_t item, int thread)
{
    const dense_job *d = shared;
    const layer_call *call = d->job->call;
    const range own = block_range(item / 2, BLOCK_CHANNELS, d->inputs);
    const bool of_x = item % 2;
    float *result = of_x ? gradient_of_vectors(d->job, d->index)
                         : joined_array(d->job->l, call->grads, d->stage, WEIGHT);
    d->job->l->device.cpu.kernels->matmul(
        &(matmul){.rows = of_x ? call->n : d->outputs,
                  .cols = range_size(own),
                  .inner = {of_x ? d->outputs : call->n, of_x ? 1 : d->outputs, d->inputs},
                  .middle = ONCE,
                  .outer = ONCE,
                  .a = gradient_of_vectors(d->job, d->index + 1),
                  .b = (of_x ? d->w : d->x) + own.first,
                  .c = result + own.first,
                  .a_row = of_x ? d->outputs : 1,
                  .c_row = d->inputs});
}

static void backward_dense(const gated_job *job, int index)
{
    const layer *l = job->l;
    const dense_job d = dense_of(job, index);
    float *dy = gradient_of_vectors(job, index + 1),
          *dbias = joined_array(l, job->call->grads, d.stage, BIAS);
    derive_joined(l, joined_in(l->node)->functions[index], d.y, d.active, dy,
                  job->call->n * d.outputs);
    if (dbias)
        l->device.cpu.kernels->sum_rows(dy, job->call->n, d.outputs, dbias, d.outputs, false);
    parallel_for(l->device.cpu.threads, 2 * ceil_div(d.inputs, BLOCK_CHANNELS), backward_block, &d);
}

/* ---- The layer ---- */

static void forward(const layer *l, const layer_call *call)
{
    gated_job job = job_of(l, call);
    const norm_sweeps norm = sweeps_of(&job.norm, call);
    settle_batch_norm(&norm);
    job.rows = rows_of_set(&norm, 0);
    run_sweep(&job, GATED_POOL);
    forward_dense(&job, 0);
    forward_dense(&job, 1);
    run_sweep(&job, GATED_GATE);
}

/* The totals that sum_gradients would have taken. */
static void total_for_norm(const gated_job *job, channel_totals totals)
{
    for (int64_t c = 0; c < job->channels; c++)
        totals.first[c] = totals.second[c] = 0;
    for (int64_t sample = 0; sample < job->call->n; sample++) {
        const float *gate = kept(job, GATE) + sample * job->channels,
                    *pull = gradient_of_vectors(job, 0) + sample * job->channels;
        const float *sums = sums_of(job, sample, 0);
#pragma omp simd
        for (int64_t c = 0; c < job->channels; c++) {
            totals.first[c] += gate[c] * sums[SUM_OF_DY * job->row + c] +
                               pull[c] * sums[SUM_OF_SLOPE * job->row + c];
            totals.second[c] += gate[c] * sums[SUM_OF_DY_CENTRED * job->row + c] +
                                pull[c] * sums[SUM_OF_SLOPE_CENTRED * job->row + c];
        }
    }
}

static void backward(const layer *l, const layer_call *call)
{
    gated_job job = job_of(l, call);
    const norm_sweeps norm = sweeps_of(&job.norm, call);
    job.rows = rows_of_set(&norm, 0);
    run_sweep(&job, GATED_SUMS);
    backward_dense(&job, 1);
    backward_dense(&job, 0);
    float *pull = gradient_of_vectors(&job, 0);
    l->device.cpu.kernels->scale_floats(pull, 1 / (float)job.pixels, 0, pull,
                                        call->n * job.channels);
    total_for_norm(&job, totals_of(&norm, 0));
    recentre_gradient_totals(&norm);
    settle_batch_norm_gradients(&norm);
    if (call->dx[0])
        run_sweep(&job, GATED_BACKWARD);
}

static const op_runner on_cpu = {.prepare = prepare, .forward = forward, .backward = backward};

static op_cost cost(const node *n, const tensor_shape *inputs)
{
    return cost_of_joined(n, inputs, 2);
}

const op op_gated_norm = {.name = "gated_norm",
                          .backward_reads.inputs = INPUT(0),
                          .has_in_place_gradient = true,
                          .cost = cost,
                          .run = {[BACKEND_CPU] = &on_cpu}};
