#include "data/hold_out.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/random.h"
#include "data/groups.h"
#include "data/sources/content_hash.h"
#include "formats/directory.h"

/* With fewer, a whole group is far over a tenth, and may be all of a class. */
enum { FEWEST_UNASKED_GROUPS = 10 };

/* Of an image, or of a group. */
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

/* Puts the tickets in the order in which they are held out, which takes from all classes evenly. */
static void order_tickets(ticket *tickets, int64_t count)
{
    qsort(tickets, (size_t)count, sizeof *tickets, by_class_then_lot);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && tickets[end].label == tickets[first].label)
            end++;
        for (int64_t i = first; i < end; i++)
            tickets[i].place = ((double)(i - first) + 0.5) / (double)(end - first);
    }
    qsort(tickets, (size_t)count, sizeof *tickets, by_place);
}

typedef struct {
    const pleat_dataset *data;
    group_set groups;
    int64_t count; /* of tickets */
    ticket *tickets;
    int64_t *sizes;  /* the images of each ticket; negative once it is held out */
    int64_t *images; /* that have each label, where an image has several */
} draw;

static int64_t ticket_of(const draw *d, int64_t image)
{
    return d->data->groups ? group_set_find(&d->groups, d->data->groups[image]) : image;
}

/* An image with several labels goes by its rarest. */
static int32_t class_of(const draw *d, int64_t image)
{
    const pleat_dataset *data = d->data;
    if (!data->answers.starts)
        return data->labels ? data->labels[image] : 0;
    int32_t rarest = -1;
    for (int64_t i = data->answers.starts[image]; i < data->answers.starts[image + 1]; i++)
        if (rarest < 0 || d->images[data->answers.labels[i]] < d->images[rarest])
            rarest = data->answers.labels[i];
    return rarest;
}

/* A lot comes from the name of a file or a group, so adding or removing others moves hardly any
 * across the cut. A group's class is that of its first image. */
static void draw_lots(draw *d)
{
    const pleat_dataset *data = d->data;
    for (int64_t i = 0; data->answers.starts && i < data->answers.starts[data->images.count]; i++)
        d->images[data->answers.labels[i]]++;
    for (int64_t i = 0; i < data->images.count; i++) {
        const int64_t own = ticket_of(d, i);
        if (d->sizes[own]++ > 0)
            continue;
        const char *path = source_sample_path(&data->images, i),
                   *name = path ? path_last(path) : NULL;
        const uint64_t identity = data->groups ? data->groups[i]
                                  : name       ? hash_content(0, name, strlen(name))
                                               : (uint64_t)i;
        d->tickets[own] =
            (ticket){own, class_of(d, i), rng_stream(0, RNG_HOLD_OUT, identity).state, 0};
    }
    order_tickets(d->tickets, d->count);
}

/* A group that would make it over a fifth is passed over; if all would, the smallest serves. */
static void take_tenth(draw *d)
{
    const int64_t tenth = ceil_div(d->data->images.count, 10);
    int64_t taken = 0, *smallest = &d->sizes[d->tickets[0].index];
    for (int64_t i = 0; i < d->count && taken < tenth; i++) {
        int64_t *size = &d->sizes[d->tickets[i].index];
        smallest = *size < *smallest ? size : smallest;
        if (taken + *size <= 2 * tenth && taken + *size < d->data->images.count) {
            taken += *size;
            *size = -*size;
        }
    }
    if (taken == 0)
        *smallest = -*smallest;
}

static pleat_status mark_part(draw *d, pleat_split part, bool **marks, pleat_error *error)
{
    const pleat_dataset *data = d->data;
    TRY(group_set_make(data, NULL, &d->groups, error));
    d->count = data->groups ? d->groups.count : data->images.count;
    if (d->count < 2)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: one %s is too few to hold any out; add test files", data->name,
                    data->groups ? "group" : "image");
    if (data->groups && d->count < FEWEST_UNASKED_GROUPS && !groups_are_asked(&data->options))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: column '%s' has just %" PRId64 " groups; pass --group-column '%s' to hold "
                    "out whole ones, or --group-column none to have each on both sides",
                    data->name, data->grouped_by, d->count, data->grouped_by);
    *marks = memory_zeroed(data->images.count, sizeof **marks);
    d->tickets = memory_zeroed(d->count, sizeof *d->tickets);
    d->sizes = memory_zeroed(d->count, sizeof *d->sizes);
    d->images = memory_zeroed(data->classes.count + 1, sizeof *d->images);
    if (!*marks || !d->tickets || !d->sizes || !d->images)
        return FAIL_MEMORY(error, data->images.count * (int64_t)sizeof *d->tickets, data->name);
    draw_lots(d);
    take_tenth(d);
    for (int64_t i = 0; i < data->images.count; i++)
        (*marks)[i] = (d->sizes[ticket_of(d, i)] < 0) == (part == PLEAT_SPLIT_HELD_OUT);
    return PLEAT_OK;
}

pleat_status dataset_mark_part(const pleat_dataset *data, pleat_split part, bool **marks,
                               pleat_error *error)
{
    *marks = NULL;
    draw d = {.data = data};
    const pleat_status status = mark_part(&d, part, marks, error);
    free(d.groups.groups);
    free(d.tickets);
    free(d.sizes);
    free(d.images);
    return status;
}

pleat_status dataset_keep_part(pleat_dataset *data, pleat_split part, pleat_error *error)
{
    bool *keep;
    pleat_status status = dataset_mark_part(data, part, &keep, error);
    if (status == PLEAT_OK)
        status = dataset_filter(data, keep, error);
    data->is_part = true;
    free(keep);
    return status;
}
