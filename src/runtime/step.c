#include "runtime/step.h"

#include <math.h>

#include "base/memory.h"
#include "comm/timeline.h"
#include "conv/sums.h"
#include "runtime/chunk.h"
#include "runtime/statistics.h"

typedef struct {
    engine *e;
    const step_work *work;
    batch_cut cut;
    schedule list;
    double loss;        /* the sum over this rank's samples so far */
    bool has_gradient;  /* to which the next backward pass adds */
    bool is_exchanging; /* the buckets are open */
    /* Weight gradients that are put off: of these micro-batches, less some layers of the first. */
    range put_off;
    int layers_taken;
} step;

static void turn_to(const step *s, pleat_activity activity)
{
    recorder_switch(s->e->grid.stages.fabric->recorder, activity);
}

static bool is_followed_by(const step *s, const schedule_item *item, schedule_action action)
{
    return item + 1 < s->list.items + s->list.count && item[1].action == action;
}

/* One micro-batch on its way forward, or backward, or both. */
typedef struct {
    const step *s;
    int64_t index;
    micro_batch samples;
    int64_t chunks, runs;
    bool goes_forward, goes_backward;
    bool overlaps; /* gradients join the buckets as backward leaves them */
} pass;

/* A rank with no samples has one empty chunk, for its place in the sums of batch norm. */
static pass pass_of(const step *s, int64_t index)
{
    const engine *e = s->e;
    pass p = {.s = s, .index = index, .samples = micro_batch_of(&s->cut, index)};
    p.chunks = max64(ceil_div(p.samples.count, e->chunk), 1);
    p.runs = cut_runs(p.chunks, e->device.cpu.workers, e->run_starts);
    return p;
}

static int slot_of(const engine *e, int64_t index)
{
    return (int)(index % max64(e->net.setup.stage.slots, 1));
}

static chunk chunk_of(const pass *p, int64_t index, int thread)
{
    const engine *e = p->s->e;
    const profile *times = &e->profile;
    const range samples = block_range(index, e->chunk, p->samples.count);
    return (chunk){e,
                   p->s->work,
                   p->index,
                   p->samples.own_first + samples.first,
                   {.arena = e->memory + thread * e->frame.floats,
                    .params = e->weights,
                    .n = range_size(samples),
                    .first_image = p->samples.first + samples.first,
                    .noise = p->s->work->noise,
                    .copy = slot_of(e, p->index),
                    .seconds = times->is_timed ? times->seconds + thread * times->pitch : NULL}};
}

static void take_run(const void *shared, int64_t run, int thread)
{
    const pass *p = shared;
    engine *e = p->s->e;
    const bool is_alone = p->runs == 1;
    bool adds = is_alone && p->s->has_gradient;
    double loss = 0;
    for (int64_t index = e->run_starts[run]; index < e->run_starts[run + 1]; index++) {
        chunk c = chunk_of(p, index, thread);
        if (p->goes_forward)
            loss += chunk_forward(&c);
        if (!p->goes_backward)
            continue;
        c.frame.grads =
            is_alone ? e->gradient : e->run_gradients + run * e->shard.graph.arena_floats;
        c.frame.spare = adds ? c.frame.arena + e->frame.spare : NULL;
        c.frame.on_settled = p->overlaps ? staging_settle : NULL;
        c.frame.user = &e->staging;
        net_backward(&e->net, &c.frame);
        adds = true;
    }
    e->run_losses[run] = loss;
}

static void run_pass(step *s, const pass *p)
{
    parallel_for(s->e->frames, p->runs, take_run, p);
    for (int64_t run = 0; run < p->runs; run++)
        s->loss += s->e->run_losses[run];
}

/* Takes the next layer of the oldest micro-batch. Each gradient is thus summed in the same order,
 * however early or late this is called. */
