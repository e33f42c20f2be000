/* The stage whose clock is furthest behind always moves next. So a message that has not been sent
 * when a stage looks for it cannot have arrived, and links are taken in the order of time. */
#include "planner/simulate.h"

#include <math.h>

#include "base/memory.h"
#include "planner/stage_clock.h"
#include "runtime/batch_cut.h"
#include "runtime/schedule.h"

#define NOT_YET INFINITY

typedef struct {
    stage_clock clock;
    schedule list;
    int64_t next;      /* in the list */
    bool has_results;  /* the pass at `next` has run, and is yet to send */
    bool is_blocked;   /* until another message sets out */
    int64_t expected;  /* it can receive the inputs of this many micro-batches */
    int64_t forwarded; /* and has offered the outputs of this many */
    range put_off;     /* micro-batches, less `layers_taken` of the first */
    int64_t layers_taken;
    bool has_sent_gradients;
} stage_run;

typedef struct {
    const pleat_planner *p;
    const simulation_setup *setup;
    int stage_count;
    stage_run *stages;
    const crossing *crossings, *crossings_end;
    double (*arrivals)[2]; /* [crossing][micro-batch][phase] */
    double medium_free;    /* of the limit that all links share, if they do */
} simulation;

/* Ranks that add up sums over the batch keep in step, so the one with the most samples counts. */
static double size_of(const simulation *s, int64_t index)
{
    const step_plan *plan = &s->p->plan;
    const batch_cut cut = {plan->batch, plan->micro_batches, 0, plan->split.data};
    const bool in_step = (s->p->learns_norms && !s->p->options.local_batchnorm) ||
                         s->p->loss == PLEAT_LOSS_BATCH_DICE;
    const int64_t of_all = range_size(share_range(index, plan->micro_batches, plan->batch));
    const double samples =
        s->setup->micro_batches < plan->micro_batches
            ? fmax((double)own_samples(&cut) / (double)plan->micro_batches, in_step)
            : (double)(in_step ? ceil_div(of_all, cut.ranks) : micro_batch_of(&cut, index).count);
    return samples / (double)s->p->samples;
}

static double *arrival_of(const simulation *s, const crossing *c, int64_t index, int phase)
{
    return &s->arrivals[(c - s->crossings) * s->setup->micro_batches + index][phase];
}

static int sender_of(const crossing *c, int phase)
{
    return phase == FORWARD ? c->from : c->to;
}

static int receiver_of(const crossing *c, int phase)
{
    return phase == FORWARD ? c->to : c->from;
}

static link_time message_of(const simulation *s, const crossing *c, int64_t index, int phase)
{
    const pleat_planner *p = s->p;
    const double bytes = size_of(s, index) * (double)p->samples * c->values[phase] *
                         (double)p->options.activation_bytes;
    return s->setup->links_are_free || bytes == 0
               ? (link_time){0}
               : link_time_of(p, ranks_in_all(p->plan.split), bytes, 1);
}

/* Alone, it goes at the one-way rate. All stages together get no more than a link's rate each. */
static void set_out(simulation *s, const crossing *c, int64_t index, int phase, double now)
{
    const pleat_planner *p = s->p;
    stage_clock *sender = &s->stages[sender_of(c, phase)].clock;
    const link_time m = message_of(s, c, index, phase);
    double through = now;
    if (m.bytes > 0) {
        const double start = fmax(sender->link_free, now),
                     alone = is_within_node(p, ranks_in_all(p->plan.split))
                                 ? m.wire
                                 : m.wire * p->hardware.link_gbps / p->hardware.one_way_gbps;
        through = fmax(queue_on_link(p, &sender->link_free, now, alone),
                       queue_on_link(p, &s->medium_free, now, m.wire / s->stage_count));
        sender->link_free = through > now ? through : sender->link_free;
        if (sender->line)
            timeline_add(sender->line, PLEAT_ACTIVITY_IN_FLIGHT, start, through, 1);
    }
    *arrival_of(s, c, index, phase) = through + m.latency;
    s->stages[c->from].is_blocked = s->stages[c->to].is_blocked = false;
}

