#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

static pleat_status export_model(const arguments *args, pleat_context *context, pleat_model **model,
                                 pleat_error *error)
{
    TRY(pleat_file_check_writable(args->out, error));
    const pleat_model_options options = model_options(args, NULL);
    TRY(open_for_inference(args, context, &options, model, error));
    const char *extension = strrchr(args->out, '.');
    const bool native = extension && strcasecmp(extension, ".safetensors") == 0;
    TRY((native ? pleat_model_save : pleat_model_export_onnx)(context, *model, args->out, error));
    if (args->json)
        return print_json(json_pack("{s:o}", "out", json_text(args->out)), error);
    printf("saved %s\n", printable(args->out).chars);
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
    .summary = "Save a model as ONNX",
    .details =
        "The file takes 'input', a batch of any size in NCHW order, and gives 'logits'. Its\n"
        "metadata hold the class names, and the preprocessing that the caller must apply.\n"
        "A FILE.safetensors gets pleat's own format instead, without the optimizer's state.\n",
    .example = "pleat export fashion.safetensors --out fashion.onnx",
    .min_operands = 1,
    .max_operands = 1,
    .flags = " out! init size standardize classes seed ",
    .run = run,
};
