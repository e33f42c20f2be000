/* Running layer norm. Forward keeps each pixel's statistics for backward. */
#include "backend/gpu/arrays.h"
#include "backend/gpu/kernels/across_channels_params.h"
#include "base/memory.h"
#include "kernels/across_channels.h"
#include "ops/norms/norms.h"

static int64_t pixel_count(const layer *l, int64_t n)
{
    return n * shape_pixels(l->node->shape);
}

/* x gives the activation's input again. */
static void plan_backward(layer *l)
{
    l->backward_reads.output = false;
    l->saved_floats = layer_needs_gradient(l) ? 2 * pixel_count(l, l->batch) : 0;
}

/* ---- CPU ---- */

/* A run of pixels stays in cache for the activation, and is short enough to be summed in floats. */
enum { RUN_VALUES = 8192, MOST_RUN_PIXELS = 256, PARTS_PER_WORKER = 8 };

/* A part's scratch has these rows, and then room for the activation's inputs in a run. */
enum { TOTAL_ROWS = 4, RUN_ROWS = 2 };

typedef struct {
    const layer *l;
    const layer_call *call;
    int64_t run, runs, parts; /* run: pixels */
    int64_t row, part_floats;
} pixels_job;

static pixels_job job_for(const layer *l, const layer_call *call, int64_t n)
{
    const int64_t channels = l->node->shape.c, row = round_up(channels, LINE),
                  run = round_up(clamp64(RUN_VALUES / channels, 1, MOST_RUN_PIXELS), 4),
                  runs = ceil_div(pixel_count(l, n), run);
    return (pixels_job){l,
                        call,
                        run,
                        runs,
                        min64(runs, (int64_t)PARTS_PER_WORKER * l->device.cpu.workers),
                        row,
                        (TOTAL_ROWS + RUN_ROWS + (l->activation ? run : 0)) * row};
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const pixels_job job = job_for(l, NULL, l->batch);
    plan_backward(l);
    l->backward_scratch = job.parts * job.part_floats;
    return PLEAT_OK;
}

static layer_norm_block block_of_run(const pixels_job *job, int64_t run, float *result)
{
    const layer *l = job->l;
    const layer_call *call = job->call;
    const range pixels = block_range(run, job->run, pixel_count(l, call->n));
    const int64_t at = pixels.first * l->node->shape.c;
    return (layer_norm_block){.pixels = range_size(pixels),
                              .channels = l->node->shape.c,
                              .x = value_at(l->type, call->x[0], at),
                              .dy = call->dy ? value_at(l->type, call->dy, at) : NULL,
                              .result = result ? value_at(l->type, result, at) : NULL,
                              .weight = call->params[WEIGHT],
                              .bias = call->params[BIAS],
                              .epsilon = (float)norm_settings_of(l->node)->epsilon,
                              .center = norm_settings_of(l->node)->center,
                              .statistics = call->saved ? call->saved + 2 * pixels.first : NULL};
}

static const across_channels_kernels *kernels_of(const layer *l)
{
    return across_channels_for(l->device.cpu.kernels, l->type);
}

static compute_device this_thread(const layer *l)
{
    compute_device alone = l->device;
    alone.cpu.threads = 1;
    return alone;
}

