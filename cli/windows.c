/* From the flags to the options of prediction by windows. */
#include "windows.h"

#include <inttypes.h>
#include <string.h>

static int watch(void *user, int64_t done, int64_t total)
{
    window_watcher *w = user;
    char *counted = w->display.counted;
    const size_t room = sizeof w->display.counted;
    const int used = w->scans < 2 ? 0
                                  : snprintf(counted, room, "scan %" PRId64 "/%" PRId64 ", ",
                                             w->scan + 1, w->scans);
    snprintf(counted + used, room - (size_t)used, "%" PRId64 "/%" PRId64 " %s ", done, total,
             w->unit);
    if (launch_leads())
        show_share_done(&w->display,
                        ((double)w->scan + (double)done / (double)total) / (double)w->scans,
                        now_seconds() - w->started_at);
    return stop_signal() != NULL;
}

/* One number is each side, of as many `axes` as there are. */
static void take_patch(const arguments *args, int64_t axes, int64_t patch[3])
{
    memcpy(patch, args->patch, sizeof args->patch);
    if (patch[2] > 0 && patch[1] == 0) {
        patch[0] = axes > 2 ? patch[2] : 0;
        patch[1] = axes > 1 ? patch[2] : 1;
    }
}

pleat_axis_order axis_order_of(const arguments *args)
{
    return args->axes == NOT_GIVEN ? PLEAT_AXES_DEFAULT
                                   : (pleat_axis_order)(PLEAT_AXES_ZYX + args->axes);
}

pleat_window_options window_options(const arguments *args, const pleat_model *model,
                                    window_watcher *watcher)
{
    *watcher = (window_watcher){.started_at = now_seconds(), .unit = "windows", .scans = 1};
    const pleat_model_end *input = pleat_model_get_info(model)->inputs;
    pleat_window_options o;
    pleat_window_options_init(&o, sizeof o);
    take_patch(args, input->rank - 1 - (input->has_batch != 0), o.patch);
    o.overlap = real_given_or(args->window_overlap, o.overlap);
    o.always_blend = args->window_overlap != NOT_GIVEN;
    o.mirror = args->mirror;
    o.axis_order = axis_order_of(args);
    o.channel_order = channel_order(args);
    o.memory_limit = given_or(args->memory, 0);
    o.progress = watch;
    o.user = watcher;
    return o;
}

const char *given_window_flag(const arguments *args)
{
    return args->patch[2] > 0                  ? "--patch"
           : args->window_overlap != NOT_GIVEN ? "--window-overlap"
           : args->mirror                      ? "--mirror"
           : args->axes != NOT_GIVEN           ? "--axes"
           : args->memory != NOT_GIVEN         ? "--memory"
                                               : NULL;
}

pleat_status open_for_windows(const arguments *args, pleat_context *context,
                              pleat_model_options options, pleat_model **model, pleat_error *error)
{
    char whole_on_each[32];
    snprintf(whole_on_each, sizeof whole_on_each, "data=%" PRId64, pleat_context_ranks(context));
    options.parallel = options.parallel ? options.parallel : whole_on_each;
    return open_for_inference(args, context, &options, model, error);
}

pleat_status score_model(const arguments *args, pleat_context *context, const pleat_model *model,
                         const pleat_dataset *data, scoring kind, pleat_evaluation **score,
                         pleat_error *error)
{
    if (!pleat_dataset_get_info(data)->cases)
        return pleat_evaluate(context, model, data, score, error);
    window_watcher watcher;
    pleat_window_options options = window_options(args, model, &watcher);
    watcher.unit = "cases scored";
    watcher.display.only_on_terminal = kind != SCORE_ALONE;
    /* In training, --patch has become the model's own, and is no size for exact tiles. */
    if (kind != SCORE_ALONE)
        memset(options.patch, 0, sizeof options.patch);
    options.overlap = kind == SCORE_EPOCH ? 0 : options.overlap;
    const pleat_status status =
        pleat_evaluate_windows(context, model, data, &options, score, error);
    clear_progress(&watcher.display);
    return status;
}

printable_text sizes_text(const int64_t sizes[3])
{
    printable_text text;
    const int used = sizes[0] > 1 ? sprintf(text.chars, "%" PRId64 "x", sizes[0]) : 0;
    sprintf(text.chars + used, "%" PRId64 "x%" PRId64, sizes[1], sizes[2]);
    return text;
}

json_t *json_sizes(const int64_t sizes[3])
{
    json_t *list = json_array();
    for (int axis = sizes[0] > 1 ? 0 : 1; axis < 3; axis++)
        json_array_append_new(list, json_integer(sizes[axis]));
    return list;
}
