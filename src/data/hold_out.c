#include "data/hold_out.h"

#include "base/memory.h"
#include "base/random.h"
#include "data/sources/content_hash.h"
#include "formats/directory.h"

typedef struct {
    int64_t index;
    int32_t label;
    uint64_t lot;
    double place; /* in its class by lot, from 0 to 1 */
} ticket;

static int by_class_then_lot(const void *left, const void *right)
{
    const ticket *a = left, *b = right;
    return a->label != b->label ? (a->label > b->label) - (a->label < b->label)
           : a->lot != b->lot   ? (a->lot > b->lot) - (a->lot < b->lot)
                                : (a->index > b->index) - (a->index < b->index);
}

static int by_place(const void *left, const void *right)
{
    const ticket *a = left, *b = right;
    return a->place != b->place ? (a->place > b->place) - (a->place < b->place)
                                : by_class_then_lot(a, b);
}

/* Puts the images in the order in which they are held out, which takes from all classes evenly. A
 * file's lot comes from its name, so adding or removing others moves hardly any across the cut. */
static void draw_lots(const pleat_dataset *data, ticket *tickets)
{
    for (int64_t i = 0; i < data->images.count; i++) {
        const char *path = source_sample_path(&data->images, i),
                   *name = path ? path_last(path) : NULL;
        const uint64_t identity = name ? hash_content(0, name, strlen(name)) : (uint64_t)i;
        tickets[i] = (ticket){i, data->labels ? data->labels[i] : 0,
                              rng_stream(0, RNG_HOLD_OUT, identity).state, 0};
    }
    qsort(tickets, (size_t)data->images.count, sizeof *tickets, by_class_then_lot);
    for (int64_t first = 0, end = 0; first < data->images.count; first = end) {
        while (end < data->images.count && tickets[end].label == tickets[first].label)
            end++;
        for (int64_t i = first; i < end; i++)
            tickets[i].place = ((double)(i - first) + 0.5) / (double)(end - first);
    }
    qsort(tickets, (size_t)data->images.count, sizeof *tickets, by_place);
}

pleat_status dataset_keep_part(pleat_dataset *data, pleat_split part, pleat_error *error)
{
    if (data->images.count < 2)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: one image is too few to hold any out; add test files", data->name);
    bool *keep = memory_zeroed(data->images.count, sizeof *keep);
    ticket *tickets = memory_zeroed(data->images.count, sizeof *tickets);
    pleat_status status =
        keep && tickets
            ? PLEAT_OK
            : FAIL_MEMORY(error, data->images.count * (int64_t)sizeof *tickets, data->name);
    if (status == PLEAT_OK) {
        draw_lots(data, tickets);
        for (int64_t i = 0; i < data->images.count; i++)
            keep[tickets[i].index] =
                (i < ceil_div(data->images.count, 10)) == (part == PLEAT_SPLIT_HELD_OUT);
        status = dataset_filter(data, keep, error);
        data->is_part = true;
    }
    free(keep);
    free(tickets);
    return status;
}
