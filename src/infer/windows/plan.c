#include "infer/windows/plan.h"

#include "infer/windows/tiles.h"

static pleat_status scales_between(tensor_shape input, tensor_shape output,
                                   int64_t scales[SPATIAL_AXES], pleat_error *error)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        scales[axis] = output.size[axis] / input.size[axis];
        if (output.size[axis] % input.size[axis] != 0)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "the network turns %s into %s, but windows need an output as large as the "
                        "input, or a whole number of times that",
                        format_shape(input).chars, format_shape(output).chars);
    }
    return PLEAT_OK;
}

tensor_shape patch_of(const pleat_windows *w)
{
    tensor_shape patch = w->model->graph.nodes[0].shape;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (w->options.patch[axis] > 0)
            patch.size[axis] = w->options.patch[axis];
    return patch;
}

static bool has_patch(const pleat_window_options *options)
{
    return options->patch[AXIS_D] || options->patch[AXIS_H] || options->patch[AXIS_W];
}

/* Small windows go several at a time, which gives each thread a whole one. The number does not
 * depend on the scan, so neither do the algorithms. */
static int64_t batch_for(tensor_shape patch)
{
    enum { PIXELS = 128 * 512, MOST = 4 };
    return shape_pixels(patch) * MOST <= PIXELS ? MOST : 1;
}

/* Says in the user's terms why the graph does not take a size. */
static pleat_status check_takes(const pleat_windows *w, tensor_shape patch, pleat_error *error)
{
    const graph *g = &w->model->graph;
    if (same_shape(patch, g->nodes[0].shape))
        return PLEAT_OK;
    graph trial;
    const pleat_status status = graph_resize(g, w->model->split, patch, &trial, error);
    graph_free(&trial);
    if (status != PLEAT_OK)
        explain_refused_patch(g, patch, error);
    return status;
}

static pleat_status set_up_net(pleat_windows *w, tensor_shape patch, int64_t batch_windows,
                               pleat_error *error)
{
    if (same_shape(w->net.input, patch) && w->net.batch == batch_windows)
        return PLEAT_OK;
    window_net_free(&w->net);
    TRY(windows_agree(w, check_takes(w, patch, error), error));
    const pleat_status status =
        window_net_create(w->context, &w->alone, w->model, patch, batch_windows, &w->net, error);
    if (status != PLEAT_OK)
        window_net_free(&w->net);
    return status;
}

static bool is_padded(const window_plan *plan)
{
    bool pads = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        pads |= plan->axes[axis].padded > plan->axes[axis].size;
    return pads;
}

static void explain_tiles(pleat_windows *w, tile_verdict verdict, const window_plan *plan)
{
    const graph *g = &w->model->graph;
    const int64_t sizes[] = {plan->axes[0].patch, plan->axes[1].patch, plan->axes[2].patch};
    if (w->has_explained_tiles || (verdict != TILES_ENLARGED && verdict != TILES_TOO_LARGE))
        return;
    w->has_explained_tiles = true;
    if (verdict == TILES_ENLARGED)
        context_notice(
            w->context,
            "the patch leaves no room inside the network's halo of %s; using tiles of %s",
            format_patch(g, w->reach.halo).chars, format_patch(g, sizes).chars);
    else
        context_notice(w->context,
                       "exact tiles with the network's halo of %s would take too much memory; "
                       "blending windows instead",
                       format_patch(g, w->reach.halo).chars);
}

pleat_status plan_windows(pleat_windows *w, tensor_shape input, window_purpose purpose,
                          window_plan *plan, pleat_error *error)
{
    const bool is_whole = purpose == FOR_RAW && !has_patch(&w->options) && !w->options.always_blend,
               may_tile = is_whole || (purpose == FOR_SCAN && !w->options.always_blend);
    tile_verdict verdict = TILES_IMPOSSIBLE;
    if (may_tile && w->reach.is_local)
        TRY(windows_agree(w, plan_tiles(w, input, plan->axes, &verdict, error), error));
    plan->is_exact =
        (verdict == TILES_PLANNED || verdict == TILES_ENLARGED) && !(is_whole && is_padded(plan));
    if (!is_whole)
        explain_tiles(w, verdict, plan);

    tensor_shape patch = is_whole ? input : patch_of(w);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (plan->is_exact)
            patch.size[axis] = plan->axes[axis].patch;
        else
            plan->axes[axis] =
                (axis_plan){input.size[axis], patch.size[axis], .overlap = w->options.overlap};
    }
    /* A pipeline's stages each work on other windows. */
    const int stages = split_stages(w->model->split),
              rounds = stages > 1 && !is_whole ? 2 * stages : 1;
    TRY(set_up_net(w, patch, rounds * (plan->is_exact || is_whole ? 1 : batch_for(patch)), error));

    int64_t scales[SPATIAL_AXES];
    plan->result = w->net.output;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        plan->axes[axis].results = w->net.output.size[axis];
    if (is_whole && !plan->is_exact)
        return PLEAT_OK;
    TRY(scales_between(patch, w->net.output, scales, error));
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        plan->result.size[axis] = input.size[axis] * scales[axis];
    const tensor_shape r = plan->result;
    int64_t values;
    return checked_product((const int64_t[]){r.c, r.d, r.h, r.w}, 4, &values)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_UNSUPPORTED, "a result of %s has more than 2^42 values",
                      format_shape(r).chars);
}
