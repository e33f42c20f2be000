/* Times count up through the forward pass, the loss, the backward pass, a pause, and the weight
 * gradients that were put off. */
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
        own->dy = own->more_dy = own->backward_scratch = own->weights_scratch = NO_BUFFER;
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
        else if (theirs->more_dy == NO_BUFFER && source->run &&
                 source->run->gradient == GRADIENT_IN_PARTS)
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

static void trace_weights(const layer *layers, int place, int time, placement *p)
{
    const layer *l = &layers[place];
    layer_buffers *own = &p->of_layer[place];
    own->puts_off_weights = true;
    own->weights_scratch = add_buffer(p, l->backward_scratch, time);
    use_buffer(p, own->dy, time);
    use_buffer(p, own->more_dy, time);
    use_buffer(p, own->saved, time);
    for (int i = 0; i < l->input_count; i++)
        if (l->backward_reads.inputs & INPUT(i))
            use_buffer(p, p->of_layer[l->node->inputs[i]].y, time);
}

/* The inputs' gradients are sent all the while. */
static void trace_after_backward(const graph *g, const layer *layers, bool puts_off_weights,
                                 placement *p)
{
    int time = 2 * g->count;
    for (int place = g->count - 1; place >= g->input_count && puts_off_weights; place--)
        if (layer_has_backward_halves(&layers[place]))
            trace_weights(layers, place, ++time, p);
    for (int input = 0; input < g->input_count; input++)
        use_buffer(p, p->of_layer[input].dy, time);
}

/* Other micro-batches run at the time of the loss, and in the pause after backward. */
static bool outlives_a_pass(const arena_buffer *b, int loss_time)
{
    const int pause = 2 * loss_time;
    return (b->first <= loss_time && b->last >= loss_time) ||
           (b->first <= pause && b->last >= pause);
}

typedef struct {
    bool (*is_copied)(const arena_buffer *b, int time);
    int time, copies;
    int64_t (*pack)(arena_buffer *buffers, int count); /* as arena_place, but offsets may stay 0 */
} copying;

/* Packs the buffers that are copied, or else the others, from `start` on. */
static int64_t pack_part(placement *p, const copying *c, bool copied, int64_t start,
                         arena_buffer *part)
{
    int count = 0;
    for (const arena_buffer *b = p->buffers; b < p->buffers + p->buffer_count; b++)
        if (c->is_copied(b, c->time) == copied)
            part[count++] = *b;
    const int64_t floats = c->pack(part, count);
    for (arena_buffer *b = p->buffers; b < p->buffers + p->buffer_count; b++)
        if (c->is_copied(b, c->time) == copied)
            b->offset = start + part++->offset;
    return floats;
}

static pleat_status pack_with_copies(placement *p, const copying *c, pleat_error *error)
{
    arena_buffer *part = memory_zeroed(p->buffer_count, sizeof *part);
    p->copy_floats = part ? pack_part(p, c, true, 0, part) : -1;
    const int64_t rest =
        p->copy_floats < 0 ? -1 : pack_part(p, c, false, c->copies * p->copy_floats, part);
    free(part);
    p->floats = c->copies * p->copy_floats + rest;
    return rest >= 0
               ? PLEAT_OK
               : FAIL_MEMORY(error, (size_t)p->buffer_count * sizeof *part, "planning the network");
}

static int64_t only_measure(arena_buffer *buffers, int count)
{
    return arena_peak(buffers, count);
}

pleat_status trace_buffers(const graph *g, const layer *layers, const net_setup *setup,
                           placement *made, pleat_error *error)
{
    enum { OWN_BUFFERS = 7 }; /* y, dy, saved, moments, and the scratch of each pass */
    int64_t most = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        most += OWN_BUFFERS + n->input_count;
    *made = (placement){.of_layer = memory_zeroed(g->count, sizeof *made->of_layer),
                        .buffers = memory_zeroed(most, sizeof *made->buffers),
                        .floats = -1};
    if (made->of_layer && made->buffers) {
        trace_forward(g, layers, made);
        if (setup->training) {
            trace_backward(g, layers, made);
            trace_after_backward(g, layers, setup->stage.puts_off_weights, made);
        }
        if (setup->stage.slots)
            return pack_with_copies(
                made, &(copying){outlives_a_pass, g->count, setup->stage.slots, only_measure},
                error);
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

static bool dies_before(const arena_buffer *b, int time)
{
    return b->last < time;
}

pleat_status place_with_front(const graph *g, const layer *layers, int end, int threads,
                              placement *p, pleat_error *error)
{
    share_buffers(g, layers, end, p);
    return pack_with_copies(p, &(copying){dies_before, end, threads, arena_place}, error);
}

pleat_status place_in_slots(const graph *g, int slots, placement *p, pleat_error *error)
{
    return pack_with_copies(p, &(copying){outlives_a_pass, g->count, slots, arena_place}, error);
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