static void forward_part(const void *shared, int64_t part, int thread)
{
    const pixels_job *job = shared;
    const layer *l = job->l;
    const across_channels_kernels *kernels = kernels_of(l);
    const compute_device alone = this_thread(l);
    const range runs = share_range(part, job->parts, job->runs);
    for (int64_t run = runs.first; run < runs.end; run++) {
        const layer_norm_block b = block_of_run(job, run, job->call->y);
        kernels->layer_norm(&b);
        if (l->activation)
            device_activate(&alone, l->type, l->activation, l->activation_settings, b.result,
                            b.result, b.pixels * b.channels);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    const pixels_job job = job_for(l, call, call->n);
    parallel_for_nearby(l->device.cpu.threads, job.parts, forward_part, &job);
}

/* Makes dy the whole gradient at the activation's input. */
static void finish_gradient(const pixels_job *job, int64_t run, layer_norm_block b, float *inputs)
{
    const layer *l = job->l;
    const compute_device alone = this_thread(l);
    const int64_t count = b.pixels * b.channels;
    float *dy = (float *)b.dy;
    if (job->call->more_dy)
        device_add(&alone, l->type, dy,
                   value_at(l->type, job->call->more_dy, run * job->run * b.channels), dy, count,
                   ACTIVATION_NONE);
    if (!l->activation)
        return;
    b.result = inputs;
    b.statistics = NULL;
    kernels_of(l)->layer_norm(&b);
    device_activate_backward(&alone, l->type, l->activation, l->activation_settings, inputs, dy, dy,
                             count);
}

static void backward_part(const void *shared, int64_t part, int thread)
{
    const pixels_job *job = shared;
    const layer *l = job->l;
    const across_channels_kernels *kernels = kernels_of(l);
    const int64_t sums = l->learns ? RUN_ROWS * job->row : 0;
    float *scratch = job->call->scratch + part * job->part_floats,
          *run_sums = scratch + TOTAL_ROWS * job->row;
    double *totals = memset(scratch, 0, (size_t)sums * sizeof(double));
    const range runs = share_range(part, job->parts, job->runs);
    for (int64_t run = runs.first; run < runs.end; run++) {
        layer_norm_block b = block_of_run(job, run, job->call->dx[0]);
        finish_gradient(job, run, b, run_sums + RUN_ROWS * job->row);
        b.dweight = l->learns ? run_sums : NULL;
        b.dbias = run_sums + job->row;
        floats_zero(run_sums, sums);
        kernels->layer_norm_backward(&b);
#pragma omp simd
        for (int64_t i = 0; i < sums; i++)
            totals[i] += run_sums[i];
    }
}

static void backward(const layer *l, const layer_call *call)
{
    const pixels_job job = job_for(l, call, call->n);
    parallel_for_nearby(l->device.cpu.threads, job.parts, backward_part, &job);
    for (int role = 0; l->learns && role < l->node->param_count; role++) {
        for (int64_t c = 0; c < l->node->shape.c; c++) {
            double sum = 0;
            for (int64_t part = 0; part < job.parts; part++)
                sum += ((double *)(call->scratch + part * job.part_floats))[role * job.row + c];
            call->grads[role][c] = (float)sum;
        }
    }
}

const op_runner pixels_on_cpu = {.choose_type = keeps_its_input_type,
                                 .gradient = GRADIENT_IN_PARTS,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

/* ---- GPU. The scratch has the sums of the parameters' gradients, as [role][part][channel]. ----
 */

#define KERNEL_NAMED(entry) kernel_in("across_channels", entry)

static layer_norm_params params_of(const layer *l, int64_t n)
{
    enum { LEAST_PART = 32, MOST_PARTS = 1024 };
    const int64_t pixels = pixel_count(l, n),
                  part = max64(LEAST_PART, ceil_div(pixels, MOST_PARTS));
    return (layer_norm_params){.channels = divisor_of(l->node->shape.c),
                               .pixels = (int)pixels,
                               .parts = (int)ceil_div(pixels, part),
                               .part_pixels = (int)part,
                               .center = (int)norm_settings_of(l->node)->center,
                               .kind = (int)l->activation,
                               .alpha = l->activation_settings.alpha,
                               .beta = l->activation_settings.beta,
                               .epsilon = (float)norm_settings_of(l->node)->epsilon};
}

static gpu_grid grid_of_warps(const layer_norm_params *p)
{
    return grid_of_threads((int64_t)p->pixels * WARP);
}

static pleat_status prepare_on_gpu(layer *l, layer_budget *budget, pleat_error *error)
{
    plan_backward(l);
    for (int64_t n = 1; l->learns && n <= l->batch; n++)
        l->backward_scratch =
            max64(l->backward_scratch, 2 * l->node->shape.c * params_of(l, n).parts);
    return PLEAT_OK;
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    const layer_norm_params p = params_of(l, call->n);
    GPU_LAUNCH(l->device.gpu, KERNEL_NAMED("layer_norm"), grid_of_warps(&p), p, call->x[0],
               call->params[WEIGHT], call->params[BIAS], call->saved, call->y);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    const layer_norm_params p = params_of(l, call->n);
    const int64_t channels = l->node->shape.c, sums = p.parts * channels;
    if (call->more_dy)
        device_add(&l->device, l->type, call->dy, call->more_dy, call->dy, layer_values(l, call->n),
                   ACTIVATION_NONE);
    if (l->learns)
        GPU_LAUNCH(l->device.gpu, KERNEL_NAMED("layer_norm_sums"), grid_of_threads(sums), p,
                   call->x[0], call->params[WEIGHT], call->params[BIAS], call->saved, call->dy,
                   call->scratch);
    for (int role = 0; l->learns && role < l->node->param_count; role++)
        gpu_sum(l->device.gpu, plain_sum(p.parts, channels), call->scratch + role * sums, NULL,
                call->grads[role]);
    if (call->dx[0])
        GPU_LAUNCH(l->device.gpu, KERNEL_NAMED("layer_norm_backward"), grid_of_warps(&p), p,
                   call->x[0], call->params[WEIGHT], call->params[BIAS], call->saved, call->dy,
                   call->dx[0]);
}

const op_runner pixels_on_gpu = {.gradient = GRADIENT_IN_PARTS,
                                 .prepare = prepare_on_gpu,
                                 .forward = forward_on_gpu,
                                 .backward = backward_on_gpu};
