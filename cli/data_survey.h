/* What `pleat data` finds out about the splits of a data set. */
#pragma once

#include "cli.h"

enum { SPLITS = 3 };
extern const char *const split_keys[SPLITS];

/* Of some held-out images: how many there are, and how many of those are not scored. */
typedef struct {
    int64_t images, copies;
    int64_t in_trained_groups; /* and no copies */
    int64_t first_copy;
} overlap;

typedef struct {
    pleat_dataset *data; /* NULL if the split is absent or unreadable */
    const pleat_dataset_info *info;
    int64_t *class_map; /* from its classes to the survey's */
    int64_t *counts;    /* of each of the survey's classes: its images, or the cases that have it */
    overlap held_out;   /* all of it; or of the training split, the tenth if that is held out */
} split;

typedef struct {
    split splits[SPLITS];
    const pleat_dataset_info *first; /* of the first split that could be read */
    json_t *classes;                 /* the training split's, then any that only the others have */
    json_t *indices;                 /* of those, by name */
    json_t *problems;                /* messages */
    bool incomplete;                 /* some file or split could not be read */
    int64_t *tenth_counts; /* as a split's counts; NULL unless training would hold out a tenth */
} survey;

static inline bool has_classes_for_images(const pleat_dataset_info *info)
{
    return info->labels || info->label_starts;
}

static inline bool is_labelled(const pleat_dataset_info *info)
{
    return has_classes_for_images(info) || info->numbers || info->has_targets || info->cases;
}

/* data_survey.c. Call free_survey even on failure. */
pleat_status take_survey(const arguments *args, pleat_context *context, survey *s,
                         pleat_error *error);
void free_survey(survey *s);

/* Adds 1 to the count of each of the survey's classes that the image has. */
void count_image(const split *part, int64_t image, int64_t *counts);

/* data_dump.c */
pleat_status dump_splits(const arguments *args, pleat_context *context, const survey *s,
                         pleat_error *error);
