/* A NumPy archive for each split, as train.npz with x and y; or for each split's images and labels,
 * as Kuzushiji's kmnist-train-imgs.npz and kmnist-train-labels.npz. The lists have their paths. */
#include <stdio.h>

#include "data/layouts/arrays.h"
#include "formats/npz.h"

enum { IMAGES, LABELS, ROLES };

/* Finds the archive's member for each role, if it has one. A lone member goes by the file's name.
 * Free `roles` even on failure. */
static pleat_status sort_members(const char *path, stored_split split, name_list roles[ROLES],
                                 pleat_error *error)
{
    name_list members = {0};
    pleat_status status = npz_list(path, &members, error);
    for (int64_t i = 0; i < members.count && status == PLEAT_OK; i++) {
        const char *member = members.items[i];
        const bool is_alone = members.count == 1;
        if (has_word(member, LABEL_WORDS) || (is_alone && has_word(path_last(path), LABEL_WORDS)))
            status = location_set(path, &roles[LABELS], member, split, "labels", error);
        else if (is_alone || has_word(member, IMAGE_WORDS))
            status = location_set(path, &roles[IMAGES], member, split, "images", error);
    }
    if (status == PLEAT_OK && roles[IMAGES].count + roles[LABELS].count == 0)
        status = FAIL(error, PLEAT_ERROR_DATA,
                      "%s: has arrays such as %s; name them images and labels, or x and y", path,
                      members.items[0]);
    names_free(&members);
    return status;
}

static pleat_status add_archive(const char *folder, const char *path, stored_split split,
                                data_location *where, pleat_error *error)
{
    name_list roles[ROLES] = {0};
    pleat_status status = sort_members(path, split, roles, error);
    if (status == PLEAT_OK && roles[IMAGES].count > 0)
        status = location_set(folder, &where->images[split], path, split, "images", error);
    if (status == PLEAT_OK && roles[LABELS].count > 0)
        status = location_set(folder, &where->labels[split], path, split, "labels", error);
    names_free(&roles[IMAGES]);
    names_free(&roles[LABELS]);
    return status;
}

/* Archives whose names tell no split, as imgs.npz and labels.npz, count only where none does. */
static pleat_status find_archives(const folder_survey *folder, data_location *where,
                                  pleat_error *error)
{
    const name_list *archives = &folder->files[FILE_ARCHIVE];
    if (archives->count < 2)
        return PLEAT_OK;
    for (int64_t i = 0; i < archives->count; i++) {
        const stored_split split = split_of_name(archives->items[i]);
        if (split != STORED_SPLITS)
            TRY(add_archive(folder->path, archives->items[i], split, where, error));
    }
    const bool has_splits = location_has_any(where);
    for (int64_t i = 0; i < archives->count && !has_splits; i++)
        if (has_word(path_last(archives->items[i]), IMAGE_WORDS " " LABEL_WORDS))
            TRY(add_archive(folder->path, archives->items[i], STORED_TRAIN, where, error));
    for (stored_split split = STORED_VALIDATION; split < STORED_SPLITS; split++) {
        if (where->images[split].count == 0 || where->labels[split].count > 0)
            continue;
        TRY(location_remark(where, where->images[split].items[0], "it has no labels", error));
        names_free(&where->images[split]);
    }
    return PLEAT_OK;
}

static pleat_status load_role(const split_request *request, int role, pleat_dataset *data,
                              pleat_error *error)
{
    const data_location *where = request->where;
    const name_list *paths = role == IMAGES ? where->images : where->labels;
    const char *path = paths[request->split].count > 0 ? paths[request->split].items[0] : NULL;
    name_list roles[ROLES] = {0};
    pleat_status status = path ? sort_members(path, request->split, roles, error) : PLEAT_OK;
    if (status == PLEAT_OK && roles[role].count == 0)
        status = refuse_missing(where, request->split, role == IMAGES ? "images" : "labels", error);
    else if (status == PLEAT_OK)
        status = role == IMAGES
                     ? load_array_images(request->context, path, roles[role].items[0], data, error)
                     : load_array_labels(path, roles[role].items[0], data, error);
    names_free(&roles[IMAGES]);
    names_free(&roles[LABELS]);
    return status;
}

static pleat_status load_split(const split_request *request, pleat_dataset *data,
                               pleat_error *error)
{
    TRY(load_role(request, IMAGES, data, error));
    return request->wants_labels ? load_role(request, LABELS, data, error) : PLEAT_OK;
}

static path_text expected(const data_location *where, stored_split split, const char *role)
{
    path_text text;
    snprintf(text.chars, sizeof text.chars, "; expected a file with a name such as %s-%s.npz",
             split_keys[split], role);
    return text;
}

const data_layout layout_npz_files = {
    .find_in_folder = find_archives,
    .lone_file = FILE_KINDS,
    .holds_arrays = true,
    .load = load_split,
    .expected = expected,
};
