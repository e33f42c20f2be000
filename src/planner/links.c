/* How long messages take. */
#include <math.h>

#include "planner/planner.h"
#include "runtime/buckets.h"

link_time link_time_of(const pleat_planner *p, int64_t span, int64_t ranks, double bytes,
                       double hops)
{
    const pleat_hardware *h = &p->hardware;
    const bool near = ranks <= h->node_ranks || h->node_ranks % span == 0;
    return (link_time){bytes, 1e-6 * hops * (near ? h->node_latency_us : h->latency_us),
                       8e-9 * bytes / (near ? h->node_gbps : h->link_gbps),
                       h->host_gbps > 0 && !near ? 8e-9 * bytes / h->host_gbps : 0};
}

static double tree_hops(int64_t group)
{
    return 2 * ceil(log2((double)group));
}

link_time gradient_time(const pleat_planner *p, int64_t group, int64_t ranks, double floats)
{
    const bool in_ring = p->info.parameters >= (double)(LEAST_PIECE_FLOATS * ranks);
    link_time time = link_time_of(p, ranks, ranks,
                                  ring_factor(group) * floats * (double)p->options.gradient_bytes,
                                  in_ring ? 2 * (double)(group - 1) : tree_hops(group));
    /* Half of what arrives is added to what is there, which is read and written. */
    time.host += pass_seconds(&p->machine, 0, ring_factor(group) * floats);
    return time;
}

static link_time small_sum_time(const pleat_planner *p, int64_t span, int64_t ranks, all_reduce sum,
                                size_t each)
{
    if (sum.count == 0)
        return (link_time){0};
    return link_time_of(p, span, ranks, ring_factor(sum.ranks) * (double)sum.count * (double)each,
                        tree_hops(sum.ranks));
}

void time_messages(pleat_planner *p, const step_setup *setup)
{
    const int64_t parts = split_parts(setup->split), ranks = setup->split.data * parts;
    const double value_size = (double)p->options.activation_bytes,
                 each = (double)setup->samples * value_size;
    all_reduce over_parts = {parts, 0};
    for (int i = 0; i < p->cost_count; i++) {
        const node_traffic *t = &p->price.nodes[i].traffic;
        layer_links *links = &p->links[i];
        *links = (layer_links){
            .bytes_sent = t->sample_values * (double)p->options.batch * value_size +
                          t->gradient_values * (double)p->options.gradient_bytes + t->other_bytes};
        for (int phase = FORWARD; phase <= BACKWARD; phase++) {
            const part_messages *awaited = &t->awaited[phase], *halo = &t->overlapped[phase];
            links->halos[phase] =
                link_time_of(p, parts, ranks, each * (double)halo->values, (double)halo->count);
            links->exchanges[phase] = link_time_of(p, parts, ranks, each * (double)awaited->values,
                                                   (double)awaited->count);
            link_time_add(&links->exchanges[phase],
                          small_sum_time(p, setup->local_statistics ? parts : ranks, ranks,
                                         t->batch_sums[phase], sizeof(double)));
        }
        if (t->gradient.count > 0)
            links->gradient = gradient_time(p, t->gradient.ranks, ranks, (double)t->gradient.count);
        over_parts.count += t->floats_over_parts;
    }
    p->last_sum = small_sum_time(p, parts, ranks, over_parts, sizeof(float));
}
