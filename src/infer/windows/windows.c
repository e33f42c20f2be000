#include "infer/windows/windows.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/system.h"
#include "comm/sameness.h"
#include "infer/predictor.h"
#include "model/model_task.h"

#define USUAL_MEMORY_LIMIT (5 * GIB / 2)
#define MOST_OVERLAP 0.95

pleat_window_options default_window_options(void)
{
    return (pleat_window_options){.size = sizeof(pleat_window_options), .overlap = 0.5};
}

static pleat_status check_options(const pleat_window_options *o, pleat_error *error)
{
    if (!(o->overlap >= 0 && o->overlap <= MOST_OVERLAP))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the overlap of windows must be from 0 to %g, not %g", MOST_OVERLAP,
                    o->overlap);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (o->patch[axis] < 0 || o->patch[axis] > MAX_DIMENSION)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "a patch cannot have a size of %" PRId64,
                        o->patch[axis]);
    if (o->axis_order < PLEAT_AXES_DEFAULT || o->axis_order > PLEAT_AXES_XYZ)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "axis_order must be a pleat_axis_order");
    if (o->channel_order < PLEAT_CHANNELS_AUTO || o->channel_order > PLEAT_CHANNELS_FIRST)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "channel_order must be a pleat_channel_order");
    return o->memory_limit >= 0
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "the memory limit cannot be negative");
}

static pleat_status check_model(const pleat_model *model, const pleat_window_options *o,
                                pleat_error *error)
{
    const graph *g = &model->graph;
    if (g->input_count > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "the network has %d inputs, and windows are for networks with one",
                    g->input_count);
    if (g->nodes[0].spatial_axes == 0 || g->nodes[graph_output_place(g, 0)].spatial_axes == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "windows are for networks that give a map of their input, and this one turns "
                    "%s into %s",
                    format_end(model->info.inputs).chars, format_end(model->info.outputs).chars);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (o->patch[axis] > 1 && !graph_has_axis(g, axis))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "the network is %d-D, so its patch cannot be %s", g->nodes[0].spatial_axes,
                        format_sizes(o->patch + axis, SPATIAL_AXES - axis).chars);
    if (o->alone && split_holders(model->split) > 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the model is split as %s, so no rank can run it alone",
                    model->split_text.chars);
    return PLEAT_OK;
}

/* Ranks must plan alike, so all go by the first one's memory. */
static void settle_memory_limit(pleat_windows *w)
{
    int64_t *limit = &w->options.memory_limit;
    if (*limit == 0)
        *limit = min64(USUAL_MEMORY_LIMIT, available_memory_bytes() / 4 * 3);
    comm_broadcast(&w->context->world, limit, sizeof *limit, 0);
}

static pleat_status check_same_options(const comm *world, const pleat_window_options *o,
                                       pleat_error *error)
{
    char text[128 + sizeof(sizes_text)];
    snprintf(text, sizeof text, "patch %s, overlap %.17g, axis order %" PRId64 "%s%s",
             format_sizes(o->patch, SPATIAL_AXES).chars, o->overlap, o->axis_order,
             o->mirror ? ", mirrored" : "", o->always_blend ? ", always blended" : "");
    return comm_check_same(world, "the options for windows", text, error);
}

static pleat_status order_axes(pleat_windows *w, pleat_error *error)
{
    const pleat_model *model = w->model;
    const bool reverses = w->options.axis_order == PLEAT_AXES_XYZ;
    w->how = model->scans;
    if (w->options.axis_order == PLEAT_AXES_DEFAULT || reverses == w->how.reverse_axes)
        return PLEAT_OK;
    if (!works_on_scans(model) || !model->scans_are_assumed)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the order of axes can be set only for a network that segments or restores "
                    "scans and was not trained by pleat; leave out --axes");
    w->how.reverse_axes = reverses;
    return PLEAT_OK;
}

static pleat_status start(pleat_context *context, const pleat_model *model,
                          const pleat_window_options *options, pleat_windows **made,
                          pleat_error *error)
{
    TRY(check_options(options, error));
    TRY(check_model(model, options, error));
    pleat_windows *w = *made = calloc(1, sizeof *w);
    if (!w)
        return FAIL_MEMORY(error, sizeof *w, "the windows");
    context_begin_alone(context, &w->alone);
    w->context = options->alone ? &w->alone : context;
    w->model = model;
    w->options = *options;
    TRY(order_axes(w, error));
    if (options->mirror && !(axes_of_input(model) & ~unmirrored_axes(&w->how)))
        context_notice(
            context, "--mirror would make this model's masks worse, and flips no scan: %s",
            axes_of_input(model) & ~w->how.sided_axes ? "it was trained without --augment flip"
                                                      : "its classes have sides along every axis");
    return find_reach(&model->graph, &w->reach, error);
}

pleat_status windows_create(pleat_context *context, const pleat_model *model,
                            const pleat_window_options *options, pleat_windows **made,
                            pleat_error *error)
{
    pleat_windows *w = NULL;
    pleat_status status = start(context, model, options, &w, error);
    if (!options->alone)
        status = comm_agree(&context->world, status, error);
    if (status == PLEAT_OK)
        status = check_same_options(&w->context->world, options, error);
    if (status != PLEAT_OK) {
        windows_destroy(w);
        return status;
    }
    settle_memory_limit(w);
    *made = w;
    return PLEAT_OK;
}

void windows_destroy(pleat_windows *w)
{
    if (!w)
        return;
    window_net_free(&w->net);
    context_end_alone(&w->alone);
    free(w);
}

pleat_status report_progress(const pleat_window_options *options, int64_t done, int64_t total,
                             pleat_error *error)
{
    if (options->progress && options->progress(options->user, done, total))
        return FAIL(error, PLEAT_ERROR_STOPPED, "the prediction was stopped");
    return check_not_stopped(error);
}

pleat_status check_same_input(const pleat_windows *w, tensor_shape shape, int64_t count,
                              pleat_error *error)
{
    const int64_t sizes[] = {count, shape.d, shape.h, shape.w};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        TRY(check_same_samples(&w->context->world, sizes[i], error));
    return PLEAT_OK;
}

void describe_result(pleat_windows *w, tensor_shape shape)
{
    w->info.shape[0] = shape.c;
    memcpy(w->info.shape + 1, shape.size, sizeof shape.size);
}
