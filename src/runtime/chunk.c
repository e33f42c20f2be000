#include "runtime/chunk.h"

#include <string.h>

#include "base/memory.h"

/* A sample's *fields* are the graph's inputs, and after them its target. */
static int target_field(const engine *e)
{
    return e->shard.graph.input_count;
}

static int64_t field_floats(const engine *e, int field)
{
    return field < target_field(e) ? shape_values(engine_input(e, field))
                                   : e->setup.loss.target_floats;
}

/* Where the field starts in an uploaded batch. */
static int64_t field_offset(const engine *e, const step_work *work, int field)
{
    const batch_cut cut = engine_cut(e, work->samples.count);
    int64_t floats = 0;
    for (int earlier = 0; earlier < field; earlier++)
        floats += field_floats(e, earlier);
    return floats * own_samples(&cut);
}

typedef struct {
    const engine *e;
    const step_samples *samples;
    int field;
    int64_t first;
    float *to;
} reading;

static void read_sample(const void *shared, int64_t i, int thread)
{
    const reading *r = shared;
    const step_samples *samples = r->samples;
    const int64_t floats = field_floats(r->e, r->field), sample = r->first + i;
    float *to = r->to + i * floats;
    if (r->field == target_field(r->e))
        samples->read_target(samples->user, sample, to);
    else if (samples->inputs)
        floats_copy(to, samples->inputs[r->field] + sample * floats, floats);
    else
        samples->read_input(samples->user, r->field, sample, to);
}

static void read_samples(const reading *r, int64_t count)
{
    const int64_t floats = field_floats(r->e, r->field);
    /* Threads would only fight over the cache lines of labels. */
    if (floats > 0)
        parallel_for(floats < LINE ? 1 : r->e->net.setup.device.cpu.threads, count, read_sample, r);
}

void upload_batch(const engine *e, const step_work *work)
{
    const batch_cut cut = engine_cut(e, work->samples.count);
    const int fields = target_field(e) + (work->loss.take != NULL);
    for (int field = 0; field < fields; field++)
        read_samples(&(reading){e, &work->samples, field, 0,
                                e->batch.on_host + field_offset(e, work, field)},
                     own_samples(&cut));
    device_send(&e->device, e->batch.on_device, e->batch.on_host, field_offset(e, work, fields),
                SEND_EARLY);
}

/* The chunk's values of a field, on the device: where they lie already, or else read into `room`.
 */
static const float *field_of(const chunk *c, int field, float *room)
{
    const engine *e = c->e;
    const step_samples *samples = &c->work->samples;
    const int64_t skipped = c->first * field_floats(e, field);
    if (e->batch.on_device)
        return e->batch.on_device + field_offset(e, c->work, field) + skipped;
    if (samples->inputs && field < target_field(e))
        return samples->inputs[field] + skipped;
    read_samples(&(reading){e, samples, field, c->first, room}, c->frame.n);
    return room;
}

static void fill_input(const chunk *c, int index)
{
    const engine *e = c->e;
    const net_setup *setup = &e->net.setup;
    const tensor_shape shape = engine_input(e, index);
    float *room = c->frame.arena + e->frame.nchw, *to = net_input(&e->net, &c->frame, index);
    const float *given = field_of(c, index, room);
    if (c->work->samples.channels_last & INPUT(index)) {
        if (setup->layout == LAYOUT_NHWC) {
            device_copy(&setup->device, VALUES_FP32, given, to, c->frame.n * shape_values(shape));
            return;
        }
        device_to_nchw(&setup->device, LAYOUT_NHWC, c->frame.n, shape, given, room);
        given = room;
    }
    device_from_nchw(&setup->device, setup->layout, c->frame.n, shape, given, to);
}

/* An output in NCDHW: the net's own array if that is in the same order, or else `room`. */
static const float *output_in_nchw(const chunk *c, int index, float *room)
{
    const engine *e = c->e;
    const net_setup *setup = &e->net.setup;
    const float *output = net_output(&e->net, &c->frame, index);
    if (engine_holds_nchw(e, engine_output(e, index)))
        return output;
    device_to_nchw(&setup->device, setup->layout, c->frame.n, engine_output(e, index), output,
                   room);
    return room;
}

/* The caller's array for the first output, if the last layer can write it there itself. */
static float *planes_for_last_layer(const chunk *c)
{
    const graph *g = &c->e->net.graph;
    const step_work *work = c->work;
    const bool can = graph_output_place(g, 0) == g->count - 1 &&
                     c->e->net.layers[g->count - 1].can_write_planes && !work->loss.take &&
                     work->outputs && work->outputs[0] && !(work->outputs_channels_last & 1);
    return can ? work->outputs[0] + c->first * shape_values(graph_output(g)) : NULL;
}

