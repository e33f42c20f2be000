/* What the commands read off an evaluation. */
#pragma once

#include "cli.h"

typedef struct {
    int64_t images, right;
    int64_t rival, rival_images; /* the class that it is most often mistaken for, or -1 */
} class_score;

class_score score_of_class(const pleat_evaluation *score, int64_t label);
int64_t confusion_count(const pleat_evaluation *score, int64_t label, int64_t prediction);

typedef struct {
    int64_t sample;
    float loss;
} mistake;

typedef struct {
    mistake *items;
    int64_t count;
} mistake_list;

/* Lists up to `most` misjudged samples, by falling loss. Free worst->items. */
pleat_status worst_mistakes(const pleat_evaluation *score, int64_t most, mistake_list *worst,
                            pleat_error *error);

/* Where a sample was before any were left out. */
int64_t sample_index(const pleat_dataset *data, int64_t index);
printable_text sample_name(const pleat_dataset *data, int64_t index);
