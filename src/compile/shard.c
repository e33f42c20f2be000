#include "compile/shard.h"

#include "base/memory.h"
#include "compile/rewrite.h"

typedef struct {
    rewriter r;
    const rank_grid *grid;
    shard_options options;
    shard *made;
} builder;

static const node_plan *plan_of(const builder *b, int number)
{
    return &b->made->partition.nodes[number];
}

/* Finds or adds the node that has `source` under a spread. Readers that want the same share an
 * exchange, which serves every part that any of them keeps busy. */
static pleat_status bring(builder *b, int source, const spread *wanted, int reader, int *place,
                          pleat_error *error)
{
    graph *g = b->r.to;
    const rank_split split = b->grid->split;
    const tensor_cut *held = &plan_of(b, source)->result;
    const int origin = *place = b->r.places[source];
    if (spread_suffices(&(spread){.cut = *held}, wanted, split))
        return PLEAT_OK;
    while (++*place < g->count) {
        if (!is_exchange(&g->nodes[*place]) || g->nodes[*place].inputs[0] != origin)
            continue;
        const spread *brought = &b->made->plans[*place].to;
        if (spread_suffices(brought, wanted, split))
            return PLEAT_OK;
        if (spread_suffices(wanted, brought, split))
            break;
    }
    b->made->plans[*place] = (exchange_plan){b->grid, *held, *wanted};
    node n = exchange_node(&g->nodes[origin], origin, &b->made->plans[*place]);
    n.number = *place < g->count ? g->nodes[*place].number : reader;
    if (*place == g->count)
        return graph_append(g, &n, error);
    g->nodes[*place] = n;
    return PLEAT_OK;
}

static const comm *statistics_peers(const builder *b, const op_split *row, const node_plan *plan)
{
    if (!row->sums_over_batch && !row->sums_over_pixels)
        return NULL;
    if (b->options.local_statistics || row->sums_over_pixels)
        return plan->result.in_strips ? &b->grid->strips : NULL;
    return plan->result.in_strips ? &b->grid->replicas : &b->grid->data;
}

static pleat_status add_node(builder *b, const node *whole, pleat_error *error)
{
    const graph *from = b->r.from, *g = b->r.to;
    const node_plan *plan = plan_of(b, whole->number);
    node n = rewritten(&b->r, whole);
    for (int i = 0; i < n.input_count && plan->reading == READS_REGIONS; i++) {
        const spread wanted = spread_read_by(from, whole, &plan->result, i);
        TRY(bring(b, whole->inputs[i], &wanted, n.number, &n.inputs[i], error));
    }
    const tensor_region own = cut_region(&plan->result, b->grid->split, b->grid->parts.rank);
    if (region_values(own) == 0) {
        make_absent(&n);
    } else if (n.op) {
        const node_share *input = &g->nodes[n.inputs[0]].share;
        node_restrict(&n, input->whole, input->held, own);
        n.share.peers = statistics_peers(b, &n.op->split, plan);
        if (plan->reading == FETCHES_HALO) {
            b->made->plans[g->count] =
                (exchange_plan){b->grid, plan_of(b, whole->inputs[0])->result,
                                spread_read_by(from, whole, &plan->result, 0)};
            overlap_halo(&n, &b->made->plans[g->count]);
        }
    }
    return rewriter_add(&b->r, whole->number, &n, error);
}

static pleat_status add_nodes(builder *b, pleat_error *error)
{
    const graph *whole = b->r.from;
    for (const node *n = whole->nodes; n < whole->nodes + whole->count; n++)
        TRY(add_node(b, n, error));
    rewriter_finish(&b->r);
    for (int i = 0; i < graph_output_count(whole); i++) {
        const int output = graph_output_place(whole, i);
        tensor_cut wanted = uncut(whole->nodes[output].shape);
        wanted.in_strips = b->options.keeps_strips && plan_of(b, output)->result.in_strips;
        TRY(bring(b, output, &(spread){.cut = wanted}, output, &b->r.to->outputs[i], error));
        if (i == 0)
            b->made->output = wanted;
    }
    return PLEAT_OK;
}

pleat_status shard_create(const graph *whole, const rank_grid *grid, shard_options options,
                          shard *made, pleat_error *error)
{
    *made = (shard){0};
    TRY(partition_create(whole, grid->split, options.halo_overlap_ratio, &made->partition, error));
    int most = graph_output_count(whole);
    for (int i = 0; i < whole->count; i++)
        most += 1 + whole->nodes[i].input_count;
    made->plans = memory_zeroed(most, sizeof *made->plans);
    if (!made->plans)
        return FAIL_MEMORY(error, (size_t)most * sizeof *made->plans, "splitting the network");
    TRY(graph_reserve(&made->graph, most, error));
    builder b = {.grid = grid, .options = options, .made = made};
    TRY(rewriter_start(whole, &made->graph, &b.r, error));
    const pleat_status status = add_nodes(&b, error);
    rewriter_free(&b.r);
    return status;
}

void shard_free(shard *s)
{
    free(s->partition.nodes);
    graph_free(&s->graph);
    free(s->plans);
    *s = (shard){0};
}
