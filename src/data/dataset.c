#include "data/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/limits.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/classes.h"
#include "data/fingerprint.h"
#include "data/pixel_scale.h"
#include "formats/class_name.h"
#include "formats/directory.h"

void dataset_clear(pleat_dataset *data)
{
    free(data->owned_pixels);
    free(data->labels);
    free(data->path);
    free(data->former_indices);
    free(data->file_fingerprints);
    names_free(&data->files);
    names_free(&data->classes);
    names_free(&data->skipped);
    *data = (pleat_dataset){0};
}

void dataset_describe(pleat_dataset *data)
{
    data->info = (pleat_dataset_info){
        .n = data->n,
        .c = data->shape.c,
        .h = data->shape.h,
        .w = data->shape.w,
        .classes = data->classes.count,
        .class_names = (const char *const *)data->classes.items,
        .labels = data->labels,
        .format = data->format,
        .source_id = data->source_id,
        .is_part = data->is_part,
        .skipped = data->skipped.count,
        .skipped_messages = (const char *const *)data->skipped.items,
        .left_out = data->left_out,
        .former_indices = data->former_indices,
        .split = data->split,
    };
}

static uint64_t hash_names(uint64_t hash, const name_list *names, size_t skip)
{
    for (int64_t i = 0; i < names->count; i++)
        hash = hash_content(hash, names->items[i] + skip, strlen(names->items[i] + skip));
    return hash;
}

void dataset_identify(pleat_dataset *data, size_t root_length)
{
    uint64_t hash = hash_names((uint64_t)data->n, &data->files, root_length);
    if (data->pixels)
        hash = hash_content(hash, data->pixels, (size_t)(data->n * dataset_image_bytes(data)));
    if (data->labels)
        hash = hash_content(hash, data->labels, (size_t)data->n * sizeof *data->labels);
    data->source_id = hash;
}

pleat_status dataset_alloc_labels(pleat_dataset *data, pleat_error *error)
{
    data->labels = memory_zeroed(data->n, sizeof *data->labels);
    return data->labels ? PLEAT_OK : FAIL_MEMORY(error, data->n * 4, data->name);
}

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
    const size_t bytes = (size_t)data->n * sizeof(int32_t);
    int32_t *values = malloc(bytes);
    if (!values)
        return FAIL_MEMORY(error, bytes, data->name);
    qsort(memcpy(values, data->labels, bytes), (size_t)data->n, sizeof *values, compare_labels);
    size_t count = 0;
    for (int64_t i = 0; i < data->n; i++)
        if (count == 0 || values[i] != values[count - 1])
            values[count++] = values[i];
    for (int64_t i = 0; i < data->n; i++)
        data->labels[i] = (int32_t)((int32_t *)bsearch(&data->labels[i], values, count,
                                                       sizeof *values, compare_labels) -
                                    values);
    pleat_status status = dataset_check_class_count(data, (int64_t)count, error);
    for (size_t i = 0; i < count && status == PLEAT_OK; i++)
        status = add_numbered_class(data, values[i], error);
    free(values);
    return status;
}

pleat_status dataset_move_channels_first(pleat_dataset *data, pleat_error *error)
{
    const int64_t bytes = dataset_image_bytes(data), plane = shape_pixels(data->shape);
    const int64_t size = bytes / shape_values(data->shape);
    char *copy = malloc((size_t)bytes);
    if (!copy)
        return FAIL_MEMORY(error, bytes, data->name);
    for (int64_t i = 0; i < data->n; i++) {
        char *image = (char *)data->owned_pixels + i * bytes;
        memcpy(copy, image, (size_t)bytes);
        for (int64_t c = 0; c < data->shape.c; c++)
            for (int64_t pixel = 0; pixel < plane; pixel++)
                memcpy(image + (c * plane + pixel) * size,
                       copy + (pixel * data->shape.c + c) * size, (size_t)size);
    }
    free(copy);
    return PLEAT_OK;
}

pleat_status dataset_check_pixels(const pleat_dataset *data, pleat_error *error)
{
    const int64_t size = shape_values(data->shape);
    for (int64_t i = 0; data->type == PLEAT_PIXEL_F32 && i < data->n * size; i++)
        if (!isfinite(((const float *)data->pixels)[i]))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: image %" PRId64 " has a pixel that is NaN or infinite", data->name,
                        i / size);
    return PLEAT_OK;
}

