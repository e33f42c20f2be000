/* What an evaluation says of each class, and its worst mistakes. */
#include <inttypes.h>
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

pleat_status worst_mistakes(const pleat_evaluation *score, int64_t most, mistake_list *worst,
                            pleat_error *error)
{
    *worst = (mistake_list){.items = calloc((size_t)score->samples, sizeof *worst->items)};
    if (!worst->items)
        return OUT_OF_MEMORY(error, "the list of mistakes");
    for (int64_t i = 0; score->classes > 0 && i < score->samples; i++)
        if (score->predictions[i] != score->labels[i])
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

const char *task_text(const pleat_model *model, const pleat_evaluation *score)
{
    const int64_t task = pleat_model_get_info(model)->task;
    return task == PLEAT_TASK_SEGMENT ? "segment"
           : task == PLEAT_TASK_IMAGE ? "image"
           : score->classes > 0       ? "classify"
                                      : "regression";
}
