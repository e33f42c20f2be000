/* Images and labels from IDX and .npy arrays. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/dataset.h"
#include "io/array.h"

/* Integers are scaled to 0..1 by the range of the narrowest image type that holds them. */
static pleat_status scale_integers(const char *path, file_array *array, pleat_error *error)
{
    if (!array->floats ||
        (array->type.kind != ELEMENT_UNSIGNED && array->type.kind != ELEMENT_SIGNED))
        return PLEAT_OK;
    const float top = array->type.kind == ELEMENT_UNSIGNED && array->type.size == 2 ? 65535 : 255;
    for (int64_t i = 0; i < array->count; i++) {
        if (array->floats[i] < 0 || array->floats[i] > top)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: pixel value %.0f is outside 0 to 255, so its scale is unknown; save "
                        "the images as uint8, uint16 or float",
                        path, array->floats[i]);
        array->floats[i] *= 1 / top;
    }
    return PLEAT_OK;
}

static pleat_status move_channels_first(pleat_dataset *data, pleat_error *error)
{
    const int64_t bytes = dataset_image_bytes(data), plane = data->shape.h * data->shape.w;
    const int64_t size = bytes / image_size(data->shape);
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

pleat_status dataset_load_images(const char *path, pleat_dataset *data, pleat_error *error)
{
    file_array array;
    TRY(array_load(path, true, &array, error));
    snprintf(data->name, sizeof data->name, "%s", path);
    data->pixels = data->owned_pixels = array.bytes ? (void *)array.bytes : array.floats;
    data->type = array.bytes ? PLEAT_PIXEL_U8 : PLEAT_PIXEL_F32;
    if (array.rank < 2 || array.rank > 4 || array.count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: holds %s values, not images%s", path,
                    format_sizes(array.shape, array.rank).chars,
                    array.rank == 1 ? "; is it a file of labels?" : "");

    /* No image is as narrow as 4 pixels, so a short last axis holds the channels. */
    const int64_t *last = &array.shape[array.rank - 1];
    const bool channels_last = array.rank > 2 && last[0] <= 4 && last[-1] > 4 && last[-2] > 4;
    if (channels_last)
        data->shape = (image_shape){last[0], last[-2], last[-1]};
    else
        data->shape = (image_shape){array.rank == 4 ? last[-2] : 1, last[-1], last[0]};
    data->n = array.count / image_size(data->shape);
    TRY(scale_integers(path, &array, error));
    if (channels_last && data->shape.c > 1)
        TRY(move_channels_first(data, error));
    return dataset_check_pixels(data, error);
}

static pleat_status take_labels(const char *path, const file_array *array, pleat_dataset *data,
                                pleat_error *error)
{
    if (array->rank == 0 || array->count != array->shape[0])
        return FAIL(error, PLEAT_ERROR_DATA, "%s: holds %s values, not one label for each image",
                    path, format_sizes(array->shape, array->rank).chars);
    if (array->count != data->n)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has %" PRId64 " labels, but %s has %" PRId64 " images of %s%s", path,
                    array->count, data->name, data->n, format_shape(data->shape).chars,
                    data->n == 1 ? "; many images are NxHxW or NxCxHxW" : "");
    data->labels = memory_zeroed(data->n, sizeof *data->labels);
    if (!data->labels)
        return FAIL_MEMORY(error, data->n * 4, path);
    for (int64_t i = 0; i < data->n; i++) {
        const float label = array->floats[i];
        if (!(fabsf(label) < 0x1p24F) || label != floorf(label))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: label %" PRId64 " is %g, not a whole number under 2^24", path, i,
                        label);
        data->labels[i] = (int32_t)label;
    }
    return dataset_number_classes(data, error);
}

pleat_status dataset_load_labels(const char *path, pleat_dataset *data, pleat_error *error)
{
    file_array array;
    TRY(array_load(path, false, &array, error));
    const pleat_status status = take_labels(path, &array, data, error);
    free(array.floats);
    return status;
}
