/* The messages of a step. They are counted from the partition that the engine runs, and by the
 * rules of compile/shard.c and runtime/buckets.c, so the bytes are those that ranks really send. */
#include <math.h>
#include <string.h>

#include "graph/op.h"
#include "planner/planner.h"

/* Smaller sums than this for each rank take MPI's tree, and not a ring. */
enum { LEAST_RING_FLOATS = 2 * 1024, REMEMBERED = 64 };

typedef struct {
    tensor_shape shape;
    spread from, to;
    int slices; /* that take part */
    /* Values of one image: */
    double total, most, most_held;
    int peers; /* of the part that receives the most */
} movement;

typedef struct {
    pleat_planner *p;
    const partition *cut;
    rank_split split;
    int64_t ranks;
    movement known[REMEMBERED];
    int known_count;
} counter;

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

link_time gradient_time(const pleat_planner *p, int64_t group, int64_t span, int64_t ranks,
                        double floats)
{
    const bool in_ring =
        p->info.parameters * (double)group / (double)ranks >= (double)(LEAST_RING_FLOATS * group);
    link_time time = link_time_of(p, span, ranks,
                                  ring_factor(group) * floats * (double)p->options.gradient_bytes,
                                  in_ring ? 2 * (double)(group - 1) : tree_hops(group));
    /* Half of what arrives is added to what is there, which is read and written. */
    if (p->hardware.efficiency == 0)
        time.host += ring_factor(group) * floats * sizeof(float) / p->hardware.memory_bandwidth;
    return time;
}

static bool same_spread(const spread *a, const spread *b)
{
    return a->rows == b->rows && a->channels == b->channels && a->groups == b->groups &&
           (a->rows <= STRIP || memcmp(&a->window, &b->window, sizeof a->window) == 0);
}

static bool holds_alike(const counter *c, const spread *a, const spread *b, tensor_shape shape)
{
    return same_spread(a, b) || spreads_match(a, b, shape, c->split);
}

/* Each value that a part wants and lacks comes from exactly one other. */
static void count_movement(const counter *c, movement *m)
{
    for (int part = 0; part < split_parts(c->split); part++) {
        if (part % c->split.filter >= m->slices)
            continue;
        const box held = spread_box(&m->from, m->shape, c->split, part),
                  wanted = spread_box(&m->to, m->shape, c->split, part);
        const double lacking =
            (double)((box_area(wanted) - box_area(box_overlap(held, wanted))) * m->shape.w);
        m->total += lacking;
        m->most = fmax(m->most, lacking);
        m->most_held = fmax(m->most_held, (double)(box_area(wanted) * m->shape.w));
    }
    const box source = spread_box(&m->from, m->shape, c->split, 0);
    m->peers = (int)ceil(m->most / (double)max64(box_area(source) * m->shape.w, 1));
}

static movement movement_of(counter *c, movement m)
{
    for (const movement *k = c->known; k < c->known + min64(c->known_count, REMEMBERED); k++)
        if (same_shape(k->shape, m.shape) && k->slices == m.slices &&
            same_spread(&k->from, &m.from) && same_spread(&k->to, &m.to))
            return *k;
    count_movement(c, &m);
    return c->known[c->known_count++ % REMEMBERED] = m;
}

/* Brings node `source` to a spread, and its gradient back. */
static void add_movement(counter *c, int source, movement wanted, layer_cost *cost,
                         link_time times[2])
{
    const pleat_planner *p = c->p;
    const movement m = movement_of(c, wanted);
    const double images = (double)ceil_div(p->options.batch, c->split.data),
                 bytes = (double)p->options.activation_bytes;
    const double copied = images * m.most_held * sizeof(float);
    for (int phase = FORWARD; phase <= p->needs_gradient[source]; phase++) {
        cost->bytes_sent += (double)p->options.batch * m.total * bytes;
        link_time_add(&times[phase], link_time_of(p, split_parts(c->split), c->ranks,
                                                  images * m.most * bytes, m.peers));
        if (p->hardware.efficiency == 0)
            cost->seconds[phase] += 2 * copied / p->hardware.memory_bandwidth;
    }
    cost->activation_bytes += copied;
}

/* Whether an input before this one has asked for the same node in the same spread. */
static bool is_shared(const counter *c, const node *user, int input)
{
    const graph *g = &c->p->graph;
    const int source = user->inputs[input];
    for (const node *n = g->nodes + source + 1; n <= user; n++)
        for (int i = 0; i < (n == user ? input : n->input_count); i++)
            if (n->inputs[i] == source &&
                holds_alike(c, &c->cut->nodes[n->number].operand,
                            &c->cut->nodes[user->number].operand, g->nodes[source].shape))
                return true;
    return false;
}

