#include "compile/traffic.h"

#include "base/memory.h"

/* What all ranks of a group send together, for each value that they sum. */
static double sends_per_value(int64_t ranks)
{
    return 2 * (double)(ranks - 1);
}

static void add_messages(const traffic_count *count, const layer *l, node_traffic *sum)
{
    const rank_split split = count->cut->split;
    /* The last part has the least of its own, and a middle strip has two neighbours. */
    const int likely[] = {0, split_parts(split) - 1, split.spatial / 2 * split.filter};
    const int asked = count->asks_all_parts ? split_parts(split) : COUNT_OF(likely);
    part_messages most = {0};
    double total = 0;
    for (int i = 0; i < asked; i++) {
        const part_messages m =
            node_runner(l->node)->messages(l->node, count->asks_all_parts ? i : likely[i]);
        most = m.values > most.values ? m : most;
        total += (double)m.values;
    }
    part_messages *own = l->node->share.runner ? sum->overlapped : sum->awaited;
    for (int direction = 0; direction <= l->needs_dx[0]; direction++) {
        own[direction].values += most.values;
        own[direction].count += most.count;
        sum->sample_values += count->asks_all_parts ? total : 0;
    }
}

/* The ranks that compute the same channels of a node. */
static int64_t team_size(const partition *cut, const node *n)
{
    return (int64_t)cut->split.data * split_parts(cut->split) / partition_teams(cut, n);
}

static void add_batch_sums(const traffic_count *count, const layer *l, node_traffic *sum)
{
    const partition *cut = count->cut;
    const node *n = l->node;
    const int64_t peers = n->share.peers->size, groups_in_team = team_size(cut, n) / peers;
    double doubles = 0;
    for (int team = 0; count->asks_all_parts && team < partition_teams(cut, n); team++) {
        const range channels = cut_region(&cut->nodes[n->number].result, cut->split, team).channels;
        if (range_size(channels) == 0)
            break;
        doubles +=
            (double)(groups_in_team * shared_sum_doubles(n->op, l->batch, range_size(channels)));
    }
    for (int direction = 0; direction <= l->needs_dx[0]; direction++) {
        sum->batch_sums[direction] =
            (all_reduce){peers, shared_sum_doubles(n->op, l->batch, n->shape.c)};
        sum->sum_bytes += sends_per_value(peers) * doubles * sizeof(double);
    }
}

/* Buckets take a parameter with its padding to a cache line. */
static void add_parameter(const traffic_count *count, const node *n, const parameter *w,
                          node_traffic *sum)
{
    const partition *cut = count->cut;
    const int64_t ranks = team_size(cut, n), data = cut->split.data, strips = ranks / data,
                  own = range_size(partition_floats(cut, n, w, 0)),
                  over_parts = partition_sums_over_parts(cut, n, w) ? own : 0;
    sum->gradient = (all_reduce){ranks, sum->gradient.count + round_up(own, LINE)};
    sum->floats_over_parts += over_parts;
    if (!count->asks_all_parts)
        return;
    sum->other_bytes +=
        sends_per_value(split_parts(cut->split)) * (double)data * (double)float_bytes(over_parts);
    for (int team = 0; team < partition_teams(cut, n); team++) {
        const int64_t floats = range_size(partition_floats(cut, n, w, team));
        if (floats == 0)
            break;
        sum->gradient_values += sends_per_value(ranks) * (double)round_up(floats, LINE);
        /* Local running statistics are averaged over the data split. */
        if (w->is_statistic && count->local_statistics)
            sum->other_bytes += sends_per_value(data) * (double)float_bytes(strips * floats);
    }
}

void add_traffic(const traffic_count *count, const layer *l, node_traffic *sum)
{
    const node *n = l->node;
    if (!n->op)
        return;
    if (node_runner(n)->messages)
        add_messages(count, l, sum);
    if (n->share.peers && (l->learns || n->op->split.sums_over_pixels))
        add_batch_sums(count, l, sum);
    for (int i = 0; l->learns && i < n->param_count; i++)
        add_parameter(count, n, &n->params[i], sum);
}

void add_port_traffic(const shard *own, const stage_port *port, node_traffic *sum)
{
    const rank_split split = own->partition.split;
    const node *source = &own->graph.nodes[port->source];
    const spread held = is_exchange(source)
                            ? own->plans[port->source].to
                            : (spread){.cut = own->partition.nodes[source->number].result};
    const double each =
        (1 + port->has_gradient) * (double)value_bytes(port->type, 1) / sizeof(float);
    for (int part = 0; part < split_parts(split); part++)
        sum->sample_values += each * (double)region_values(spread_region(&held, split, part));
}
