#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "scores.h"

typedef struct {
    pleat_dataset *data;
    pleat_model *model;
    const char *const *names;
    pleat_evaluation *score;
    int64_t *worst, worst_count;
    double seconds;
} evaluation;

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

static pleat_status print_as_json(const evaluation *e, pleat_error *error)
{
    const pleat_evaluation *score = e->score;
    json_t *by_class = json_array(), *mistakes = json_array();
    for (int64_t i = 0; i < score->classes; i++) {
        const class_score s = score_of_class(score, i);
        json_array_append_new(by_class, s.images ? json_number((double)s.right / (double)s.images)
                                                 : json_null());
    }
    for (const int64_t *i = e->worst; i < e->worst + e->worst_count; i++) {
        const char *file = pleat_dataset_file(e->data, *i);
        json_array_append_new(mistakes,
                              json_pack("{s:I, s:o, s:o, s:o, s:o}", "index", (json_int_t)*i,
                                        "file", file ? json_text(file) : json_null(), "class",
                                        json_text(e->names[score->labels[*i]]), "predicted",
                                        json_text(e->names[score->predictions[*i]]), "probability",
                                        json_number(score->probabilities[*i])));
    }
    return print_json(
        json_pack("{s:o, s:o, s:o, s:I, s:o, s:o, s:o, s:o, s:o}", "accuracy",
                  json_number(score->accuracy), "top5_accuracy", json_number(score->top5_accuracy),
                  "loss", json_number(score->loss), "samples", (json_int_t)score->samples,
                  "classes", json_class_names(e->model), "class_accuracy", by_class, "confusion",
                  json_confusion(score), "mistakes", mistakes, "seconds", json_number(e->seconds)),
        error);
}

static void print_classes(const evaluation *e)
{
    printf("\n%-20s %8s %9s  %s\n", "class", "images", "accuracy", "most often mistaken for");
    for (int64_t i = 0; i < e->score->classes; i++) {
        const class_score s = score_of_class(e->score, i);
        if (s.images == 0)
            continue;
        printf("%-20s %8" PRId64 " %8.2f%%", printable(e->names[i]).chars, s.images,
               100.0 * (double)s.right / (double)s.images);
        if (s.rival >= 0)
            printf("  %s (%" PRId64 ")", printable(e->names[s.rival]).chars,
                   e->score->confusion[i * e->score->classes + s.rival]);
        putchar('\n');
    }
}

static void print_confusion(const evaluation *e)
{
    enum { MOST_CLASSES = 16 };
    const int64_t classes = e->score->classes;
    if (classes > MOST_CLASSES) {
        printf("\n--json has the whole confusion matrix\n");
        return;
    }
    printf("\n%-24s", "true \\ predicted");
    for (int64_t j = 0; j < classes; j++)
        printf(" %5" PRId64, j);
    for (int64_t i = 0; i < classes; i++) {
        printf("\n%2" PRId64 " %-21s", i, printable(e->names[i]).chars);
        for (int64_t j = 0; j < classes; j++)
            printf(" %5" PRId64, e->score->confusion[i * classes + j]);
    }
    putchar('\n');
}

static void print_as_text(const evaluation *e)
{
    const pleat_evaluation *score = e->score;
    printf("accuracy %.2f%%, top-5 %.2f%%, loss %.4f, on %" PRId64 " images\n",
           100 * score->accuracy, 100 * score->top5_accuracy, score->loss, score->samples);
    print_classes(e);
    print_confusion(e);
    if (e->worst_count > 0)
        printf("\nworst mistakes\n");
    for (const int64_t *i = e->worst; i < e->worst + e->worst_count; i++)
        printf("%s: %s, taken for %s (%.1f%%)\n", sample_name(e->data, *i).chars,
               printable(e->names[score->labels[*i]]).chars,
               printable(e->names[score->predictions[*i]]).chars, 100 * score->probabilities[*i]);
}

static pleat_status open_both(const arguments *args, pleat_context *context, evaluation *e,
                              pleat_error *error)
{
    static const pleat_split named[] = {PLEAT_SPLIT_WHOLE_TRAIN, PLEAT_SPLIT_VALIDATION,
                                        PLEAT_SPLIT_TEST, PLEAT_SPLIT_HELD_OUT};
    int64_t stored;
    TRY(pleat_dataset_find_splits(context, args->data, &stored, error));
    const bool undivided = args->split == NOT_GIVEN && stored == 1 << PLEAT_SPLIT_WHOLE_TRAIN;
    TRY(open_split(args, context,
                   undivided ? PLEAT_SPLIT_WHOLE_TRAIN : named[given_or(args->split, 3)], &e->data,
                   error));
    const pleat_model_options options = model_options(args, e->data);
    TRY(open_for_inference(args, context, &options, &e->model, error));
    /* Images with no splits are all new to the model, unless it was trained on these very ones. */
    const uint64_t trained_on = pleat_model_get_info(e->model)->trained_on;
    const bool same = trained_on == pleat_dataset_get_info(e->data)->source_id;
    if (undivided && trained_on && !same)
        print_notice(NULL, "scoring all of these images; if the model was trained on some of them, "
                           "pass --split held-out");
    if (!undivided || !same)
        return PLEAT_OK;
    pleat_dataset_destroy(e->data);
    return open_split(args, context, PLEAT_SPLIT_HELD_OUT, &e->data, error);
}

static pleat_status evaluate(const arguments *args, pleat_context *context, evaluation *e,
                             pleat_error *error)
{
    TRY(open_both(args, context, e, error));
    const double start = now_seconds();
    TRY(pleat_evaluate(context, e->model, e->data, &e->score, error));
    e->seconds = now_seconds() - start;
    e->names = pleat_model_get_info(e->model)->class_names;
    const int64_t wanted = given_or(args->mistakes, 10),
                  most = wanted < e->score->samples ? wanted : e->score->samples;
    e->worst = calloc((size_t)most + 1, sizeof *e->worst);
    if (!e->worst)
        return OUT_OF_MEMORY(error, "the list of mistakes");
    e->worst_count = worst_mistakes(e->score, e->worst, most);
    if (args->json)
        return print_as_json(e, error);
    print_as_text(e);
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    evaluation e = {0};
    const pleat_status status = evaluate(args, context, &e, error);
    free(e.worst);
    pleat_free(e.score);
    pleat_model_destroy(e.model);
    pleat_dataset_destroy(e.data);
    return status;
}

const command eval_command = {
    .name = "eval",
    .operands = "MODEL",
    .summary = "Measure a model's accuracy, and see what it gets wrong",
    .details =
        "MODEL is a saved model, an ONNX file, or a network with --init. It is scored on the test\n"
        "split, or else the validation split. Data with neither are scored whole, except that a\n"
        "model that was trained on them gets the tenth that was held out.\n",
    .example = "pleat eval fashion.safetensors --data /usr/share/datasets/fashion-mnist",
    .min_operands = 1,
    .max_operands = 1,
    .flags = " data! split skip-bad-files init size standardize classes mistakes parallel ",
    .run = run,
};
