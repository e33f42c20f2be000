/* From the labels that masks store to classes. */
#pragma once

#include "data/cases/case_files.h"

static inline int32_t label_as(mask_label label, bool shown)
{
    return shown ? label.shown : label.stored;
}

/* What a mask's stored label looks like in a viewer. */
int32_t shown_label(const scan *mask, int32_t stored);

/* Makes two classes of all labels, if `threshold` is above 0. */
typedef struct {
    int32_t threshold;
    bool has_ignored_label;
    int32_t ignored_label;
} label_cut;

/* A JPEG keeps no exact values, so it is always cut. */
label_cut cut_for(const case_set *set, int64_t threshold, bool is_lossy);

/* Leaves 0, the ignored label, and one other. */
void cut_labels(label_cut cut, const scan *mask, int32_t *labels, int64_t count);

/* Which of two classes, with these labels, a label is that a cut has left. Black may be the second.
 */
static inline int32_t class_after_cut(const int32_t labels[2], int32_t label)
{
    return (label != 0) != (labels[1] == 0);
}

/* Reads all of a mask into its facts, and lists up to MOST_LABELS. */
pleat_status count_labels(const pleat_dataset *data, scan *mask, case_facts *facts,
                          mask_label *labels, pleat_error *error);

/* Labels that stand for something. */
typedef struct {
    const int32_t *of_classes;
    int64_t classes;
    int32_t ignored[3]; /* by the options, by dataset.json and by a model */
    int ignored_count;
} known_labels;

enum { CLASS_IGNORED = -1, CLASS_UNKNOWN = -2 };

int32_t class_of_label(const known_labels *known, mask_label label, bool shown);

/* Settles whether a mask's stored or shown labels are the known ones, and tries *shown first. Fails
 * if neither are, with a message that calls the known ones those of `owner`. */
pleat_status match_labels(const one_case *c, const known_labels *known, const char *owner,
                          bool *shown, pleat_error *error);
