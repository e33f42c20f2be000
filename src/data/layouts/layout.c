#include "data/layouts/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const split_names[STORED_SPLITS] = {"training", "validation", "test"};
const char *const split_keys[STORED_SPLITS] = {"train", "val", "test"};

void location_free(data_location *where)
{
    free(where->archive);
    for (int split = 0; split < STORED_SPLITS; split++) {
        names_free(&where->images[split]);
        names_free(&where->labels[split]);
        if (where->listed)
            dataset_clear(&where->listed[split]);
    }
    free(where->listed);
    names_free(&where->description);
    names_free(&where->remarks);
}

bool is_gzipped_copy(const char *name, const char *original)
{
    const size_t length = strlen(original);
    return strncmp(name, original, length) == 0 && strcasecmp(name + length, ".gz") == 0;
}

pleat_status location_set(const char *path, name_list *list, const char *found, stored_split split,
                          const char *role, pleat_error *error)
{
    if (list->count == 0)
        return names_add(list, found, error);
    if (is_gzipped_copy(found, list->items[0]))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: both %s and %s could be the %s %s; keep one data set to a folder", path,
                path_last(list->items[0]), path_last(found), split_names[split], role);
}

pleat_status location_remark(data_location *where, const char *path, const char *why,
                             pleat_error *error)
{
    path_text remark;
    snprintf(remark.chars, sizeof remark.chars, "%s is not used: %s", path, why);
    return names_add(&where->remarks, remark.chars, error);
}

pleat_status refuse_missing(const data_location *where, stored_split split, const char *role,
                            pleat_error *error)
{
    const bool holds_splits = where->archive || is_folder(where->path);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: no %s %s here%s", where->path, split_names[split],
                role,
                holds_splits ? where->layout->expected(where, split, role).chars
                             : "; give a folder that has them");
}

pleat_status refuse_several_files(const folder_survey *folder, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA, "%s: several files could be the data; give one of them",
                folder->path);
}
