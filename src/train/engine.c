#include "train/engine.h"

#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/sums.h"
#include "data/samples.h"
#include "nn/arrays.h"
#include "nn/loss.h"
#include "nn/ops/conv.h"

/* Lanes pay when channels cannot fill the vectors, and a chunk's activations and gradient stay in
 * cache. The thread count plays no part, so it cannot change the results. */
static bool suits_lanes(const graph *g, int64_t batch_images)
{
    enum { FEW_CHANNELS = 16, MAX_ACTIVATIONS = 48 * 1024, MAX_PARAMETERS = 256 * 1024 };
    int64_t activations = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        activations += n->op == &op_relu ? 0 : image_size(n->shape);
        conv_task task = {.layout = LAYOUT_LANES};
        const conv_geometry *conv = &task.geometry;
        if (n->op != &op_conv ||
            conv_node_geometry(n, g->nodes[n->inputs[0]].shape, 1, &task.geometry, NULL) !=
                PLEAT_OK ||
            conv_is_dense(conv))
            continue;
        if (min64(conv->c, conv->k) > FEW_CHANNELS || conv_direct_lanes.declines(&task))
            return false;
    }
    return batch_images >= LANE_IMAGES / 2 && activations <= MAX_ACTIVATIONS &&
           g->arena_floats <= MAX_PARAMETERS;
}

static pleat_status allocate(engine *e, int64_t batch_images, bool training, pleat_error *error)
{
    enum { MAX_WAVE = 256, WAVE_BYTES = 32 << 20 };
    const int64_t chunks = ceil_div(batch_images, e->chunk);
    e->frames = chunks > 1 ? e->cpu.threads : 1;
    e->wave = even_block(chunks, min64(MAX_WAVE, WAVE_BYTES / float_bytes(e->gradient_floats + 1)));
    e->frame_floats = e->net.arena_floats +
                      round_up(e->chunk * max64(image_size(e->input), image_size(e->output)), LINE);
    const int64_t partial_floats = training && chunks > 1 ? e->wave * e->gradient_floats : 0;
    e->memory = floats_alloc(e->frames * e->frame_floats + partial_floats);
    e->losses = memory_zeroed(e->wave, sizeof *e->losses);
    if (!e->memory || !e->losses)
        return FAIL_MEMORY(error, float_bytes(e->frames * e->frame_floats + partial_floats),
                           "a batch of this size");
    e->partials = e->memory + e->frames * e->frame_floats;
    floats_zero(e->partials, partial_floats);
    return PLEAT_OK;
}

static int64_t largest_scratch_bytes(const net *network)
{
    int64_t floats = 0;
    for (const net_step *step = network->steps; step < network->steps + network->step_count; step++)
        if (step->layer.op == &op_conv)
            floats =
                max64(floats, max64(step->layer.forward_scratch, step->layer.backward_scratch));
    return float_bytes(floats);
}

static pleat_status set_up(pleat_context *context, const graph *g, int64_t batch_images,
                           const net_setup *setup, engine *made, pleat_error *error)
{
    *made = (engine){.cpu = context->cpu,
                     .input = g->nodes[0].shape,
                     .output = graph_output(g),
                     .gradient_floats = g->arena_floats,
                     .chunk = setup->batch};
    TRY(net_create(context, g, setup, &made->net, error));
    return allocate(made, batch_images, setup->training, error);
}

/* Plans again with smaller workspaces for as long as those are a real part of what is lacking. */
static pleat_status set_up_whole_batch(pleat_context *context, const graph *g, net_setup setup,
                                       engine *made, pleat_error *error)
{
    for (;;) {
        const pleat_status status = set_up(context, g, setup.batch, &setup, made, error);
        const int64_t largest = largest_scratch_bytes(&made->net);
        if (status != PLEAT_ERROR_MEMORY ||
            largest < max64(32 * MIB, float_bytes(made->frame_floats) / 20))
            return status;
        setup.workspace_limit = largest / 2;
        context_notice(context,
                       "memory is short; planning again with workspaces of at most %.0f MiB",
                       (double)setup.workspace_limit / MIB);
        engine_free(made);
    }
}

pleat_status engine_create(pleat_context *context, const graph *g, int64_t batch_images,
                           const float *fixed_weights, engine *made, pleat_error *error)
{
    const net_setup chunks = {{context->cpu.kernels, 1, 1},
                              LAYOUT_LANES,
                              LANE_IMAGES,
                              !fixed_weights,
                              context->workspace_limit};
    const net_setup whole = {context->cpu, LAYOUT_NHWC, batch_images, !fixed_weights,
                             context->workspace_limit};
    *made = (engine){0};
    if (!suits_lanes(g, batch_images) ||
        set_up(context, g, batch_images, &chunks, made, NULL) != PLEAT_OK) {
        engine_free(made);
        TRY(set_up_whole_batch(context, g, whole, made, error));
    }
    if (fixed_weights)
        net_load(&made->net, &(net_frame){.arena = made->memory, .params = fixed_weights});
    return PLEAT_OK;
}

