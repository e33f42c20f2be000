/* The link that hides a data split's all-reduce behind the backward pass. */
#include "plan/planner.h"

double required_gbps(pleat_planner *p, int64_t ranks)
{
    const int64_t images = ceil_div(p->options.batch, ranks);
    if (ranks == 1 || p->info.parameters == 0 ||
        price_layers(p, (rank_split){(int)ranks, 1, 1}, images, DETAILED, NULL) != PLEAT_OK)
        return 0;
    const double backward =
        phase_seconds(p, BACKWARD) * (double)p->options.batch / (double)(ranks * images);
    return 8e-9 * p->info.parameters * (double)p->options.gradient_bytes / backward;
}

static bool outruns_link(pleat_planner *p, int64_t ranks)
{
    const pleat_hardware *h = &p->hardware;
    return ring_factor(ranks) * required_gbps(p, ranks) >
           (ranks <= h->node_ranks ? h->node_gbps : h->link_gbps);
}

int64_t link_limit(pleat_planner *p)
{
    int64_t enough = 1, too_many = 2;
    for (; !outruns_link(p, too_many); too_many *= 2) {
        if (too_many == PLEAT_PLAN_MAX_RANKS)
            return 0;
        enough = too_many;
    }
    while (too_many - enough > 1) {
        const int64_t middle = (enough + too_many) / 2;
        *(outruns_link(p, middle) ? &too_many : &enough) = middle;
    }
    return too_many;
}
