#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

static pleat_status export_model(const arguments *args, pleat_context *context, pleat_model **model,
                                 pleat_error *error)
{
    const char *extension = strrchr(args->out, '.');
    const bool native = extension && strcasecmp(extension, ".safetensors") == 0;
    pleat_save_options saving;
    pleat_save_options_init(&saving, sizeof saving);
    saving.dtype = dtype_or(args->dtype, PLEAT_DTYPE_FP32);
    if (!native && saving.dtype != PLEAT_DTYPE_FP32)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "%s: ONNX is written in fp32; for 16 bits, give --out FILE.safetensors",
                       args->out);
    TRY(pleat_file_check_writable(args->out, error));
    if (args->dtype == NOT_GIVEN && args->precision && strcmp(args->precision, "bf16") == 0)
        print_notice(NULL, "the file is in fp32 at any --precision; for 16 bits, give --dtype");
    const pleat_model_options options = model_options(args, NULL);
    TRY(open_for_inference(args, context, &options, model, error));
    TRY(native ? pleat_model_save(context, *model, args->out, &saving, error)
               : pleat_model_export_onnx(context, *model, args->out, &saving, error));
    if (args->json)
        return print_json(json_pack("{s:o}", "out", json_text(args->out)), error);
    static const char *const dtypes[] = {
        [PLEAT_DTYPE_FP32] = "fp32", [PLEAT_DTYPE_BF16] = "bf16", [PLEAT_DTYPE_FP16] = "fp16"};
    printf("saved %s, as %s in %s\n", printable(args->out).chars, native ? "safetensors" : "ONNX",
           dtypes[saving.dtype]);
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
        "The ONNX file takes 'input', a batch of any size in NCHW order, and gives 'logits'. Its\n"
        "metadata hold the class names, and the preprocessing that the caller must apply.\n"
        "A FILE.safetensors gets pleat's own format instead, without the optimizer's state;\n"
        "--dtype bf16 or fp16 halves it.\n",
    .example = "pleat export fashion.safetensors --out fashion.onnx",
    .min_operands = 1,
    .max_operands = 1,
    .flags = " out! dtype init size standardize classes seed ",
    .run = run,
};
