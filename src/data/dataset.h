/* Images of one size in memory, with their labels. */
#pragma once

#include <pleat/data.h>

#include "base/names.h"
#include "tensor/layout.h"

struct pleat_dataset {
    char name[256]; /* for messages */
    int64_t n;
    image_shape shape;
    pleat_pixel_type type;
    const void *pixels; /* NCHW */
    void *owned_pixels; /* the same, or NULL if they are the caller's */
    int32_t *labels;    /* indices into `classes`; NULL if there are none */
    name_list classes;
};

static inline int64_t dataset_image_bytes(const pleat_dataset *data)
{
    return image_size(data->shape) * (data->type == PLEAT_PIXEL_U8 ? 1 : (int64_t)sizeof(float));
}

static inline const void *dataset_image(const pleat_dataset *data, int64_t index)
{
    return (const char *)data->pixels + index * dataset_image_bytes(data);
}

/* These fill a data set that starts as {0}. Call dataset_clear even on failure. */
pleat_status dataset_from_memory(const pleat_images *images, pleat_dataset *data,
                                 pleat_error *error);
pleat_status dataset_load_images(const char *path, pleat_dataset *data, pleat_error *error);
pleat_status dataset_load_labels(const char *path, pleat_dataset *data, pleat_error *error);
void dataset_clear(pleat_dataset *data);

/* Makes each distinct value of data->labels a class, in rising order, named by its number. */
pleat_status dataset_number_classes(pleat_dataset *data, pleat_error *error);

/* Refuses float pixels that are NaN or infinite. */
pleat_status dataset_check_pixels(const pleat_dataset *data, pleat_error *error);

/* Keeps a fixed random tenth of a data set that owns its pixels, or the other nine tenths. */
pleat_status dataset_keep_part(pleat_dataset *data, pleat_split part, pleat_error *error);
