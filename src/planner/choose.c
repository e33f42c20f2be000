/* The fastest split: many are estimated roughly, and the promising ones in detail. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "planner/planner.h"

enum { PROMISING = 3, MOST_TRIED_STAGES = 32 };

/* Splitting the model must gain more than the estimates can be trusted with. */
#define DATA_SPLIT_BIAS 0.97

typedef struct {
    pleat_planner *p;
    split_choice *choice;
    candidate_step promising[PROMISING], leanest;
} search;

static double handicapped(const candidate_step *c)
{
    return !c->estimate.fits
               ? INFINITY
               : c->estimate.seconds * (split_holders(c->plan.split) == 1 ? DATA_SPLIT_BIAS : 1);
}

static void keep_faster(candidate_step *kept, const candidate_step *c)
{
    if (c->estimate.fits && (!kept->estimate.fits || c->estimate.seconds < kept->estimate.seconds))
        *kept = *c;
}

/* Micro-batches change what batch norm and batch-dice measure. */
static bool is_withheld(const pleat_planner *p, const step_plan *plan)
{
    return plan->micro_batches > 1 && p->options.micro_batches == 0 &&
           (p->learns_norms || p->loss == PLEAT_LOSS_BATCH_DICE);
}

static void enter(const search *s, const candidate_step *c)
{
    split_choice *choice = s->choice;
    if (is_withheld(s->p, &c->plan)) {
        keep_faster(&choice->withheld, c);
    } else if (handicapped(c) < handicapped(&choice->best)) {
        keep_faster(&choice->runner_up, &choice->best);
        choice->best = *c;
    } else {
        keep_faster(&choice->runner_up, c);
    }
}

/* Splits along one axis are always estimated in detail. One that the model cannot take is skipped.
 */
static pleat_status consider(search *s, rank_split split, pleat_error *error)
{
    const bool is_plain =
        (split.data > 1) + (split.filter > 1) + (split.spatial > 1) + (split.pipeline > 1) <= 1;
    candidate_step c = {.plan = step_plan_for(s->p, split)};
    const pleat_status status =
        estimate_step(s->p, c.plan, is_plain ? DETAILED : ROUGH, &c.estimate, error);
    if (status != PLEAT_OK)
        return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
    const bool withheld = is_withheld(s->p, &c.plan);
    if (!withheld && c.estimate.memory < s->leanest.estimate.memory)
        s->leanest = c;
    candidate_step *slowest = s->promising;
    for (candidate_step *other = slowest + 1; other < s->promising + PROMISING; other++)
        slowest = handicapped(other) > handicapped(slowest) ? other : slowest;
    if (is_plain && !withheld)
        enter(s, &c);
    else
        keep_faster(withheld ? &s->choice->withheld : slowest, &c);
    return PLEAT_OK;
}

static int next_divisor(int number, int after)
{
    int divisor = after + 1;
    while (divisor <= number && number % divisor != 0)
        divisor++;
    return divisor;
}

static pleat_status consider_grids(search *s, int ranks, pleat_error *error)
{
    const graph *g = &s->p->graph;
    /* With more slices than any layer has channels, some would have nothing to do. */
    int64_t widest = 1, tallest = 1;
    for (int i = 1; i < g->count; i++) {
        widest = max64(widest, g->nodes[i].shape.c);
        tallest = max64(tallest, g->nodes[i].shape.size[STRIP_AXIS]);
    }
    for (int filter = 1; filter <= min64(ranks, widest); filter = next_divisor(ranks, filter))
        for (int spatial = 1, rest = ranks / filter; spatial <= min64(rest, tallest);
             spatial = next_divisor(rest, spatial))
            TRY(consider(s, (rank_split){rest / spatial, filter, spatial, 1}, error));
    return PLEAT_OK;
}

/* The best grid so far, or else the leanest. */
static rank_split leading_grid(const search *s)
{
    candidate_step leader = s->choice->best;
    for (int i = 0; i < PROMISING; i++)
        keep_faster(&leader, &s->promising[i]);
    return leader.estimate.fits ? leader.plan.split : s->leanest.plan.split;
}

/* The stages take their ranks from data, and then from the larger of the other axes. */
static rank_split with_stages(rank_split split, int stages)
{
    int *axes[] = {&split.data, split.filter > split.spatial ? &split.filter : &split.spatial,
                   split.filter > split.spatial ? &split.spatial : &split.filter};
    split.pipeline = stages;
    for (int i = 0; i < COUNT_OF(axes); i++) {
        const int taken = (int)max64(greatest_common_divisor(*axes[i], stages), 1);
        *axes[i] /= taken;
        stages /= taken;
    }
    return split;
}

/* Each length of pipeline is tried beside a data split, and in the leading grid. */
static pleat_status consider_pipelines(search *s, int ranks, pleat_error *error)
{
    const rank_split leader = leading_grid(s);
    for (int stages = next_divisor(ranks, 1); stages <= min64(ranks, MOST_TRIED_STAGES);
         stages = next_divisor(ranks, stages)) {
        const rank_split mixed = with_stages(leader, stages);
        TRY(consider(s, (rank_split){ranks / stages, 1, 1, stages}, error));
        if (split_parts(mixed) > 1)
            TRY(consider(s, mixed, error));
    }
    return PLEAT_OK;
}

/* Micro-batches are named only if they would do. */
static pleat_status refuse(pleat_planner *p, int ranks, const candidate_step *leanest,
                           pleat_error *error)
{
    step_plan plan = leanest->plan;
    pleat_step_estimate e = {0};
    while (!e.fits && plan.micro_batches < plan.batch) {
        plan.micro_batches = min64(2 * plan.micro_batches, plan.batch);
        TRY(estimate_step(p, plan, ROUGH, &e, error));
    }
    char way_out[96] = "use more ranks";
    if (e.fits)
        snprintf(way_out, sizeof way_out, "with --micro-batches %" PRId64 " it needs %.1f MiB",
                 plan.micro_batches, e.memory / MIB);
    return FAIL(error, PLEAT_ERROR_MEMORY,
                "the model fits under no split of %d ranks: the leanest, %s, needs %.1f MiB on a "
                "rank, which has %.1f MiB; %s",
                ranks, leanest->estimate.parallel, leanest->estimate.memory / MIB,
                (double)p->hardware.memory / MIB, way_out);
}

static pleat_status refine(pleat_planner *p, candidate_step *c, pleat_error *error)
{
    return c->estimate.fits ? estimate_step(p, c->plan, DETAILED, &c->estimate, error) : PLEAT_OK;
}

pleat_status choose_fastest(pleat_planner *p, int ranks, split_choice *choice, pleat_error *error)
{
    *choice = (split_choice){0};
    search s = {.p = p, .choice = choice, .leanest.estimate.memory = INFINITY};
    TRY(consider_grids(&s, ranks, error));
    if (s.leanest.estimate.memory == INFINITY)
        return estimate_step(p, step_plan_for(p, (rank_split){ranks, 1, 1, 1}), DETAILED,
                             &choice->best.estimate, error);
    TRY(consider_pipelines(&s, ranks, error));
    for (candidate_step *c = s.promising; c < s.promising + PROMISING; c++) {
        TRY(refine(p, c, error));
        enter(&s, c);
    }
    TRY(refine(p, &choice->withheld, error));
    return choice->best.estimate.fits ? PLEAT_OK : refuse(p, ranks, &s.leanest, error);
}