static void deliver_output(const chunk *c, int index)
{
    const engine *e = c->e;
    const net_setup *setup = &e->net.setup;
    const tensor_shape shape = engine_output(e, index);
    float *to = c->work->outputs[index] + c->first * shape_values(shape),
          *room = c->frame.arena + e->frame.nchw;
    const float *from = net_output(&e->net, &c->frame, index);
    if (!(c->work->outputs_channels_last >> index & 1)) {
        from = output_in_nchw(c, index, device_traits(&e->device)->uses_host_memory ? to : room);
    } else if (setup->layout != LAYOUT_NHWC) {
        device_from_nchw(&setup->device, LAYOUT_NHWC, c->frame.n, shape,
                         output_in_nchw(c, index, room), to);
        return;
    }
    device_download(&e->device, to, from, c->frame.n * shape_values(shape), NULL);
}

/* Samples are read whole, and then cut down to the rows of a strip where they lie. */
static const float *targets_of(const chunk *c)
{
    const engine *e = c->e;
    const tensor_cut *cut = &e->shard.output;
    float *room = c->frame.arena + e->frame.targets;
    const float *whole = field_of(c, target_field(e), room);
    if (!cut->in_strips)
        return whole;
    const range rows = cut_region(cut, e->grid.split, e->grid.parts.rank).axes[STRIP_AXIS];
    const int64_t plane = cut->shape.h * cut->shape.w, kept = range_size(rows) * cut->shape.w;
    for (int64_t i = 0; i < c->frame.n * e->setup.loss.target_floats / plane; i++)
        memmove(room + i * kept, whole + i * plane + rows.first * cut->shape.w,
                (size_t)float_bytes(kept));
    return room;
}

/* An output that must be reordered waits in the net's array for its gradient, which the loss writes
 * to the frame's `nchw`. */
static double take_loss(const chunk *c)
{
    const engine *e = c->e;
    const net_setup *setup = &e->net.setup;
    const int outputs = graph_output_count(&e->net.graph);
    const comm alone = {.fabric = e->grid.strips.fabric, .size = 1};
    loss_call call = {.device = &setup->device,
                      .n = c->frame.n,
                      .whole = c->work->samples.count,
                      .pixels = shape_pixels(engine_output(e, 0)),
                      .targets = targets_of(c),
                      .scratch = c->frame.arena + e->frame.loss_scratch,
                      .peers = e->setup.loss.sums_over_batch ? &e->grid.data : NULL,
                      .strips = e->shard.output.in_strips ? &e->grid.strips : &alone,
                      .queued_sum =
                          e->losses.on_device ? e->losses.on_device + c->micro_batch : NULL};
    float *room = c->frame.arena + e->frame.nchw;
    for (int i = 0; i < outputs; i++) {
        call.gradients[i] = net_output_gradient(&e->net, &c->frame, i);
        call.outputs[i] = output_in_nchw(c, i, call.gradients[i]);
        if (engine_holds_nchw(e, engine_output(e, i)))
            continue;
        call.gradients[i] = room;
        room += call.n * shape_values(engine_output(e, i));
    }
    /* A task's loss may be of the first output alone. */
    for (int i = 1; i < outputs; i++)
        device_fill(&setup->device, call.gradients[i], 0,
                    call.n * shape_values(engine_output(e, i)));
    const double loss = c->work->loss.take(c->work->loss.user, &call);
    for (int i = 0; i < outputs; i++)
        if (!engine_holds_nchw(e, engine_output(e, i)))
            device_from_nchw(&setup->device, setup->layout, call.n, engine_output(e, i),
                             call.gradients[i], net_output_gradient(&e->net, &c->frame, i));
    return e->grid.parts.rank == 0 ? loss : 0;
}

/* Backward adds up the gradients of all parts that hold the same outputs. So the first of them
 * takes the whole loss, and the others none. */
static bool takes_the_loss(const engine *e)
{
    return e->grid.parts.rank %
               (e->shard.output.in_strips ? e->grid.split.filter : e->grid.parts.size) ==
           0;
}

static double take_no_loss(const chunk *c)
{
    const engine *e = c->e;
    for (int i = 0; i < graph_output_count(&e->net.graph); i++)
        device_fill(&e->net.setup.device, net_output_gradient(&e->net, &c->frame, i), 0,
                    batch_size(e->net.setup.layout, c->frame.n, engine_output(e, i)));
    return 0;
}

static void charge(const chunk *c, int row, double start)
{
    if (c->frame.seconds)
        c->frame.seconds[row][0] += clock_seconds() - start;
}

double chunk_forward(const chunk *c)
{
    double start = clock_seconds();
    for (int i = 0; i < target_field(c->e); i++)
        if (net_input(&c->e->net, &c->frame, i))
            fill_input(c, i);
    charge(c, 0, start);
    net_frame frame = c->frame;
    frame.last_planes = engine_is_last_stage(c->e) ? planes_for_last_layer(c) : NULL;
    net_forward(&c->e->net, &frame);
    if (!engine_is_last_stage(c->e))
        return 0;
    start = clock_seconds();
    for (int i = 0; c->work->outputs && i < graph_output_count(&c->e->net.graph); i++)
        if (c->work->outputs[i] && c->frame.n > 0 && !(i == 0 && frame.last_planes))
            deliver_output(c, i);
    charge(c, 0, start);
    if (!c->work->loss.take)
        return 0;
    start = clock_seconds();
    const double loss = takes_the_loss(c->e) ? take_loss(c) : take_no_loss(c);
    charge(c, c->e->net.graph.count, start);
    return loss;
}
