#include "data/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"

void dataset_clear(pleat_dataset *data)
{
    free(data->owned_pixels);
    free(data->labels);
    names_free(&data->classes);
    *data = (pleat_dataset){0};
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
    pleat_status status = PLEAT_OK;
    for (size_t i = 0; i < count && status == PLEAT_OK; i++) {
        char name[16];
        snprintf(name, sizeof name, "%" PRId32, values[i]);
        status = names_add(&data->classes, name, error);
    }
    free(values);
    return status;
}

pleat_status dataset_check_pixels(const pleat_dataset *data, pleat_error *error)
{
    const int64_t size = image_size(data->shape);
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
        if (!name || !is_utf8(name) || names_find(&data->classes, name, 0) >= 0)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "class name %" PRId64 " is NULL, not UTF-8, or the same as an earlier one",
                        i);
        TRY(names_add(&data->classes, name, error));
    }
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
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the pixels are NULL or of an unknown type");
    *data = (pleat_dataset){.name = "the images in memory",
                            .n = images->n,
                            .shape = {images->c, images->h, images->w},
                            .type = images->type,
                            .pixels = images->pixels};
    TRY(dataset_check_pixels(data, error));
    if (!images->labels)
        return PLEAT_OK;
    const size_t bytes = (size_t)data->n * sizeof(int32_t);
    data->labels = malloc(bytes);
    if (!data->labels)
        return FAIL_MEMORY(error, bytes, "the labels");
    memcpy(data->labels, images->labels, bytes);
    return images->class_names ? name_classes(images, data, error)
                               : dataset_number_classes(data, error);
}

pleat_status dataset_keep_part(pleat_dataset *data, pleat_split part, pleat_error *error)
{
    if (data->n < 2)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: one image is too few to hold any out; add test files", data->name);
    const int64_t bytes = dataset_image_bytes(data);
    rng r = rng_stream(0, RNG_HOLD_OUT, 0);
    int64_t wanted = ceil_div(data->n, 10), kept = 0;
    for (int64_t i = 0; i < data->n; i++) {
        const bool held = rng_below(&r, data->n - i) < wanted;
        wanted -= held;
        if (held != (part == PLEAT_SPLIT_HELD_OUT))
            continue;
        memmove((char *)data->owned_pixels + kept * bytes, dataset_image(data, i), (size_t)bytes);
        data->labels[kept++] = data->labels[i];
    }
    data->n = kept;
    return PLEAT_OK;
}
