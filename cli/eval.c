#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scores.h"
#include "windows.h"

typedef struct {
    pleat_dataset *data;
    pleat_model *model;
    const char *const *names;
    pleat_evaluation *score;
    mistake_list worst;
    double seconds;
} evaluation;

static json_t *json_confusion(const pleat_evaluation *score)
{
    if (!score->confusion)
        return json_null();
    /* Most counts are 0, and share one value. */
    json_t *rows = json_array(), *zero = json_integer(0);
    for (int64_t i = 0; i < score->classes; i++) {
        const int64_t *counts = score->confusion + i * score->classes;
        json_t *row = json_array();
        for (int64_t j = 0; j < score->classes; j++)
            json_array_append_new(row, counts[j] ? json_integer(counts[j]) : json_incref(zero));
        json_array_append_new(rows, row);
    }
    json_decref(zero);
    return rows;
}

static json_t *json_cells(const pleat_evaluation *score)
{
    json_t *cells = json_array();
    for (const pleat_confusion_cell *c = score->cells; c < score->cells + score->cell_count; c++)
        json_array_append_new(
            cells, json_pack("[i, i, I]", c->label, c->prediction, (json_int_t)c->count));
    return cells;
}

static json_t *json_of_images(const evaluation *e)
{
    const pleat_evaluation *score = e->score;
    json_t *by_class = json_array(), *mistakes = json_array();
    for (int64_t i = 0; i < score->classes; i++) {
        const class_score s = score_of_class(score, i);
        json_array_append_new(by_class, s.images ? json_number((double)s.right / (double)s.images)
                                                 : json_null());
    }
    for (const mistake *m = e->worst.items; m < e->worst.items + e->worst.count; m++) {
        const char *file = pleat_dataset_file(e->data, m->sample);
        json_array_append_new(
            mistakes, json_pack("{s:I, s:o, s:o, s:o, s:o}", "index",
                                (json_int_t)sample_index(e->data, m->sample), "file",
                                file ? json_text(file) : json_null(), "class",
                                json_text(e->names[score->labels[m->sample]]), "predicted",
                                json_text(e->names[score->predictions[m->sample]]), "probability",
                                json_number(score->probabilities[m->sample])));
    }
    return json_pack("{s:o, s:o, s:o, s:o}", "top5_accuracy", json_number(score->top5_accuracy),
                     "class_accuracy", by_class, "confusion_cells", json_cells(score), "mistakes",
                     mistakes);
}

static pleat_status print_as_json(const evaluation *e, pleat_error *error)
{
    const pleat_evaluation *score = e->score;
    json_t *common =
        json_pack("{s:s, s:o, s:o, s:I, s:I, s:o, s:o, s:o}", "task", task_text(e->model, score),
                  "accuracy", json_number(score->accuracy), "loss", json_number(score->loss),
                  "samples", (json_int_t)score->samples, "left_out",
                  (json_int_t)pleat_dataset_get_info(e->data)->left_out, "classes",
                  json_class_names(e->model), "confusion", json_confusion(score), "seconds",
                  json_number(e->seconds));
    return print_json(
        json_joined(common, score->case_scores ? json_of_cases(e->data, score) : json_of_images(e)),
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
            printf("  %s (%" PRId64 ")", printable(e->names[s.rival]).chars, s.rival_images);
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
    if (score->classes > 0)
        printf("accuracy %.2f%%, top-5 %.2f%%, loss %.4f,", 100 * score->accuracy,
               100 * score->top5_accuracy, score->loss);
    else
        printf("mean squared error %.4g", score->loss);
    printf(" on %" PRId64 " images", score->samples);
    const char *split = pleat_dataset_get_info(e->data)->split;
    printf(strcmp(split, "train") == 0 ? "\n" : " of the %s split\n", split);
    if (score->classes == 0)
        return;
    print_classes(e);
    print_confusion(e);
    if (e->worst.count > 0)
        printf("\nworst mistakes\n");
    for (const mistake *m = e->worst.items; m < e->worst.items + e->worst.count; m++)
        printf("%s: %s, taken for %s (%.1f%%)\n", sample_name(e->data, m->sample).chars,
               printable(e->names[score->labels[m->sample]]).chars,
               printable(e->names[score->predictions[m->sample]]).chars,
               100 * score->probabilities[m->sample]);
}

static pleat_status open_both(const arguments *args, pleat_context *context, evaluation *e,
                              pleat_error *error)
{
    static const pleat_split named[] = {PLEAT_SPLIT_WHOLE_TRAIN, PLEAT_SPLIT_VALIDATION,
                                        PLEAT_SPLIT_TEST, PLEAT_SPLIT_HELD_OUT};
    const pleat_split split =
        args->split == NOT_GIVEN ? PLEAT_SPLIT_EVALUATION : named[args->split];
    TRY(open_split(args, context, split, &e->data, error));
    const pleat_model_options options = model_options(args, e->data);
    const bool has_cases = pleat_dataset_get_info(e->data)->cases;
    if (!has_cases && given_window_flag(args))
        return refuse_flag_of_cases(args, given_window_flag(args), error);
    TRY(has_cases ? open_for_windows(args, context, options, &e->model, error)
                  : open_for_inference(args, context, &options, &e->model, error));
    if (args->all_images || split == PLEAT_SPLIT_WHOLE_TRAIN)
        return PLEAT_OK;
    return pleat_dataset_keep_unseen(context, e->data, e->model, NULL, error);
}

static pleat_status evaluate(const arguments *args, pleat_context *context, evaluation *e,
                             pleat_error *error)
{
    TRY(open_both(args, context, e, error));
    const double start = now_seconds();
    TRY(score_model(args, context, e->model, e->data, SCORE_ALONE, &e->score, error));
    e->seconds = now_seconds() - start;
    e->names = pleat_model_get_info(e->model)->label_names;
    if (args->report)
        TRY(write_report(args, context, NULL, e->model, e->data, e->score, error));
    const int64_t most = given_or(args->mistakes, 10);
    if (!e->score->case_scores)
        TRY(worst_mistakes(e->score, most, &e->worst, error));
    if (args->json)
        return print_as_json(e, error);
    if (e->score->case_scores)
        return print_cases(e->model, e->data, e->score, most, error);
    print_as_text(e);
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    evaluation e = {0};
    const pleat_status status = evaluate(args, context, &e, error);
    free(e.worst.items);
    pleat_free(e.score);
    pleat_model_destroy(e.model);
    pleat_dataset_destroy(e.data);
    return status;
}

const command eval_command = {
    .name = "eval",
    .operands = "MODEL",
    .summary = "Measure a model's accuracy, Dice or PSNR, and see what it gets wrong",
    .details =
        "MODEL is a saved model, an ONNX file, or a network with --init. It is scored on the test\n"
        "split, or else the validation split, or else all of the data. Images that it was trained\n"
        "on are left out, unless --split train or --all-images asks for them.\n"
        "Scans with masks or targets are predicted as by predict, and scored on their own grid;\n"
        "--report then draws the best and the worst of them.\n",
    .example = "pleat eval fashion.safetensors --data /usr/share/datasets/fashion-mnist",
    .min_operands = 1,
    .max_operands = 1,
    .flags = " data! split all-images skip-bad-files folders-are-classes init size standardize "
             "exact-labels layout pixel-divisor classes mistakes parallel report "
             "task ignore-label mask-threshold patch window-overlap mirror axes memory ",
    .run = run,
};
