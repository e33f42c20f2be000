#include <inttypes.h>
#include <math.h>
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

/* A list of a regression's numbers, or of the names of labels. */
static json_t *json_answers(const evaluation *e, const float *values)
{
    json_t *list = json_array();
    for (int64_t k = 0; k < e->score->classes; k++)
        if (e->score->number_scores || values[k] > 0.5F)
            json_array_append_new(list, e->score->number_scores ? json_number(values[k])
                                                                : json_text(e->names[k]));
    return list;
}

static json_t *json_mistake(const evaluation *e, int64_t sample)
{
    const pleat_evaluation *score = e->score;
    const char *file = pleat_dataset_file(e->data, sample);
    json_t *origin = json_pack("{s:I, s:o}", "index", (json_int_t)sample_index(e->data, sample),
                               "file", file ? json_text(file) : json_null());
    if (!score->labels)
        return json_joined(
            origin, json_pack("{s:o, s:o}", score->number_scores ? "values" : "labels",
                              json_answers(e, score->truths + sample * score->classes), "predicted",
                              json_answers(e, score->answers + sample * score->classes)));
    return json_joined(origin, json_pack("{s:o, s:o, s:o}", "class",
                                         json_text(e->names[score->labels[sample]]), "predicted",
                                         json_text(e->names[score->predictions[sample]]),
                                         "probability", json_number(score->probabilities[sample])));
}

static json_t *json_of_images(const evaluation *e)
{
    const pleat_evaluation *score = e->score;
    json_t *by_class = json_array(), *mistakes = json_array();
    for (int64_t i = 0; score->labels && i < score->classes; i++) {
        const pleat_class_score *c = &score->class_scores[i];
        json_array_append_new(by_class, c->samples ? json_number(c->recall) : json_null());
    }
    for (const mistake *m = e->worst.items; m < e->worst.items + e->worst.count; m++)
        json_array_append_new(mistakes, json_mistake(e, m->sample));
    return json_joined(json_of_table(score),
                       json_pack("{s:o, s:o, s:o, s:o}", "top5_accuracy",
                                 json_number(score->top5_accuracy), "class_accuracy", by_class,
                                 "confusion_cells", json_cells(score), "mistakes", mistakes));
}

static pleat_status print_as_json(const evaluation *e, pleat_error *error)
{
    const pleat_evaluation *score = e->score;
    json_t *common = json_joined(
        json_pack("{s:s, s:o, s:I, s:I, s:o, s:o, s:o}", "task", task_text(score->task), "loss",
                  json_number(score->loss), "samples", (json_int_t)score->samples, "left_out",
                  (json_int_t)pleat_dataset_get_info(e->data)->left_out, "classes",
                  json_class_names(e->model), "confusion", json_confusion(score), "seconds",
                  json_number(e->seconds)),
        json_scores(score, score->task));
    return print_json(
        json_joined(common, score->case_scores ? json_of_cases(e->data, score) : json_of_images(e)),
        error);
}

static void print_table(const evaluation *e)
{
    const pleat_evaluation *score = e->score;
    for (int64_t row = -1; row < score->classes; row++) {
        if (!table_has_row(score, row))
            continue;
        for (int column = 0; column < table_columns(score); column++)
            printf(
                column == 0 ? "\n%s" : " %9s",
                padded(table_cell(score, e->model, row, column).chars, column == 0 ? 20 : 0).chars);
        if (!score->labels)
            continue;
        const class_score s = score_of_class(score, row);
        if (row < 0)
            printf("  most often mistaken for");
        else if (s.rival >= 0)
            printf("  %s (%" PRId64 ")", printable(e->names[s.rival]).chars, s.rival_images);
    }
    putchar('\n');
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
        printf("\n%2" PRId64 " %s", i, padded(e->names[i], 21).chars);
        for (int64_t j = 0; j < classes; j++)
            printf(" %5" PRId64, e->score->confusion[i * classes + j]);
    }
    putchar('\n');
}

static void print_headline(const evaluation *e)
{
    const pleat_evaluation *score = e->score;
    if (score->labels)
        printf("accuracy %.2f%%%s, loss %.4f,", 100 * score->accuracy, top5_text(score).chars,
               score->loss);
    else
        fputs(describe_scores(score, e->model).chars, stdout);
    printf(" on %" PRId64 " images", score->samples);
    const char *split = pleat_dataset_get_info(e->data)->split;
    printf(strcmp(split, "train") == 0 ? "\n" : " of the %s split\n", split);
    if (score->labels) {
        printf("balanced accuracy %.2f%%, mean F1 %.4f", 100 * score->balanced_accuracy, score->f1);
        printf(isnan(score->auc) ? "\n" : ", AUC %.4f\n", score->auc);
    } else if (score->class_scores) {
        printf("%.2f%% of the images have all their labels right\n", 100 * score->accuracy);
    }
}

static void print_as_text(const evaluation *e)
{
    const pleat_evaluation *score = e->score;
    print_headline(e);
    if (score->classes > 0)
        print_table(e);
    if (score->labels)
        print_confusion(e);
    if (e->worst.count > 0)
        printf("\nworst mistakes\n");
    for (const mistake *m = e->worst.items; m < e->worst.items + e->worst.count; m++) {
        printf("%s: %s%s %s", sample_name(e->data, m->sample).chars,
               answers_text(score, e->model, m->sample, false).chars,
               score->labels ? ", taken for" : "; predicted",
               answers_text(score, e->model, m->sample, true).chars);
        if (score->labels)
            printf(" (%.1f%%)", 100 * score->probabilities[m->sample]);
        putchar('\n');
    }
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
    .summary = "Score a model on images or scans, and see what it gets wrong",
    .details =
        "MODEL is a saved model, an ONNX file, or a network with --init. It is scored on the test\n"
        "split, or else the validation split, or else all of the data. Images that it was trained\n"
        "on are left out, unless --split train or --all-images asks for them.\n"
        "Each class or label gets its precision, recall, F1 and AUC, and each number its errors.\n"
        "Scans with masks or targets are predicted as by predict, and scored on their own grid;\n"
        "--report then draws the best and the worst of them.\n",
    .example = "pleat eval fashion.safetensors --data /usr/share/datasets/fashion-mnist",
    .min_operands = 1,
    .max_operands = 1,
    .flags = LABEL_FLAGS
    " data! split all-images skip-bad-files folders-are-classes init size standardize "
    "exact-labels layout pixel-divisor alpha classes mistakes parallel report "
    "task ignore-label mask-threshold patch window-overlap mirror axes memory ",
    .run = run,
};
