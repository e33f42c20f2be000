/* What the commands read off an evaluation. */
#pragma once

#include "cli.h"

typedef struct {
    int64_t images, right;
    int64_t rival; /* the class that it is most often mistaken for, or -1 */
} class_score;

class_score score_of_class(const pleat_evaluation *score, int64_t label);
/* Lists the misjudged samples by falling loss, and returns how many it listed. */
int64_t worst_mistakes(const pleat_evaluation *score, int64_t *samples, int64_t most);
printable_text sample_name(const pleat_dataset *data, int64_t index);
