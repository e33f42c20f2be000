#include "run.h"

#include <stdio.h>

#include "backend/cpu/arrays.h"
#include "runtime/net_run.h"

enum { GUARD_FLOATS = 4 * LINE, MOST_LAYERS = 2 * TRIAL_NODES };

/* Runners that stand in for the real ones, by place in the compiled graph. */
static struct {
    op_runner spies[MOST_LAYERS];
    const op_runner *real[MOST_LAYERS];
    float *nans; /* as large as any tensor */
} watched;

static void backward_on_what_is_declared(const layer *l, const layer_call *call)
{
    layer real = *l;
    layer_call limited = *call;
    real.run = watched.real[l->run - watched.spies];
    for (int i = 0; i < l->input_count; i++)
        if (!(l->backward_reads.inputs & INPUT(i)))
            limited.x[i] = watched.nans;
    if (!l->backward_reads.output)
        limited.y = watched.nans;
    real.run->backward(&real, &limited);
}

static void plant_spies(net *network)
{
    assert_true(network->graph.count <= MOST_LAYERS);
    for (int i = network->graph.input_count; i < network->graph.count; i++) {
        layer *l = &network->layers[i];
        watched.real[i] = l->run;
        watched.spies[i] = *l->run;
        watched.spies[i].backward = backward_on_what_is_declared;
        l->run = &watched.spies[i];
    }
}

static void spread_buffers(placement *p)
{
    p->floats = GUARD_FLOATS;
    for (arena_buffer *b = p->buffers; b < p->buffers + p->buffer_count; b++) {
        b->offset = p->floats;
        p->floats += round_up(b->floats, LINE) + GUARD_FLOATS;
    }
}

/* Frees `host`. */
static float *moved_to_device(const compute_device *d, float *host, int64_t floats)
{
    float *made;
    ASSERT_OK(device_alloc(d, floats, "a trial", &made, &last_error));
    ASSERT_OK(device_upload(d, made, host, floats, &last_error));
    free(host);
    return made;
}

static float *copied_to_host(const compute_device *d, const float *from, int64_t floats)
{
    float *host = floats_alloc(floats);
    ASSERT_OK(device_download(d, host, from, floats, &last_error));
    return host;
}

static void put_samples(const net_setup *setup, int64_t n, tensor_shape shape, const float *ncdhw,
                        float *to)
{
    const int64_t count = batch_size(setup->layout, n, shape);
    float *turned = floats_alloc(count);
    array_from_nchw(&setup->device.cpu, setup->layout, n, shape, ncdhw, turned);
    ASSERT_OK(device_upload(&setup->device, to, turned, count, &last_error));
    free(turned);
}

static float *get_samples(const net_setup *setup, int64_t n, tensor_shape shape, const float *from)
{
    const int64_t count = batch_size(setup->layout, n, shape);
    float *turned = copied_to_host(&setup->device, from, count), *ncdhw = floats_alloc(count);
    array_to_nchw(&setup->device.cpu, setup->layout, n, shape, turned, ncdhw);
    free(turned);
    return ncdhw;
}

/* NaN as a float and as two bf16. It varies with the place, so that copying one guard over another
 * shows too. */
static uint32_t nan_at(int64_t index)
{
    return (0xffc0U | (uint32_t)(index % 61)) * 0x10001U;
}

static float *device_nans(const compute_device *d, int64_t floats)
{
    float *host = floats_alloc(floats);
    for (int64_t i = 0; i < floats; i++)
        memcpy(host + i, &(uint32_t){nan_at(i)}, sizeof(float));
    return moved_to_device(d, host, floats);
}

static bool is_untouched(const void *array, int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i++)
        if (memcmp((const char *)array + float_bytes(i), &(uint32_t){nan_at(i)}, sizeof(float)) !=
            0)
            return false;
    return true;
}

