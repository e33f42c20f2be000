/* Images with their labels: an array in memory, or a list of files that are decoded on use. */
#pragma once

#include <pleat/data.h>

#include "base/names.h"
#include "tensor/layout.h"

struct pleat_dataset {
    char name[256]; /* for messages */
    int64_t n;
    tensor_shape shape; /* h and w are 0 when files differ in size */
    pleat_pixel_type type;
    const void *pixels; /* NCHW; NULL for files */
    void *owned_pixels; /* the same, or NULL if they are the caller's */
    name_list files;    /* the path of each image; empty for an array */
    int32_t *labels;    /* indices into `classes`; NULL if there are none */
    name_list classes;
    uint64_t *file_fingerprints; /* of image files that have labels; otherwise NULL */
    /* How it was opened, so that another part can be; `path` is NULL for images in memory. */
    char *path;
    pleat_dataset_options options;
    int64_t stored_images; /* in the split, before any was held out or skipped */
    bool is_undivided; /* it is all, or the tenth, of a data set that has no val or test split */
    bool has_training_part; /* it is held out from training images at the same path */
    /* As in pleat_dataset_info. */
    const char *format, *split;
    uint64_t source_id;
    bool is_part;
    name_list skipped;
    int64_t left_out, *former_indices;
    pleat_dataset_info info;
};

static inline bool dataset_is_streamed(const pleat_dataset *data)
{
    return data->files.count > 0;
}

static inline int64_t dataset_image_bytes(const pleat_dataset *data)
{
    return shape_values(data->shape) * (data->type == PLEAT_PIXEL_U8 ? 1 : (int64_t)sizeof(float));
}

static inline const void *dataset_image(const pleat_dataset *data, int64_t index)
{
    return (const char *)data->pixels + index * dataset_image_bytes(data);
}

/* Value `at` of all the pixels in memory. A byte stays 0 to 255. */
static inline float dataset_stored_pixel(const pleat_dataset *data, int64_t at)
{
    return data->type == PLEAT_PIXEL_U8 ? (float)((const uint8_t *)data->pixels)[at]
                                        : ((const float *)data->pixels)[at];
}

/* Fills a data set that starts as {0}. Call dataset_clear even on failure. */
pleat_status dataset_from_memory(const pleat_images *images, pleat_dataset *data,
                                 pleat_error *error);
void dataset_clear(pleat_dataset *data);

/* Sets data->info from the other fields. */
void dataset_describe(pleat_dataset *data);

/* Sets data->source_id. The paths of files count from their character `root_length` on. */
void dataset_identify(pleat_dataset *data, size_t root_length);

/* Takes room for data->n labels, all 0. */
pleat_status dataset_alloc_labels(pleat_dataset *data, pleat_error *error);

pleat_status dataset_check_class_count(const pleat_dataset *data, int64_t count,
                                       pleat_error *error);

/* Makes each distinct value of data->labels a class, in rising order, named by its number. */
pleat_status dataset_number_classes(pleat_dataset *data, pleat_error *error);

/* Adds classes named 0 to count - 1. */
pleat_status dataset_count_classes(pleat_dataset *data, int64_t count, pleat_error *error);

/* Reorders owned pixels from NHWC to NCHW. */
pleat_status dataset_move_channels_first(pleat_dataset *data, pleat_error *error);

/* Refuses float pixels that are NaN or infinite. */
pleat_status dataset_check_pixels(const pleat_dataset *data, pleat_error *error);

/* Keeps the images that `keep` marks, of files or of owned pixels. The classes all stay. */
void dataset_filter(pleat_dataset *data, const bool *keep);

/* Keeps a fixed random tenth of each class in the same way, or the other nine tenths. */
pleat_status dataset_keep_part(pleat_dataset *data, pleat_split part, pleat_error *error);
