#include "compile/partition.h"

#include "base/memory.h"
#include "compile/stage.h"
#include "ops/ranks/ops.h"

typedef struct {
    const graph *g;
    const partition *made;
    int64_t least_rows; /* in a strip */
    int64_t halo_overlap_ratio;
} cutter;

static const tensor_cut *input_cut(const cutter *c, const node *n, int input)
{
    return &c->made->nodes[n->inputs[input]].result;
}

/* An op that works value by value, and has no parameter to cut, runs where an input of its own
 * shape lies. Returns that input, or NO_INPUT. */
static int input_to_follow(const cutter *c, const node *n)
{
    const op_split *row = &n->op->split;
    bool follows = row->by_pixels && row->by_channels && !row->input_region &&
                   !row->channel_groups && !row->sums_over_batch && !row->sums_over_pixels;
    for (int i = 0; i < n->param_count; i++)
        follows = follows && n->params[i].split == HELD_WHOLE;
    for (int i = 0; follows && i < n->input_count; i++)
        if (same_shape(input_cut(c, n, i)->shape, n->shape))
            return i;
    return NO_INPUT;
}

static tensor_cut cut_by_row(const node *n, bool in_strips)
{
    const op_split *row = &n->op->split;
    const int64_t groups = row->channel_groups ? row->channel_groups(n) : 1;
    tensor_cut cut = {n->shape, in_strips, ALL_CHANNELS, groups > 1 ? groups : n->shape.c};
    if (row->by_channels)
        cut.channels = in_strips ? BY_SLICE : BY_PART;
    return cut;
}

/* Before any part was cut from it. */
static int64_t whole_floats(const parameter *w)
{
    int64_t floats = 1;
    for (int i = 0; i < w->rank; i++)
        floats *= w->shape[i];
    return floats;
}

/* Volumes come in batches of about two. Deep in a U-Net, their filters so outweigh their results,
 * and the channels are cheaper to share out than the rows. The norm after such a layer follows. */
static bool prefers_channels(const cutter *c, const node *n)
{
    enum { USUAL_BATCH = 2, LEAST_WEIGHTS = 64 * KIB };
    const op_split *row = &n->op->split;
    const parameter *w = &n->params[WEIGHT];
    if (n->shape.d == 1 || !row->by_channels)
        return false;
    if (!row->input_region)
        return input_cut(c, n, 0)->channels == BY_PART;
    return n->param_count > 0 && w->split == SLICED_BY_CHANNEL &&
           whole_floats(w) >= max64(USUAL_BATCH * shape_values(n->shape), LEAST_WEIGHTS);
}

static bool suits_strips(const cutter *c, const node *n)
{
    const rank_split split = c->made->split;
    if (split.spatial == 1 || !n->op->split.by_pixels ||
        n->shape.size[STRIP_AXIS] < split.spatial * c->least_rows || prefers_channels(c, n))
        return false;
    /* No strip may read only padding. */
    const tensor_cut strips = cut_by_row(n, true);
    for (int i = 0; i < n->input_count && n->op->split.input_region; i++) {
        const spread read = spread_read_by(c->g, n, &strips, i);
        for (int part = 0; part < split_parts(split); part += split.filter)
            if (region_values(spread_region(&read, split, part)) == 0)
                return false;
    }
    return true;
}

/* A strip that is at hand is used where it lies. Otherwise it is copied, with its halo. */
static void plan_halo(const cutter *c, const node *n, node_plan *plan)
{
    const rank_split split = c->made->split;
    const spread wanted = spread_read_by(c->g, n, &plan->result, 0);
    const int64_t edge = strip_edge_rows(input_cut(c, n, 0), &wanted, split);
    if (edge >= 0 &&
        max64(c->halo_overlap_ratio, 2) * edge <= n->shape.size[STRIP_AXIS] / split.spatial)
        plan->reading = edge > 0 ? FETCHES_HALO : READS_IN_PLACE;
}

static node_plan plan_node(const cutter *c, const node *n)
{
    if (!n->op)
        return (node_plan){uncut(n->shape), READS_IN_PLACE};
    if (node_is_identity(c->g, n, true))
        return (node_plan){*input_cut(c, n, 0), READS_IN_PLACE};
    const int followed = input_to_follow(c, n);
    if (followed != NO_INPUT)
        return (node_plan){*input_cut(c, n, followed), READS_REGIONS};
    node_plan plan = {cut_by_row(n, suits_strips(c, n)), READS_REGIONS};
    if (plan.result.in_strips && n->op->split.has_window && n->input_count == 1)
        plan_halo(c, n, &plan);
    return plan;
}

pleat_status partition_create(const graph *g, rank_split split, int64_t halo_overlap_ratio,
                              partition *made, pleat_error *error)
{
    *made = (partition){split, memory_zeroed(g->count, sizeof *made->nodes)};
    if (!made->nodes)
        return FAIL_MEMORY(error, (size_t)g->count * sizeof *made->nodes, "splitting the network");
    const int64_t rows = g->nodes[0].shape.size[STRIP_AXIS];
    const cutter c = {g, made, clamp64(rows / 2 / split.spatial, 1, 4), halo_overlap_ratio};
    bool has_strips = false;
    for (int i = 0; i < g->count; i++) {
        made->nodes[i] = plan_node(&c, &g->nodes[i]);
        has_strips |= made->nodes[i].result.in_strips;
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

static bool is_held_whole(const partition *p, const node *n, const parameter *w)
{
    return w->split == HELD_WHOLE || p->nodes[n->number].result.channels == ALL_CHANNELS;
}

range partition_floats(const partition *p, const node *n, const parameter *w, int part)
{
    const int64_t size = whole_floats(w);
    if (is_held_whole(p, n, w))
        return (range){0, size};
    const tensor_cut *cut = &p->nodes[n->number].result;
    const range channels = cut_region(cut, p->split, part).channels;
    return (range){size / cut->shape.c * channels.first, size / cut->shape.c * channels.end};
}

int partition_teams(const partition *p, const node *n)
{
    return partition_has_strips(p, n) ? p->split.filter : split_parts(p->split);
}

bool partition_sums_over_parts(const partition *p, const node *n, const parameter *w)
{
    return is_held_whole(p, n, w) && partition_teams(p, n) > 1;
}

pleat_status graph_keep_part(graph *g, rank_split split, int holder, pleat_error *error)
{
    const int part = holder % split_parts(split);
    partition cut;
    TRY(partition_create(g, split, HALO_OVERLAP_RATIO, &cut, error));
    g->arena_floats = 0;
    for (node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (parameter *w = n->params; w < n->params + n->param_count; w++) {
            const range floats = partition_floats(&cut, n, w, part);
            w->first = floats.first;
            w->size = range_size(floats);
            w->offset = g->arena_floats;
            w->is_copy = part >= (is_held_whole(&cut, n, w) ? 1 : partition_teams(&cut, n));
            g->arena_floats += round_up(w->size, LINE);
        }
    }
    free(cut.nodes);
    if (split_stages(split) > 1)
        graph_keep_stage(g, holder / split_parts(split));
    return PLEAT_OK;
}
