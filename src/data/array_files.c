/* Images and labels from IDX, .npy and .npz arrays. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/formats.h"
#include "formats/npz.h"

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
                        "the images as uint8, uint16 or float, or pass --pixel-divisor 1 or 255",
                        path, array->floats[i]);
        array->floats[i] *= 1 / top;
    }
    return PLEAT_OK;
}

/* An array in a file of its own, or inside an archive. */
static pleat_status load_array(const char *archive, const char *name, bool keep_bytes,
                               file_array *array, pleat_error *error)
{
    return archive ? npz_load(archive, name, keep_bytes, array, error)
                   : array_load(name, keep_bytes, array, error);
}

static pleat_status load_images(const char *archive, const char *name, pleat_dataset *data,
                                pleat_error *error)
{
    file_array array;
    TRY(load_array(archive, name, true, &array, error));
    snprintf(data->name, sizeof data->name, "%s", npz_name(archive, name).chars);
    const char *path = data->name;
    data->format = archive ? "npz" : array.format;
    data->pixels = data->owned_pixels = array.bytes ? (void *)array.bytes : array.floats;
    data->type = array.bytes ? PLEAT_PIXEL_U8 : PLEAT_PIXEL_F32;
    if (array.rank < 2 || array.rank > 4 || array.count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: holds %s values, not images%s", path,
                    format_sizes(array.shape, array.rank).chars,
                    array.rank == 1 ? "; is it a file of labels?" : "");

    const int64_t *last = &array.shape[array.rank - 1], order = data->options.channel_order;
    const bool channels_last =
        order != PLEAT_CHANNELS_FIRST &&
        (array_seems_channels_last(&array) || (order == PLEAT_CHANNELS_LAST && array.rank == 4));
    if (channels_last)
        data->shape = image_shape(last[0], last[-2], last[-1]);
    else
        data->shape = image_shape(array.rank == 4 ? last[-2] : 1, last[-1], last[0]);
    data->n = array.count / shape_values(data->shape);
    if (!data->options.pixel_divisor)
        TRY(scale_integers(path, &array, error));
    if (channels_last && data->shape.c > 1)
        TRY(dataset_move_channels_first(data, error));
    return dataset_check_pixels(data, error);
}

static pleat_status take_one_hot(const char *path, const file_array *array, pleat_dataset *data,
                                 pleat_error *error)
{
    const int64_t classes = array->shape[1];
    for (int64_t i = 0; i < data->n; i++) {
        const float *row = array->floats + i * classes;
        int64_t set = 0;
        for (int64_t j = 0; j < classes; j++) {
            set += row[j] != 0;
            if (row[j] == 1)
                data->labels[i] = (int32_t)j;
        }
        if (set != 1 || row[data->labels[i]] != 1)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: row %" PRId64 " is not one-hot; give each image one class", path, i);
    }
    return dataset_count_classes(data, classes, error);
}

/* What passed for one image is a table of flattened square ones, if each row has a label. */
static void unflatten(pleat_dataset *data, int64_t labels)
{
    const tensor_shape square = square_image_of(data->shape.w);
    if (data->n == 1 && labels > 1 && data->shape.c == 1 && data->shape.h == labels &&
        square.c == 1) {
        data->n = labels;
        data->shape = square;
    }
}

static pleat_status take_labels(const char *path, const file_array *array, pleat_dataset *data,
                                pleat_error *error)
{
    const bool one_hot = array->rank == 2 && array->shape[1] > 1;
    if (array->rank == 0 || (!one_hot && array->count != array->shape[0]))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: holds %s values, not one label for each image",
                    path, format_sizes(array->shape, array->rank).chars);
    unflatten(data, array->shape[0]);
    if (array->shape[0] != data->n)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has %" PRId64 " labels, but %s has %" PRId64 " images of %s%s", path,
                    array->shape[0], data->name, data->n, format_shape(data->shape).chars,
                    data->n == 1 ? "; many images are NxHxW or NxCxHxW" : "");
    TRY(dataset_alloc_labels(data, error));
    if (one_hot)
        return take_one_hot(path, array, data, error);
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

pleat_status load_arrays(const char *archive, const char *images, const char *labels,
                         pleat_dataset *data, pleat_error *error)
{
    TRY(load_images(archive, images, data, error));
    if (!labels)
        return PLEAT_OK;
    file_array array;
    TRY(load_array(archive, labels, false, &array, error));
    const pleat_status status = take_labels(npz_name(archive, labels).chars, &array, data, error);
    free(array.floats);
    return status;
}

tensor_shape square_image_of(int64_t values)
{
    for (int64_t c = 1; c <= 3 && values > 0; c += 2) {
        const int64_t side = llround(sqrt((double)values / (double)c));
        if (side > 1 && c * side * side == values)
            return image_shape(c, side, side);
    }
    return (tensor_shape){0};
}
