#include "infer/windows/tiles.h"

/* The most that a tile of an image takes, unless its halo needs more. */
#define IMAGE_TILE_BYTES (384 * MIB)

static int64_t remainder_of(int64_t a, int64_t b)
{
    return a - floor_div(a, b) * b;
}

static bool keeps_scale(const graph *g, const graph *resized, int axis)
{
    const int64_t stored = g->nodes[0].shape.size[axis], results = graph_output(g).size[axis];
    return results % stored == 0 && graph_output(resized).size[axis] ==
                                        results / stored * resized->nodes[0].shape.size[axis];
}

/* Sets *halo to that for an axis of this length, or to -1 if the network cannot be tiled on it. The
 * graph that tells is as short as it can be, since a whole scan may be over a graph's limits. */
static pleat_status try_length(const pleat_windows *w, int axis, int64_t length, int64_t *halo,
                               pleat_error *error)
{
    const graph *g = &w->model->graph;
    tensor_shape input = g->nodes[0].shape;
    const int64_t stored = input.size[axis];
    input.size[axis] = min64(length, stored + remainder_of(length - stored, w->reach.stride[axis]));
    graph trial;
    network_reach reach = {0};
    pleat_status status = graph_resize(g, w->model->split, input, &trial, error);
    if (status == PLEAT_OK && keeps_scale(g, &trial, axis))
        status = find_reach(&trial, &reach, error);
    graph_free(&trial);
    *halo = reach.is_local ? reach.halo[axis] : -1;
    return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
}

/* The scan's own length, or else the next that differs from the stored one by whole strides. */
static pleat_status settle_length(const pleat_windows *w, int axis, axis_plan *plan,
                                  pleat_error *error)
{
    const int64_t stored = w->model->graph.nodes[0].shape.size[axis],
                  stride = w->reach.stride[axis];
    for (plan->padded = plan->size;;) {
        TRY(try_length(w, axis, plan->padded, &plan->halo, error));
        const int64_t lacking = remainder_of(stored - plan->padded, stride);
        if (plan->halo >= 0 || (lacking == 0 && plan->padded >= stored))
            return PLEAT_OK;
        plan->padded += lacking > 0 ? lacking : stride;
    }
}

/* A U-Net has about four tensors as large as its largest alive at once. */
static double bytes_for_a_pixel(const graph *g)
{
    int64_t widest = 0;
    for (int i = 0; i < g->count; i++)
        widest = max64(widest, shape_values(g->nodes[i].shape));
    return 4 * sizeof(float) * (double)widest / (double)shape_pixels(g->nodes[0].shape);
}

static bool fits(const pleat_windows *w, const axis_plan *axes, int64_t bytes)
{
    double needed = bytes_for_a_pixel(&w->model->graph);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        needed *= (double)axes[axis].patch;
    return needed <= (double)bytes;
}

/* Shortens the axis that has the most to spare, again and again, but none to under so many halos.
 */
static bool shrink_to_fit(const pleat_windows *w, int64_t bytes, int64_t halos, axis_plan *axes)
{
    while (!fits(w, axes, bytes)) {
        axis_plan *longest = NULL;
        int64_t its_least = 1;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            const int64_t least = max64(halos * axes[axis].halo, w->reach.stride[axis]);
            if (axes[axis].patch > least &&
                (!longest || axes[axis].patch * its_least > longest->patch * least)) {
                longest = &axes[axis];
                its_least = least;
            }
        }
        if (!longest)
            return false;
        longest->patch = max64(longest->patch * 7 / 8, its_least);
    }
    return true;
}

/* Long enough for the halos to cost little, and for every layer to fill the threads. */
static tile_verdict choose_sizes(const pleat_windows *w, axis_plan *axes)
{
    static const int64_t usual_sides[] = {1 << 16, 384, 64};
    const int64_t *asked = w->options.patch, half = w->options.memory_limit / 2;
    const int rank = w->model->graph.nodes[0].spatial_axes;
    bool was_asked = false, has_room = true;
    for (int axis = SPATIAL_AXES - rank; axis < SPATIAL_AXES; axis++) {
        const axis_plan *a = &axes[axis];
        was_asked |= asked[axis] > 0;
        has_room &= asked[axis] == 0 || asked[axis] >= a->size ||
                    asked[axis] >= 2 * a->halo + w->reach.stride[axis];
    }
    for (int axis = SPATIAL_AXES - rank; axis < SPATIAL_AXES; axis++) {
        axis_plan *a = &axes[axis];
        const int64_t usual =
                          max64(usual_sides[rank - 1], max64(16 * a->halo, w->reach.stride[axis])),
                      side = asked[axis] > 0 && has_room ? asked[axis] : usual;
        a->patch = side >= a->size ? a->padded : side;
    }
    if (was_asked && has_room)
        return TILES_PLANNED;
    if (!shrink_to_fit(w, rank < SPATIAL_AXES ? min64(half, IMAGE_TILE_BYTES) : half, 4, axes) &&
        !shrink_to_fit(w, half, 3, axes))
        return TILES_TOO_LARGE;
    return was_asked ? TILES_ENLARGED : TILES_PLANNED;
}

/* As few tiles as the size allows, and those no longer than they must be. */
static void even_out(axis_plan *a, int64_t stride)
{
    const int64_t rest = a->padded % stride, inside = a->padded - rest - 2 * a->halo;
    if (a->patch >= a->padded || inside <= 0) {
        a->patch = a->step = a->padded;
        return;
    }
    a->step = stride * even_block(inside / stride, (a->patch - 2 * a->halo) / stride);
    a->patch = a->step + 2 * a->halo + rest;
}

pleat_status plan_tiles(const pleat_windows *w, tensor_shape input, axis_plan axes[SPATIAL_AXES],
                        tile_verdict *verdict, pleat_error *error)
{
    *verdict = TILES_IMPOSSIBLE;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        axes[axis] = (axis_plan){.size = input.size[axis], .patch = 1, .padded = input.size[axis]};
        if (graph_has_axis(&w->model->graph, axis))
            TRY(settle_length(w, axis, &axes[axis], error));
        if (axes[axis].halo < 0)
            return PLEAT_OK;
    }
    *verdict = choose_sizes(w, axes);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        even_out(&axes[axis], w->reach.stride[axis]);
        input.size[axis] = axes[axis].patch;
    }
    /* Its axes were tried one by one, and a spatial split may refuse what they come to. */
    graph trial;
    const pleat_status status =
        graph_resize(&w->model->graph, w->model->split, input, &trial, error);
    graph_free(&trial);
    if (status != PLEAT_OK && *verdict != TILES_TOO_LARGE)
        *verdict = TILES_IMPOSSIBLE;
    return status == PLEAT_ERROR_MEMORY ? status : PLEAT_OK;
}
