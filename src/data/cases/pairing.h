/* Matching scans with their masks or targets by name. */
#pragma once

#include "data/cases/case_files.h"

/* The words by which folders and files tell what they hold. */
#define SCAN_WORDS                                                                          \
    "images image imgs img jpegimages scans scan volumes volume vol inputs input raw data " \
    "frames photos sat"
#define MASK_WORDS                                                                         \
    "masks mask msk labels label lbl annotations annotation annot ann gt groundtruth "     \
    "ground truth seg segs segm segmentation segmentations trimaps trimap manual targets " \
    "target"
#define DEGRADED_WORDS "lr low noisy blur blurred blurry source degraded"
#define TARGET_WORDS "hr lr target targets" /* which suggest the task 'image' */
#define CLEAN_WORDS "hr high clean sharp"

/* Whether a word of a file's name, or the name of its folder, says that it is a mask. */
bool is_named_as_mask(const char *path);

/* Gives the data set its cases. If the two folders are one, masks are told by their names. A file
 * with no partner is an error, or with skip_bad_files is skipped. */
pleat_status pair_files(const char *scans, const char *answers, pleat_task task,
                        pleat_dataset *data, pleat_error *error);
