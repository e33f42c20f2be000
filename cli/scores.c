/* What an evaluation says of each class, and its worst mistakes. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "scores.h"

/* The index of the first cell that does not come before this one. */
static int64_t find_cell(const pleat_evaluation *score, int64_t label, int64_t prediction)
{
    int64_t low = 0;
    for (int64_t high = score->cell_count; low < high;) {
        const int64_t middle = (low + high) / 2;
        const pleat_confusion_cell *cell = &score->cells[middle];
        if (cell->label < label || (cell->label == label && cell->prediction < prediction))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t confusion_count(const pleat_evaluation *score, int64_t label, int64_t prediction)
{
    const int64_t at = find_cell(score, label, prediction);
    return at < find_cell(score, label, prediction + 1) ? score->cells[at].count : 0;
}

class_score score_of_class(const pleat_evaluation *score, int64_t label)
{
    class_score s = {.rival = -1};
    const pleat_confusion_cell *end = score->cells + find_cell(score, label + 1, 0);
    for (const pleat_confusion_cell *cell = score->cells + find_cell(score, label, 0); cell < end;
         cell++) {
        s.images += cell->count;
        if (cell->prediction == label) {
            s.right = cell->count;
        } else if (cell->count > s.rival_images) {
            s.rival = cell->prediction;
            s.rival_images = cell->count;
        }
    }
    return s;
}

static int by_falling_loss(const void *left, const void *right)
{
    const mistake *a = left, *b = right;
    return a->loss != b->loss ? (a->loss < b->loss) - (a->loss > b->loss)
                              : (a->sample > b->sample) - (a->sample < b->sample);
}

static bool is_misjudged(const pleat_evaluation *score, int64_t sample)
{
    if (score->labels)
        return score->predictions[sample] != score->labels[sample];
    bool is = score->task == PLEAT_TASK_REGRESSION;
    for (int64_t at = sample * score->classes; !is && at < (sample + 1) * score->classes; at++)
        is = (score->answers[at] > 0.5F) != (score->truths[at] != 0);
    return is;
}

pleat_status worst_mistakes(const pleat_evaluation *score, int64_t most, mistake_list *worst,
                            pleat_error *error)
{
    *worst = (mistake_list){.items = calloc((size_t)score->samples, sizeof *worst->items)};
    if (!worst->items)
        return OUT_OF_MEMORY(error, "the list of mistakes");
    for (int64_t i = 0; score->classes > 0 && i < score->samples; i++)
        if (is_misjudged(score, i))
            worst->items[worst->count++] = (mistake){i, score->losses[i]};
    qsort(worst->items, (size_t)worst->count, sizeof *worst->items, by_falling_loss);
    worst->count = worst->count < most ? worst->count : most;
    return PLEAT_OK;
}

int64_t sample_index(const pleat_dataset *data, int64_t index)
{
    const int64_t *former = pleat_dataset_get_info(data)->former_indices;
    return former ? former[index] : index;
}

printable_text sample_name(const pleat_dataset *data, int64_t index)
{
    if (pleat_dataset_file(data, index))
        return printable(pleat_dataset_file(data, index));
    printable_text name;
    snprintf(name.chars, sizeof name.chars, "image %" PRId64, sample_index(data, index));
    return name;
}

const char *task_text(int64_t task)
{
    static const char *const names[] = {[PLEAT_TASK_CLASSIFY] = "classify",
                                        [PLEAT_TASK_SEGMENT] = "segment",
                                        [PLEAT_TASK_IMAGE] = "image",
                                        [PLEAT_TASK_MULTILABEL] = "multilabel",
                                        [PLEAT_TASK_REGRESSION] = "regression"};
    return names[task];
}

printable_text describe_scores(const pleat_evaluation *score, const pleat_model *model)
{
    if (score->case_scores)
        return describe_case_scores(score, model);
    printable_text text = {""};
    const pleat_number_score *numbers = &score->mean_of_numbers;
    if (score->task == PLEAT_TASK_CLASSIFY) {
        append_text(&text, "accuracy %.2f%%", 100 * score->accuracy);
        /* They are the same where the classes are equally common. */
        if (fabs(score->balanced_accuracy - score->accuracy) > 0.005)
            append_text(&text, " (balanced %.2f%%)", 100 * score->balanced_accuracy);
    } else if (score->task == PLEAT_TASK_MULTILABEL) {
        append_text(&text, isnan(score->f1) ? "no F1" : "F1 %.4f", score->f1);
        append_text(&text, isnan(score->auc) ? "" : " (AUC %.4f)", score->auc);
    } else if (score->number_scores) {
        append_text(&text, "mean absolute error %.4g", numbers->mae);
        append_text(&text, isnan(numbers->r2) ? "" : " (R2 %.4f)", numbers->r2);
    } else {
        append_text(&text, "mean squared error %.4g", score->loss);
    }
    return text;
}

json_t *json_scores(const pleat_evaluation *score, int64_t task)
{
#define SCORE(member) json_number(score ? score->member : NAN)
    json_t *keys =
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "accuracy", SCORE(accuracy),
                  "balanced_accuracy", SCORE(balanced_accuracy), "precision", SCORE(precision),
                  "recall", SCORE(recall), "f1", SCORE(f1), "auc", SCORE(auc));
    if (task == PLEAT_TASK_REGRESSION)
        return json_joined(keys,
                           json_pack("{s:o, s:o, s:o}", "mae", SCORE(mean_of_numbers.mae), "rmse",
                                     SCORE(mean_of_numbers.rmse), "r2", SCORE(mean_of_numbers.r2)));
#undef SCORE
    return works_on_scans(task) ? json_joined(keys, json_case_scores(score)) : keys;
}

printable_text answers_text(const pleat_evaluation *score, const pleat_model *model, int64_t sample,
                            bool given)
{
    const char *const *names = pleat_model_get_info(model)->label_names;
    if (score->labels)
        return printable(names[(given ? score->predictions : score->labels)[sample]]);
    const float *values = (given ? score->answers : score->truths) + sample * score->classes;
    printable_text text = {""};
    for (int64_t k = 0; k < score->classes; k++) {
        if (score->number_scores || values[k] > 0.5F)
            append_text(&text, "%s%s", text.chars[0] ? ", " : "", printable(names[k]).chars);
        if (score->number_scores)
            append_text(&text, " %.6g", values[k]);
    }
    return text.chars[0] ? text : printable("no label");
}
