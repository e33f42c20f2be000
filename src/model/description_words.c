#include "model/description_words.h"

#include <stdio.h>
#include <string.h>

slice next_word(slice *rest)
{
    const slice line = slice_trim(*rest);
    int64_t end = 0;
    for (; end < line.length; end++) {
        const slice after = slice_trim((slice){line.start + end, line.length - end});
        const bool blank = after.start != line.start + end;
        if (blank && after.start[0] != '=' && !strchr("=,", line.start[end - 1]))
            break;
        end = after.start - line.start;
    }
    *rest = (slice){line.start + end, line.length - end};
    return (slice){line.start, end};
}

pleat_status copy_name(slice word, char name[MAX_NAME], pleat_error *error)
{
    bool valid = word.length > 0 && word.length < MAX_NAME;
    for (int64_t i = 0; i < word.length && valid; i++)
        valid = word.start[i] > ' ' && word.start[i] <= '~' && !strchr("=,#", word.start[i]);
    if (!valid)
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "'%.*s' is not a name: use up to %d ASCII characters, without blanks, '=' or ','",
            SLICE_ARGS(word), MAX_NAME - 1);
    snprintf(name, MAX_NAME, "%.*s", (int)word.length, word.start);
    return PLEAT_OK;
}

pleat_status find_layer(const graph *g, slice word, int *number, pleat_error *error)
{
    char name[MAX_NAME];
    TRY(copy_name(slice_trim(word), name, error));
    *number = graph_find(g, name);
    return *number >= 0 ? PLEAT_OK
                        : FAIL(error, PLEAT_ERROR_ARGUMENT, "no earlier layer is named '%s'", name);
}
