/* The link that hides a data split's all-reduce behind the backward pass. */
#include "planner/planner.h"

pleat_status required_gbps(pleat_planner *p, int64_t ranks, double *gbps, pleat_error *error)
{
    *gbps = 0;
    if (ranks == 1 || p->info.parameters == 0)
        return PLEAT_OK;
    const step_plan plan = {{(int)ranks, 1, 1, 1}, p->options.batch, 1};
    TRY(price_layers(p, plan, DETAILED, error));
    const double backward = phase_seconds(p, p->price.stages->nodes, BACKWARD) *
                            (double)plan.batch / (double)(ranks * p->samples);
    *gbps = 8e-9 * p->info.parameters * (double)p->options.gradient_bytes / backward;
    return PLEAT_OK;
}

/* Doubles the ranks until they are too many, and then halves the gap. */
pleat_status link_limit(pleat_planner *p, int64_t *limit, pleat_error *error)
{
    const pleat_hardware *h = &p->hardware;
    int64_t enough = 1, too_many = 0;
    while (too_many ? too_many - enough > 1 : enough < PLEAT_PLAN_MAX_RANKS) {
        const int64_t ranks = too_many ? (enough + too_many) / 2 : 2 * enough;
        const double link = ranks <= h->node_ranks ? h->node_gbps : h->link_gbps;
        double gbps;
        TRY(required_gbps(p, ranks, &gbps, error));
        *(ring_factor(ranks) * gbps > link ? &too_many : &enough) = ranks;
    }
    *limit = too_many;
    return PLEAT_OK;
}
