/* Distinct texts, numbered in the order in which they first came. Start from {0}. */
#pragma once

#include "base/names.h"
#include "base/text.h"

typedef struct {
    name_list texts;
    int32_t *slots; /* a hash table of each text's number plus 1 */
    int64_t slot_count;
} text_set;

/* Gives the number of the text, which is added if it is new. */
pleat_status text_set_add(text_set *set, slice text, int32_t *number, pleat_error *error);
void text_set_free(text_set *set);