static void count_exchange(counter *c, int source, const spread *wanted, layer_cost *cost)
{
    const spread *held = &c->cut->nodes[source].result;
    const tensor_shape shape = c->p->graph.nodes[source].shape;
    if (!holds_alike(c, held, wanted, shape))
        add_movement(
            c, source,
            (movement){.shape = shape, .from = *held, .to = *wanted, .slices = c->split.filter},
            cost, cost->exchanges);
}

static void count_halos(counter *c, const node *n, layer_cost *cost)
{
    const node_plan *plan = &c->cut->nodes[n->number];
    const int64_t blocks = plan->result.groups ? plan->result.groups : n->shape.c;
    movement m = {.shape = c->p->graph.nodes[n->inputs[0]].shape,
                  .from = plan->operand,
                  .to = plan->operand,
                  .slices = (int)min64(blocks, c->split.filter)};
    for (m.to.rows = TOP_READS; m.to.rows <= BOTTOM_READS; m.to.rows++)
        add_movement(c, n->inputs[0], m, cost, cost->halos);
}

/* The sums over the ranks that hold `channels` of a layer: `holders` such groups in all. */
static void count_sums(const counter *c, const node *n, int64_t channels, int64_t holders,
                       bool is_largest, layer_cost *cost)
{
    const pleat_planner *p = c->p;
    const bool in_strips = c->cut->nodes[n->number].result.rows == STRIP;
    const int64_t strips = in_strips ? c->split.spatial : 1, group = c->split.data * strips;
    const int64_t span = c->split.data > 1 ? c->ranks : split_parts(c->split);
    double floats = 0;
    for (const parameter *w = n->params; w < n->params + n->param_count; w++)
        floats += (double)round_up(w->size / n->shape.c * channels, LINE);
    cost->bytes_sent +=
        (double)(holders * 2 * (group - 1)) * floats * (double)p->options.gradient_bytes;
    if (is_largest)
        cost->gradient = gradient_time(p, group, span, c->ranks, floats);
    if (!n->op->split.sums_over_batch || channels == 0)
        return;

    /* Local statistics are summed over the strips alone, and the running ones are averaged. */
    const bool local = p->options.local_batchnorm;
    const int64_t peers = local ? strips : group, sums = holders * group / peers;
    const double bytes = (double)(2 * round_up(channels, LINE) + 1) * sizeof(double);
    for (int phase = FORWARD; phase <= p->needs_gradient[n->inputs[0]]; phase++) {
        cost->bytes_sent += (double)(sums * 2 * (peers - 1)) * bytes;
        if (is_largest)
            link_time_add(&cost->exchanges[phase],
                          link_time_of(p, local ? split_parts(c->split) : span, c->ranks,
                                       ring_factor(peers) * bytes, tree_hops(peers)));
    }
    if (local)
        cost->bytes_sent +=
            (double)(holders * strips * 2 * (c->split.data - 1) * 2 * channels) * sizeof(float);
}

/* Channels are shared out in at most two sizes. */
static void count_parameters(const counter *c, const node *n, layer_cost *cost)
{
    const bool in_strips = c->cut->nodes[n->number].result.rows == STRIP;
    const int holders = in_strips ? c->split.filter : split_parts(c->split);
    const int64_t most = range_size(partition_channels(c->cut, n, 0)),
                  least = range_size(partition_channels(c->cut, n, holders - 1));
    const int64_t large = most > least ? (n->shape.c - holders * least) / (most - least) : holders;
    count_sums(c, n, most, large, true, cost);
    count_sums(c, n, least, holders - large, false, cost);
}

void price_messages(pleat_planner *p, const partition *cut)
{
    const graph *g = &p->graph;
    counter c = {.p = p,
                 .cut = cut,
                 .split = cut->split,
                 .ranks = (int64_t)cut->split.data * split_parts(cut->split)};
    for (const node *n = g->nodes + 1; n < g->nodes + g->count; n++) {
        const node_plan *plan = &cut->nodes[n->number];
        layer_cost *cost = &p->costs[n->number];
        for (int i = 0; i < n->input_count; i++)
            if (!is_shared(&c, n, i))
                count_exchange(&c, n->inputs[i], &plan->operand, cost);
        if (plan->fetches_halo)
            count_halos(&c, n, cost);
        if (n->param_count > 0)
            count_parameters(&c, n, cost);
    }
    count_exchange(&c, g->count - 1, &(spread){.rows = ALL_ROWS, .channels = ALL_CHANNELS},
                   &p->costs[g->count - 1]);
}
