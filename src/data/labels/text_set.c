#include "data/labels/text_set.h"

#include "base/arith.h"
#include "base/content_hash.h"
#include "base/memory.h"

/* The slot that has the text, or the empty one where it belongs. */
static int32_t *slot_of(const text_set *set, slice text)
{
    const uint64_t mask = (uint64_t)set->slot_count - 1;
    uint64_t at = hash_content(0, text.start, (size_t)text.length) & mask;
    while (set->slots[at] && !slice_equals(text, set->texts.items[set->slots[at] - 1]))
        at = (at + 1) & mask;
    return &set->slots[at];
}

static pleat_status grow(text_set *set, pleat_error *error)
{
    const int64_t count = max64(2 * set->slot_count, 64);
    int32_t *slots = count <= INT32_MAX ? memory_zeroed(count, sizeof *slots) : NULL;
    if (!slots)
        return FAIL_MEMORY(error, 4 * count, "the labels");
    free(set->slots);
    set->slots = slots;
    set->slot_count = count;
    for (int32_t i = 0; i < set->texts.count; i++)
        *slot_of(set, slice_of(set->texts.items[i])) = i + 1;
    return PLEAT_OK;
}

pleat_status text_set_add(text_set *set, slice text, int32_t *number, pleat_error *error)
{
    if (2 * set->texts.count >= set->slot_count)
        TRY(grow(set, error));
    int32_t *slot = slot_of(set, text);
    if (!*slot) {
        char *copy = strndup(text.start, (size_t)text.length);
        const pleat_status status =
            copy ? names_add(&set->texts, copy, error) : FAIL_MEMORY(error, text.length, "a label");
        free(copy);
        TRY(status);
        *slot = (int32_t)set->texts.count;
    }
    *number = *slot - 1;
    return PLEAT_OK;
}

void text_set_free(text_set *set)
{
    names_free(&set->texts);
    free(set->slots);
    *set = (text_set){0};
}
