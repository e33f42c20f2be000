/* From a graph to a net: fusion, then plans, then memory. */
#include "base/memory.h"
#include "compile/net.h"
#include "ops/gpu/layers.h"

static pleat_status prepare_layers(pleat_context *context, net *made, pleat_error *error)
{
    /* Each result of a classifier, and each gradient, depends on the whole image anyway. */
    const tensor_shape output = made->steps[made->step_count - 1].layer.node->share.whole;
    const bool guarded = !made->setup.training && shape_pixels(output) > 1;
    /* A quarter of one workspace may be kept, unless memory matters enough to halve the tensors. */
    layer_budget budget = {context,
                           made->setup.workspace_limit,
                           made->setup.arithmetic == VALUES_BF16 ? 0
                                                                 : made->setup.workspace_limit / 16,
                           made->setup.earlier_choices,
                           &made->choices,
                           made->setup.estimates,
                           guarded};
    int64_t constant_floats = 0, learnt_end = 0;
    for (net_step *step = made->steps; step < made->steps + made->step_count; step++) {
        layer *l = &step->layer;
        if (shape_values(l->node->shape) > MAX_ELEMENTS / l->batch)
            return FAIL_MEMORY(error, 4.0 * (double)l->batch * (double)shape_values(l->node->shape),
                               l->node->name);
        pleat_status status =
            l->op && l->op->prepare ? l->op->prepare(l, &budget, error) : PLEAT_OK;
        if (status == PLEAT_OK && l->device.gpu)
            status = gpu_layer_prepare(l, error);
        if (status != PLEAT_OK) {
            error_prefix(error, "%s", l->node->name);
            return status;
        }
        step->constants = constant_floats;
        constant_floats += round_up(l->constant_floats, LINE);
        step->settled = learnt_end;
        for (const parameter *p = l->node->params;
             l->learns && p < l->node->params + l->node->param_count; p++)
            learnt_end = max64(learnt_end, p->offset + p->size);
    }
    return device_alloc(made->setup.device.gpu, constant_floats, "packing the filters",
                        &made->constants, error);
}

static int add_buffer(net *made, int64_t floats, int time)
{
    if (floats == 0)
        return NO_BUFFER;
    made->buffers[made->buffer_count] = (arena_buffer){floats, time, time, 0};
    return made->buffer_count++;
}

static void use_buffer(net *made, int buffer, int time)
{
    if (buffer != NO_BUFFER)
        made->buffers[buffer].last = time;
}

/* Times count up through the forward steps, the loss, and the backward steps. */
static void trace_forward(net *made)
{
    for (int time = 0; time < made->step_count; time++) {
        net_step *step = &made->steps[time];
        const layer *l = &step->layer;
        step->y = add_buffer(made, layer_room(l), time);
        step->saved = add_buffer(made, l->saved_floats, time);
        step->forward_scratch = add_buffer(made, l->forward_scratch, time);
        step->dy = step->more_dy = step->backward_scratch = NO_BUFFER;
        for (int i = 0; i < l->input_count; i++) {
            use_buffer(made, made->steps[step->sources[i]].y, time);
            step->dx[i] = NO_BUFFER;
        }
    }
    use_buffer(made, made->steps[made->step_count - 1].y, made->step_count);
}

static void trace_backward(net *made)
{
    int time = made->step_count;
    net_step *step = &made->steps[made->step_count - 1];
    step->dy = add_buffer(made, layer_room(&step->layer), time);
    for (time++; step > made->steps; step--, time++) {
        const layer *l = &step->layer;
        if (!layer_needs_gradient(l))
            continue;
        use_buffer(made, step->dy, time);
        use_buffer(made, step->more_dy, time);
        use_buffer(made, step->saved, time);
        if (l->needs_x)
            use_buffer(made, made->steps[step->sources[0]].y, time);
        if (l->needs_y)
            use_buffer(made, step->y, time);
        step->backward_scratch = add_buffer(made, l->backward_scratch, time);
        for (int i = 0; i < l->input_count; i++) {
            net_step *source = &made->steps[step->sources[i]];
            if (!l->needs_dx[i])
                continue;
            step->dx[i] =
                i == l->dy_heir ? step->dy : add_buffer(made, layer_room(&source->layer), time);
            if (source->dy == NO_BUFFER)
                source->dy = step->dx[i];
            else if (source->more_dy == NO_BUFFER && source->layer.op->takes_raw_dy)
                source->more_dy = step->dx[i];
        }
    }
}

pleat_status net_create(pleat_context *context, const graph *g, const net_setup *setup, net *made,
                        pleat_error *error)
{
    *made = (net){.setup = *setup};
    const int64_t most_steps =
        (int64_t)g->count * (setup->arithmetic == VALUES_BF16 ? STEPS_PER_NODE : 1);
    made->steps = memory_zeroed(most_steps, sizeof *made->steps);
    made->buffers = memory_zeroed(most_steps * (5 + MAX_INPUTS), sizeof *made->buffers);
    if (!made->steps || !made->buffers || !net_fuse(made, g))
        return FAIL_MEMORY(error, (size_t)g->count * sizeof *made->steps, "planning the network");
    TRY(prepare_layers(context, made, error));
    trace_forward(made);
    if (setup->training)
        trace_backward(made);
    made->arena_floats = arena_place(made->buffers, made->buffer_count);
    return made->arena_floats >= 0
               ? PLEAT_OK
               : FAIL_MEMORY(error, made->buffer_count * 16, "planning the network");
}

void net_free(net *network)
{
    for (int i = 0; i < network->step_count; i++) {
        layer *l = &network->steps[i].layer;
        if (l->state && l->op->release)
            l->op->release(l);
        free(l->state);
    }
    free(network->steps);
    free(network->buffers);
    device_free(network->setup.device.gpu, network->constants);
    names_free(&network->choices);
    *network = (net){0};
}
