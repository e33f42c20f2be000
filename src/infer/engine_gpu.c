#include "infer/engine_gpu.h"

#include <math.h>

#include "backend/gpu/arrays.h"
#include "base/memory.h"
#include "runtime/staging.h"
#include "runtime/statistics.h"

typedef struct gpu_engine {
    float *batch, *host_batch; /* images in NCHW, then labels; no queued work but theirs reads it */
    float *outputs;            /* in NCHW; in training, each image's loss */
    float *loss, *host_loss;
    gpu_event loss_arrival;
    staging staging;
    float *host_statistics;
} gpu_engine;

pleat_status gpu_engine_create(engine *e, int64_t own_batch, pleat_error *error)
{
    gpu *g = e->gpu;
    const float *host_weights = e->weights;
    const int64_t inputs = own_batch * (shape_values(e->input) + 1),
                  outputs = own_batch * shape_values(e->output);
    gpu_engine *own = e->on_gpu = calloc(1, sizeof *own);
    e->weights = NULL;
    if (!own)
        return FAIL_MEMORY(error, sizeof *own, "an engine");
    TRY(gpu_alloc(g, e->gradient_floats, "the weights", &e->weights, error));
    TRY(gpu_upload(g, e->weights, host_weights, e->gradient_floats, error));
    TRY(gpu_alloc(g, inputs, "a batch of this size", &own->batch, error));
    TRY(gpu_alloc_pinned(g, inputs, "a batch of this size", &own->host_batch, error));
    TRY(gpu_alloc(g, outputs, "a batch of this size", &own->outputs, error));
    TRY(gpu_alloc(g, 1, "the loss", &own->loss, error));
    TRY(gpu_alloc_pinned(g, 1, "the loss", &own->host_loss, error));
    if (!e->setup.training || e->grid.data.size == 1)
        return PLEAT_OK;
    if (e->setup.local_statistics)
        TRY(gpu_alloc_pinned(g, e->gradient_floats - e->shard.graph.parameters, "the statistics",
                             &own->host_statistics, error));
    return staging_create(g, &e->buckets, &own->staging, error);
}

void gpu_engine_free(engine *e)
{
    gpu_engine *own = e->on_gpu;
    if (!own)
        return;
    float *const arrays[] = {e->weights, own->batch,     own->host_batch,     own->outputs,
                             own->loss,  own->host_loss, own->host_statistics};
    for (int64_t i = 0; i < COUNT_OF(arrays); i++)
        gpu_free(e->gpu, arrays[i]);
    gpu_event_free(e->gpu, &own->loss_arrival);
    staging_free(&own->staging);
    free(own);
}

typedef struct {
    const engine *e;
    const batch *samples;
} batch_job;

static void copy_image(const void *shared, int64_t i, int thread)
{
    const engine *e = ((const batch_job *)shared)->e;
    const batch *samples = ((const batch_job *)shared)->samples;
    const int64_t size = shape_values(e->input);
    float *to = e->on_gpu->host_batch + i * size;
    if (samples->images)
        floats_copy(to, samples->images + i * size, size);
    else
        sample_copy(e->cpu.kernels, samples->source, sample_index(&samples->run, i),
                    samples->run.epoch, to);
}

/* Whoever ran the last batch waited for its results, so both of its copies are free again. */
static net_frame run_forward(const engine *e, const batch *samples, const objective *goal)
{
    const double start = clock_seconds();
    const gpu_engine *own = e->on_gpu;
    const int64_t n = samples->run.count, pixels = n * shape_values(e->input);
    const net_frame frame = {.arena = e->memory,
                             .params = e->weights,
                             .n = n,
                             .first_image = samples->first,
                             .noise = goal ? goal->noise : 0,
                             .seconds = e->profile.is_timed ? e->profile.seconds : NULL};
    parallel_for(e->cpu.threads, n, copy_image, &(batch_job){e, samples});
    for (int64_t i = 0; goal && i < n; i++)
        memcpy(own->host_batch + pixels + i,
               &goal->class_map[samples->source->data->labels[sample_index(&samples->run, i)]],
               sizeof(int32_t));
    gpu_send(e->gpu, own->batch, own->host_batch, pixels + (goal ? n : 0), true);
    gpu_from_nchw(e->gpu, n, e->input, own->batch, net_input(&e->net, &frame, 0));
    e->profile.seconds[0][0] += clock_seconds() - start;
    net_forward(&e->net, &frame);
    return frame;
}

void gpu_engine_forward(const engine *e, const batch *samples, float *outputs)
{
    if (samples->run.count == 0)
        return;
    const net_frame frame = run_forward(e, samples, NULL);
    const bool turns = !nhwc_is_nchw(e->output);
    if (turns)
        gpu_to_nchw(e->gpu, frame.n, e->output, net_output(&e->net, &frame, 0), e->on_gpu->outputs);
    gpu_download(e->gpu, outputs, turns ? e->on_gpu->outputs : net_output(&e->net, &frame, 0),
                 frame.n * shape_values(e->output), NULL);
}

/* A network that is trained ends in one pixel of classes. */
static void queue_loss(const engine *e, const net_frame *frame, const batch *samples,
                       const objective *goal)
{
    gpu_engine *own = e->on_gpu;
    const int64_t n = frame->n;
    const loss_params p = {(int)n, (int)e->output.c, (float)goal->smoothing,
                           1 / (float)samples->whole};
    GPU_LAUNCH(e->gpu, kernel_named(PROGRAM_TRAINING, "cross_entropy"), grid_of_threads(n * WARP),
               p, net_output(&e->net, frame, 0), own->batch + n * shape_values(e->input),
               net_output_gradient(&e->net, frame, 0), own->outputs);
    gpu_sum(e->gpu, plain_sum(n, 1), own->outputs, NULL, own->loss);
    gpu_fetch(e->gpu, own->host_loss, own->loss, 1, &own->loss_arrival);
}

double gpu_engine_gradient(engine *e, const batch *samples, const objective *goal, float *gradient)
{
    gpu_engine *own = e->on_gpu;
    const bool shared = e->grid.data.size > 1;
    net_frame frame = run_forward(e, samples, goal);
    frame.grads = gradient;
    if (frame.n > 0)
        queue_loss(e, &frame, samples, goal);
    else
        gpu_fill(e->gpu, gradient, 0, e->gradient_floats);
    if (shared) {
        staging_begin(&own->staging, gradient);
        frame.on_settled = e->setup.no_overlap ? NULL : staging_settle;
        frame.user = &own->staging;
    }
    net_backward(&e->net, &frame);
    if (shared)
        staging_finish(&own->staging);
    if (own->host_statistics)
        average_statistics(&e->net, &e->grid.data, (double)frame.n / (double)samples->whole,
                           e->weights, e->memory, own->host_statistics);
    if (gpu_wait(e->gpu, &own->loss_arrival, NULL) != PLEAT_OK)
        return NAN;
    return frame.n > 0 ? *own->host_loss / (double)samples->whole : 0;
}
