#include <inttypes.h>
#include <stdio.h>

#include "cli.h"

pleat_status open_for_inference(const arguments *args, const pleat_dataset *data,
                                pleat_model **model, pleat_error *error)
{
    pleat_model_options options;
    pleat_model_options_init(&options, sizeof options);
    options.data = data;
    TRY(pleat_model_open(args->operands[0], &options, model, error));
    if (!pleat_model_get_info(*model)->trained)
        print_notice(NULL, "this model is untrained, and its weights are random; give the file "
                           "that 'pleat train --out' saved");
    return PLEAT_OK;
}

static json_t *json_confusion(const pleat_evaluation *score)
{
    json_t *rows = json_array();
    for (int64_t i = 0; i < score->classes; i++) {
        json_t *row = json_array();
        for (int64_t j = 0; j < score->classes; j++)
            json_array_append_new(row, json_integer(score->confusion[i * score->classes + j]));
        json_array_append_new(rows, row);
    }
    return rows;
}

static void print_classes(const pleat_model *model, const pleat_evaluation *score)
{
    const char *const *names = pleat_model_get_info(model)->class_names;
    printf("\n%-20s %8s %9s  %s\n", "class", "images", "accuracy", "most often mistaken for");
    for (int64_t i = 0; i < score->classes; i++) {
        const int64_t *row = score->confusion + i * score->classes;
        int64_t images = 0, rival = -1;
        for (int64_t j = 0; j < score->classes; j++) {
            images += row[j];
            if (j != i && row[j] > (rival < 0 ? 0 : row[rival]))
                rival = j;
        }
        if (images == 0)
            continue;
        printf("%-20s %8" PRId64 " %8.2f%%", printable(names[i]).chars, images,
               100.0 * (double)row[i] / (double)images);
        if (rival >= 0)
            printf("  %s (%" PRId64 ")", printable(names[rival]).chars, row[rival]);
        putchar('\n');
    }
}

static pleat_status report(const arguments *args, const pleat_model *model,
                           const pleat_evaluation *score, pleat_error *error)
{
    if (args->json)
        return print_json(json_pack("{s:o, s:o, s:I, s:o, s:o}", "accuracy",
                                    json_number(score->accuracy), "loss", json_number(score->loss),
                                    "samples", (json_int_t)score->samples, "classes",
                                    json_class_names(model), "confusion", json_confusion(score)),
                          error);
    printf("accuracy %.2f%%, loss %.4f, on %" PRId64 " images\n", 100 * score->accuracy,
           score->loss, score->samples);
    print_classes(model, score);
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    pleat_dataset *data = NULL;
    pleat_model *model = NULL;
    pleat_evaluation *score = NULL;
    const pleat_dataset_options held_out = {sizeof held_out, PLEAT_SPLIT_HELD_OUT, 0};
    pleat_status status = pleat_dataset_open(context, args->data, &held_out, &data, error);
    if (status == PLEAT_OK)
        status = open_for_inference(args, data, &model, error);
    if (status == PLEAT_OK)
        status = pleat_evaluate(context, model, data, &score, error);
    if (status == PLEAT_OK)
        status = report(args, model, score, error);
    pleat_free(score);
    pleat_model_destroy(model);
    pleat_dataset_destroy(data);
    return status;
}

const command eval_command = {
    .name = "eval",
    .operands = "MODEL",
    .summary = "Measure a model's accuracy on the held-out images of a data set",
    .details = "MODEL is a file that 'pleat train' saved.\n",
    .example = "pleat eval fashion.safetensors --data /usr/share/datasets/fashion-mnist",
    .min_operands = 1,
    .max_operands = 1,
    .flags = " data! ",
    .run = run,
};
