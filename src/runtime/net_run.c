#include "runtime/net_run.h"

#include <string.h>

static float *buffer(const net *network, const net_frame *frame, int index)
{
    if (index == NO_BUFFER)
        return NULL;
    const int64_t offset = network->arena.buffers[index].offset, own = network->arena.copy_floats;
    return frame->arena + offset + (offset < own ? frame->copy * own : 0);
}

static const layer_buffers *buffers_of(const net *network, int place)
{
    return &network->arena.of_layer[place];
}

/* In the front, a tensor that holds the whole batch is taken from the frame's sample on. */
static float *result_of(const net *network, const net_frame *frame, int place)
{
    const layer *l = &network->layers[place];
    const int y = buffers_of(network, place)->y;
    if (y == NO_BUFFER)
        return NULL;
    const bool is_shared = network->arena.buffers[y].offset >= network->arena.copy_floats;
    return value_at(l->type, buffer(network, frame, y),
                    is_shared * frame->sample * shape_values(l->node->shape));
}

static layer_call call_of(const net *network, const net_frame *frame, int place, int scratch)
{
    const node *n = &network->graph.nodes[place], *norm = n->fused.norm;
    const layer_buffers *own = buffers_of(network, place);
    layer_call call = {
        .n = frame->n,
        .first_image = frame->first_image,
        .noise = frame->noise,
        .y = result_of(network, frame, place),
        .dy = buffer(network, frame, own->dy),
        .more_dy = buffer(network, frame, own->more_dy),
        .weights = frame->params,
        .saved = buffer(network, frame, own->saved),
        .moments = (void *)buffer(network, frame, own->moments),
        .input_moments = (void *)buffer(network, frame, buffers_of(network, n->inputs[0])->moments),
        .constants = network->constants + network->offsets[place].constants,
        .scratch = buffer(network, frame, scratch),
    };
    for (int i = 0; i < n->input_count; i++) {
        call.x[i] = result_of(network, frame, n->inputs[i]);
        call.dx[i] = buffer(network, frame, own->dx[i]);
    }
    for (int i = 0; i < n->param_count; i++) {
        call.params[i] = frame->params + n->params[i].offset;
        call.grads[i] = frame->grads ? frame->grads + n->params[i].offset : NULL;
    }
    for (int i = 0; norm && i < norm->param_count; i++)
        call.norm_params[i] = frame->params + norm->params[i].offset;
    return call;
}

static layer_call forward_call(const net *network, const net_frame *frame, int place)
{
    return call_of(network, frame, place, buffers_of(network, place)->forward_scratch);
}

void net_load(const net *network, const net_frame *frame)
{
    for (int place = network->graph.input_count; place < network->graph.count; place++) {
        const layer *l = &network->layers[place];
        const layer_call call = forward_call(network, frame, place);
        if (l->constant_floats)
            l->run->load(l, &call);
    }
}

/* Charges the time since `start` to a layer, and returns the time. */
static double charge(const net *network, const net_frame *frame, int place, int direction,
                     double start)
{
    if (!frame->seconds)
        return start;
    device_finish(&network->setup.device, NULL);
    const double now = clock_seconds();
    frame->seconds[place][direction] += now - start;
    return now;
}

static bool takes_part(const net_frame *frame, const layer *l)
{
    return frame->n > 0 || l->node->share.peers;
}

static void run_forward(const net *network, const net_frame *frame, int first, int end)
{
    double time = clock_seconds();
    for (int place = first; place < end; place++) {
        const layer *l = &network->layers[place];
        layer_call call = forward_call(network, frame, place);
        if (place == network->graph.count - 1 && frame->last_planes)
            call.planes = frame->last_planes + frame->sample * shape_values(l->node->shape);
        if (takes_part(frame, l))
            l->run->forward(l, &call);
        time = charge(network, frame, place, 0, time);
    }
}

typedef struct {
    const net *network;
    const net_frame *whole;
} front_job;

/* The first thread's times stand for those of all. */
static void run_front(const void *shared, int64_t sample, int thread)
{
    const front_job *job = shared;
    net_frame frame = *job->whole;
    frame.n = 1;
    frame.first_image += sample;
    frame.sample = sample;
    frame.copy = thread;
    frame.seconds = thread == 0 ? frame.seconds : NULL;
    run_forward(job->network, &frame, job->network->graph.input_count, job->network->front_end);
}

