/* A *group* is some images that are not independent, such as those of one patient. */
#pragma once

#include "data/dataset.h"

/* Free `groups`. */
typedef struct {
    uint64_t *groups; /* distinct, and rising */
    int64_t count;
} group_set;

/* Those of the images that `marked` marks, or with NULL of all. Empty if the data have no groups.
 */
pleat_status group_set_make(const pleat_dataset *data, const bool *marked, group_set *set,
                            pleat_error *error);

/* Whether an option gave the groups, and not just the name of a column. */
static inline bool groups_are_asked(const pleat_dataset_options *options)
{
    return options->group_column || options->label_pattern;
}

/* Groups that no option asked for serve only to cut a tenth. So this drops them if the data have
 * splits of their own, or if they make no difference. */
pleat_status drop_idle_groups(pleat_dataset *data, bool has_splits, pleat_error *error);

/* The group's place in the set, or -1. */
int64_t group_set_find(const group_set *set, uint64_t group);
