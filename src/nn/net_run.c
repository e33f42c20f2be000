#include "nn/arrays.h"
#include "nn/net.h"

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
        .y = buffer(network, frame, step->y),
        .dy = buffer(network, frame, step->dy),
        .saved = buffer(network, frame, step->saved),
        .constants = network->constants + step->constants,
        .scratch = buffer(network, frame, scratch),
    };
    for (int i = 0; i < n->input_count; i++) {
        call.x[i] = buffer(network, frame, network->steps[step->sources[i]].y);
        call.dx[i] = buffer(network, frame, step->dx[i]);
    }
    for (int i = 0; i < n->param_count; i++) {
        call.params[i] = frame->params + n->params[i].offset;
        call.grads[i] = frame->grads ? frame->grads + n->params[i].offset : NULL;
    }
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

void net_forward(const net *network, const net_frame *frame)
{
    for (const net_step *step = network->steps + 1; step < network->steps + network->step_count;
         step++) {
        const layer_call call = call_of(network, frame, step, step->forward_scratch);
        step->layer.op->forward(&step->layer, &call);
    }
}

static void step_backward(const net *network, const net_frame *frame, const net_step *step)
{
    const layer *l = &step->layer;
    const layer_call call = call_of(network, frame, step, step->backward_scratch);
    if (l->relu)
        array_activate_backward(&l->cpu, ACTIVATION_RELU, call.y, call.dy,
                                buffer(network, frame, step->dy), layer_floats(l, frame->n));
    l->op->backward(l, &call);
    for (int i = 0; i < l->node->input_count; i++) {
        const net_step *source = &network->steps[step->sources[i]];
        float *total = buffer(network, frame, source->dy);
        if (call.dx[i] && step->dx[i] != source->dy)
            array_add(&l->cpu, total, call.dx[i], total, layer_floats(&source->layer, frame->n),
                      false);
    }
}

void net_backward(const net *network, const net_frame *frame)
{
    for (const net_step *step = network->steps + network->step_count - 1; step > network->steps;
         step--)
        if (layer_needs_gradient(&step->layer))
            step_backward(network, frame, step);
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
