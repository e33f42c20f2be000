/* From the costs of the layers to the time of a step, by following the busiest rank and its link.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "planner/planner.h"

/* The rehearsal of this very split, else the latest of its kind, else the first. */
static const correction *correction_for(const pleat_planner *p, rank_split split)
{
    const correction *found = p->correction_count > 0 ? p->corrections : NULL;
    for (const correction *c = p->corrections; c < p->corrections + p->correction_count; c++) {
        if (memcmp(&c->split, &split, sizeof split) == 0)
            return c;
        if ((c->split.filter > 1) == (split.filter > 1) &&
            (c->split.spatial > 1) == (split.spatial > 1))
            found = c;
    }
    return found;
}

/* A model of two figures is equal layers, whose backward pass takes twice the forward's time. */
static void price_figures(pleat_planner *p, int ranks, int64_t images)
{
    const double parameters = p->info.parameters / p->cost_count,
                 flops = (double)images * p->info.forward_flops / p->cost_count,
                 pass = pass_seconds(&p->machine, flops, parameters);
    node_price each = {.seconds = {pass, 2 * pass}};
    price_parameters(&p->machine, parameters, &each);
    const link_time gradient = gradient_time(p, ranks, ranks, parameters);
    for (int i = 0; i < p->cost_count; i++) {
        p->price.nodes[i] = each;
        p->links[i] = (layer_links){.gradient = gradient, .bytes_sent = gradient.bytes * ranks};
    }
    p->price.memory_bytes = each.parameter_bytes * p->cost_count;
}

static pleat_status price_uncorrected(pleat_planner *p, rank_split split, int64_t images,
                                      detail level, pleat_error *error)
{
    if (p->graph.count > 0) {
        const step_setup setup = {split, images, p->options.local_batchnorm, .level = level};
        TRY(price_step(&p->machine, &p->graph, &setup, &p->price, error));
        time_messages(p, &setup);
        return PLEAT_OK;
    }
    if (split_parts(split) > 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "two figures say nothing of a model's layers, so it has only a data split");
    price_figures(p, split.data, images);
    return PLEAT_OK;
}

pleat_status price_layers(pleat_planner *p, rank_split split, int64_t images, detail level,
                          pleat_error *error)
{
    TRY(price_uncorrected(p, split, images, level, error));
    const correction *c = level == DETAILED ? correction_for(p, split) : NULL;
    for (int i = 0; c && i < p->cost_count; i++)
        for (int phase = 0; phase < PHASES; phase++)
            p->price.nodes[i].seconds[phase] *= c->factors[phase];
    return PLEAT_OK;
}

double phase_seconds(const pleat_planner *p, int phase)
{
    double seconds = 0;
    for (int i = 0; i < p->cost_count; i++)
        seconds += p->price.nodes[i].seconds[phase];
    return seconds;
}

pleat_status planner_correct(pleat_planner *p, rank_split split, const double seconds[PHASES],
                             pleat_error *error)
{
    TRY(price_uncorrected(p, split, ceil_div(p->options.batch, split.data), DETAILED, error));
    int at = 0;
    while (at < p->correction_count && at < COUNT_OF(p->corrections) - 1 &&
           memcmp(&p->corrections[at].split, &split, sizeof split) != 0)
        at++;
    p->correction_count += at == p->correction_count;
    p->corrections[at].split = split;
    p->alone_seconds = 0;
    for (int phase = 0; phase < PHASES; phase++)
        p->corrections[at].factors[phase] =
            phase_seconds(p, phase) > 0 ? seconds[phase] / phase_seconds(p, phase) : 1;
    return PLEAT_OK;
}

/* All in seconds; the last three are seconds of the link. */
typedef struct {
    double exchanging, summing;
    double queued;        /* gradients that are yet to go */
    double credit, burst; /* what a rate limit has saved up, and the most that it may */
} timeline;

static void let_pass(timeline *t, double seconds)
{
    const double sent = fmin(t->queued, seconds);
    t->queued -= sent;
    t->credit = fmin(t->credit + seconds - sent, t->burst);
}

