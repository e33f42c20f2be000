#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "windows.h"

static bool can_scale_pixels(const pleat_model_info *info)
{
    const pleat_model_end *end = info->inputs;
    return !works_on_scans(info->task) && info->input_count == 1 && end->rank == 4 &&
           end->has_batch && !end->channels_last;
}

/* `steps` has one on each line, and is cut up. */
static pleat_status report_onnx(const arguments *args, const pleat_model *model, char *steps,
                                pleat_error *error)
{
    json_t *list = json_array();
    if (!args->json)
        printf("saved %s, as ONNX in fp32\nto prepare an image for it:\n",
               printable(args->out).chars);
    for (char *rest, *step = strtok_r(steps, "\n", &rest); step;
         step = strtok_r(NULL, "\n", &rest)) {
        json_array_append_new(list, json_text(step));
        if (!args->json)
            printf("  %zu. %s\n", json_array_size(list), step);
    }
    if (args->json)
        return print_json(
            json_pack("{s:o, s:o}", "out", json_text(args->out), "preprocessing", list), error);
    json_decref(list);
    if (!args->preprocess && can_scale_pixels(pleat_model_get_info(model)))
        printf("--preprocess puts the scaling of pixels in the graph\n");
    return PLEAT_OK;
}

static pleat_status export_onnx(const arguments *args, pleat_context *context,
                                const pleat_model *model, const pleat_save_options *saving,
                                pleat_error *error)
{
    char *steps;
    TRY(pleat_model_export_onnx(context, model, args->out, saving, error));
    TRY(pleat_model_describe_input(model, saving, &steps, error));
    const pleat_status status = report_onnx(args, model, steps, error);
    pleat_free(steps);
    return status;
}

/* Unasked, only an earlier export is replaced, and only by trained weights. */
static pleat_status check_replacement(const arguments *args, const pleat_model *model,
                                      pleat_error *error)
{
    const saved_model old = args->overwrite ? NO_MODEL : saved_model_at(args->out);
    if (old == NO_MODEL || (old == EXPORTED_MODEL && pleat_model_get_info(model)->trained))
        return PLEAT_OK;
    return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                   "%.800s holds %s; give --out another name, or replace it with --overwrite",
                   args->out,
                   old == MODEL_WITH_RUN  ? "a training run"
                   : old == FOREIGN_MODEL ? "a model that pleat did not export"
                                          : "a model, and the new weights are random");
}

static pleat_status export_model(const arguments *args, pleat_context *context, pleat_model **model,
                                 pleat_error *error)
{
    const char *extension = strrchr(args->out, '.');
    const bool native = extension && strcasecmp(extension, ".safetensors") == 0;
    pleat_save_options saving;
    pleat_save_options_init(&saving, sizeof saving);
    saving.dtype = dtype_or(args->dtype, PLEAT_DTYPE_FP32);
    saving.preprocess = args->preprocess;
    if (!native && saving.dtype != PLEAT_DTYPE_FP32)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "%s: ONNX is written in fp32; for 16 bits, give --out FILE.safetensors",
                       args->out);
    if (args->dtype == NOT_GIVEN && args->precision && strcmp(args->precision, "bf16") == 0)
        print_notice(NULL, "the file is in fp32 at any --precision; for 16 bits, give --dtype");
    const pleat_model_options options = model_options(args, NULL);
    TRY(open_for_inference(args, context, &options, model, error));
    TRY(launch_agree(launch_leads() ? check_replacement(args, *model, error) : PLEAT_OK, error));
    if (!native)
        return export_onnx(args, context, *model, &saving, error);
    TRY(pleat_model_save(context, *model, args->out, &saving, error));
    if (args->json)
        return print_json(json_pack("{s:o}", "out", json_text(args->out)), error);
    static const char *const dtypes[] = {
        [PLEAT_DTYPE_FP32] = "fp32", [PLEAT_DTYPE_BF16] = "bf16", [PLEAT_DTYPE_FP16] = "fp16"};
    printf("saved %s, as safetensors in %s\n", printable(args->out).chars, dtypes[saving.dtype]);
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    pleat_model *model = NULL;
    const pleat_status status = export_model(args, context, &model, error);
    pleat_model_destroy(model);
    return status;
}

const command export_command = {
    .name = "export",
    .operands = "MODEL",
    .summary = "Save a model as ONNX, or as safetensors in fp32, bf16 or fp16",
    .details =
        "The ONNX file takes 'input', a batch of any size in NCHW order, and gives 'logits', or\n"
        "after a last sigmoid 'probabilities'. The steps that prepare an image are printed, and\n"
        "stored with the class names; with --preprocess the graph takes pixels of 0 to 255.\n"
        "A FILE.safetensors gets pleat's own format instead, without the optimizer's state;\n"
        "--dtype bf16 or fp16 halves it. Trained weights replace an earlier export at --out;\n"
        "to replace a model in any other case takes --overwrite.\n",
    .example = "pleat export fashion.safetensors --out fashion.onnx",
    .min_operands = 1,
    .max_operands = 1,
    .flags = " out! overwrite dtype preprocess init size standardize classes seed task ",
    .saves_model = true,
    .run = run,
};
