/* One NumPy archive that holds the arrays of all splits, such as x_train and y_train. */
#include "formats/npz.h"

#include <stdio.h>
#include <string.h>

#include "data/layouts/arrays.h"

static pleat_status locate_in_archive(const char *path, data_location *where, pleat_error *error)
{
    where->archive = strdup(path);
    if (!where->archive)
        return FAIL_MEMORY(error, strlen(path), "a name");
    name_list members = {0};
    pleat_status status = npz_list(path, &members, error);
    if (status == PLEAT_OK)
        status = members.count == 1 && split_of_name(members.items[0]) == STORED_SPLITS
                     ? names_add(&where->images[STORED_TRAIN], members.items[0], error)
                     : sort_arrays(path, &members, where, error);
    if (status == PLEAT_OK && !location_has_any(where))
        status = FAIL(error, PLEAT_ERROR_DATA,
                      "%s: has arrays such as %s; name them x_train, y_train, x_test and y_test",
                      path, members.items[0]);
    names_free(&members);
    return status;
}

static pleat_status find_archive(const folder_survey *folder, data_location *where,
                                 pleat_error *error)
{
    const name_list *archives = &folder->files[FILE_ARCHIVE];
    return archives->count == 1 ? locate_in_archive(archives->items[0], where, error) : PLEAT_OK;
}

static pleat_status refuse_archives(const folder_survey *folder, pleat_error *error)
{
    return folder->files[FILE_ARCHIVE].count > 1 ? refuse_several_files(folder, error) : PLEAT_OK;
}

static path_text expected(const data_location *where, stored_split split, const char *role)
{
    path_text text;
    snprintf(text.chars, sizeof text.chars, "; expected arrays x_%s and y_%s", split_keys[split],
             split_keys[split]);
    return text;
}

const data_layout layout_npz = {
    .find_in_folder = find_archive,
    .why_not = refuse_archives,
    .lone_file = FILE_ARCHIVE,
    .find_in_file = locate_in_archive,
    .holds_arrays = true,
    .load = load_array_split,
    .expected = expected,
};
