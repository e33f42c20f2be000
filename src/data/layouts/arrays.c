#include "data/layouts/arrays.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/inspect.h"
#include "data/layouts/array_labels.h"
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

static bool has_channels_last(const file_array *array, int64_t order)
{
    return order != PLEAT_CHANNELS_FIRST &&
           (array_seems_channels_last(array) || (order == PLEAT_CHANNELS_LAST && array->rank >= 4));
}

/* Values that are to be scaled or moved must be the data set's own. */
static pleat_status take_images(file_array *array, pleat_dataset *data, pleat_error *error)
{
    const char *path = data->name;
    data->images.pixels = array->bytes ? (void *)array->bytes : array->floats;
    data->images.type = array->bytes ? PLEAT_PIXEL_U8 : PLEAT_PIXEL_F32;
    if (array->rank < 2 || array->rank > 5 || array->count == 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: holds %s values, not images%s", path,
                    format_sizes(array->shape, array->rank).chars,
                    array->rank == 1 ? "; is it a file of labels?" : "");

    const int64_t *last = &array->shape[array->rank - 1];
    const bool channels_last = has_channels_last(array, data->options.channel_order);
    if (channels_last)
        data->images.shape = image_shape(last[0], last[-2], last[-1]);
    else
        data->images.shape = image_shape(array->rank == 4 ? last[-2] : 1, last[-1], last[0]);
    if (array->rank == 5) {
        data->images.shape.c = channels_last ? last[0] : last[-3];
        data->images.shape.d = channels_last ? last[-3] : last[-2];
    }
    data->images.count = array->count / shape_values(data->images.shape);
    if (!data->options.pixel_divisor)
        TRY(scale_integers(path, array, error));
    if (channels_last && data->images.shape.c > 1)
        TRY(array_move_channels_first(&data->images, data->name, error));
    return array_check_finite(&data->images, data->name, error);
}

/* MedMNIST keeps volumes as train_images of Nx28x28x28. Images seldom have as many channels as rows
 * and columns, and under Keras's name x they are still taken to. */
static bool holds_volumes(const file_array *array, const char *name, int64_t order)
{
    const int64_t *sizes = array->shape;
    return order == PLEAT_CHANNELS_AUTO && array->rank == 4 && sizes[1] > 4 &&
           sizes[1] == sizes[2] && sizes[2] == sizes[3] && has_word(path_last(name), "images");
}

pleat_status load_array_images(const pleat_context *context, const char *archive, const char *name,
                               pleat_dataset *data, pleat_error *error)
{
    file_array array;
    TRY(load_array(archive, name, true, &array, error));
    snprintf(data->name, sizeof data->name, "%s", npz_name(archive, name).chars);
    data->format = archive ? "npz" : array.format;
    data->images.owned_pixels = array.bytes ? (void *)array.bytes : array.floats;
    TRY(take_images(&array, data, error));
    if (holds_volumes(&array, name, data->options.channel_order)) {
        data->images.shape.d = data->images.shape.c;
        data->images.shape.c = 1;
        dataset_tell_of_volumes(context, data);
    }
    return PLEAT_OK;
}

pleat_status adopt_images(const pleat_array *given, pleat_dataset *data, pleat_error *error)
{
    snprintf(data->name, sizeof data->name, "the array");
    data->format = "memory";
    file_array array = {.rank = (int)given->rank};
    memcpy(array.shape, given->shape, sizeof array.shape);
    TRY(npy_take_type(given->dtype, &array.type, error));
    if ((uint64_t)given->rank > PLEAT_MAX_RANK ||
        !checked_product(array.shape, array.rank, &array.count))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the array's shape is negative or too large");
    const element_type type = array.type;
    const bool bytes = type.kind == ELEMENT_UNSIGNED && type.size == 1,
               floats = type.kind == ELEMENT_FLOAT && type.size == 4 && !type.big_endian &&
                        (uintptr_t)given->values % sizeof(float) == 0,
               moves = has_channels_last(&array, data->options.channel_order) &&
                       array.shape[array.rank - 1] > 1;
    void *values = (void *)given->values;
    if (moves || !(bytes || floats)) {
        const int64_t size = bytes ? array.count : float_bytes(array.count);
        values = data->images.owned_pixels = memory_alloc(size);
        if (!values)
            return FAIL_MEMORY(error, size, "a copy of the images");
        if (bytes)
            memcpy(values, given->values, (size_t)size);
        else
            elements_to_floats(type, given->values, values, array.count);
    }
    if (bytes)
        array.bytes = values;
    else
        array.floats = values;
    return take_images(&array, data, error);
}

