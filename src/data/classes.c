#include "data/classes.h"

#include "base/memory.h"
#include "io/class_name.h"

typedef struct {
    const char *key;
    int32_t label;
} keyed_class;

static int by_key(const void *left, const void *right)
{
    const keyed_class *a = left, *b = right;
    const int order = strcmp(a->key, b->key);
    return order ? order : a->label - b->label;
}

/* Returns how many keys equal the one before them. */
static int64_t sort_keys(const name_list *keys, keyed_class *sorted)
{
    for (int32_t i = 0; i < keys->count; i++)
        sorted[i] = (keyed_class){keys->items[i], i};
    qsort(sorted, (size_t)keys->count, sizeof *sorted, by_key);
    int64_t repeats = 0;
    for (int64_t i = 1; i < keys->count; i++)
        repeats += strcmp(sorted[i - 1].key, sorted[i].key) == 0;
    return repeats;
}

/* The labels of the first two classes that share a key. There must be such. */
static void first_repeat(const keyed_class *sorted, int32_t pair[2])
{
    while (strcmp(sorted[0].key, sorted[1].key) != 0)
        sorted++;
    pair[0] = sorted[0].label;
    pair[1] = sorted[1].label;
}

static pleat_status join_in_order(const keyed_class *sorted, int64_t count, pleat_dataset *data,
                                  pleat_error *error)
{
    int32_t *joined = memory_zeroed(count, sizeof *joined);
    pleat_status status = joined ? PLEAT_OK : FAIL_MEMORY(error, 4 * count, data->name);
    names_free(&data->classes);
    for (int64_t i = 0; i < count && status == PLEAT_OK; i++) {
        if (i == 0 || strcmp(sorted[i - 1].key, sorted[i].key) != 0)
            status = names_add(&data->classes, sorted[i].key, error);
        joined[sorted[i].label] = (int32_t)data->classes.count - 1;
    }
    for (int64_t i = 0; i < data->n && status == PLEAT_OK; i++)
        data->labels[i] = joined[data->labels[i]];
    free(joined);
    return status;
}

static pleat_status join_equals(const pleat_context *context, bool keeps_order, name_list *tidy,
                                keyed_class *sorted, pleat_dataset *data, pleat_error *error)
{
    for (int64_t i = 0; i < data->classes.count; i++)
        TRY(names_add_tidy(tidy, data->classes.items[i], error));
    const int64_t repeats = sort_keys(tidy, sorted);
    if (repeats > 0) {
        int32_t pair[2];
        first_repeat(sorted, pair);
        context_notice(context,
                       "%s: '%s' and '%s' differ only in spaces or Unicode form, so they are one "
                       "class%s",
                       data->name, data->classes.items[pair[0]], data->classes.items[pair[1]],
                       repeats > 1 ? "; so are others" : "");
    }
    if (repeats > 0 || !keeps_order)
        return join_in_order(sorted, tidy->count, data, error);
    const name_list spelled = data->classes;
    data->classes = *tidy;
    *tidy = spelled;
    return PLEAT_OK;
}

/* They may be meant so: EMNIST has 'A' and 'a', and ImageNet 'Cardigan' and 'cardigan'. */
static pleat_status report_lookalikes(const pleat_context *context, name_list *folded,
                                      keyed_class *sorted, const pleat_dataset *data,
                                      pleat_error *error)
{
    for (int64_t i = 0; i < data->classes.count; i++)
        TRY(names_add_folded(folded, data->classes.items[i], error));
    const int64_t repeats = sort_keys(folded, sorted);
    if (repeats == 0)
        return PLEAT_OK;
    int32_t pair[2];
    first_repeat(sorted, pair);
    context_notice(context,
                   "%s: '%s' and '%s' differ only in case or width%s, and are separate classes; "
                   "spell them alike if they are one",
                   data->name, data->classes.items[pair[0]], data->classes.items[pair[1]],
                   repeats > 1 ? ", as do others" : "");
    return PLEAT_OK;
}

pleat_status dataset_tidy_classes(const pleat_context *context, bool keeps_order,
                                  pleat_dataset *data, pleat_error *error)
{
    TRY(dataset_check_class_count(data, data->classes.count, error));
    keyed_class *sorted = memory_zeroed(data->classes.count, sizeof *sorted);
    if (!sorted)
        return FAIL_MEMORY(error, data->classes.count * (int64_t)sizeof *sorted, data->name);
    name_list tidy = {0}, folded = {0};
    pleat_status status = join_equals(context, keeps_order, &tidy, sorted, data, error);
    if (status == PLEAT_OK)
        status = report_lookalikes(context, &folded, sorted, data, error);
    names_free(&tidy);
    names_free(&folded);
    free(sorted);
    return status;
}

const char *find_lookalike(const name_list *known, const char *name)
{
    name_list folded = {0};
    const char *found = NULL;
    bool going = names_add_folded(&folded, name, NULL) == PLEAT_OK;
    for (int64_t i = 0; i < known->count && going && !found; i++) {
        going = names_add_folded(&folded, known->items[i], NULL) == PLEAT_OK;
        if (going && strcmp(folded.items[i + 1], folded.items[0]) == 0)
            found = known->items[i];
    }
    names_free(&folded);
    return found;
}
