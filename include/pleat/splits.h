/* Looking at all the splits of a data set together. */
#ifndef PLEAT_SPLITS_H
#define PLEAT_SPLITS_H

#include <pleat/data.h>

/* Opens the training, validation and test splits as they are stored, with one search of the folders
 * and one reading of any table. One that is absent is NULL. So is one that cannot be opened, and
 * its fault then says why. The options' split is not used. Destroy each. */
PLEAT_API pleat_status pleat_dataset_open_splits(pleat_context *context, const char *path,
                                                 const pleat_dataset_options *options,
                                                 pleat_dataset *splits[3], pleat_error faults[3],
                                                 pleat_error *error);

/* As pleat_dataset_open, to score the model in the file `model` or to resume its run. Unless the
 * options choose other labels, these are read with the label_column, label_separator,
 * label_pattern, blanks, uncertain and task of its last run. Data with labels of another kind, such
 * as class folders, open without those; a table that lacks the columns is refused. That run's
 * `alpha` holds unless the options have one. So do its labels, file_column and split_column, if the
 * data have a table and columns of those names. */
PLEAT_API pleat_status pleat_dataset_open_for_model(pleat_context *context, const char *path,
                                                    const char *model,
                                                    const pleat_dataset_options *options,
                                                    pleat_dataset **dataset, pleat_error *error);

/* Combine them with |. */
typedef enum pleat_overlap {
    PLEAT_OVERLAP_HELD_OUT = 1,
    PLEAT_OVERLAP_COPY = 2, /* a training image has the same content */
    PLEAT_OVERLAP_GROUP = 4 /* a training image is of the same group */
} pleat_overlap;

/* Sets overlaps[i] for each image of `data`. With `training`, all of them are held out from that.
 * With NULL, only the tenth that PLEAT_SPLIT_HELD_OUT would take is, and the rest are for training.
 */
PLEAT_API pleat_status pleat_dataset_find_overlap(const pleat_dataset *data,
                                                  const pleat_dataset *training, uint8_t *overlaps,
                                                  pleat_error *error);

#endif
