/* A list of names that owns its strings. Start from {0}. */
#pragma once

#include "base/error.h"

typedef struct {
    char **items;
    int64_t count, capacity;
} name_list;

pleat_status names_add(name_list *names, const char *name, pleat_error *error);
void names_free(name_list *names);

/* The index of `name`, or -1. `guess` is tried first, which makes matching two equal lists linear.
 */
int64_t names_find(const name_list *names, const char *name, int64_t guess);

/* By byte values, so in the same order in every locale. */
void names_sort(name_list *names);
