/* Filling a source whose samples are one array in memory. `name` is for messages. */
#pragma once

#include "data/sources/source.h"

/* Borrows NCDHW pixels. */
static inline data_source array_of(int64_t count, tensor_shape shape, pleat_pixel_type type,
                                   const void *pixels)
{
    return (data_source){.count = count, .shape = shape, .type = type, .pixels = pixels};
}

static inline int64_t array_sample_bytes(const data_source *array)
{
    return shape_values(array->shape) * pixel_bytes(array->type);
}

static inline const void *array_sample(const data_source *array, int64_t index)
{
    return (const char *)array->pixels + index * array_sample_bytes(array);
}

/* Reorders owned pixels from NDHWC to NCDHW. */
pleat_status array_move_channels_first(data_source *array, const char *name, pleat_error *error);

/* Refuses floats that are NaN or infinite. */
pleat_status array_check_finite(const data_source *array, const char *name, pleat_error *error);
