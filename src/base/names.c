#include "base/names.h"

#include <stdlib.h>
#include <string.h>

pleat_status names_add(name_list *names, const char *name, pleat_error *error)
{
    if (names->count == names->capacity) {
        const int64_t capacity = 2 * names->capacity + 16;
        char **grown = realloc(names->items, (size_t)capacity * sizeof(char *));
        if (!grown)
            return FAIL_MEMORY(error, (size_t)capacity * sizeof(char *), "a list of names");
        names->items = grown;
        names->capacity = capacity;
    }
    char *copy = strdup(name);
    if (!copy)
        return FAIL_MEMORY(error, strlen(name), "a name");
    names->items[names->count++] = copy;
    return PLEAT_OK;
}

void names_free(name_list *names)
{
    for (int64_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (name_list){0};
}

int64_t names_find(const name_list *names, const char *name, int64_t guess)
{
    for (int64_t tried = 0; tried < names->count; tried++) {
        const int64_t i = (guess + tried) % names->count;
        if (strcmp(names->items[i], name) == 0)
            return i;
    }
    return -1;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(name_list *names)
{
    int64_t ordered = 1;
    while (ordered < names->count && strcmp(names->items[ordered - 1], names->items[ordered]) <= 0)
        ordered++;
    if (ordered < names->count)
        qsort(names->items, (size_t)names->count, sizeof(char *), compare_names);
}
