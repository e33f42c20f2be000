#include "backend/cpu/arrays.h"
#include "compile/net.h"
#include "ops/gpu/layers.h"

static float *buffer(const net *network, const net_frame *frame, int index)
{
    return index == NO_BUFFER ? NULL : frame->arena + network->buffers[index].offset;
}

static layer_call call_of(const net *network, const net_frame *frame, const net_step *step,
                          int scratch)
{
    const node *n = step->layer.node;
    layer_call call = {
        .n = frame->n,
        .first_image = frame->first_image,
        .noise = frame->noise,
        .y = buffer(network, frame, step->y),
        .dy = buffer(network, frame, step->dy),
        .more_dy = buffer(network, frame, step->more_dy),
        .saved = buffer(network, frame, step->saved),
        .constants = network->constants + step->constants,
        .scratch = buffer(network, frame, scratch),
    };
    for (int i = 0; i < step->layer.input_count; i++) {
        call.x[i] = buffer(network, frame, network->steps[step->sources[i]].y);
        call.dx[i] = buffer(network, frame, step->dx[i]);
    }
    for (int i = 0; i < n->param_count; i++) {
        call.params[i] = frame->params + n->params[i].offset;
        call.grads[i] = frame->grads ? frame->grads + n->params[i].offset : NULL;
    }
    for (int i = 0; step->layer.norm && i < step->layer.norm->param_count; i++)
        call.norm_params[i] = frame->params + step->layer.norm->params[i].offset;
    return call;
}

void net_load(const net *network, const net_frame *frame)
{
    for (const net_step *step = network->steps + 1; step < network->steps + network->step_count;
         step++) {
        const layer_call call = call_of(network, frame, step, step->forward_scratch);
        if (step->layer.constant_floats)
            step->layer.op->load(&step->layer, &call);
    }
}

/* Charges the time since `start` to a step, and returns the time. */
static double charge(const net *network, const net_frame *frame, int step, int direction,
                     double start)
{
    if (frame->seconds && network->setup.device.gpu)
        gpu_finish(network->setup.device.gpu, NULL);
    const double now = clock_seconds();
    if (frame->seconds)
        frame->seconds[step][direction] += now - start;
    return now;
}

static bool takes_part(const net_frame *frame, const net_step *step)
{
    return frame->n > 0 || step->layer.node->share.peers;
}

void net_forward(const net *network, const net_frame *frame)
{
    double time = clock_seconds();
    for (int i = 1; i < network->step_count; i++) {
        const net_step *step = &network->steps[i];
        const layer_call call = call_of(network, frame, step, step->forward_scratch);
        const layer *l = &step->layer;
        if (takes_part(frame, step))
            (l->on_gpu ? l->on_gpu->forward : l->op->forward)(l, &call);
        time = charge(network, frame, i, 0, time);
    }
}

static void step_backward(const net *network, const net_frame *frame, const net_step *step)
{
    const layer *l = &step->layer;
    const layer_call call = call_of(network, frame, step, step->backward_scratch);
    const bool derives = l->activation != ACTIVATION_NONE && !l->op->takes_raw_dy;
    if (derives && l->device.gpu)
        gpu_activate_backward(l->device.gpu, l->activation, call.y, call.dy, call.dy,
                              layer_values(l, frame->n));
    else if (derives)
        array_activate_backward(&l->device.cpu, l->type, l->activation, call.y, call.dy, call.dy,
                                layer_values(l, frame->n));
    (l->on_gpu ? l->on_gpu->backward : l->op->backward)(l, &call);
    for (int i = 0; i < l->input_count; i++) {
        const net_step *source = &network->steps[step->sources[i]];
        float *total = buffer(network, frame, source->dy);
        const int64_t values = layer_values(&source->layer, frame->n);
        if (!call.dx[i] || step->dx[i] == source->dy || step->dx[i] == source->more_dy)
            continue;
        if (l->device.gpu)
            gpu_activate(l->device.gpu, ACTIVATION_NONE, total, call.dx[i], total, values);
        else
            array_add(&l->device.cpu, source->layer.type, total, call.dx[i], total, values, false);
    }
}

void net_backward(const net *network, const net_frame *frame)
{
    double time = clock_seconds();
    for (int i = network->step_count - 1; i > 0; i--) {
        const net_step *step = &network->steps[i];
        if (layer_needs_gradient(&step->layer) && takes_part(frame, step))
            step_backward(network, frame, step);
        if (frame->on_settled)
            frame->on_settled(frame->user, step->settled);
        time = charge(network, frame, i, 1, time);
    }
}

float *net_input(const net *network, const net_frame *frame)
{
    return buffer(network, frame, network->steps[0].y);
}

const float *net_output(const net *network, const net_frame *frame)
{
    return buffer(network, frame, network->steps[network->step_count - 1].y);
}

float *net_output_gradient(const net *network, const net_frame *frame)
{
    return buffer(network, frame, network->steps[network->step_count - 1].dy);
}