static pleat_status name_classes(const pleat_images *images, pleat_dataset *data,
                                 pleat_error *error)
{
    for (int64_t i = 0; i < images->classes; i++) {
        const char *name = images->class_names[i];
        if (!name || !is_utf8(name))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "class name %" PRId64 " is NULL or not UTF-8",
                        i);
        TRY(names_add_tidy(&data->classes, name, error));
    }
    int32_t *firsts;
    TRY(find_classes(&data->classes, &data->classes, &firsts, error));
    int64_t distinct = 0;
    while (distinct < images->classes && firsts[distinct] == distinct)
        distinct++;
    free(firsts);
    if (distinct < images->classes)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "class name %" PRId64 " is the same as an earlier one", distinct);
    for (int64_t i = 0; i < data->n; i++)
        if (data->labels[i] < 0 || data->labels[i] >= images->classes)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "image %" PRId64 " has label %" PRId32 ", but there are %" PRId64
                        " class names",
                        i, data->labels[i], images->classes);
    return PLEAT_OK;
}

pleat_status dataset_from_memory(const pleat_images *images, pleat_dataset *data,
                                 pleat_error *error)
{
    const int64_t sizes[] = {images->n, images->c, images->h, images->w};
    int64_t count;
    if (!checked_product(sizes, 4, &count) || count == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "images of %s are empty or too large",
                    format_sizes(sizes, 4).chars);
    if (!images->pixels || (images->type != PLEAT_PIXEL_U8 && images->type != PLEAT_PIXEL_F32))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the pixels are NULL, or are neither U8 nor F32");
    *data = (pleat_dataset){.name = "the images in memory",
                            .n = images->n,
                            .shape = image_shape(images->c, images->h, images->w),
                            .type = (pleat_pixel_type)images->type,
                            .pixels = images->pixels,
                            .options.pixel_divisor = images->pixel_divisor,
                            .format = "memory"};
    TRY(dataset_check_pixels(data, error));
    TRY(dataset_divide_pixels(data, error));
    if (images->labels) {
        TRY(dataset_alloc_labels(data, error));
        memcpy(data->labels, images->labels, (size_t)data->n * sizeof *data->labels);
        TRY(images->class_names ? name_classes(images, data, error)
                                : dataset_number_classes(data, error));
    }
    dataset_identify(data, 0);
    return PLEAT_OK;
}

void dataset_filter(pleat_dataset *data, const bool *keep)
{
    const bool streamed = dataset_is_streamed(data);
    const int64_t bytes = dataset_image_bytes(data);
    int64_t kept = 0;
    for (int64_t i = 0; i < data->n; i++) {
        if (streamed && !keep[i])
            free(data->files.items[i]);
        if (!keep[i])
            continue;
        if (streamed)
            data->files.items[kept] = data->files.items[i];
        else
            memmove((char *)data->owned_pixels + kept * bytes, dataset_image(data, i),
                    (size_t)bytes);
        if (data->file_fingerprints)
            data->file_fingerprints[kept] = data->file_fingerprints[i];
        if (data->labels)
            data->labels[kept] = data->labels[i];
        kept++;
    }
    data->n = kept;
    data->files.count = streamed ? kept : 0;
}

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
    for (int64_t i = 0; i < data->n; i++) {
        const char *name = dataset_is_streamed(data) ? path_last(data->files.items[i]) : NULL;
        const uint64_t identity = name ? hash_content(0, name, strlen(name)) : (uint64_t)i;
        tickets[i] = (ticket){i, data->labels[i], rng_stream(0, RNG_HOLD_OUT, identity).state, 0};
    }
    qsort(tickets, (size_t)data->n, sizeof *tickets, by_class_then_lot);
    for (int64_t first = 0, end = 0; first < data->n; first = end) {
        while (end < data->n && tickets[end].label == tickets[first].label)
            end++;
        for (int64_t i = first; i < end; i++)
            tickets[i].place = ((double)(i - first) + 0.5) / (double)(end - first);
    }
    qsort(tickets, (size_t)data->n, sizeof *tickets, by_place);
}

pleat_status dataset_keep_part(pleat_dataset *data, pleat_split part, pleat_error *error)
{
    if (data->n < 2)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: one image is too few to hold any out; add test files", data->name);
    bool *keep = memory_zeroed(data->n, sizeof *keep);
    ticket *tickets = memory_zeroed(data->n, sizeof *tickets);
    const pleat_status status =
        keep && tickets ? PLEAT_OK
                        : FAIL_MEMORY(error, data->n * (int64_t)sizeof *tickets, data->name);
    if (status == PLEAT_OK) {
        draw_lots(data, tickets);
        for (int64_t i = 0; i < data->n; i++)
            keep[tickets[i].index] = (i < ceil_div(data->n, 10)) == (part == PLEAT_SPLIT_HELD_OUT);
        dataset_filter(data, keep);
        data->is_part = true;
    }
    free(keep);
    free(tickets);
    return status;
}