/* The part of a transfer that the credit does not cover. */
static double spend_credit(timeline *t, double wire)
{
    const double covered = fmin(wire, t->credit);
    t->credit -= covered;
    return wire - covered;
}

/* Runs `work` seconds of computing beside the messages, and waits for both. */
static void exchange(timeline *t, link_time m, double work)
{
    const double wire = spend_credit(t, m.wire), taken = fmax(wire + m.latency, work + m.host);
    t->exchanging += taken - work;
    let_pass(t, taken - wire);
}

static void send_gradient(timeline *t, link_time m)
{
    t->queued += spend_credit(t, m.wire);
    t->summing += m.host;
    let_pass(t, m.host);
}

static void follow_step(const pleat_planner *p, bool overlaps, timeline *t)
{
    t->exchanging = t->summing = 0;
    for (int i = 0; i < p->cost_count; i++) {
        exchange(t, p->links[i].exchanges[FORWARD], 0);
        exchange(t, p->links[i].halos[FORWARD], p->price.nodes[i].seconds[FORWARD]);
    }
    link_time held_back = {0};
    double latency = 0;
    for (int i = p->cost_count - 1; i >= 0; i--) {
        const layer_links *c = &p->links[i];
        exchange(t, c->halos[BACKWARD], p->price.nodes[i].seconds[BACKWARD]);
        if (overlaps)
            send_gradient(t, c->gradient);
        else
            link_time_add(&held_back, c->gradient);
        exchange(t, c->exchanges[BACKWARD], 0);
        latency = fmax(latency, c->gradient.latency);
    }
    send_gradient(t, held_back);
    /* Buckets follow each other closely, so only the last one's hops show. */
    t->summing += t->queued + latency + p->last_sum.latency + p->last_sum.wire;
    t->queued = 0;
    let_pass(t, phase_seconds(p, UPDATE));
}

void finish_estimate(const pleat_planner *p, link_time exchanged, pleat_step_estimate *e)
{
    const double share = p->options.exchange_share;
    const double allowed = e->compute_seconds * share / (1 - share) - exchanged.latency;
    e->seconds = e->compute_seconds + e->exchange_seconds + e->gradient_seconds;
    e->exchange_gbps = exchanged.bytes == 0 ? 0
                       : allowed > 0        ? 8e-9 * exchanged.bytes / allowed
                                            : INFINITY;
    e->fits = p->hardware.memory == 0 || e->memory <= (double)p->hardware.memory;
    for (int i = 0; i < p->cost_count; i++)
        e->bytes_sent += p->links[i].bytes_sent;
}

pleat_status estimate_split(pleat_planner *p, rank_split split, detail level,
                            pleat_step_estimate *e, pleat_error *error)
{
    const int64_t images = ceil_div(p->options.batch, split.data);
    TRY(price_layers(p, split, images, level, error));
    timeline t = {.burst = 8e-9 * p->hardware.link_burst / p->hardware.link_gbps};
    for (int step = 0; step < 2; step++)
        follow_step(p, !p->options.no_overlap && !p->price.in_chunks, &t);

    *e = (pleat_step_estimate){.exchange_seconds = t.exchanging,
                               .gradient_seconds = t.summing,
                               .memory = p->price.memory_bytes};
    snprintf(e->parallel, sizeof e->parallel, "%s", split_format(split).chars);
    link_time exchanged = {0};
    for (int phase = 0; phase < PHASES; phase++)
        e->compute_seconds += phase_seconds(p, phase);
    for (const layer_links *c = p->links; c < p->links + p->cost_count; c++) {
        for (int phase = FORWARD; phase <= BACKWARD; phase++) {
            link_time_add(&exchanged, c->exchanges[phase]);
            link_time_add(&exchanged, c->halos[phase]);
        }
    }
    finish_estimate(p, exchanged, e);
    return PLEAT_OK;
}

pleat_status estimate_alone(pleat_planner *p, double *seconds, pleat_error *error)
{
    if (p->alone_seconds == 0) {
        pleat_step_estimate alone;
        TRY(estimate_split(p, (rank_split){1, 1, 1, 1}, DETAILED, &alone, error));
        p->alone_seconds = alone.seconds;
    }
    *seconds = p->alone_seconds;
    return PLEAT_OK;
}
