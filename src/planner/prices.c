/* The costs of a step's layers, as the compiler prices them and as rehearsals correct them. */
#include <string.h>

#include "base/memory.h"
#include "model/ties.h"
#include "planner/planner.h"
#include "runtime/batch_cut.h"
#include "runtime/schedule.h"

step_plan step_plan_for(const pleat_planner *p, rank_split split)
{
    const int64_t batch = p->options.batch, asked = p->options.micro_batches;
    return (step_plan){split, batch,
                       asked ? min64(asked, batch) : usual_micro_batches(&p->graph, split, batch)};
}

/* A model of two figures is equal layers, whose backward pass takes twice the forward's time. */
static void price_figures(pleat_planner *p)
{
    const int ranks = p->plan.split.data;
    const double parameters = p->info.parameters / p->cost_count,
                 flops = (double)p->samples * p->info.forward_flops / p->cost_count,
                 pass = pass_seconds(&p->machine, flops, parameters);
    node_price each = {.seconds = {pass, 2 * pass}};
    price_parameters(&p->machine, parameters, &each);
    const link_time gradient = gradient_time(p, ranks, parameters);
    for (int i = 0; i < p->cost_count; i++) {
        p->price.nodes[i] = each;
        p->links[i] = (layer_links){.gradient = gradient, .bytes_sent = gradient.bytes * ranks};
    }
    p->price.stages[0] = (stage_price){.nodes = {0, p->cost_count},
                                       .memory_bytes = each.parameter_bytes * p->cost_count};
}

/* The stages are those of a run, wherever the prices are those of pleat's own kernels. */
static pleat_status cut_pipeline(pleat_planner *p, detail level, stage_setup *setups,
                                 pleat_error *error)
{
    const step_plan *plan = &p->plan;
    const int stages = split_stages(plan->split);
    const pipeline_work work = {plan->split, plan->batch, plan->micro_batches, p->frozen};
    p->cutter.runs_our_kernels = p->machine.runs_our_kernels && level == DETAILED;
    TRY(cut_stages(&p->cutter, &work, &p->graph, error));
    for (int stage = 0; stage < stages; stage++)
        setups[stage] = (stage_setup){schedule_slots(plan->micro_batches, stage, stages, true),
                                      stage_puts_off_weights(stage), &p->graph};
    return PLEAT_OK;
}

static pleat_status price_graph(pleat_planner *p, detail level, pleat_error *error)
{
    const step_plan *plan = &p->plan;
    const node *tied = first_tied_node(&p->graph);
    if (tied && split_parts(plan->split) > 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "layer '%s' shares a tensor with another, so it takes only data and pipeline",
                    tied->name);
    stage_setup setups[MAX_STAGES];
    if (split_stages(plan->split) > 1)
        TRY(cut_pipeline(p, level, setups, error));
    const step_setup setup = {.split = plan->split,
                              .samples = p->samples,
                              .local_statistics = p->options.local_batchnorm,
                              .level = level,
                              .frozen = p->frozen,
                              .adds_gradients = plan->micro_batches > 1,
                              .joins_gradients = true,
                              .stages = setups};
    TRY(price_step(&p->machine, &p->graph, &setup, &p->price, error));
    /* The samples of the other micro-batches are held too. */
    const int64_t waiting = ceil_div(plan->batch, plan->split.data) - p->samples;
    for (const node *n = p->graph.nodes; n < p->graph.nodes + p->graph.input_count; n++)
        p->price.stages->memory_bytes +=
            (double)waiting * (double)float_bytes(shape_values(n->shape));
    time_messages(p);
    return PLEAT_OK;
}

static pleat_status price_uncorrected(pleat_planner *p, step_plan plan, detail level,
                                      pleat_error *error)
{
    const batch_cut cut = {plan.batch, plan.micro_batches, 0, plan.split.data};
    p->plan = plan;
    p->samples = largest_micro_batch(&cut);
    if (p->graph.count > 0)
        return price_graph(p, level, error);
    if (split_holders(plan.split) > 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "two figures say nothing of a model's layers, so it has only a data split");
    price_figures(p);
    return PLEAT_OK;
}

static bool are_same(rank_split a, rank_split b)
{
    return a.data == b.data && a.filter == b.filter && a.spatial == b.spatial &&
           split_stages(a) == split_stages(b);
}

/* The rehearsal of this very split, else the latest of its kind, else the first. */
static const correction *correction_for(const pleat_planner *p, rank_split split)
{
    const correction *found = p->correction_count > 0 ? p->corrections : NULL;
    for (const correction *c = p->corrections; c < p->corrections + p->correction_count; c++) {
        if (are_same(c->split, split))
            return c;
        if ((c->split.filter > 1) == (split.filter > 1) &&
            (c->split.spatial > 1) == (split.spatial > 1) &&
            (split_stages(c->split) > 1) == (split_stages(split) > 1))
            found = c;
    }
    return found;
}

pleat_status price_layers(pleat_planner *p, step_plan plan, detail level, pleat_error *error)
{
    TRY(price_uncorrected(p, plan, level, error));
    const correction *c = level == DETAILED ? correction_for(p, plan.split) : NULL;
    for (int i = 0; c && i < p->cost_count; i++)
        for (int phase = 0; phase < PHASES; phase++)
            p->price.nodes[i].seconds[phase] *= c->factors[i][phase];
    return PLEAT_OK;
}

double phase_seconds(const pleat_planner *p, range nodes, int phase)
{
    double seconds = 0;
    for (int64_t i = nodes.first; i < nodes.end; i++)
        seconds += p->price.nodes[i].seconds[phase];
    return seconds;
}

/* Once all are taken, the last makes way. */
static correction *find_room(pleat_planner *p, rank_split split)
{
    int at = 0;
    while (at < p->correction_count && at < COUNT_OF(p->corrections) - 1 &&
           !are_same(p->corrections[at].split, split))
        at++;
    correction *c = &p->corrections[at];
    if (!c->factors && !(c->factors = memory_zeroed(p->cost_count, sizeof *c->factors)))
        return NULL;
    p->correction_count += at == p->correction_count;
    c->split = split;
    return c;
}

pleat_status planner_correct(pleat_planner *p, rank_split split, const double (*seconds)[PHASES],
                             pleat_error *error)
{
    TRY(price_uncorrected(p, step_plan_for(p, split), DETAILED, error));
    const correction *c = find_room(p, split);
    if (!c)
        return FAIL_MEMORY(error, (size_t)p->cost_count * sizeof *c->factors, "planning");
    p->alone_seconds = 0;
    for (int stage = 0; stage < split_stages(split); stage++) {
        const range nodes = p->price.stages[stage].nodes;
        for (int phase = 0; phase < PHASES; phase++) {
            const double estimated = phase_seconds(p, nodes, phase);
            for (int64_t i = nodes.first; i < nodes.end; i++)
                c->factors[i][phase] = estimated > 0 ? seconds[stage][phase] / estimated : 1;
        }
    }
    return PLEAT_OK;
}
