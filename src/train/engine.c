#include "train/engine.h"
#include "base/memory.h"
#include "conv/sums.h"
#include "nn/arrays.h"
#include "nn/loss.h"

typedef struct {
    const engine *e;
    const batch *samples;
    const objective *goal;
    float *results; /* the outputs, or the gradients of the slots */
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
                samples->run.epoch, c->nchw + i * image_size(c->job->e->input));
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
                      .first_image = images.first,
                      .noise = job->goal ? job->goal->noise : 0,
                      .seconds = e->profile.seconds + thread * e->profile.pitch},
                     images.first,
                     arena + e->net.arena_floats};
    const float *nchw = c.nchw;
    if (job->samples->images)
        nchw = job->samples->images + images.first * image_size(e->input);
    else
        parallel_for(setup->cpu.threads, c.frame.n, copy_image, &c);
    array_from_nchw(&setup->cpu, setup->layout, c.frame.n, e->input, nchw,
                    net_input(&e->net, &c.frame));
    c.frame.seconds[0][0] += clock_seconds() - start;
    net_forward(&e->net, &c.frame);
    return c;
}

static void forward_chunk(const void *shared, int64_t index, int thread)
{
    const chunk_job *job = shared;
    const engine *e = job->e;
    const chunk c = run_forward(job, index, thread);
    array_to_nchw(&e->net.setup.cpu, e->net.setup.layout, c.frame.n, e->output,
                  net_output(&e->net, &c.frame), job->results + c.first * image_size(e->output));
}

void engine_forward(const engine *e, const batch *samples, float *outputs)
{
    const chunk_job job = {e, samples, NULL, outputs};
    parallel_for(e->frames, ceil_div(samples->run.count, e->chunk), forward_chunk, &job);
}

/* Returns the sum of the chunk's losses, and fills the gradient of the net's output. */
static double take_loss(const chunk *c)
{
    const double start = clock_seconds();
    const engine *e = c->job->e;
    const net_setup *setup = &e->net.setup;
    const batch *samples = c->job->samples;
    const objective *goal = c->job->goal;
    const int64_t classes = image_size(e->output);
    array_to_nchw(&setup->cpu, setup->layout, c->frame.n, e->output, net_output(&e->net, &c->frame),
                  c->nchw);
    double loss = 0;
    for (int64_t i = 0; i < c->frame.n; i++) {
        const int32_t label =
            samples->source->data->labels[sample_index(&samples->run, c->first + i)];
        float *logits = c->nchw + i * classes;
        loss += cross_entropy(logits, classes, goal->class_map[label], goal->smoothing,
                              1 / (float)samples->run.count, logits);
    }
    array_from_nchw(&setup->cpu, setup->layout, c->frame.n, e->output, c->nchw,
                    net_output_gradient(&e->net, &c->frame));
    c->frame.seconds[e->net.step_count][0] += clock_seconds() - start;
    return loss;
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
        net_backward(&e->net, &c.frame);
        if (c.frame.grads != total)
            e->cpu.kernels->add(total, c.frame.grads, total, e->gradient_floats, false);
    }
    e->losses[slot] = loss;
}

double engine_gradient(const engine *e, const batch *samples, const objective *goal,
                       float *gradient)
{
    const int64_t slots =
        engine_cut_slots(ceil_div(samples->run.count, e->chunk), e->cpu.workers, e->slot_starts);
    const chunk_job job = {e, samples, goal, slots > 1 ? e->partials : gradient};
    parallel_for(e->frames, slots, gradient_slot, &job);
    if (slots > 1)
        sum_arrays(&e->cpu, e->partials, slots, e->gradient_floats, gradient, e->gradient_floats,
                   false);
    double loss = 0;
    for (int64_t i = 0; i < slots; i++)
        loss += e->losses[i];
    return loss / (double)samples->run.count;
}
