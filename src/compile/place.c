/* Times count up through the forward pass, the loss, and the backward pass. */
#include "compile/place.h"

#include "base/memory.h"

static int add_buffer(placement *p, int64_t floats, int time)
{
    if (floats == 0)
        return NO_BUFFER;
    p->buffers[p->buffer_count] = (arena_buffer){floats, time, time, 0};
    return p->buffer_count++;
}

static void use_buffer(placement *p, int buffer, int time)
{
    if (buffer != NO_BUFFER)
        p->buffers[buffer].last = time;
}

static void trace_forward(const graph *g, const layer *layers, placement *p)
{
    for (int time = 0; time < g->count; time++) {
        const layer *l = &layers[time];
        layer_buffers *own = &p->of_layer[time];
        /* All inputs are filled before the first layer runs. */
        own->y = add_buffer(p, layer_room(l), time < g->input_count ? 0 : time);
        use_buffer(p, own->y, time);
        own->saved = add_buffer(p, l->saved_floats, time);
        own->moments = add_buffer(p, l->moment_floats, time);
        if (l->run && l->run->table_floats)
            use_buffer(p, p->of_layer[l->node->inputs[0]].moments, time);
        own->forward_scratch = add_buffer(p, l->forward_scratch, time);
        own->dy = own->more_dy = own->backward_scratch = NO_BUFFER;
        for (int i = 0; i < l->input_count; i++) {
            use_buffer(p, p->of_layer[l->node->inputs[i]].y, time);
            own->dx[i] = NO_BUFFER;
        }
    }
    for (int i = 0; i < graph_output_count(g); i++)
        use_buffer(p, p->of_layer[graph_output_place(g, i)].y, g->count);
}

static void trace_layer_backward(const layer *layers, int place, int time, placement *p)
{
    const layer *l = &layers[place];
    layer_buffers *own = &p->of_layer[place];
    use_buffer(p, own->dy, time);
    use_buffer(p, own->more_dy, time);
    use_buffer(p, own->saved, time);
    if (l->backward_reads.output)
        use_buffer(p, own->y, time);
    own->backward_scratch = add_buffer(p, l->backward_scratch, time);
    for (int i = 0; i < l->input_count; i++) {
        const layer *source = &layers[l->node->inputs[i]];
        layer_buffers *theirs = &p->of_layer[l->node->inputs[i]];
        if (l->backward_reads.inputs & INPUT(i))
            use_buffer(p, theirs->y, time);
        if (!l->needs_dx[i])
            continue;
        own->dx[i] =
            i == l->in_place_gradient_input ? own->dy : add_buffer(p, layer_room(source), time);
        if (theirs->dy == NO_BUFFER)
            theirs->dy = own->dx[i];
        else if (theirs->more_dy == NO_BUFFER && source->run->gradient == GRADIENT_IN_PARTS)
            theirs->more_dy = own->dx[i];
    }
}

static void trace_backward(const graph *g, const layer *layers, placement *p)
{
    int time = g->count;
    for (int i = 0; i < graph_output_count(g); i++) {
        const int output = graph_output_place(g, i);
        p->of_layer[output].dy = add_buffer(p, layer_room(&layers[output]), time);
    }
    for (int place = g->count - 1; place >= g->input_count; place--) {
        time++;
        if (layer_needs_gradient(&layers[place]))
            trace_layer_backward(layers, place, time, p);
    }
}

pleat_status trace_buffers(const graph *g, const layer *layers, bool training, placement *made,
                           pleat_error *error)
{
    enum { OWN_BUFFERS = 6 }; /* y, dy, saved, moments, and the scratch of each direction */
    int64_t most = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        most += OWN_BUFFERS + n->input_count;
    *made = (placement){.of_layer = memory_zeroed(g->count, sizeof *made->of_layer),
                        .buffers = memory_zeroed(most, sizeof *made->buffers),
                        .floats = -1};
    if (made->of_layer && made->buffers) {
        trace_forward(g, layers, made);
        if (training)
            trace_backward(g, layers, made);
        made->floats = arena_peak(made->buffers, made->buffer_count);
    }
    return made->floats >= 0
               ? PLEAT_OK
               : FAIL_MEMORY(error, (size_t)most * sizeof *made->buffers, "planning the network");
}

pleat_status place_buffers(placement *p, pleat_error *error)
{
    p->floats = arena_place(p->buffers, p->buffer_count);
    return p->floats >= 0 ? PLEAT_OK
                          : FAIL_MEMORY(error, (size_t)p->buffer_count * sizeof *p->buffers,
                                        "planning the network");
}

/* Threads are at different times of the front, so what they share lives through all of it. */
static void share_buffers(const graph *g, const layer *layers, int end, placement *p)
{
    for (int place = 0; place < end; place++) {
        arena_buffer *y = &p->buffers[p->of_layer[place].y];
        if (place >= g->input_count && y->last < end)
            continue;
        const layer *l = &layers[place];
        *y = (arena_buffer){floats_holding(l->type, layer_values(l, layers[0].batch)), 0,
                            (int)max64(y->last, end), 0};
    }
}

/* Places the buffers that die in the front, or else the others, from `start` on. */
static int64_t place_part(placement *p, int end, bool in_front, int64_t start, arena_buffer *part)
{
    int count = 0;
    for (const arena_buffer *b = p->buffers; b < p->buffers + p->buffer_count; b++)
        if ((b->last < end) == in_front)
            part[count++] = *b;
    const int64_t floats = arena_place(part, count);
    for (arena_buffer *b = p->buffers; b < p->buffers + p->buffer_count; b++)
        if ((b->last < end) == in_front)
            b->offset = start + part++->offset;
    return floats;
}

pleat_status place_with_front(const graph *g, const layer *layers, int end, int threads,
                              placement *p, pleat_error *error)
{
    share_buffers(g, layers, end, p);
    arena_buffer *part = memory_zeroed(p->buffer_count, sizeof *part);
    p->front_floats = part ? place_part(p, end, true, 0, part) : -1;
    const int64_t rest =
        p->front_floats < 0 ? -1 : place_part(p, end, false, threads * p->front_floats, part);
    free(part);
    p->floats = threads * p->front_floats + rest;
    return rest >= 0
               ? PLEAT_OK
               : FAIL_MEMORY(error, (size_t)p->buffer_count * sizeof *part, "planning the network");
}

int64_t floats_kept(const placement *p, const graph *g, int place)
{
    const int y = p->of_layer[place].y;
    return y != NO_BUFFER && p->buffers[y].last >= g->count ? p->buffers[y].floats : 0;
}

void placement_free(placement *p)
{
    free(p->of_layer);
    free(p->buffers);
    *p = (placement){0};
}
