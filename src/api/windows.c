/* Prediction and evaluation by windows. */
#include "api/api.h"
#include "infer/windows/evaluate_cases.h"
#include "infer/windows/predict_file.h"
#include "infer/windows/predict_raw.h"

void pleat_window_options_init(pleat_window_options *options, size_t size)
{
    const pleat_window_options defaults = default_window_options();
    sized_struct_give(options, size, &defaults, sizeof defaults);
}

static pleat_status take_options(const pleat_window_options *options, pleat_window_options *taken,
                                 pleat_error *error)
{
    *taken = default_window_options();
    return sized_struct_take(options, taken, sizeof *taken, "pleat_window_options", error);
}

pleat_status pleat_windows_create(pleat_context *context, const pleat_model *model,
                                  const pleat_window_options *options, pleat_windows **windows,
                                  pleat_error *error)
{
    REQUIRE(windows);
    *windows = NULL;
    REQUIRE(context);
    REQUIRE(model);
    pleat_window_options taken;
    TRY(take_options(options, &taken, error));
    return windows_create(context, model, &taken, windows, error);
}

void pleat_windows_destroy(pleat_windows *windows)
{
    windows_destroy(windows);
}

pleat_status pleat_windows_predict_file(pleat_windows *windows, const char *const *inputs,
                                        int64_t input_count, const char *output, pleat_error *error)
{
    REQUIRE(windows);
    REQUIRE(inputs);
    REQUIRE(output);
    if (input_count < 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a scan needs at least one file");
    for (int64_t i = 0; i < input_count; i++)
        REQUIRE(inputs[i]);
    return windows_predict_file(windows, inputs, input_count, output, error);
}

pleat_status pleat_windows_predict_array(pleat_windows *windows, const pleat_array *image,
                                         const double *spacing, pleat_array *result,
                                         pleat_error *error)
{
    REQUIRE(result);
    *result = (pleat_array){.size = sizeof *result};
    REQUIRE(windows);
    REQUIRE(image);
    pleat_array taken;
    TRY(sized_struct_take(image, &taken, sizeof taken, "pleat_array", error));
    REQUIRE(image->values);
    REQUIRE(image->dtype);
    return windows_predict_array(windows, &taken, spacing, result, error);
}

pleat_status pleat_windows_predict_raw(pleat_windows *windows, const pleat_tensor *input,
                                       pleat_tensor *logits, pleat_error *error)
{
    REQUIRE(logits);
    *logits = (pleat_tensor){0};
    REQUIRE(windows);
    REQUIRE(input);
    REQUIRE(input->values);
    return windows_predict_raw(windows, input, logits, error);
}

const pleat_windows_info *pleat_windows_get_info(const pleat_windows *windows)
{
    return &windows->info;
}

pleat_status pleat_evaluate_windows(pleat_context *context, const pleat_model *model,
                                    const pleat_dataset *data, const pleat_window_options *options,
                                    pleat_evaluation **evaluation, pleat_error *error)
{
    REQUIRE(evaluation);
    *evaluation = NULL;
    REQUIRE(context);
    REQUIRE(model);
    REQUIRE(data);
    pleat_window_options taken;
    TRY(take_options(options, &taken, error));
    return evaluate_cases(context, model, data, &taken, evaluation, error);
}
