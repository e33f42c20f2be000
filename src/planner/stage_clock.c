#include "planner/stage_clock.h"

#include <math.h>

static void note(const stage_clock *c, pleat_activity activity, double from, double to)
{
    if (c->line)
        timeline_add(c->line, activity, from, to, 1);
}

void clock_spend(stage_clock *c, pleat_activity activity, double seconds)
{
    note(c, activity, c->now, c->now + seconds);
    c->now += fmax(seconds, 0);
}

double queue_on_link(const pleat_planner *p, double *link_free, double ready, double seconds)
{
    const double saved_up = 8e-9 * p->hardware.link_burst / p->hardware.link_gbps;
    *link_free = fmax(*link_free, ready - saved_up) + seconds;
    return fmax(*link_free, ready);
}

static range nodes_of(const stage_clock *c)
{
    return c->p->price.stages[c->stage].nodes;
}

/* Computes for `work` seconds beside the messages, and waits for both. They go ahead of any
 * gradients that are queued. */
static void work_beside(stage_clock *c, const link_time *m, double size, pleat_activity activity,
                        double work)
{
    const double start = c->now;
    clock_spend(c, activity, size * work);
    if (c->links_are_free || (m->bytes == 0 && m->latency == 0))
        return;
    const double wire = size * m->wire;
    const double through =
        fmin(queue_on_link(c->p, &c->link_free, start, wire), start + wire) + m->latency;
    note(c, PLEAT_ACTIVITY_IN_FLIGHT, start, through);
    clock_spend(c, PLEAT_ACTIVITY_SENDING, size * m->host);
    clock_spend(c, PLEAT_ACTIVITY_WAITING, through - c->now);
}

static void send_gradient(stage_clock *c, int64_t number)
{
    const link_time *m = &c->p->links[number].gradient;
    if (c->links_are_free || m->bytes == 0)
        return;
    const double start = fmax(c->link_free, c->now);
    note(c, PLEAT_ACTIVITY_IN_FLIGHT, start, queue_on_link(c->p, &c->link_free, c->now, m->wire));
    clock_spend(c, PLEAT_ACTIVITY_SENDING, m->host);
    c->summing += m->host;
}

void pass_forward(stage_clock *c, double size)
{
    const pleat_planner *p = c->p;
    const range nodes = nodes_of(c);
    for (int64_t i = nodes.first; i < nodes.end; i++) {
        work_beside(c, &p->links[i].exchanges[FORWARD], size, PLEAT_ACTIVITY_FORWARD, 0);
        work_beside(c, &p->links[i].halos[FORWARD], size, PLEAT_ACTIVITY_FORWARD,
                    p->price.nodes[i].seconds[FORWARD]);
    }
}

void pass_backward(stage_clock *c, double size, bool sums)
{
    const pleat_planner *p = c->p;
    const range nodes = nodes_of(c);
    for (int64_t i = nodes.end - 1; i >= nodes.first; i--) {
        const node_price *price = &p->price.nodes[i];
        work_beside(c, &p->links[i].halos[BACKWARD], size, PLEAT_ACTIVITY_BACKWARD,
                    price->seconds[BACKWARD] * (1 - price->put_off_share));
        if (sums)
            send_gradient(c, i);
        work_beside(c, &p->links[i].exchanges[BACKWARD], size, PLEAT_ACTIVITY_BACKWARD, 0);
    }
}

void take_put_off(stage_clock *c, int64_t number, double size, bool sums)
{
    const node_price *price = &c->p->price.nodes[number];
    clock_spend(c, PLEAT_ACTIVITY_WEIGHTS, size * price->seconds[BACKWARD] * price->put_off_share);
    if (sums)
        send_gradient(c, number);
}

void finish_sums(stage_clock *c, bool are_sent)
{
    if (c->links_are_free)
        return;
    const range nodes = nodes_of(c);
    /* Buckets follow each other closely, so only the last one's hops show. */
    double latency = 0;
    for (int64_t i = nodes.end - 1; i >= nodes.first; i--) {
        if (!are_sent)
            send_gradient(c, i);
        latency = fmax(latency, c->p->links[i].gradient.latency);
    }
    const link_time *last = &c->p->last_sums[c->stage];
    const double queued = latency > 0 ? fmax(c->link_free - c->now, 0) : 0,
                 wait = queued + latency + last->latency + last->wire;
    note(c, PLEAT_ACTIVITY_IN_FLIGHT, c->now + queued, c->now + wait);
    clock_spend(c, PLEAT_ACTIVITY_WAITING, wait);
    c->summing += wait;
}
