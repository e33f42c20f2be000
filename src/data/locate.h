/* Finding out which format a path has, and where its splits are. Content tells the format; names
 * tell which split a file belongs to. */
#pragma once

#include "backend/context.h"
#include "formats/directory.h"

typedef enum { STORED_TRAIN, STORED_VALIDATION, STORED_TEST, STORED_SPLITS } stored_split;

typedef enum {
    FORMAT_ARRAYS, /* IDX or .npy */
    FORMAT_NPZ,
    FORMAT_CSV,
    FORMAT_CIFAR,
    FORMAT_IMAGES
} data_format;

/* Start from {0}. */
typedef struct {
    data_format format;
    char *archive; /* the .npz whose members the lists name */
    /* Paths: several for CIFAR, and otherwise at most one. For image files it is a folder. */
    name_list images[STORED_SPLITS];
    name_list labels[STORED_SPLITS]; /* only arrays keep them apart */
    name_list remarks;               /* on what was passed over */
} data_location;

extern const char *const split_names[STORED_SPLITS];

/* Call location_free even on failure. */
pleat_status locate_data(const char *path, data_location *where, pleat_error *error);
void location_free(data_location *where);

static inline bool location_has(const data_location *where, stored_split split)
{
    return where->images[split].count + where->labels[split].count > 0;
}

/* The split that a word of the file's name tells, or STORED_SPLITS if there is not just one. */
stored_split split_of_name(const char *path);

/* The split that `path` is of a data set in the folder above it, which has others too; or else
 * STORED_SPLITS. */
pleat_status split_among_neighbours(const char *path, stored_split *split, pleat_error *error);

/* Makes `found` the only entry of a list, or says that two compete to be the split's `role`. */
pleat_status location_set(const char *path, name_list *list, const char *found, stored_split split,
                          const char *role, pleat_error *error);
pleat_status location_remark(data_location *where, const char *path, const char *why,
                             pleat_error *error);

/* locate_images.c. Leaves `where` as it is if no folder in `in` holds images. */
pleat_status locate_image_folders(const char *path, const directory *in, data_location *where,
                                  pleat_error *error);