pleat_status load_array_labels(const char *archive, const char *name, pleat_dataset *data,
                               pleat_error *error)
{
    file_array array;
    TRY(load_array(archive, name, false, &array, error));
    const pleat_status status = take_labels(npz_name(archive, name).chars, &array, data, error);
    free(array.floats);
    return status;
}

/* QMNIST has its test labels both as MNIST has them, in NAME-idx1-ubyte, and in NAME-idx2-int. */
static bool repeats_labels(const name_list *earlier, const char *array)
{
    const char *form = strstr(path_last(array), "idx2-int");
    const size_t stem = form ? (size_t)(form - array) : 0;
    return form && earlier->count > 0 && strncmp(earlier->items[0], array, stem) == 0 &&
           strncmp(earlier->items[0] + stem, "idx1", 4) == 0;
}

/* Takes an array as the images or labels of a split, if its name says which. */
static pleat_status add_array(const char *path, const char *array, stored_split split,
                              data_location *where, pleat_error *error)
{
    if (repeats_labels(&where->labels[split], array))
        return PLEAT_OK;
    if (has_word(path_last(array), LABEL_WORDS))
        return location_set(path, &where->labels[split], array, split, "labels", error);
    if (has_word(path_last(array), IMAGE_WORDS))
        return location_set(path, &where->images[split], array, split, "images", error);
    return PLEAT_OK;
}

/* Arrays whose names tell no split, as x.npy and y.npy, count only where none does. */
pleat_status sort_arrays(const char *path, const name_list *arrays, data_location *where,
                         pleat_error *error)
{
    for (int64_t i = 0; i < arrays->count; i++) {
        const stored_split split = split_of_name(arrays->items[i]);
        if (split != STORED_SPLITS)
            TRY(add_array(path, arrays->items[i], split, where, error));
    }
    const bool has_splits = location_has_any(where);
    for (int64_t i = 0; i < arrays->count && !has_splits; i++)
        TRY(add_array(path, arrays->items[i], STORED_TRAIN, where, error));
    return PLEAT_OK;
}

static pleat_status find_arrays(const folder_survey *folder, data_location *where,
                                pleat_error *error)
{
    return sort_arrays(folder->path, &folder->files[FILE_ARRAY], where, error);
}

pleat_status load_array_split(const split_request *request, pleat_dataset *data, pleat_error *error)
{
    const data_location *where = request->where;
    const name_list *labels = &where->labels[request->split];
    if (labels->count == 0 && !where->archive && is_folder(where->path))
        return refuse_missing(where, request->split, "labels", error);
    TRY(load_array_images(request->context, where->archive, where->images[request->split].items[0],
                          data, error));
    return request->wants_labels && labels->count > 0
               ? load_array_labels(where->archive, labels->items[0], data, error)
               : PLEAT_OK;
}

static path_text expected(const data_location *where, stored_split split, const char *role)
{
    path_text text;
    snprintf(text.chars, sizeof text.chars,
             "; expected an IDX or .npy file with a name such as %s-%s", split_keys[split], role);
    return text;
}

const data_layout layout_arrays = {
    .find_in_folder = find_arrays,
    .lone_file = FILE_ARRAY,
    .holds_arrays = true,
    .load = load_array_split,
    .expected = expected,
};
