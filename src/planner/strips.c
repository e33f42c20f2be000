#include "planner/strips.h"

#include <math.h>

#include "planner/hardware.h"

typedef struct {
    rank_split split;
    double bytes, seconds;
} candidate;

rank_split choose_strips(const pleat_context *context, int ranks,
                         job_cost (*price)(const void *job, rank_split split), const void *job)
{
    const pleat_hardware h = hardware_completed(&context->cpu, (pleat_hardware){0});
    candidate best = {{1, 1, ranks, 1}, 0, INFINITY}, next = best;
    for (int filter = 1; filter <= ranks && ranks > 1; filter++) {
        if (ranks % filter != 0)
            continue;
        const rank_split split = {1, filter, ranks / filter, 1};
        const job_cost cost = price(job, split);
        /* The other ranks receive side by side, at the end of a broadcast's tree. */
        const candidate c = {split, cost.bytes,
                             cost.seconds + 8e-9 * cost.bytes / (ranks - 1) / h.link_gbps +
                                 1e-6 * h.latency_us * ceil(log2(filter))};
        next = c.seconds < best.seconds ? best : c.seconds < next.seconds ? c : next;
        best = c.seconds < best.seconds ? c : best;
    }
    if (isfinite(next.seconds))
        context_notice(context,
                       "chose %s: about %.3g ms, moving %.3g MB over an assumed link of %g Gbit/s; "
                       "%s would take %.3g ms, moving %.3g MB",
                       split_format(best.split).chars, 1e3 * best.seconds, 1e-6 * best.bytes,
                       h.link_gbps, split_format(next.split).chars, 1e3 * next.seconds,
                       1e-6 * next.bytes);
    return best.split;
}
