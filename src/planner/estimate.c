/* From a simulated step to the figures that callers see. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "planner/simulate.h"

enum { MOST_DRAWN_MICRO_BATCHES = 4096 };

/* Once a pipeline is full, each micro-batch adds the same time. So only this many are followed. */
static int64_t most_followed(rank_split split)
{
    return 32 + 4 * (int64_t)split_stages(split);
}

static pleat_status time_step(const pleat_planner *p, bool links_are_free, simulated_step *step,
                              pleat_error *error)
{
    enum { MEASURED = 16 };
    const int64_t all = p->plan.micro_batches, followed = min64(all, most_followed(p->plan.split));
    TRY(simulate(p, &(simulation_setup){followed, links_are_free, NULL}, step, error));
    if (followed == all)
        return PLEAT_OK;
    simulated_step shorter;
    TRY(simulate(p, &(simulation_setup){followed - MEASURED, links_are_free, NULL}, &shorter,
                 error));
    step->seconds += (step->seconds - shorter.seconds) / MEASURED * (double)(all - followed);
    return PLEAT_OK;
}

/* What a step waits for, but for gradients: all that the busiest stage exchanges within itself, and
 * one micro-batch on its way through the pipeline and back. */
static link_time awaited_messages(const pleat_planner *p)
{
    const rank_split split = p->plan.split;
    link_time awaited = {0};
    for (int stage = 0; stage < split_stages(split); stage++) {
        const range nodes = p->price.stages[stage].nodes;
        link_time own = {0};
        for (const layer_links *l = p->links + nodes.first; l < p->links + nodes.end; l++) {
            for (int phase = FORWARD; phase <= BACKWARD; phase++) {
                link_time_add(&own, l->exchanges[phase]);
                link_time_add(&own, l->halos[phase]);
            }
        }
        awaited = own.bytes > awaited.bytes ? own : awaited;
    }
    awaited.bytes *= (double)p->plan.micro_batches;
    awaited.latency *= (double)p->plan.micro_batches;
    const double each = (double)p->samples * (double)p->options.activation_bytes;
    for (int i = 0; i < p->price.crossing_count; i++) {
        const double *values = p->price.crossings[i].values;
        link_time_add(&awaited, link_time_of(p, ranks_in_all(split),
                                             each * (values[FORWARD] + values[BACKWARD]), 2));
    }
    return awaited;
}

/* The most that any stage sends to others in a step. */
static double most_relayed_bytes(const pleat_planner *p)
{
    double sent[MAX_STAGES] = {0}, most = 0;
    for (int i = 0; i < p->price.crossing_count; i++) {
        const crossing *c = &p->price.crossings[i];
        most = fmax(most, sent[c->from] += c->values[FORWARD]);
        most = fmax(most, sent[c->to] += c->values[BACKWARD]);
    }
    return most * (double)ceil_div(p->plan.batch, p->plan.split.data) *
           (double)p->options.activation_bytes;
}

static double exchange_gbps(const pleat_planner *p, double compute_seconds)
{
    const link_time awaited = awaited_messages(p);
    const double share = p->options.exchange_share,
                 allowed = compute_seconds * share / (1 - share) - awaited.latency;
    if (awaited.bytes == 0)
        return 0;
    return allowed > 0
               ? 8e-9 * fmax(awaited.bytes / allowed, most_relayed_bytes(p) / compute_seconds)
               : INFINITY;
}

pleat_status estimate_step(pleat_planner *p, step_plan plan, detail level, pleat_step_estimate *e,
                           pleat_error *error)
{
    simulated_step real, ideal;
    TRY(price_layers(p, plan, level, error));
    TRY(time_step(p, false, &real, error));
    TRY(time_step(p, true, &ideal, error));
    const double computing = fmin(ideal.seconds, real.seconds),
                 summing = fmin(real.summing, real.seconds - computing);
    *e = (pleat_step_estimate){.seconds = real.seconds,
                               .compute_seconds = computing,
                               .gradient_seconds = summing,
                               .exchange_gbps = exchange_gbps(p, computing),
                               .micro_batches = plan.micro_batches,
                               .stages = split_stages(plan.split)};
    /* Without any exchange, the rest is rounding. */
    e->exchange_seconds = e->exchange_gbps > 0 ? real.seconds - computing - summing : 0;
    snprintf(e->parallel, sizeof e->parallel, "%.47s", split_format(plan.split).chars);
    for (int stage = 0; stage < e->stages; stage++)
        e->memory = fmax(e->memory, p->price.stages[stage].memory_bytes);
    e->fits = p->hardware.memory == 0 || e->memory <= (double)p->hardware.memory;
    for (int i = 0; i < p->cost_count; i++)
        e->bytes_sent += p->links[i].bytes_sent;
    return PLEAT_OK;
}

pleat_status estimate_alone(pleat_planner *p, double *seconds, pleat_error *error)
{
    if (p->alone_seconds == 0) {
        pleat_step_estimate alone;
        TRY(estimate_step(p, step_plan_for(p, (rank_split){1, 1, 1, 1}), DETAILED, &alone, error));
        p->alone_seconds = alone.seconds;
    }
    *seconds = p->alone_seconds;
    return PLEAT_OK;
}

pleat_status estimate_timeline(pleat_planner *p, step_plan plan, pleat_timeline **made,
                               pleat_error *error)
{
    if (plan.micro_batches > MOST_DRAWN_MICRO_BATCHES)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "a time line has room for %d micro-batches, not %" PRId64,
                    MOST_DRAWN_MICRO_BATCHES, plan.micro_batches);
    TRY(price_layers(p, plan, DETAILED, error));
    const int stages = split_stages(plan.split);
    timeline *lines = memory_zeroed(stages, sizeof *lines);
    if (!lines)
        return FAIL_MEMORY(error, (size_t)stages * sizeof *lines, "the time line");
    simulated_step step;
    pleat_timeline_row *rows;
    pleat_status status =
        simulate(p, &(simulation_setup){plan.micro_batches, false, lines}, &step, error);
    if (status == PLEAT_OK)
        status = timeline_publish(lines, stages, made, &rows, error);
    for (int stage = 0; status == PLEAT_OK && stage < stages; stage++) {
        rows[stage].ranks = ranks_of_stage(plan.split);
        rows[stage].rank = stage * rows[stage].ranks;
    }
    free(lines);
    return status;
}
