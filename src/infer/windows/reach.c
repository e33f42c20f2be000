#include "infer/windows/reach.h"

#include "base/memory.h"
#include "compile/partition.h"
#include "graph/op.h"

/* A *probe* is the graph with one axis longer by so much. It has only shapes, and never runs. Every
 * usual stride divides its growth, and no halo that is worth having reaches its ends. */
enum { PROBE_GROWTH = 1024 * 9 * 5, MOST_STRIDE = 1024 };

void graph_follow_input(graph *g, tensor_shape input)
{
    for (node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++)
        if (n->op->split.follow_input)
            n->op->split.follow_input(n, g->nodes[0].shape, input);
}

static pleat_status copy_nodes(const graph *g, tensor_shape input, graph *copy, pleat_error *error)
{
    *copy = *g;
    copy->capacity = g->count;
    copy->nodes = memory_zeroed(g->count, sizeof(node));
    if (!copy->nodes)
        return FAIL_MEMORY(error, (size_t)g->count * sizeof(node), "the graph");
    memcpy(copy->nodes, g->nodes, (size_t)g->count * sizeof(node));
    graph_follow_input(copy, input);
    return PLEAT_OK;
}

static pleat_status keep_parameters(const graph *g, graph *copy, pleat_error *error)
{
    copy->arena_floats = g->arena_floats;
    for (int i = 0; i < g->count; i++) {
        const node *old = &g->nodes[i];
        node *n = &copy->nodes[i];
        n->is_left_off = old->is_left_off;
        for (int p = 0; p < n->param_count; p++) {
            if (memcmp(n->params[p].shape, old->params[p].shape, sizeof old->params->shape) != 0)
                return FAIL(error, PLEAT_ERROR_DATA, "%s fits only its own size",
                            parameter_name(old, p).chars);
            n->params[p] = old->params[p];
        }
    }
    return PLEAT_OK;
}

/* A layer that gains or loses its strips would need other weights than its ranks hold. */
static pleat_status check_strips_stay(const graph *g, const graph *copy, rank_split split,
                                      pleat_error *error)
{
    partition before = {0}, after = {0};
    pleat_status status = partition_create(g, split, HALO_OVERLAP_RATIO, &before, error);
    if (status == PLEAT_OK)
        status = partition_create(copy, split, HALO_OVERLAP_RATIO, &after, error);
    for (const node *n = g->nodes; status == PLEAT_OK && n < g->nodes + g->count; n++)
        if (n->param_count > 0 &&
            partition_has_strips(&before, n) != partition_has_strips(&after, n))
            status =
                FAIL(error, PLEAT_ERROR_UNSUPPORTED, "the split %s would share out %s otherwise",
                     split_format(split).chars, n->name);
    free(before.nodes);
    free(after.nodes);
    return status;
}

pleat_status graph_resize(const graph *g, rank_split split, tensor_shape input, graph *copy,
                          pleat_error *error)
{
    graph following;
    *copy = (graph){0};
    TRY(copy_nodes(g, input, &following, error));
    pleat_status status = graph_refit(&following, input, 0, 0, copy, error);
    graph_free(&following);
    if (status == PLEAT_OK)
        status = keep_parameters(g, copy, error);
    if (status == PLEAT_OK && split.spatial > 1)
        status = check_strips_stay(g, copy, split, error);
    if (status != PLEAT_OK)
        graph_free(copy);
    return status;
}

/* graph_add would refuse tensors so large. Returns whether every layer takes its new inputs. */
static bool shape_probe(graph *probe, tensor_shape input)
{
    for (node *n = probe->nodes; n < probe->nodes + probe->count; n++) {
        const input_shapes inputs = shapes_read_by(probe, n);
        n->shape = n->op ? inputs.of[0] : input;
        if (n->op && n->op->infer && n->op->infer(n, inputs.of, NULL) != PLEAT_OK)
            return false;
        n->share = (node_share){.whole = n->shape, .held = whole_region(n->shape)};
    }
    return true;
}

static bool treats_places_alike(const graph *probe, const node *n)
{
    const op_split *split = &n->op->split;
    return !split->sums_over_pixels &&
           !(split->depends_on_place && split->depends_on_place(n, shapes_read_by(probe, n).of));
}

/* Fills in what some of the first output's pixels need of each node, along one axis. */
static bool trace_back(const graph *probe, int axis, range results, range *needs)
{
    const int output = graph_output_place(probe, 0);
    memset(needs, 0, (size_t)probe->count * sizeof *needs);
    needs[output] = results;
    for (int place = output; place >= probe->input_count; place--) {
        const node *n = &probe->nodes[place];
        if (range_size(needs[place]) == 0)
            continue;
        if (!treats_places_alike(probe, n))
            return false;
        const input_shapes inputs = shapes_read_by(probe, n);
        tensor_region region = whole_region(n->shape);
        region.axes[axis] = needs[place];
        for (int i = 0; i < n->input_count; i++) {
            const range read = node_input_region(n, inputs.of, i, region).axes[axis];
            range *all = &needs[n->inputs[i]];
            if (range_size(*all) == 0)
                *all = read;
            else if (range_size(read) > 0)
                *all = (range){min64(all->first, read.first), max64(all->end, read.end)};
        }
    }
    return true;
}

