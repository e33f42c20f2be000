/* `predict --raw` by windows: the blended logits of an array of any size. */
#include <inttypes.h>
#include <string.h>

#include "windows.h"

bool needs_raw_windows(const arguments *args, const pleat_model *model, const pleat_tensor *input)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    const pleat_model_end *end = info->inputs;
    if (given_window_flag(args))
        return true;
    if (info->classes > 0 || info->input_count > 1 || args->outputs || args->operand_count > 2 ||
        !end->has_batch || end->rank < 3 || info->outputs->rank != end->rank ||
        input->rank != end->rank)
        return false;
    const int64_t first = end->channels_last ? 1 : 2; /* of the spatial axes */
    return memcmp(input->shape + first, end->shape + first,
                  (size_t)(end->rank - 2) * sizeof *end->shape) != 0;
}

static pleat_status check_request(const arguments *args, pleat_error *error)
{
    if (args->outputs || args->operand_count > 2)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "with --raw, %s takes one array, and --logits saves its first output",
                       given_window_flag(args));
    if (args->window_overlap != NOT_GIVEN && args->patch[2] == 0)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "with --raw, --window-overlap needs --patch; without one, the network runs "
                       "on the whole array");
    if (args->axes != NOT_GIVEN)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--raw feeds an array as it is, so it takes no --axes");
    return args->logits ? PLEAT_OK
                        : FAILURE(error, PLEAT_ERROR_ARGUMENT,
                                  "this network's output is a feature map, not classes; save it "
                                  "with --logits FILE");
}

static pleat_status save(const arguments *args, const pleat_model *model,
                         const pleat_windows_info *info, const pleat_tensor *logits,
                         double started_at, pleat_error *error)
{
    TRY(pleat_tensor_save(args->logits, logits, error));
    if (args->json)
        return print_json(json_pack("{s:[], s:[o], s:I, s:o, s:o}", "predictions", "outputs",
                                    json_text(args->logits), "windows", (json_int_t)info->windows,
                                    "patch", json_sizes(info->patch), "seconds",
                                    json_number(now_seconds() - started_at)),
                          error);
    if (!is_regular_file(args->logits))
        return PLEAT_OK;
    printf("saved %s: the network's output from %" PRId64 " window%s of %s, ",
           printable(args->logits).chars, info->windows, info->windows == 1 ? "" : "s",
           sizes_text(info->patch).chars);
    print_shape(logits, pleat_model_get_info(model)->outputs);
    return PLEAT_OK;
}

pleat_status predict_logits(const arguments *args, pleat_context *context, const pleat_model *model,
                            const pleat_tensor *input, pleat_error *error)
{
    window_watcher watcher;
    const pleat_window_options options = window_options(args, model, &watcher);
    pleat_windows *windows;
    TRY(pleat_windows_create(context, model, &options, &windows, error));
    pleat_tensor logits = {0};
    pleat_error cause;
    pleat_status status = check_request(args, error);
    if (status == PLEAT_OK &&
        pleat_windows_predict_raw(windows, input, &logits, &cause) != PLEAT_OK)
        status = FAILURE(error, cause.status, "%s: %s", args->operands[1], cause.message);
    clear_progress(&watcher.display);
    if (status == PLEAT_OK && launch_leads())
        status =
            save(args, model, pleat_windows_get_info(windows), &logits, watcher.started_at, error);
    pleat_free(logits.values);
    pleat_windows_destroy(windows);
    return status;
}
