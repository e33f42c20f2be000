/* A source of images, with their labels. */
#pragma once

#include <stddef.h>

#include "data/sources/array.h"

struct pleat_dataset {
    char name[256]; /* for messages */
    data_source images;
    int32_t *labels; /* indices into `classes`; NULL if there are none */
    name_list classes;
    /* In place of `labels`; see answers.h. */
    struct {
        pleat_task task; /* PLEAT_TASK_MULTILABEL or PLEAT_TASK_REGRESSION; else 0 */
        int64_t *starts; /* [images + 1] places in `labels` */
        int32_t *labels; /* indices into `classes`, rising for each image */
        float *numbers;  /* [images][classes] */
    } answers;
    uint64_t *groups;    /* a hash for each image; NULL if they have none */
    char grouped_by[64]; /* the name of their column */
    name_list texts;     /* the copies that `options` points to */
    char *rule;
    bool is_from_table;
    bool is_reopened; /* set before opening it, so that remarks are not made again */
    name_list remarks;
    /* See companions.h: the targets, whose values are NULL if there are none, then other inputs. */
    pleat_tensor *companions;
    int companion_count;
    struct case_set *cases; /* NULL unless the samples are cases; see cases/case_set.h */
    /* The file that holds the pixels and the companions' values, if ranks share them. */
    struct {
        void *start;
        size_t size;
    } mapping;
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

static inline bool dataset_has_targets(const pleat_dataset *data)
{
    return data->companion_count > 0 && data->companions->values;
}

/* Whether there is anything to learn from it. */
static inline bool dataset_has_answers(const pleat_dataset *data)
{
    return data->labels || data->answers.task || data->cases || dataset_has_targets(data);
}

/* In bytes: of the answers' `starts`, `labels` and `numbers`; 0 for those that there are not. */
void answers_sizes(const pleat_dataset *data, int64_t sizes[3]);

/* Of one image. */
int64_t companion_floats(const pleat_tensor *companion);

/* from_memory.c. Fills a data set that starts as {0}. Call dataset_clear even on failure. */
pleat_status dataset_from_memory(const pleat_images *images, pleat_dataset *data,
                                 pleat_error *error);
void dataset_clear(pleat_dataset *data);

/* Sets data->info from the other fields. */
void dataset_describe(pleat_dataset *data);

/* Sets data->source_id. The paths of files count from their character `root_length` on. */
void dataset_identify(pleat_dataset *data, size_t root_length);

/* Takes room for a label for each image, all 0. */
pleat_status dataset_alloc_labels(pleat_dataset *data, pleat_error *error);

/* Keeps the images that `keep` marks, and their labels and companions. The classes all stay. */
pleat_status dataset_filter(pleat_dataset *data, const bool *keep, pleat_error *error);