void net_forward(const net *network, const net_frame *frame)
{
    if (network->front_end)
        parallel_for_nearby(network->setup.device.cpu.threads, frame->n, run_front,
                            &(front_job){network, frame});
    run_forward(network, frame, (int)max64(network->front_end, network->graph.input_count),
                network->graph.count);
}

/* The floats of a frame's spare that a parameter's gradient takes on its way to being added. */
static int64_t spare_for(const layer *l, int index)
{
    const parameter *p = &l->node->params[index];
    const bool in_place = index == WEIGHT && l->can_add_weight_gradient;
    return l->learns && !p->is_statistic && !in_place ? round_up(p->size, LINE) : 0;
}

int64_t net_spare_floats(const net *network)
{
    int64_t most = 0;
    for (const layer *l = network->layers; l < network->layers + network->graph.count; l++) {
        int64_t floats = 0;
        for (int i = 0; i < l->node->param_count; i++)
            floats += spare_for(l, i);
        most = max64(most, floats);
    }
    return most;
}

/* With a spare, it adds to the parameters' gradients. */
static void call_backward(const layer *l, const layer_call *call, float *spare)
{
    if (!spare || !l->learns || call->puts_off_weights) {
        l->run->backward(l, call);
        return;
    }
    layer_call diverted = *call;
    diverted.adds_weight_gradient = l->can_add_weight_gradient;
    for (int i = 0; i < l->node->param_count; spare += spare_for(l, i++))
        diverted.grads[i] = spare_for(l, i) ? spare : call->grads[i];
    l->run->backward(l, &diverted);
    for (int i = 0; i < l->node->param_count; i++)
        if (spare_for(l, i))
            device_add(&l->device, VALUES_FP32, call->grads[i], diverted.grads[i], call->grads[i],
                       l->node->params[i].size, ACTIVATION_NONE);
}

static void run_backward(const net *network, const net_frame *frame, int place)
{
    const layer *l = &network->layers[place];
    const layer_buffers *own = buffers_of(network, place);
    layer_call call = call_of(network, frame, place, own->backward_scratch);
    call.puts_off_weights = own->puts_off_weights;
    if (l->activation != ACTIVATION_NONE && l->run->gradient == GRADIENT_FINISHED)
        device_activate_backward(&l->device, l->type, l->activation, l->activation_settings, call.y,
                                 call.dy, call.dy, layer_values(l, frame->n));
    call_backward(l, &call, frame->spare);
    /* A source with several readers adds up their gradients. */
    for (int i = 0; i < l->input_count; i++) {
        const layer *source = &network->layers[l->node->inputs[i]];
        const layer_buffers *theirs = buffers_of(network, l->node->inputs[i]);
        float *total = buffer(network, frame, theirs->dy);
        if (call.dx[i] && own->dx[i] != theirs->dy && own->dx[i] != theirs->more_dy)
            device_add(&l->device, source->type, total, call.dx[i], total,
                       layer_values(source, frame->n), ACTIVATION_NONE);
    }
}

void net_backward(const net *network, const net_frame *frame)
{
    double time = clock_seconds();
    for (int place = network->graph.count - 1; place >= network->graph.input_count; place--) {
        const layer *l = &network->layers[place];
        if (layer_needs_gradient(l) && takes_part(frame, l))
            run_backward(network, frame, place);
        if (frame->on_settled)
            frame->on_settled(frame->user, network->offsets[place].settled);
        time = charge(network, frame, place, 1, time);
    }
}

void net_backward_weights(const net *network, const net_frame *frame, int place)
{
    const layer_buffers *own = buffers_of(network, place);
    if (own->puts_off_weights && frame->n > 0) {
        const double start = clock_seconds();
        layer_call call = call_of(network, frame, place, own->weights_scratch);
        memset(call.dx, 0, sizeof call.dx);
        call_backward(&network->layers[place], &call, frame->spare);
        charge(network, frame, place, 1, start);
    }
    if (frame->on_settled)
        frame->on_settled(frame->user, network->offsets[place].settled);
}

const float *net_input_gradient(const net *network, const net_frame *frame, int index)
{
    return buffer(network, frame, buffers_of(network, index)->dy);
}

float *net_input(const net *network, const net_frame *frame, int index)
{
    return buffer(network, frame, buffers_of(network, index)->y);
}

const float *net_output(const net *network, const net_frame *frame, int index)
{
    return buffer(network, frame, buffers_of(network, network->graph.outputs[index])->y);
}

float *net_output_gradient(const net *network, const net_frame *frame, int index)
{
    return buffer(network, frame, buffers_of(network, network->graph.outputs[index])->dy);
}