typedef struct {
    const graph *g, *probe;
    int axis;
    range *needs; /* by node */
} probing;

static int64_t size_at(const probing *p, int place)
{
    return p->probe->nodes[place].shape.size[p->axis];
}

static int64_t growth_at(const probing *p, int place)
{
    return size_at(p, place) - p->g->nodes[place].shape.size[p->axis];
}

/* 0 if it is over the limit. */
static int64_t total_stride(const probing *p)
{
    int64_t total = 1;
    for (int place = 0; place < p->g->count && total <= MOST_STRIDE; place++) {
        const int64_t own =
            PROBE_GROWTH / greatest_common_divisor(PROBE_GROWTH, max64(growth_at(p, place), 0));
        total *= own / greatest_common_divisor(own, total);
    }
    return total <= MOST_STRIDE ? total : 0;
}

/* False for circular padding, and for anything that looks at the whole axis. */
static bool ends_are_apart(const probing *p, int64_t results)
{
    const int64_t size = size_at(p, graph_output_place(p->g, 0));
    const range ends[] = {{0, results}, {size - results, size}};
    for (int i = 0; i < COUNT_OF(ends); i++)
        if (!trace_back(p->probe, p->axis, ends[i], p->needs) ||
            range_size(p->needs[0]) > PROBE_GROWTH / 4)
            return false;
    return true;
}

/* Of one stride's worth of results in the middle. A tile must hold what they need of every layer,
 * or padding would stand in for it. -1 if that has no bound. */
static int64_t halo_of(const probing *p, int64_t stride)
{
    const int64_t growth = growth_at(p, graph_output_place(p->g, 0)), scale = growth / PROBE_GROWTH;
    const int64_t before = round_up(PROBE_GROWTH / 2, stride),
                  after = size_at(p, 0) - before - stride;
    if (scale < 1 || growth % PROBE_GROWTH != 0 || !ends_are_apart(p, stride * scale) ||
        !trace_back(p->probe, p->axis, (range){before * scale, (before + stride) * scale},
                    p->needs))
        return -1;
    int64_t halo = 0;
    for (int place = 0; place < p->g->count; place++) {
        const range need = p->needs[place];
        const int64_t grown = growth_at(p, place);
        if (range_size(need) == 0)
            continue;
        if (grown <= 0)
            return -1;
        halo = max64(halo, before - need.first * PROBE_GROWTH / grown);
        halo = max64(halo, after - (size_at(p, place) - need.end) * PROBE_GROWTH / grown);
    }
    return halo < PROBE_GROWTH / 4 ? round_up(halo, stride) : -1;
}

static pleat_status probe_axis(const graph *g, int axis, range *needs, network_reach *reach,
                               pleat_error *error)
{
    tensor_shape input = g->nodes[0].shape;
    input.size[axis] += PROBE_GROWTH;
    graph probe;
    TRY(copy_nodes(g, input, &probe, error));
    const probing p = {g, &probe, axis, needs};
    const int64_t stride = shape_probe(&probe, input) ? total_stride(&p) : 0;
    reach->stride[axis] = max64(stride, 1);
    reach->halo[axis] = stride > 0 ? halo_of(&p, stride) : -1;
    reach->is_local = reach->is_local && reach->halo[axis] >= 0;
    graph_free(&probe);
    return PLEAT_OK;
}

pleat_status find_reach(const graph *g, network_reach *reach, pleat_error *error)
{
    *reach = (network_reach){.is_local = true, .stride = {1, 1, 1}};
    range *needs = memory_zeroed(g->count, sizeof *needs);
    pleat_status status =
        needs ? PLEAT_OK : FAIL_MEMORY(error, (size_t)g->count * sizeof *needs, "the graph");
    for (int axis = 0; axis < SPATIAL_AXES && status == PLEAT_OK; axis++)
        if (graph_has_axis(g, axis))
            status = probe_axis(g, axis, needs, reach, error);
    free(needs);
    return status;
}

sizes_text format_patch(const graph *g, const int64_t sizes[SPATIAL_AXES])
{
    const int axes = g->nodes[0].spatial_axes;
    return format_sizes(sizes + SPATIAL_AXES - axes, axes);
}

void explain_refused_patch(const graph *g, tensor_shape patch, pleat_error *error)
{
    network_reach reach;
    if (!error || error->status == PLEAT_ERROR_MEMORY || find_reach(g, &reach, NULL) != PLEAT_OK)
        return;
    const pleat_error cause = *error;
    const bool is_strided = reach.stride[AXIS_D] * reach.stride[AXIS_H] * reach.stride[AXIS_W] > 1;
    error_set(error, cause.status, "the network cannot take %s (%.400s); its own patch is %s%s%s",
              format_patch(g, patch.size).chars, cause.message,
              format_patch(g, g->nodes[0].shape.size).chars,
              is_strided ? ", and others go in steps of " : "",
              is_strided ? format_patch(g, reach.stride).chars : "");
}