/* A pass needs its own messages, and no longer those that lie in the memory that it writes. */
static double ready_time(const simulation *s, int stage, int64_t index, int phase)
{
    const int slots = schedule_slots(s->setup->micro_batches, stage, s->stage_count, true);
    const int64_t leaving = phase == FORWARD ? index - slots : index;
    double time = 0;
    for (const crossing *c = s->crossings; c < s->crossings_end; c++) {
        if (receiver_of(c, phase) == stage && (phase == FORWARD || c->values[phase] > 0))
            time = fmax(time, *arrival_of(s, c, index, phase));
        if (leaving >= 0 && c->from == stage)
            time = fmax(time, *arrival_of(s, c, leaving, FORWARD));
        if (leaving >= 0 && c->to == stage && phase == FORWARD)
            time = fmax(time, *arrival_of(s, c, leaving, BACKWARD));
    }
    return time;
}

/* The host's work on a message is shared by its two ends. */
static double host_seconds(const simulation *s, int stage, int64_t index, int phase,
                           int (*end_of)(const crossing *, int))
{
    double seconds = 0;
    for (const crossing *c = s->crossings; c < s->crossings_end; c++) {
        seconds += end_of(c, phase) == stage ? message_of(s, c, index, phase).host / 2 : 0;
    }
    return seconds;
}

static void take_put_off_layer(const simulation *s, stage_run *r, bool sums)
{
    const range nodes = s->p->price.stages[r->clock.stage].nodes;
    take_put_off(&r->clock, nodes.end - ++r->layers_taken, size_of(s, r->put_off.first), sums);
    if (r->layers_taken == range_size(nodes)) {
        r->put_off.first++;
        r->layers_taken = 0;
    }
}

/* Whether the item is the last before the exchange, and sends gradients as it goes. */
static bool overlaps(const simulation *s, const stage_run *r)
{
    return r->list.items[r->next + 1].action == DO_EXCHANGE && !s->p->options.no_overlap &&
           !s->p->price.in_chunks;
}

/* A stage has one inbox, which is free again once a forward pass has begun. */
static void expect_next_inputs(simulation *s, stage_run *r)
{
    const int64_t index = r->expected++;
    for (const crossing *c = s->crossings; c < s->crossings_end; c++) {
        if (c->to == r->clock.stage && s->stages[c->from].forwarded > index)
            set_out(s, c, index, FORWARD, r->clock.now);
    }
}

static void run_pass(simulation *s, stage_run *r, int64_t index, int phase)
{
    stage_clock *clock = &r->clock;
    const double ready = ready_time(s, clock->stage, index, phase), size = size_of(s, index);
    if (ready > clock->now && range_size(r->put_off) > 0) {
        take_put_off_layer(s, r, false);
        return;
    }
    const double host = host_seconds(s, clock->stage, index, phase, receiver_of);
    r->is_blocked = ready == NOT_YET;
    if (r->is_blocked)
        return;
    if (ready > clock->now + host) {
        clock_spend(clock, PLEAT_ACTIVITY_WAITING, ready - host - clock->now);
        clock->now = fmax(clock->now, ready - host);
    }
    clock_spend(clock, PLEAT_ACTIVITY_SENDING, host);
    if (phase == FORWARD) {
        clock_spend(clock, PLEAT_ACTIVITY_SENDING,
                    size * s->p->price.stages[clock->stage].intake_seconds);
        expect_next_inputs(s, r);
        pass_forward(clock, size);
    } else {
        r->has_sent_gradients = overlaps(s, r);
        pass_backward(clock, size, r->has_sent_gradients);
        r->put_off.end += stage_puts_off_weights(clock->stage);
    }
    r->has_results = true;
}

static void send_results(simulation *s, stage_run *r, int64_t index, int phase)
{
    const int stage = r->clock.stage;
    r->forwarded += phase == FORWARD;
    for (const crossing *c = s->crossings; c < s->crossings_end; c++) {
        if (sender_of(c, phase) == stage &&
            (phase == BACKWARD || s->stages[c->to].expected > index))
            set_out(s, c, index, phase, r->clock.now);
    }
    clock_spend(&r->clock, PLEAT_ACTIVITY_SENDING, host_seconds(s, stage, index, phase, sender_of));
    r->has_results = false;
}

