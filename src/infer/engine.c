#include "infer/engine.h"
#include "backend/cpu/arrays.h"
#include "backend/gpu/gpu.h"
#include "base/memory.h"
#include "conv/sums.h"
#include "infer/engine_gpu.h"
#include "runtime/statistics.h"
#include "task/loss.h"

typedef struct {
    const engine *e;
    const batch *samples;
    const objective *goal;
    float *results;   /* the outputs, or the gradients of the slots */
    buckets *buckets; /* that may go as the backward pass runs; or NULL */
} chunk_job;

/* One chunk, in one thread's memory. */
typedef struct {
    const chunk_job *job;
    net_frame frame;
    int64_t first; /* in the batch */
    float *nchw;
} chunk;

static void copy_image(const void *shared, int64_t i, int thread)
{
    const chunk *c = shared;
    const batch *samples = c->job->samples;
    sample_copy(c->job->e->cpu.kernels, samples->source, sample_index(&samples->run, c->first + i),
                samples->run.epoch, c->nchw + i * shape_values(c->job->e->input));
}

static chunk run_forward(const chunk_job *job, int64_t index, int thread)
{
    const double start = clock_seconds();
    const engine *e = job->e;
    const net_setup *setup = &e->net.setup;
    const range images = block_range(index, e->chunk, job->samples->run.count);
    float *arena = e->memory + thread * e->frame_floats;
    const chunk c = {job,
                     {.arena = arena,
                      .params = e->weights,
                      .n = range_size(images),
                      .first_image = job->samples->first + images.first,
                      .noise = job->goal ? job->goal->noise : 0,
                      .seconds = e->profile.seconds + thread * e->profile.pitch},
                     images.first,
                     arena + e->net.arena.floats};
    const float *nchw = c.nchw;
    if (job->samples->images)
        nchw = job->samples->images + images.first * shape_values(e->input);
    else
        parallel_for(setup->device.cpu.threads, c.frame.n, copy_image, &c);
    array_from_nchw(&setup->device.cpu, setup->layout, c.frame.n, e->input, nchw,
                    net_input(&e->net, &c.frame, 0));
    c.frame.seconds[0][0] += clock_seconds() - start;
    net_forward(&e->net, &c.frame);
    return c;
}

static void forward_chunk(const void *shared, int64_t index, int thread)
{
    const chunk_job *job = shared;
    const engine *e = job->e;
    const chunk c = run_forward(job, index, thread);
    array_to_nchw(&e->net.setup.device.cpu, e->net.setup.layout, c.frame.n, e->output,
                  net_output(&e->net, &c.frame, 0),
                  job->results + c.first * shape_values(e->output));
}

void engine_forward(const engine *e, const batch *samples, float *outputs)
{
    if (e->gpu) {
        gpu_engine_forward(e, samples, outputs);
        return;
    }
    const chunk_job job = {e, samples, NULL, outputs, NULL};
    comm_poll_while_computing(e->grid.parts.size > 1 ? e->grid.parts.fabric : NULL);
    parallel_for(e->frames, ceil_div(samples->run.count, e->chunk), forward_chunk, &job);
    comm_poll_while_computing(NULL);
}

/* Returns the sum of the chunk's losses, and fills the gradient of the net's output. Every part
 * has the outputs, and the first takes the whole loss. */
static double take_loss(const chunk *c)
{
    const double start = clock_seconds();
    const engine *e = c->job->e;
    const net_setup *setup = &e->net.setup;
    const batch *samples = c->job->samples;
    const objective *goal = c->job->goal;
    const int64_t classes = shape_values(e->output);
    array_to_nchw(&setup->device.cpu, setup->layout, c->frame.n, e->output,
                  net_output(&e->net, &c->frame, 0), c->nchw);
    const float weight = e->grid.parts.rank == 0 ? 1 : 0;
    double loss = 0;
    for (int64_t i = 0; i < c->frame.n; i++) {
        const int32_t label =
            samples->source->data->labels[sample_index(&samples->run, c->first + i)];
        float *logits = c->nchw + i * classes;
        loss += classification_loss(goal->output_kind, logits, classes, goal->class_map[label],
                                    goal->smoothing, weight / (float)samples->whole, logits);
    }
    array_from_nchw(&setup->device.cpu, setup->layout, c->frame.n, e->output, c->nchw,
                    net_output_gradient(&e->net, &c->frame, 0));
    c->frame.seconds[e->net.graph.count][0] += clock_seconds() - start;
    return weight * loss;
}

static void gradient_slot(const void *shared, int64_t slot, int thread)
{
    const chunk_job *job = shared;
    const engine *e = job->e;
    float *total = job->results + slot * e->gradient_floats;
    double loss = 0;
    for (int64_t index = e->slot_starts[slot]; index < e->slot_starts[slot + 1]; index++) {
        chunk c = run_forward(job, index, thread);
        loss += take_loss(&c);
        c.frame.grads = index == e->slot_starts[slot] ? total : c.nchw + e->nchw_floats;
        c.frame.on_settled = job->buckets ? buckets_settle : NULL;
        c.frame.user = job->buckets;
        net_backward(&e->net, &c.frame);
        if (c.frame.grads != total)
            e->cpu.kernels->add(total, c.frame.grads, total, e->gradient_floats, false);
    }
    e->losses[slot] = loss;
}

/* A rank with no images still has its place in the sums of batch norm. */
static void stand_by(const engine *e, float *gradient)
{
    const net_frame frame = {.arena = e->memory, .params = e->weights, .grads = gradient};
    floats_zero(gradient, e->gradient_floats);
    net_forward(&e->net, &frame);
    net_backward(&e->net, &frame);
}

static double own_gradient(engine *e, const batch *samples, const objective *goal, float *gradient)
{
    const int64_t chunks = ceil_div(samples->run.count, e->chunk),
                  slots = engine_cut_slots(chunks, e->cpu.workers, e->slot_starts);
    const bool overlaps = chunks == 1 && e->buckets.count > 0 && !e->setup.no_overlap;
    const chunk_job job = {e, samples, goal, slots > 1 ? e->partials : gradient,
                           overlaps ? &e->buckets : NULL};
    if (chunks == 0)
        stand_by(e, gradient);
    parallel_for(e->frames, slots, gradient_slot, &job);
    if (slots > 1)
        sum_arrays(&e->cpu, e->partials, slots, e->gradient_floats, gradient, e->gradient_floats,
                   false);
    double loss = 0;
    for (int64_t i = 0; i < slots; i++)
        loss += e->losses[i];
    return loss / (double)samples->whole;
}

double engine_gradient(engine *e, const batch *samples, const objective *goal, float *gradient)
{
    if (e->gpu)
        return gpu_engine_gradient(e, samples, goal, gradient);
    if (e->grid.replicas.size * e->grid.parts.size == 1)
        return own_gradient(e, samples, goal, gradient);
    comm_poll_while_computing(e->grid.parts.fabric);
    buckets_begin(&e->buckets, gradient);
    const double loss = own_gradient(e, samples, goal, gradient);
    const double start = clock_seconds();
    buckets_finish(&e->buckets);
    comm_poll_while_computing(NULL);
    if (e->setup.local_statistics)
        average_statistics(&e->net, &e->grid.data,
                           (double)samples->run.count / (double)samples->whole, e->weights,
                           e->memory, e->memory);
    e->profile.seconds[0][1] += (clock_seconds() - start) * e->frames;
    return loss;
}

pleat_status engine_finish(const engine *e, pleat_error *error)
{
    return e->gpu ? comm_agree(&e->grid.data, gpu_finish(e->gpu, error), error) : PLEAT_OK;
}
