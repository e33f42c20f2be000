/* How long messages take. */
#include <math.h>

#include "compile/stage.h"
#include "planner/planner.h"
#include "runtime/buckets.h"
#include "task/dice_loss.h"

bool is_within_node(const pleat_planner *p, int64_t span)
{
    return ranks_in_all(p->plan.split) <= p->hardware.node_ranks ||
           p->hardware.node_ranks % span == 0;
}

link_time link_time_of(const pleat_planner *p, int64_t span, double bytes, double hops)
{
    const pleat_hardware *h = &p->hardware;
    const bool near = is_within_node(p, span);
    return (link_time){bytes, 1e-6 * hops * (near ? h->node_latency_us : h->latency_us),
                       8e-9 * bytes / (near ? h->node_gbps : h->link_gbps),
                       h->host_gbps > 0 && !near ? 8e-9 * bytes / h->host_gbps : 0};
}

/* A ring has as many ranks as there are pieces worth sending. Each doubling beyond that adds a
 * level of a tree, so the count has no jump where pleat leaves the sum to MPI. */
static double all_reduce_hops(int64_t group, double pieces)
{
    const double in_ring = fmin((double)group, fmax(floor(pieces), 1));
    return 2 * (in_ring - 1 + log2((double)group / in_ring));
}

link_time gradient_time(const pleat_planner *p, int64_t group, double floats)
{
    const rank_split split = p->plan.split;
    const double held = p->info.parameters / split.filter / split_stages(split);
    link_time time = link_time_of(p, ranks_of_stage(split),
                                  ring_factor(group) * floats * (double)p->options.gradient_bytes,
                                  all_reduce_hops(group, held / LEAST_PIECE_FLOATS));
    /* Half of what arrives is added to what is there, which is read and written. */
    time.host += pass_seconds(&p->machine, 0, ring_factor(group) * floats);
    return time;
}

static link_time small_sum_time(const pleat_planner *p, int64_t span, all_reduce sum, size_t each)
{
    if (sum.count == 0)
        return (link_time){0};
    return link_time_of(p, span, ring_factor(sum.ranks) * (double)sum.count * (double)each,
                        all_reduce_hops(sum.ranks, 1));
}

static layer_links time_layer(const pleat_planner *p, const node_traffic *t)
{
    const rank_split split = p->plan.split;
    const int64_t parts = split_parts(split),
                  summing = p->options.local_batchnorm ? parts : ranks_of_stage(split);
    const double value_size = (double)p->options.activation_bytes,
                 each = (double)p->samples * value_size;
    layer_links links = {.bytes_sent = t->sample_values * (double)p->plan.batch * value_size +
                                       t->gradient_values * (double)p->options.gradient_bytes +
                                       t->sum_bytes * (double)p->plan.micro_batches +
                                       t->other_bytes};
    for (int phase = FORWARD; phase <= BACKWARD; phase++) {
        const part_messages *awaited = &t->awaited[phase], *halo = &t->overlapped[phase];
        links.halos[phase] =
            link_time_of(p, parts, each * (double)halo->values, (double)halo->count);
        links.exchanges[phase] =
            link_time_of(p, parts, each * (double)awaited->values, (double)awaited->count);
        link_time_add(&links.exchanges[phase],
                      small_sum_time(p, summing, t->batch_sums[phase], sizeof(double)));
    }
    if (t->gradient.count > 0)
        links.gradient = gradient_time(p, t->gradient.ranks, (double)t->gradient.count);
    return links;
}

/* A segmentation's strips add up a row of sums for each sample. Under batch-dice there is one row
 * for a micro-batch, which each strip then adds up over the data split, and its samples too. */
static void add_loss_sums(const pleat_planner *p, layer_links *links)
{
    const rank_split split = p->plan.split;
    const bool pools = p->loss == PLEAT_LOSS_BATCH_DICE;
    const int64_t outputs = graph_output(&p->graph).c, micro_batches = p->plan.micro_batches,
                  strips = p->price.output_in_strips ? split.spatial : 1;
    const link_time row = small_sum_time(
        p, split_parts(split),
        (all_reduce){strips, (pools ? 1 : p->samples) * dice_row_pitch(outputs)}, sizeof(double));
    link_time_add(&links->exchanges[FORWARD], row);
    const int64_t rows = pools ? split.data * micro_batches : p->plan.batch;
    links->bytes_sent +=
        2 * (double)(strips - 1) * (double)rows * (double)dice_row_pitch(outputs) * sizeof(double);
    const int64_t pooled[] = {dice_row_length(outputs), 1};
    for (int i = 0; pools && i < COUNT_OF(pooled); i++) {
        const all_reduce sum = {split.data, pooled[i]};
        link_time_add(&links->exchanges[FORWARD],
                      small_sum_time(p, ranks_of_stage(split), sum, sizeof(double)));
        links->bytes_sent += 2 * (double)(sum.ranks - 1) * (double)(strips * micro_batches) *
                             (double)sum.count * sizeof(double);
    }
}

/* All stages add up the gradient of a tensor that several of them share. */
static link_time time_ties(pleat_planner *p)
{
    const rank_split split = p->plan.split;
    const int stages = split_stages(split);
    link_time total = {0};
    if (stages == 1)
        return total;
    const ties_across_stages shared = find_ties_across_stages(&p->graph);
    for (const node *n = p->graph.nodes; n < p->graph.nodes + p->graph.count; n++) {
        for (int role = 0; role < LEARNT_ROLES; role++) {
            const all_reduce sum = {stages, shared.of[n->number][role] ? n->params[role].size : 0};
            link_time_add(&total, small_sum_time(p, ranks_in_all(split), sum, sizeof(float)));
        }
    }
    return total;
}

void time_messages(pleat_planner *p)
{
    const int64_t parts = split_parts(p->plan.split);
    const link_time ties = time_ties(p);
    for (int stage = 0; stage < split_stages(p->plan.split); stage++) {
        const range nodes = p->price.stages[stage].nodes;
        all_reduce over_parts = {parts, 0};
        for (int64_t i = nodes.first; i < nodes.end; i++) {
            p->links[i] = time_layer(p, &p->price.nodes[i].traffic);
            over_parts.count += p->price.nodes[i].traffic.floats_over_parts;
        }
        p->last_sums[stage] = small_sum_time(p, parts, over_parts, sizeof(float));
        link_time_add(&p->last_sums[stage], ties);
    }
    if (p->loss != PLEAT_LOSS_DEFAULT)
        add_loss_sums(p, &p->links[graph_output_place(&p->graph, 0)]);
}