static void check_guards(const trial *t, const net *network, const float *arena, const outcome *o)
{
    const placement *p = &network->arena;
    float *host = copied_to_host(&network->setup.device, arena, p->floats);
    for (int64_t i = 0, end = 0; i <= p->buffer_count; i++) {
        if (!is_untouched(host, end, i < p->buffer_count ? p->buffers[i].offset : p->floats))
            fail_msg("%s wrote outside its buffers, before number %d, in\n%s", o->name, (int)i,
                     t->title);
        end = i < p->buffer_count ? p->buffers[i].offset + p->buffers[i].floats : 0;
    }
    free(host);
    for (const node *n = t->graph.nodes; n < t->graph.nodes + t->graph.count; n++)
        for (const parameter *w = n->params; w < n->params + n->param_count; w++)
            if (!is_untouched(o->gradients, w->offset + w->size,
                              w->offset + round_up(w->size, LINE)))
                fail_msg("%s wrote past the gradient of %s.%s in\n%s", o->name, n->name, w->suffix,
                         t->title);
}

static bool net_has_transforms(const net *network)
{
    for (const layer *l = network->layers; l < network->layers + network->graph.count; l++)
        for (int pass = 0; pass < COUNT_OF(l->algos); pass++)
            if (l->algos[pass] &&
                (strstr(l->algos[pass], "winograd") || strstr(l->algos[pass], "fft")))
                return true;
    return false;
}

static void run_passes(const trial *t, const net *network, const net_frame *frame, outcome *o)
{
    const graph *g = &t->graph;
    const net_setup *setup = &network->setup;
    net_load(network, frame);
    for (int i = 0; i < g->input_count; i++)
        put_samples(setup, t->n, g->nodes[i].shape, t->inputs[i], net_input(network, frame, i));
    net_forward(network, frame);
    for (int i = 0; i < graph_output_count(g); i++)
        o->outputs[i] =
            get_samples(setup, t->n, output_node(g, i)->shape, net_output(network, frame, i));
    for (int i = 0; i < graph_output_count(g) && setup->training; i++)
        put_samples(setup, t->n, output_node(g, i)->shape, t->dy[i],
                    net_output_gradient(network, frame, i));
    if (setup->training)
        net_backward(network, frame);
    o->weights = copied_to_host(&setup->device, frame->params, g->arena_floats);
    o->gradients = copied_to_host(&setup->device, frame->grads, g->arena_floats);
}

outcome run_trial(const trial *t, const trial_mode *mode, const run_setup *setup)
{
    const graph *g = &t->graph;
    const compute_device *d = &setup->device;
    const bool guarded = setup->memory == GUARDED_BUFFERS;
    net network;
    ASSERT_OK(net_create(setup->context, g,
                         &(net_setup){.device = *d,
                                      .layout = setup->layout,
                                      .batch = t->n + (guarded ? 0 : 2),
                                      .training = mode->training,
                                      .workspace_limit = 64 * MIB,
                                      .frozen = mode->frozen,
                                      .estimates = true,
                                      .arithmetic = setup->arithmetic},
                         &network, &last_error));
    outcome o = {
        .held = g, .arithmetic = setup->arithmetic, .has_transforms = net_has_transforms(&network)};
    snprintf(o.name, sizeof o.name, "%s in %s%s%s", device_identify(d).isa,
             setup->arithmetic == VALUES_BF16 ? "bf16" : "fp32",
             setup->layout == LAYOUT_LANES ? ", lanes" : "", guarded ? ", guarded" : "");
    if (guarded)
        spread_buffers(&network.arena);
    plant_spies(&network);

    const int64_t floats = network.arena.floats;
    float *weights = floats_alloc(g->arena_floats);
    floats_copy(weights, t->weights, g->arena_floats);
    watched.nans = device_nans(d, floats);
    const net_frame frame = {.arena = device_nans(d, floats),
                             .params = moved_to_device(d, weights, g->arena_floats),
                             .grads = device_nans(d, g->arena_floats),
                             .n = t->n,
                             .noise = TRIAL_NOISE};
    run_passes(t, &network, &frame, &o);
    if (guarded)
        check_guards(t, &network, frame.arena, &o);
    if (setup->inspect)
        setup->inspect(&network, setup->user);
    device_free(d, watched.nans);
    device_free(d, frame.arena);
    device_free(d, frame.params);
    device_free(d, frame.grads);
    net_free(&network);
    return o;
}

void outcome_free(outcome *o)
{
    for (int i = 0; i < MAX_OUTPUTS; i++)
        free(o->outputs[i]);
    free(o->weights);
    free(o->gradients);
}
