#include "compile/partition.h"

#include <inttypes.h>

#include "base/memory.h"
#include "graph/op.h"

typedef struct {
    const graph *g;
    const partition *made;
    int64_t least_rows; /* in a strip */
    int64_t halo_overlap_ratio;
} planner;

static conv_axis window_of(const node *n, tensor_shape input)
{
    return node_window_axis(n, input, AXIS_H);
}

typedef enum { REACH_VALUE, REACH_PIXEL, REACH_WINDOW, REACH_PLANE, REACH_IMAGE } op_reach;

static op_reach reach_of(const op_split *s)
{
    if (s->by_pixels)
        return s->has_window ? REACH_WINDOW : s->by_channels ? REACH_VALUE : REACH_PIXEL;
    return s->input_region == region_of_whole_input ? REACH_IMAGE : REACH_PLANE;
}

static bool suits_strips(const planner *p, const node *n, op_reach reach, tensor_shape input)
{
    const int strips = p->made->split.spatial;
    if (strips == 1 || reach > REACH_WINDOW || n->shape.h < strips * p->least_rows)
        return false;
    /* No strip may be all padding. */
    const conv_axis window = window_of(n, input);
    for (int strip = 0; strip < strips && reach == REACH_WINDOW; strip++)
        if (range_size(axis_inputs(&window, share_range(strip, strips, window.out))) == 0)
            return false;
    return true;
}

/* The most results at the edges of a strip, or -1 if the layer cannot run on bare strips with
 * padding in the place of their neighbours. */
static int64_t edge_rows(const conv_axis *window, int strips)
{
    int64_t most = 0;
    for (int strip = 0; strip < strips; strip++) {
        const range own = share_range(strip, strips, window->in),
                    results = share_range(strip, strips, window->out);
        const int64_t above = own.first - (results.first * window->stride - window->pad),
                      below = (results.end - 1) * window->stride - window->pad +
                              axis_reach(window) - own.end;
        if (above < 0 || below <= -window->stride || max64(above, below) >= axis_reach(window))
            return -1;
        most = max64(most, max64(range_size(strip_results(window, TOP_READS, strip, strips)),
                                 range_size(strip_results(window, BOTTOM_READS, strip, strips))));
    }
    return most;
}

/* A strip that is at hand is used where it lies. Otherwise it is copied, with its halo. */
static void plan_halo(const planner *p, const node *n, node_plan *plan)
{
    const rank_split split = p->made->split;
    const tensor_shape input = p->g->nodes[n->inputs[0]].shape;
    const conv_axis window = plan->operand.window = window_of(n, input);
    const int64_t edge = edge_rows(&window, split.spatial);
    const bool in_place =
        edge >= 0 && n->shape.w > 1 &&
        max64(p->halo_overlap_ratio, 2) * edge <= window.out / split.spatial &&
        spreads_match(&p->made->nodes[n->inputs[0]].result, &plan->operand, input, split);
    plan->operand.rows = in_place ? STRIP : STRIP_READS;
    plan->fetches_halo = in_place && edge > 0;
}

static node_plan plan_node(const planner *p, const node *n)
{
    const tensor_shape input = p->g->nodes[n->inputs[0]].shape;
    const op_reach reach = node_is_identity(p->g, n, true) ? REACH_VALUE
                           : n->op->arity == TWO_INPUTS    ? REACH_IMAGE
                                                           : reach_of(&n->op->split);
    const bool has_parameters = n->param_count > 0;
    if (reach == REACH_VALUE && !has_parameters) {
        const spread source = p->made->nodes[n->inputs[0]].result;
        return (node_plan){.result = source, .operand = source};
    }
    const bool in_strips = suits_strips(p, n, reach, input);
    const int64_t groups = n->op->split.channel_groups ? n->op->split.channel_groups(n) : 0;
    const spread own = {.rows = in_strips ? STRIP : ALL_ROWS,
                        .channels = in_strips ? BY_SLICE : BY_PART,
                        .groups = groups > 1 ? groups : 0};
    node_plan plan = {.result = own, .operand = own};
    if (reach == REACH_PIXEL || reach == REACH_IMAGE || groups == 1) {
        plan.operand.channels = ALL_CHANNELS;
        plan.result.channels = has_parameters ? own.channels : ALL_CHANNELS;
    }
    if (in_strips && reach == REACH_WINDOW)
        plan_halo(p, n, &plan);
    return plan;
}

pleat_status partition_create(const graph *g, rank_split split, int64_t halo_overlap_ratio,
                              partition *made, pleat_error *error)
{
    *made = (partition){split, memory_zeroed(g->count, sizeof *made->nodes)};
    if (!made->nodes)
        return FAIL_MEMORY(error, (size_t)g->count * sizeof *made->nodes, "splitting the network");
    const planner p = {g, made, clamp64(g->nodes[0].shape.h / 2 / split.spatial, 1, 4),
                       halo_overlap_ratio};
    bool has_strips = false;
    for (int i = 1; i < g->count; i++) {
        made->nodes[i] = plan_node(&p, &g->nodes[i]);
        has_strips |= made->nodes[i].result.rows == STRIP;
    }
    if (has_strips || split.spatial == 1)
        return PLEAT_OK;
    free(made->nodes);
    made->nodes = NULL;
    return FAIL(
        error, PLEAT_ERROR_ARGUMENT,
        "no layer has the rows for %d strips with images of %s; use a smaller spatial split",
        split.spatial, format_shape(g->nodes[0].shape).chars);
}

range partition_channels(const partition *p, const node *n, int part)
{
    return spread_box(&p->nodes[n->number].result, n->shape, p->split, part).channels;
}

pleat_status graph_keep_part(graph *g, rank_split split, int part, pleat_error *error)
{
    partition cut;
    TRY(partition_create(g, split, HALO_OVERLAP_RATIO, &cut, error));
    g->arena_floats = 0;
    for (node *n = g->nodes; n < g->nodes + g->count; n++) {
        const range channels = partition_channels(&cut, n, part);
        for (parameter *p = n->params; p < n->params + n->param_count; p++) {
            const int64_t each = p->size / n->shape.c;
            p->first = channels.first * each;
            p->size = range_size(channels) * each;
            p->offset = g->arena_floats;
            p->is_copy = cut.nodes[n->number].result.rows == STRIP && part >= split.filter;
            g->arena_floats += round_up(p->size, LINE);
        }
    }
    free(cut.nodes);
    return PLEAT_OK;
}
