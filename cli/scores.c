/* What an evaluation says of each class, and its worst mistakes. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "scores.h"

class_score score_of_class(const pleat_evaluation *score, int64_t label)
{
    const int64_t *row = score->confusion + label * score->classes;
    class_score s = {.rival = -1};
    for (int64_t j = 0; j < score->classes; j++) {
        s.images += row[j];
        if (j != label && row[j] > (s.rival < 0 ? 0 : row[s.rival]))
            s.rival = j;
    }
    s.right = row[label];
    return s;
}

int64_t worst_mistakes(const pleat_evaluation *score, int64_t *samples, int64_t most)
{
    int64_t count = 0;
    for (int64_t i = 0; i < score->samples; i++) {
        if (score->predictions[i] == score->labels[i])
            continue;
        int64_t at = count;
        while (at > 0 && score->losses[samples[at - 1]] < score->losses[i])
            at--;
        if (at == most)
            continue;
        count += count < most;
        memmove(samples + at + 1, samples + at, (size_t)(count - 1 - at) * sizeof *samples);
        samples[at] = i;
    }
    return count;
}

printable_text sample_name(const pleat_dataset *data, int64_t index)
{
    if (pleat_dataset_file(data, index))
        return printable(pleat_dataset_file(data, index));
    printable_text name;
    snprintf(name.chars, sizeof name.chars, "image %" PRId64, index);
    return name;
}
