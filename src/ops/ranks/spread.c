#include "ops/ranks/spread.h"

#include <string.h>

#include "graph/op.h"

static int channel_shares(const tensor_cut *cut, rank_split split)
{
    return cut->channels == BY_PART    ? split_parts(split)
           : cut->channels == BY_SLICE ? split.filter
                                       : 1;
}

tensor_region cut_region(const tensor_cut *cut, rank_split split, int part)
{
    const int shares = channel_shares(cut, split);
    if (part % shares >= cut->groups)
        return (tensor_region){0};
    const range groups = share_range(part % shares, shares, cut->groups);
    const int64_t each = cut->shape.c / cut->groups;
    tensor_region region = whole_region(cut->shape);
    region.channels = (range){groups.first * each, groups.end * each};
    if (cut->in_strips)
        region.axes[STRIP_AXIS] =
            share_range(part / split.filter, split.spatial, cut->shape.size[STRIP_AXIS]);
    return region;
}

bool cut_serves(const tensor_cut *cut, rank_split split, int holder, int taker)
{
    return cut->channels == BY_PART ||
           ((cut->channels == BY_SLICE || holder % split.filter == taker % split.filter) &&
            (cut->in_strips || holder / split.filter == taker / split.filter));
}

spread spread_read_by(const graph *g, const node *reader, const tensor_cut *result, int input)
{
    const bool reads_the_same = !reader->op->split.input_region &&
                                same_shape(g->nodes[reader->inputs[input]].shape, reader->shape);
    return (spread){*result, g, reads_the_same ? NULL : reader, input, ALL_RESULTS};
}

static tensor_region region_read(const spread *s, tensor_region results)
{
    tensor_shape inputs[MAX_INPUTS];
    list_input_shapes(s->graph, s->reader, inputs);
    return node_input_region(s->reader, inputs, s->input, results);
}

static range rows_read(const spread *s, tensor_region results, int64_t row)
{
    results.axes[STRIP_AXIS] = (range){row, row + 1};
    return region_read(s, results).axes[STRIP_AXIS];
}

tensor_region spread_results(const spread *s, rank_split split, int part)
{
    tensor_region results = cut_region(&s->cut, split, part);
    if (s->portion == ALL_RESULTS)
        return results;
    const tensor_shape input = s->graph->nodes[s->reader->inputs[s->input]].shape;
    const range own = share_range(part / split.filter, split.spatial, input.size[STRIP_AXIS]),
                strip = results.axes[STRIP_AXIS];
    range edge = {strip.first, strip.first};
    if (s->portion == FIRST_EDGE) {
        while (edge.end < strip.end && rows_read(s, results, edge.end).first < own.first)
            edge.end++;
    } else {
        edge = (range){strip.end, strip.end};
        while (edge.first > strip.first && rows_read(s, results, edge.first - 1).end > own.end)
            edge.first--;
    }
    results.axes[STRIP_AXIS] = edge;
    return range_size(edge) > 0 ? results : (tensor_region){0};
}

tensor_region spread_region(const spread *s, rank_split split, int part)
{
    const tensor_region results = spread_results(s, split, part);
    return s->reader && region_values(results) > 0 ? region_read(s, results) : results;
}

static bool same_cut(const tensor_cut *a, const tensor_cut *b)
{
    return a->in_strips == b->in_strips && a->channels == b->channels && a->groups == b->groups;
}

bool spread_suffices(const spread *held, const spread *wanted, rank_split split)
{
    if (!held->reader && !wanted->reader && same_cut(&held->cut, &wanted->cut))
        return true;
    const int shares = channel_shares(&wanted->cut, split),
              busy = (int)min64(shares, wanted->cut.groups);
    for (int first = 0; first < split_parts(split); first += shares) {
        for (int part = first; part < first + busy; part++) {
            const tensor_region has = spread_region(held, split, part),
                                wants = spread_region(wanted, split, part);
            if (memcmp(&has, &wants, sizeof has) != 0)
                return false;
        }
    }
    return true;
}
