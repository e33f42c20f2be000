/* What a user could change about a run, and what each change would gain. Hardware is not among it.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "planner/planner.h"

#define LEAST_SPEEDUP 1.03

enum { MOST_ADVICE = 8 };

typedef struct {
    pleat_planner *p;
    candidate_step present;
    pleat_advice items[MOST_ADVICE]; /* the best first */
    int count;
} adviser;

static double speedup_of(const adviser *a, const candidate_step *c)
{
    return a->present.estimate.seconds / (double)a->present.plan.batch * (double)c->plan.batch /
           c->estimate.seconds;
}

static bool pays(const adviser *a, const candidate_step *c)
{
    return c->estimate.fits && (!a->present.estimate.fits || speedup_of(a, c) >= LEAST_SPEEDUP);
}

/* A change that the model cannot take does not fit. */
static pleat_status try_plan(const adviser *a, step_plan plan, candidate_step *c,
                             pleat_error *error)
{
    *c = (candidate_step){.plan = plan};
    const pleat_status status = estimate_step(a->p, plan, DETAILED, &c->estimate, error);
    return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
}

static void add(adviser *a, const candidate_step *c, const char *flags, const char *effect)
{
    pleat_advice item = {.speedup = speedup_of(a, c), .memory = c->estimate.memory};
    snprintf(item.flags, sizeof item.flags, "%s", flags);
    snprintf(item.effect, sizeof item.effect, "%s", effect);
    int at = a->count++;
    for (; at > 0 && a->items[at - 1].speedup < item.speedup; at--)
        a->items[at] = a->items[at - 1];
    a->items[at] = item;
}

static bool has_same_split(const step_plan *a, const step_plan *b)
{
    return strcmp(split_format(a->split).chars, split_format(b->split).chars) == 0;
}

/* Names all in which the plan differs from the present one. */
static void add_plan(adviser *a, const candidate_step *c)
{
    const step_plan *old = &a->present.plan, *plan = &c->plan;
    text_buffer flags = {0};
    if (ranks_in_all(plan->split) != ranks_in_all(old->split))
        text_append(&flags, " --ranks %" PRId64, ranks_in_all(plan->split));
    if (!has_same_split(plan, old))
        text_append(&flags, " --parallel %s", c->estimate.parallel);
    if (plan->batch != old->batch)
        text_append(&flags, " --batch %" PRId64, plan->batch);
    if (plan->micro_batches != old->micro_batches)
        text_append(&flags, " --micro-batches %" PRId64, plan->micro_batches);
    char effect[sizeof a->items->effect] = "";
    if (plan->batch != old->batch)
        snprintf(effect, sizeof effect, "an epoch has half as many updates");
    else if (plan->micro_batches != old->micro_batches && a->p->learns_norms)
        snprintf(effect, sizeof effect, "batch norm measures %" PRId64 " samples at a time",
                 ceil_div(plan->batch, plan->micro_batches));
    if (flags.chars && !flags.failed)
        add(a, c, flags.chars + 1, effect);
    free(flags.chars);
}

/* The fastest on a ladder of doublings, but no more than it takes to come within 1% of that. */
static pleat_status try_micro_batches(const adviser *a, rank_split split, candidate_step *best,
                                      pleat_error *error)
{
    /* Batch norm learns poor statistics from fewer. */
    enum { LEAST_NORMED_SAMPLES = 4 };
    const int64_t batch = a->present.plan.batch,
                  most = batch / max64(split.data, a->p->learns_norms ? LEAST_NORMED_SAMPLES : 1);
    *best = (candidate_step){0};
    for (int64_t count = 1; count <= max64(most, 1); count *= 2) {
        candidate_step c;
        TRY(try_plan(a, (step_plan){split, batch, count}, &c, error));
        if (best->estimate.fits && c.estimate.seconds > 0.99 * best->estimate.seconds)
            break;
        if (c.estimate.fits)
            *best = c;
    }
    return PLEAT_OK;
}

static pleat_status advise_on_splits(adviser *a, pleat_error *error)
{
    const step_plan *present = &a->present.plan;
    const int ranks = (int)ranks_in_all(present->split);
    candidate_step c;
    TRY(try_micro_batches(a, present->split, &c, error));
    if (pays(a, &c))
        add_plan(a, &c);

    split_choice choice;
    if (choose_fastest(a->p, ranks, &choice, NULL) == PLEAT_OK &&
        !has_same_split(&choice.best.plan, present) && pays(a, &choice.best))
        add_plan(a, &choice.best);
    if (!has_same_split(&choice.withheld.plan, present) && pays(a, &choice.withheld))
        add_plan(a, &choice.withheld);

    /* Halves the ranks for as long as that is faster. */
    c = a->present;
    for (int fewer = ranks / 2; fewer > 0 && c.estimate.fits; fewer /= 2) {
        if (choose_fastest(a->p, fewer, &choice, NULL) != PLEAT_OK ||
            choice.best.estimate.seconds >= c.estimate.seconds)
            break;
        c = choice.best;
    }
    if (pays(a, &c))
        add_plan(a, &c);
    return PLEAT_OK;
}

/* Twice the batch, in micro-batches of the same size if there are any. */
static pleat_status advise_on_batch(adviser *a, pleat_error *error)
{
    step_plan plan = a->present.plan;
    if (plan.batch > MAX_DIMENSION / 2)
        return PLEAT_OK;
    plan.batch *= 2;
    plan.micro_batches *= plan.micro_batches > 1 ? 2 : 1;
    candidate_step c;
    TRY(try_plan(a, plan, &c, error));
    if (pays(a, &c))
        add_plan(a, &c);
    return PLEAT_OK;
}

static pleat_status advise_on_messages(adviser *a, pleat_error *error)
{
    pleat_planner_options *o = &a->p->options;
    const struct {
        int64_t *option, value;
        const char *flags, *effect;
    } changes[] = {
        {&o->gradient_bytes, min64(o->gradient_bytes, 2), "--gradients bf16",
         "gradients travel with 8 bits of precision"},
        {&o->local_batchnorm, 1, "--batchnorm local", "each rank measures only its own samples"},
        {&o->no_overlap, 0, "--overlap yes", ""},
    };
    for (int i = 0; i < COUNT_OF(changes); i++) {
        const int64_t before = *changes[i].option;
        if (before == changes[i].value)
            continue;
        candidate_step c;
        *changes[i].option = changes[i].value;
        const pleat_status status = try_plan(a, a->present.plan, &c, error);
        *changes[i].option = before;
        TRY(status);
        if (pays(a, &c))
            add(a, &c, changes[i].flags, changes[i].effect);
    }
    return PLEAT_OK;
}

pleat_status advise(pleat_planner *p, rank_split split, pleat_advice **made, pleat_error *error)
{
    adviser a = {.p = p, .present.plan = step_plan_for(p, split)};
    TRY(estimate_step(p, a.present.plan, DETAILED, &a.present.estimate, error));
    TRY(advise_on_splits(&a, error));
    TRY(advise_on_batch(&a, error));
    TRY(advise_on_messages(&a, error));
    if (a.count == 0)
        return PLEAT_OK;
    pleat_advice *list = *made = memory_zeroed(a.count, sizeof *list);
    if (!list)
        return FAIL_MEMORY(error, sizeof a.items, "the result");
    for (int i = 0; i < a.count; i++) {
        list[i] = a.items[i];
        list[i].next = i + 1 < a.count ? &list[i + 1] : NULL;
    }
    return PLEAT_OK;
}