static void take_put_off_layer(step *s, bool overlaps)
{
    engine *e = s->e;
    const graph *g = &e->net.graph;
    const pass p = pass_of(s, s->put_off.first);
    net_frame frame = chunk_of(&p, 0, 0).frame;
    frame.grads = e->gradient;
    frame.spare = p.index > 0 ? frame.arena + e->frame.spare : NULL;
    frame.on_settled = overlaps ? staging_settle : NULL;
    frame.user = &e->staging;
    turn_to(s, PLEAT_ACTIVITY_WEIGHTS);
    net_backward_weights(&e->net, &frame, g->count - ++s->layers_taken);
    if (s->layers_taken >= g->count - g->input_count) {
        s->put_off.first++;
        s->layers_taken = 0;
    }
}

/* Waits for the messages of a pass, and fills the time with what has been put off. */
static void wait_for_stages(step *s, transfer *(*delay)(const relay *r, int slot), int64_t index)
{
    const engine *e = s->e;
    const int slot = slot_of(e, index);
    while (delay(&e->relay, slot)) {
        comm_poll(e->grid.stages.fabric);
        transfer *awaited = delay(&e->relay, slot);
        if (awaited && range_size(s->put_off) > 0)
            take_put_off_layer(s, false);
        else if (awaited)
            comm_wait(awaited);
    }
}

static void expect_inputs(const step *s, int64_t index)
{
    if (index < s->cut.micro_batches)
        relay_expect_inputs(&s->e->relay, index, micro_batch_of(&s->cut, index).count);
}

static bool goes_backward(const step *s)
{
    return s->list.items[s->list.count - 1].action != DO_FORWARD;
}

/* A frame holds the activations of one chunk. So where there are several, each goes forward only
 * just before it goes backward. */
static void do_forward(step *s, const schedule_item *item)
{
    engine *e = s->e;
    wait_for_stages(s, relay_delays_forward, item->micro_batch);
    pass p = pass_of(s, item->micro_batch);
    const net_frame frame = chunk_of(&p, 0, 0).frame;
    turn_to(s, PLEAT_ACTIVITY_FORWARD);
    relay_take_inputs(&e->relay, &frame);
    expect_inputs(s, p.index + 1);
    p.goes_forward = true;
    if (p.chunks == 1 || !is_followed_by(s, item, DO_BACKWARD))
        run_pass(s, &p);
    relay_send_outputs(&e->relay, &frame, p.index);
    if (goes_backward(s))
        relay_expect_gradients(&e->relay, &frame, p.index);
    if (e->losses.on_device && s->work->loss.take && p.index == s->cut.micro_batches - 1)
        device_fetch(&e->device, e->losses.on_host, e->losses.on_device, s->cut.micro_batches,
                     &e->losses_arrival);
}

static void open_buckets(step *s)
{
    if (!s->is_exchanging)
        staging_begin(&s->e->staging, s->e->gradient);
    s->is_exchanging = true;
}

/* Whether gradients join the buckets as the item leaves them. */
static bool can_overlap(const step *s, const schedule_item *item)
{
    return s->e->buckets.count > 0 && !s->e->setup.no_overlap &&
           is_followed_by(s, item, DO_EXCHANGE);
}

static void do_backward(step *s, const schedule_item *item)
{
    engine *e = s->e;
    const int64_t floats = e->shard.graph.arena_floats;
    wait_for_stages(s, relay_delays_backward, item->micro_batch);
    pass p = pass_of(s, item->micro_batch);
    turn_to(s, PLEAT_ACTIVITY_BACKWARD);
    p.goes_forward = p.chunks > 1;
    p.goes_backward = true;
    p.overlaps = p.chunks == 1 && can_overlap(s, item);
    if (p.samples.count == 0 && !s->has_gradient)
        device_fill(&e->device, e->gradient, 0, floats);
    if (p.overlaps)
        open_buckets(s);
    run_pass(s, &p);
    if (p.runs > 1)
        sum_arrays(&e->device.cpu, e->run_gradients, p.runs, floats, e->gradient, floats,
                   s->has_gradient);
    s->has_gradient = true;
    const net_frame frame = chunk_of(&p, 0, 0).frame;
    relay_send_gradients(&e->relay, &frame, p.index);
    s->put_off.end += e->net.setup.stage.puts_off_weights;
}

