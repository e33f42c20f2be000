#include "compile/shard.h"

#include "base/memory.h"

typedef struct {
    const graph *whole;
    const rank_grid *grid;
    shard_options options;
    shard *made;
    int *places; /* of each whole node in the rank's graph */
} builder;

static box own_box(const builder *b, const spread *s, tensor_shape shape)
{
    return spread_box(s, shape, b->grid->split, b->grid->parts.rank);
}

static void cut_to(const builder *b, const spread *s, node *n)
{
    const box held = own_box(b, s, n->share.whole);
    n->shape = box_shape(held, n->share.whole.w);
    n->share.held = whole_region(n->share.whole);
    n->share.held.channels = held.channels;
    n->share.held.axes[AXIS_H] = held.rows;
}

/* The node that gives whole node `number` under a spread. Users that want the same share one. */
static int spread_out(const builder *b, int number, const spread *wanted)
{
    graph *g = &b->made->graph;
    const node *source = &b->whole->nodes[number];
    const spread *held = &b->made->partition.nodes[number].result;
    if (spreads_match(held, wanted, source->shape, b->grid->split))
        return b->places[number];
    for (int i = b->places[number] + 1; i < g->count; i++)
        if (g->nodes[i].op == &op_exchange && g->nodes[i].number == number &&
            spreads_match(&b->made->plans[i].halo.to, wanted, source->shape, b->grid->split))
            return i;
    exchange_plan *plan = &b->made->plans[g->count].halo;
    *plan = (exchange_plan){b->grid, source->shape, *held, *wanted};
    node *n = &g->nodes[g->count];
    *n = (node){.op = &op_exchange,
                .number = number,
                .input_count = 1,
                .inputs = {b->places[number]},
                .share = {.whole = source->shape, .plan = plan}};
    memcpy(n->name, source->name, sizeof n->name);
    cut_to(b, wanted, n);
    return g->count++;
}

static const comm *statistics_peers(const builder *b, const node_plan *plan)
{
    const bool in_strips = plan->result.rows == STRIP;
    if (b->options.local_statistics)
        return in_strips ? &b->grid->strips : NULL;
    return in_strips ? &b->grid->replicas : &b->grid->data;
}

static void add_node(const builder *b, const node *whole)
{
    graph *g = &b->made->graph;
    const node_plan *plan = &b->made->partition.nodes[whole->number];
    const tensor_shape input = b->whole->nodes[whole->inputs[0]].shape;
    node n = *whole;
    for (int i = 0; i < n.input_count; i++)
        n.inputs[i] = spread_out(b, whole->inputs[i], &plan->operand);
    cut_to(b, &plan->result, &n);
    if (n.op->split.restrict_to)
        n.op->split.restrict_to(&n, n.share.held);
    if (n.op->split.has_window && plan->result.rows == STRIP)
        n = node_for_rows(&n, &plan->operand.window, node_windows(whole)[AXIS_H].pad_after,
                          own_box(b, &plan->operand, input).rows,
                          own_box(b, &plan->result, whole->shape).rows);
    if (n.shape.c == 0) {
        n.op = &op_absent;
    } else if (plan->fetches_halo) {
        b->made->plans[g->count] = (strip_plan){{b->grid, input, plan->operand, plan->operand},
                                                node_windows(whole)[AXIS_H].pad_after};
        n.share.runner = &op_strip;
        n.share.plan = &b->made->plans[g->count];
    } else if (n.op->split.sums_over_batch) {
        n.share.peers = statistics_peers(b, plan);
    }
    b->places[whole->number] = g->count;
    g->nodes[g->count++] = n;
}

pleat_status shard_create(const graph *whole, const rank_grid *grid, shard_options options,
                          shard *made, pleat_error *error)
{
    *made = (shard){.graph = {.count = 1,
                              .input_count = 1,
                              .capacity = 1,
                              .arena_floats = whole->arena_floats,
                              .parameters = whole->parameters}};
    TRY(partition_create(whole, grid->split, options.halo_overlap_ratio, &made->partition, error));
    graph *g = &made->graph;
    for (int i = 0; i < whole->count; i++)
        g->capacity += 1 + whole->nodes[i].input_count;
    g->nodes = memory_zeroed(g->capacity, sizeof *g->nodes);
    made->plans = memory_zeroed(g->capacity, sizeof *made->plans);
    if (!g->nodes || !made->plans)
        return FAIL_MEMORY(error, (size_t)g->capacity * sizeof *g->nodes, "splitting the network");
    int places[MAX_NODES] = {0};
    const builder b = {whole, grid, options, made, places};
    g->nodes[0] = whole->nodes[0];
    for (int i = 1; i < whole->count; i++)
        add_node(&b, &whole->nodes[i]);
    spread_out(&b, whole->count - 1, &(spread){.rows = ALL_ROWS, .channels = ALL_CHANNELS});
    return PLEAT_OK;
}

void shard_free(shard *s)
{
    free(s->partition.nodes);
    graph_free(&s->graph);
    free(s->plans);
    *s = (shard){0};
}
