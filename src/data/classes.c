#include "data/classes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/limits.h"
#include "base/memory.h"
#include "formats/class_name.h"

pleat_status dataset_check_class_count(const pleat_dataset *data, int64_t count, pleat_error *error)
{
    if (count <= MAX_CLASSES)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA, "%s: %" PRId64 " classes are over the limit of %d",
                data->name, count, MAX_CLASSES);
}

static pleat_status add_numbered_class(pleat_dataset *data, int64_t number, pleat_error *error)
{
    char name[24];
    snprintf(name, sizeof name, "%" PRId64, number);
    return names_add(&data->classes, name, error);
}

pleat_status dataset_count_classes(pleat_dataset *data, int64_t count, pleat_error *error)
{
    TRY(dataset_check_class_count(data, count, error));
    for (int64_t i = 0; i < count; i++)
        TRY(add_numbered_class(data, i, error));
    return PLEAT_OK;
}

static int compare_labels(const void *left, const void *right)
{
    const int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

pleat_status dataset_number_classes(pleat_dataset *data, pleat_error *error)
{
    const size_t bytes = (size_t)data->images.count * sizeof(int32_t);
    int32_t *values = malloc(bytes);
    if (!values)
        return FAIL_MEMORY(error, bytes, data->name);
    qsort(memcpy(values, data->labels, bytes), (size_t)data->images.count, sizeof *values,
          compare_labels);
    size_t count = 0;
    for (int64_t i = 0; i < data->images.count; i++)
        if (count == 0 || values[i] != values[count - 1])
            values[count++] = values[i];
    for (int64_t i = 0; i < data->images.count; i++)
        data->labels[i] = (int32_t)((int32_t *)bsearch(&data->labels[i], values, count,
                                                       sizeof *values, compare_labels) -
                                    values);
    pleat_status status = dataset_check_class_count(data, (int64_t)count, error);
    for (size_t i = 0; i < count && status == PLEAT_OK; i++)
        status = add_numbered_class(data, values[i], error);
    free(values);
    return status;
}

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
    for (int64_t i = 0; i < data->images.count && status == PLEAT_OK; i++)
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

/* Whether all the names that share a key are single letters, as EMNIST's 'A' and 'a' are, and too
 * many to be slips, as 'Y' and 'y' beside 'N' and 'n' would be. */
static bool are_an_alphabet(const keyed_class *sorted, int64_t count, int64_t repeats)
{
    for (int64_t i = 1; i < count; i++) {
        const char *key = sorted[i].key;
        for (int at = 1; strcmp(sorted[i - 1].key, key) == 0 && key[0] && key[at]; at++)
            if ((key[at] & 0xc0) != 0x80) /* not a continuation byte */
                return false;
    }
    return repeats > 2;
}

/* They may be meant, as ImageNet's 'Cardigan' and 'cardigan' are, so they are never joined. */
static pleat_status refuse_lookalikes(name_list *folded, keyed_class *sorted,
                                      const pleat_dataset *data, pleat_error *error)
{
    if (data->classes.count < 2)
        return PLEAT_OK;
    for (int64_t i = 0; i < data->classes.count; i++)
        TRY(names_add_folded(folded, data->classes.items[i], error));
    const int64_t repeats = sort_keys(folded, sorted);
    if (repeats == 0 || are_an_alphabet(sorted, folded->count, repeats))
        return PLEAT_OK;
    int32_t pair[2];
    first_repeat(sorted, pair);
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: '%s' and '%s' differ only in case, width or a last stop%s; spell them alike "
                "if they are "
                "one class, or pass --exact-labels if they are two",
                data->name, data->classes.items[pair[0]], data->classes.items[pair[1]],
                repeats > 1 ? ", as do others" : "");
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
    if (status == PLEAT_OK && !data->options.exact_labels)
        status = refuse_lookalikes(&folded, sorted, data, error);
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

/* The label of the first class with this key, or -1. */
static int32_t search_keys(const keyed_class *sorted, int64_t count, const char *key)
{
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (strcmp(sorted[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && strcmp(sorted[low].key, key) == 0 ? sorted[low].label : -1;
}

static bool is_number(const char *name)
{
    return name[0] && !name[strspn(name, "0123456789")];
}

static const char *without_leading_zeros(const char *number)
{
    while (number[0] == '0' && number[1])
        number++;
    return number;
}

static pleat_status place_classes(const name_list *known, const name_list *wanted, bool by_number,
                                  int32_t **places, pleat_error *error)
{
    keyed_class *sorted = memory_zeroed(known->count, sizeof *sorted);
    int32_t *found = *places = sorted ? memory_zeroed(wanted->count, sizeof *found) : NULL;
    if (found)
        sort_keys(known, sorted);
    for (int64_t i = 0; found && i < wanted->count; i++) {
        const char *name = wanted->items[i];
        found[i] = search_keys(sorted, known->count, name);
        if (found[i] < 0 && by_number && is_number(name))
            found[i] = search_keys(sorted, known->count, without_leading_zeros(name));
    }
    free(sorted);
    return found ? PLEAT_OK
                 : FAIL_MEMORY(error, 16 * known->count + 4 * wanted->count, "the list of classes");
}

pleat_status find_classes(const name_list *known, const name_list *wanted, int32_t **places,
                          pleat_error *error)
{
    return place_classes(known, wanted, false, places, error);
}

bool classes_are_numbers(const name_list *classes)
{
    for (int64_t i = 0; i < classes->count; i++)
        if (!is_number(classes->items[i]))
            return false;
    return classes->count > 0;
}

static pleat_status unknown_class(const pleat_dataset *data, const char *name,
                                  const name_list *known, bool known_are_named, pleat_error *error)
{
    if (!known_are_named && known->count > 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: class '%s' is not one of the model's, which are numbered 0 to %" PRId64
                    "; name them in order with --classes FILE",
                    data->name, name, known->count - 1);
    const char *alike = find_lookalike(known, name);
    if (alike)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: class '%s' is not one of the model's, which has '%s'; spell it so",
                    data->name, name, alike);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: class '%s' is not one of the model's", data->name,
                name);
}

pleat_status dataset_match_classes(const pleat_dataset *data, const name_list *known,
                                   bool known_are_named, int32_t **class_map, pleat_error *error)
{
    if (!data->labels && !data->answers.task)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: there are no labels", data->name);
    int32_t *map;
    TRY(place_classes(known, &data->classes, true, &map, error));
    for (int64_t i = 0; i < data->classes.count; i++) {
        if (map[i] < 0) {
            free(map);
            return unknown_class(data, data->classes.items[i], known, known_are_named, error);
        }
    }
    *class_map = map;
    return PLEAT_OK;
}