static void do_backward_weights(step *s, const schedule_item *item)
{
    const bool overlaps = can_overlap(s, item);
    if (overlaps)
        open_buckets(s);
    while (s->put_off.first <= item->micro_batch)
        take_put_off_layer(s, overlaps);
}

static void do_exchange(step *s)
{
    engine *e = s->e;
    if (engine_ranks(e) == 1)
        return;
    const double start = clock_seconds();
    open_buckets(s);
    staging_finish(&e->staging);
    s->is_exchanging = false;
    if (e->setup.local_statistics) {
        relay_finish(&e->relay); /* the slots serve as scratch */
        statistics_average(&e->net, &e->grid.data,
                           (double)own_samples(&s->cut) / (double)s->cut.samples, e->weights,
                           e->memory, e->host_statistics);
    }
    profile_charge(&e->profile, 0, 1, start);
}

static void do_update(const step *s)
{
    const engine *e = s->e;
    const double start = clock_seconds();
    if (s->work->update.apply)
        s->work->update.apply(s->work->update.user);
    if (e->profile.is_timed)
        device_finish(&e->device, NULL);
    profile_charge(&e->profile, e->profile.rows - 1, 1, start);
}

static void do_item(step *s, const schedule_item *item)
{
    switch (item->action) {
    case DO_FORWARD:
        do_forward(s, item);
        break;
    case DO_BACKWARD:
        do_backward(s, item);
        break;
    case DO_BACKWARD_WEIGHTS:
        do_backward_weights(s, item);
        break;
    case DO_EXCHANGE:
        turn_to(s, PLEAT_ACTIVITY_OTHER);
        do_exchange(s);
        break;
    case DO_UPDATE:
        do_update(s);
        break;
    }
}

static double wait_for_queued_loss(const step *s)
{
    const engine *e = s->e;
    if (!e->losses.on_device || !s->work->loss.take)
        return 0;
    if (device_wait(&e->device, &e->losses_arrival, NULL) != PLEAT_OK)
        return NAN;
    double sum = 0;
    for (int64_t m = 0; m < s->cut.micro_batches; m++)
        sum += e->losses.on_host[m];
    return sum;
}

/* The last stage gives its outputs to the others. */
static void share_outputs(const step *s)
{
    const engine *e = s->e;
    float *const *outputs = s->work->outputs;
    for (int i = 0; outputs && i < graph_output_count(&e->shard.graph); i++)
        if (outputs[i])
            comm_broadcast(&e->grid.stages, outputs[i],
                           float_bytes(own_samples(&s->cut) * shape_values(engine_output(e, i))),
                           e->grid.stages.size - 1);
}

double engine_step(engine *e, schedule_writer *write, const step_work *work)
{
    step s = {e, work, engine_cut(e, work->samples.count),
              .list = {e->items, 0, e->grid.stages.rank, e->grid.stages.size}};
    write(s.cut.micro_batches, &s.list);
    if (e->batch.on_device) {
        const double start = clock_seconds();
        upload_batch(e, work);
        profile_charge(&e->profile, 0, 0, start);
    }
    const bool has_transfers = e->grid.holders.size > 1 || e->buckets.count > 0;
    if (has_transfers)
        comm_poll_while_computing(e->grid.parts.fabric);
    expect_inputs(&s, 0);
    for (int64_t i = 0; i < s.list.count; i++)
        do_item(&s, &s.list.items[i]);
    relay_finish(&e->relay);
    share_outputs(&s);
    if (has_transfers)
        comm_poll_while_computing(NULL);
    return (s.loss + wait_for_queued_loss(&s)) / (double)work->samples.count;
}

pleat_status engine_finish(const engine *e, pleat_error *error)
{
    return device_traits(&e->device)->queues_work
               ? comm_agree(&e->grid.data, device_finish(&e->device, error), error)
               : PLEAT_OK;
}
