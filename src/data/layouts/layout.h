/* A data layout is one way in which a data set lies on disk. Each is one file in this folder, and
 * one row of the list in locate.c. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "data/layouts/survey.h"

typedef struct data_layout data_layout;

/* Where the splits of a data set lie. Start from {0}, or set only the first three. */
typedef struct {
    const pleat_context *context;
    const pleat_dataset_options *options; /* with NULL, no table of labels is looked for */
    pleat_task task;                      /* that is wanted; and then, for cases, that was found */
    const char *path;                     /* as the user gave it */
    const data_layout *layout;
    char *archive; /* the .npz whose members the lists name */
    /* Paths: several for CIFAR, and otherwise at most one. For image files it is a folder. */
    name_list images[STORED_SPLITS];
    name_list labels[STORED_SPLITS]; /* only arrays and cases keep them apart */
    name_list description;           /* the dataset.json of cases, if they have one */
    name_list remarks;               /* on what was passed over */
    /* NULL, or for each split the image files with their labels, if finding them took all that
     * loading would. Loading then moves them out. */
    pleat_dataset *listed;
} data_location;

typedef struct {
    const pleat_context *context;
    const data_location *where;
    stored_split split; /* which has images */
    bool wants_labels;
} split_request;

struct data_layout {
    /* Lists the folder's splits in `where`, or none if it is not of this layout. Fails if it is,
     * and cannot be used. */
    pleat_status (*find_in_folder)(const folder_survey *folder, data_location *where,
                                   pleat_error *error);
    /* For a folder that no layout took: fails, and says why not, if it came close. May be NULL. */
    pleat_status (*why_not)(const folder_survey *folder, pleat_error *error);

    file_kind lone_file; /* the kind that is of this layout when it is given alone; or FILE_KINDS */
    /* Lists such a file's splits. NULL if it is all one training split. */
    pleat_status (*find_in_file)(const char *path, data_location *where, pleat_error *error);

    bool holds_arrays; /* its samples are loaded into memory, which the ranks of a host share */
    /* Gives `data`, which has only its options and path, its name, format, source, labels and
     * classes. Call dataset_clear even on failure. */
    pleat_status (*load)(const split_request *request, pleat_dataset *data, pleat_error *error);
    /* Refuses what was loaded if it cannot be trained on, in the layout's own words. May be NULL.
     */
    pleat_status (*check_trainable)(const pleat_dataset *data, pleat_error *error);
    /* What a split's missing `role` would look like, as the end of "no test images here". */
    path_text (*expected)(const data_location *where, stored_split split, const char *role);
};

extern const data_layout layout_arrays, layout_cifar, layout_cases, layout_image_folders,
    layout_npz, layout_npz_files, layout_csv;

/* "training" for sentences, and "train" for names. */
extern const char *const split_names[STORED_SPLITS], *const split_keys[STORED_SPLITS];

void location_free(data_location *where);

static inline bool location_has(const data_location *where, stored_split split)
{
    return where->images[split].count + where->labels[split].count > 0;
}

static inline bool location_has_any(const data_location *where)
{
    return location_has(where, STORED_TRAIN) || location_has(where, STORED_VALIDATION) ||
           location_has(where, STORED_TEST);
}

/* Makes `found` the only entry of a list, or says that two compete to be the split's `role`. */
pleat_status location_set(const char *path, name_list *list, const char *found, stored_split split,
                          const char *role, pleat_error *error);
pleat_status location_remark(data_location *where, const char *path, const char *why,
                             pleat_error *error);

bool is_gzipped_copy(const char *name, const char *original);

/* `role` is "images" or "labels". */
pleat_status refuse_missing(const data_location *where, stored_split split, const char *role,
                            pleat_error *error);
pleat_status refuse_several_files(const folder_survey *folder, pleat_error *error);
