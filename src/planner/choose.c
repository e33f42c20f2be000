/* The fastest split: all are estimated roughly, and the promising ones in detail. */
#include <math.h>

#include "planner/planner.h"

enum { PROMISING = 3 };

/* Splitting the model must gain more than the estimates can be trusted with. */
#define DATA_SPLIT_BIAS 0.97

typedef struct {
    pleat_planner *p;
    split_choice *choice;
    struct {
        rank_split split;
        double seconds;
    } promising[PROMISING];
    pleat_step_estimate leanest;
} search;

static double handicapped(rank_split split, const pleat_step_estimate *e)
{
    return e->seconds * (split_parts(split) == 1 ? DATA_SPLIT_BIAS : 1);
}

static void enter(split_choice *choice, rank_split split, const pleat_step_estimate *e)
{
    if (!choice->estimate.fits ||
        handicapped(split, e) < handicapped(choice->split, &choice->estimate))
        *choice = (split_choice){split, *e, choice->estimate};
    else if (!choice->runner_up.fits || e->seconds < choice->runner_up.seconds)
        choice->runner_up = *e;
}

/* Splits along one axis are always estimated in detail. */
static pleat_status consider(search *s, rank_split split, pleat_error *error)
{
    const bool is_plain = (split.data > 1) + (split.filter > 1) + (split.spatial > 1) <= 1;
    pleat_step_estimate e;
    const pleat_status status = estimate_split(s->p, split, is_plain ? DETAILED : ROUGH, &e, error);
    if (status != PLEAT_OK)
        return status == PLEAT_ERROR_ARGUMENT ? PLEAT_OK : status;
    s->leanest = e.memory < s->leanest.memory ? e : s->leanest;
    int slowest = 0;
    for (int i = 1; i < PROMISING; i++)
        slowest = s->promising[i].seconds > s->promising[slowest].seconds ? i : slowest;
    if (e.fits && is_plain) {
        enter(s->choice, split, &e);
    } else if (e.fits && e.seconds < s->promising[slowest].seconds) {
        s->promising[slowest].split = split;
        s->promising[slowest].seconds = e.seconds;
    }
    return PLEAT_OK;
}

static int next_divisor(int number, int after)
{
    int divisor = after + 1;
    while (divisor <= number && number % divisor != 0)
        divisor++;
    return divisor;
}

pleat_status choose_fastest(pleat_planner *p, int ranks, split_choice *choice, pleat_error *error)
{
    *choice = (split_choice){0};
    search s = {.p = p, .choice = choice, .leanest.memory = INFINITY};
    for (int i = 0; i < PROMISING; i++)
        s.promising[i].seconds = INFINITY;
    /* With more slices than any layer has channels, some would have nothing to do. */
    int64_t widest = 1, tallest = 1;
    for (int i = 1; i < p->graph.count; i++) {
        widest = max64(widest, p->graph.nodes[i].shape.c);
        tallest = max64(tallest, p->graph.nodes[i].shape.size[STRIP_AXIS]);
    }
    for (int filter = 1; filter <= min64(ranks, widest); filter = next_divisor(ranks, filter))
        for (int spatial = 1, rest = ranks / filter; spatial <= min64(rest, tallest);
             spatial = next_divisor(rest, spatial))
            TRY(consider(&s, (rank_split){rest / spatial, filter, spatial, 1}, error));
    for (int i = 0; i < PROMISING; i++) {
        pleat_step_estimate e;
        if (s.promising[i].seconds == INFINITY)
            continue;
        TRY(estimate_split(p, s.promising[i].split, DETAILED, &e, error));
        enter(choice, s.promising[i].split, &e);
    }
    if (choice->estimate.fits)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_MEMORY,
                "the model fits under no split of %d ranks: the leanest, %s, needs %.1f MiB on a "
                "rank, which has %.1f MiB; use more ranks or a smaller batch",
                ranks, s.leanest.parallel, s.leanest.memory / MIB,
                (double)p->hardware.memory / MIB);
}