static void advance(simulation *s, stage_run *r)
{
    const schedule_item item = r->list.items[r->next];
    const int phase = item.action == DO_FORWARD ? FORWARD : BACKWARD;
    switch (item.action) {
    case DO_FORWARD:
    case DO_BACKWARD:
        if (!r->has_results) {
            run_pass(s, r, item.micro_batch, phase);
            return;
        }
        send_results(s, r, item.micro_batch, phase);
        break;
    case DO_BACKWARD_WEIGHTS:
        r->has_sent_gradients = overlaps(s, r);
        while (r->put_off.first <= item.micro_batch)
            take_put_off_layer(s, r, r->has_sent_gradients);
        break;
    case DO_EXCHANGE:
        finish_sums(&r->clock, r->has_sent_gradients);
        break;
    case DO_UPDATE:
        clock_spend(&r->clock, PLEAT_ACTIVITY_OTHER,
                    phase_seconds(s->p, s->p->price.stages[r->clock.stage].nodes, UPDATE));
        break;
    }
    r->next++;
}

static stage_run *furthest_behind(const simulation *s)
{
    stage_run *found = NULL;
    for (stage_run *r = s->stages; r < s->stages + s->stage_count; r++)
        if (r->next < r->list.count && !r->is_blocked &&
            (!found || r->clock.now < found->clock.now))
            found = r;
    return found;
}

/* The links are left as the next step finds them. */
static simulated_step follow_step(simulation *s, timeline *lines)
{
    for (int64_t i = 0; i < s->p->price.crossing_count * s->setup->micro_batches; i++)
        s->arrivals[i][FORWARD] = s->arrivals[i][BACKWARD] = NOT_YET;
    for (int i = 0; i < s->stage_count; i++) {
        stage_run *r = &s->stages[i];
        *r = (stage_run){.clock = {s->p, i, s->setup->links_are_free, lines ? &lines[i] : NULL,
                                   .link_free = r->clock.link_free},
                         .list = r->list,
                         .expected = 1};
    }
    for (stage_run *r; (r = furthest_behind(s));)
        advance(s, r);
    simulated_step step = {0};
    for (const stage_run *r = s->stages; r < s->stages + s->stage_count; r++)
        if (r->clock.now > step.seconds)
            step = (simulated_step){r->clock.now, r->clock.summing};
    for (stage_run *r = s->stages; r < s->stages + s->stage_count; r++) {
        clock_spend(&r->clock, PLEAT_ACTIVITY_WAITING, step.seconds - r->clock.now);
        r->clock.link_free -= step.seconds;
    }
    s->medium_free -= step.seconds;
    return step;
}

pleat_status simulate(const pleat_planner *p, const simulation_setup *setup, simulated_step *step,
                      pleat_error *error)
{
    const int stages = split_stages(p->plan.split);
    const int64_t longest = longest_schedule(setup->micro_batches);
    simulation s = {p,
                    setup,
                    stages,
                    .stages = memory_zeroed(stages, sizeof *s.stages),
                    .crossings = p->price.crossings,
                    .crossings_end = p->price.crossings + p->price.crossing_count,
                    .arrivals = memory_zeroed(p->price.crossing_count * setup->micro_batches,
                                              sizeof *s.arrivals)};
    schedule_item *items = memory_zeroed(stages * longest, sizeof *items);
    const bool has_room = s.stages && s.arrivals && items;
    for (int i = 0; has_room && i < stages; i++) {
        s.stages[i].list = (schedule){items + i * longest, 0, i, stages};
        schedule_training(setup->micro_batches, &s.stages[i].list);
    }
    if (has_room && p->hardware.link_burst > 0 && !setup->links_are_free)
        follow_step(&s, NULL);
    if (has_room)
        *step = follow_step(&s, setup->lines);
    free(s.stages);
    free(s.arrivals);
    free(items);
    return has_room ? PLEAT_OK
                    : FAIL_MEMORY(error, (size_t)(stages * longest) * sizeof *items, "planning");
}