void engine_free(engine *e)
{
    net_free(&e->net);
    free(e->memory);
    free(e->losses);
    *e = (engine){0};
}

typedef struct {
    const engine *e;
    const float *weights;
    const batch *samples;
    int64_t first_chunk;
    float *results; /* the outputs, or the gradients of a wave */
} chunk_job;

/* One chunk, in one thread's memory. */
typedef struct {
    const chunk_job *job;
    net_frame frame;
    int64_t first; /* in the batch */
    float *nchw;
} chunk;

static int64_t chunk_sample(const chunk *c, int64_t i)
{
    const batch *samples = c->job->samples;
    const int64_t position = samples->first + c->first + i;
    return samples->order ? samples->order[position] : position;
}

static void load_image(const void *shared, int64_t i, int thread)
{
    const chunk *c = shared;
    const batch *samples = c->job->samples;
    const sample_source source = {samples->data, samples->data->shape, samples->preprocessing, 0,
                                  0};
    sample_copy(c->job->e->cpu.kernels, &source, chunk_sample(c, i), 0,
                c->nchw + i * image_size(samples->data->shape));
}

static chunk run_forward(const chunk_job *job, int64_t item, int thread)
{
    const engine *e = job->e;
    const net_setup *setup = &e->net.setup;
    const range images = block_range(job->first_chunk + item, e->chunk, job->samples->count);
    float *arena = e->memory + thread * e->frame_floats;
    const chunk c = {job,
                     {arena, job->weights, NULL, range_size(images)},
                     images.first,
                     arena + e->net.arena_floats};
    parallel_for(setup->cpu.threads, c.frame.n, load_image, &c);
    array_from_nchw(&setup->cpu, setup->layout, c.frame.n, e->input, c.nchw,
                    net_input(&e->net, &c.frame));
    net_forward(&e->net, &c.frame);
    return c;
}

static void forward_chunk(const void *shared, int64_t item, int thread)
{
    const chunk_job *job = shared;
    const engine *e = job->e;
    const chunk c = run_forward(job, item, thread);
    array_to_nchw(&e->net.setup.cpu, e->net.setup.layout, c.frame.n, e->output,
                  net_output(&e->net, &c.frame), job->results + c.first * image_size(e->output));
}

static void gradient_chunk(const void *shared, int64_t item, int thread)
{
    const chunk_job *job = shared;
    const engine *e = job->e;
    const net_setup *setup = &e->net.setup;
    const batch *samples = job->samples;
    chunk c = run_forward(job, item, thread);

    const int64_t classes = image_size(e->output);
    array_to_nchw(&setup->cpu, setup->layout, c.frame.n, e->output, net_output(&e->net, &c.frame),
                  c.nchw);
    double loss = 0;
    for (int64_t i = 0; i < c.frame.n; i++) {
        const int32_t label = samples->class_map[samples->data->labels[chunk_sample(&c, i)]];
        loss += cross_entropy(c.nchw + i * classes, classes, label, 1 / (float)samples->count,
                              c.nchw + i * classes);
    }
    e->losses[item] = loss;
    array_from_nchw(&setup->cpu, setup->layout, c.frame.n, e->output, c.nchw,
                    net_output_gradient(&e->net, &c.frame));

    c.frame.grads = job->results + item * e->gradient_floats;
    net_backward(&e->net, &c.frame);
}

void engine_forward(const engine *e, const float *weights, const batch *samples, float *outputs)
{
    const chunk_job job = {e, weights, samples, 0, outputs};
    parallel_for(e->frames, ceil_div(samples->count, e->chunk), forward_chunk, &job);
}

double engine_gradient(const engine *e, const float *weights, const batch *samples, float *gradient)
{
    const int64_t chunks = ceil_div(samples->count, e->chunk);
    double loss = 0;
    for (int64_t first = 0; first < chunks; first += e->wave) {
        const int64_t count = min64(e->wave, chunks - first);
        const chunk_job job = {e, weights, samples, first, chunks > 1 ? e->partials : gradient};
        parallel_for(e->frames, count, gradient_chunk, &job);
        if (chunks > 1)
            sum_arrays(&e->cpu, e->partials, count, e->gradient_floats, gradient,
                       e->gradient_floats, first > 0);
        for (int64_t i = 0; i < count; i++)
            loss += e->losses[i];
    }
    return loss / (double)samples->count;
}
