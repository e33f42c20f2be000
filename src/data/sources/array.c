#include "data/sources/array.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/sources/content_hash.h"

pleat_status array_move_channels_first(data_source *array, const char *name, pleat_error *error)
{
    const int64_t bytes = array_sample_bytes(array), plane = shape_pixels(array->shape);
    const int64_t size = pixel_bytes(array->type), channels = array->shape.c;
    char *copy = malloc((size_t)bytes);
    if (!copy)
        return FAIL_MEMORY(error, bytes, name);
    for (int64_t i = 0; i < array->count; i++) {
        char *sample = (char *)array->owned_pixels + i * bytes;
        memcpy(copy, sample, (size_t)bytes);
        for (int64_t c = 0; c < channels; c++)
            for (int64_t pixel = 0; pixel < plane; pixel++)
                memcpy(sample + (c * plane + pixel) * size, copy + (pixel * channels + c) * size,
                       (size_t)size);
    }
    free(copy);
    return PLEAT_OK;
}

pleat_status array_check_finite(const data_source *array, const char *name, pleat_error *error)
{
    const int64_t size = shape_values(array->shape);
    for (int64_t i = 0; array->type == PLEAT_PIXEL_F32 && i < array->count * size; i++)
        if (!isfinite(((const float *)array->pixels)[i]))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: image %" PRId64 " has a pixel that is NaN or infinite", name,
                        i / size);
    return PLEAT_OK;
}

static pleat_status read_in_place(const data_source *array, int64_t index,
                                  const tensor_region *region, sample_view *view,
                                  pleat_error *error)
{
    const tensor_shape shape = array->shape;
    *view = (sample_view){.values = array_sample(array, index),
                          .type = array->type,
                          .gain = 1,
                          .shape = shape,
                          .channel_stride = shape_pixels(shape),
                          .strides = {shape.h * shape.w, shape.w, 1}};
    return view_narrow(array, index, region, view, error);
}

static pleat_status select_samples(const data_source *from, const bool *keep, data_source *to,
                                   pleat_error *error)
{
    const int64_t each = array_sample_bytes(from), bytes = count_marked(keep, from->count) * each;
    void *kept = to->owned_pixels ? to->owned_pixels : memory_alloc(bytes);
    if (!kept)
        return FAIL_MEMORY(error, bytes, "a copy of the images");
    copy_marked(from->pixels, keep, from->count, each, kept);
    to->pixels = to->owned_pixels = kept;
    return PLEAT_OK;
}

static pleat_status divide_values(data_source *array, int64_t divisor, const char *name,
                                  pleat_error *error)
{
    const int64_t count = array->count * shape_values(array->shape);
    const bool bytes = array->type == PLEAT_PIXEL_U8;
    if (divisor == (bytes ? UINT8_MAX : 1))
        return PLEAT_OK;
    float *divided = !bytes && array->owned_pixels ? array->owned_pixels : floats_alloc(count);
    if (!divided)
        return FAIL_MEMORY(error, float_bytes(count), name);
    for (int64_t i = 0; i < count; i++)
        divided[i] = stored_value(array->pixels, array->type, i) / (float)divisor;
    if (bytes)
        free(array->owned_pixels);
    array->pixels = array->owned_pixels = divided;
    array->type = PLEAT_PIXEL_F32;
    return PLEAT_OK;
}

static uint64_t fingerprint_sample(const data_source *array, int64_t index)
{
    return fingerprint_bytes(0, array_sample(array, index), array_sample_bytes(array));
}

static uint64_t hash_pixels(const data_source *array, uint64_t hash, size_t root_length)
{
    return hash_content(hash, array->pixels, (size_t)(array->count * array_sample_bytes(array)));
}

const source_kind source_array = {
    .in_memory = true,
    .read = read_in_place,
    .select = select_samples,
    .divide = divide_values,
    .fingerprint = fingerprint_sample,
    .hash = hash_pixels,
};
