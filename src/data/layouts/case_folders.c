/* Folders of scans beside folders of their masks or targets. The split may be told by a folder
 * above them, by one inside them, or by a word of their names, as in imagesTr. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/cases/pairing.h"
#include "data/cases/scan_list.h"
#include "data/layouts/folder_names.h"
#include "data/layouts/layout.h"
#include "model/model_task.h"

typedef enum { HOLDS_SCANS, HOLDS_ANSWERS, HOLDS_OTHER, HOLDINGS } holding;

enum { UNSPLIT = STORED_SPLITS, MOST_WRAPPERS = 3 };

/* Without a task, so few folders may be cases even if none is called images. */
enum { FEW_FOLDERS = 4 };

typedef struct {
    holding holds;
    int split;
    bool tells_image_task;
} folder_name;

typedef struct {
    pleat_task wanted;
    name_list folders[UNSPLIT + 1][HOLDINGS];
    bool tells_image_task;
} findings;

static int split_of_word(slice word)
{
    static const char *const words[STORED_SPLITS] = {"train training tr", "val valid validation va",
                                                     "test testing ts"};
    int split = 0;
    while (split < STORED_SPLITS && !is_listed(word, words[split]))
        split++;
    return split;
}

/* Without a task, only a name that could be no class's tells a role: not no_mask, nor clean. */
static folder_name read_name(const char *path, pleat_task wanted, bool among_few)
{
    const bool is_sure = wanted != PLEAT_TASK_AUTO, for_images = wanted == PLEAT_TASK_IMAGE;
    folder_name name = {HOLDS_OTHER, UNSPLIT, false};
    bool has_other_words = false, is_scans = false, is_answers = false;
    const char *rest = path_last(path);
    for (slice word = next_name_word(&rest); word.start; word = next_name_word(&rest)) {
        if (split_of_word(word) != UNSPLIT)
            name.split = split_of_word(word);
        else if (is_listed(word, MASK_WORDS " hr") || (for_images && is_listed(word, CLEAN_WORDS)))
            is_answers = true;
        else if (is_listed(word, "images imgs jpegimages") ||
                 ((is_sure || among_few) && is_listed(word, SCAN_WORDS " lr")) ||
                 (for_images && is_listed(word, DEGRADED_WORDS)))
            is_scans = true;
        else
            has_other_words = true;
        name.tells_image_task |= is_listed(word, TARGET_WORDS);
    }
    if (is_sure || !has_other_words)
        name.holds = is_answers ? HOLDS_ANSWERS : is_scans ? HOLDS_SCANS : HOLDS_OTHER;
    return name;
}

static pleat_status add_if_it_has_scans(const char *folder, name_list *list, pleat_error *error)
{
    name_list first = {0};
    const pleat_status status = find_scan_files(folder, 1, &first, error);
    const bool has_scans = first.count > 0;
    names_free(&first);
    TRY(status);
    return has_scans ? names_add(list, folder, error) : PLEAT_OK;
}

/* For a folder such as images/, which may hold train/ and val/. */
static pleat_status add_unsplit(const char *folder, holding holds, findings *found,
                                pleat_error *error)
{
    directory in = {0};
    pleat_status status = directory_list(folder, &in, error);
    bool has_splits = false;
    for (int64_t i = 0; i < in.folders.count && in.folders.count <= FEW_FOLDERS; i++)
        has_splits |= split_of_word(slice_of(path_last(in.folders.items[i]))) != UNSPLIT;
    for (int64_t i = 0; has_splits && i < in.folders.count && status == PLEAT_OK; i++) {
        const char *inner = in.folders.items[i];
        const int split = split_of_word(slice_of(path_last(inner)));
        status = add_if_it_has_scans(inner, &found->folders[split][holds], error);
    }
    directory_free(&in);
    TRY(status);
    return has_splits ? PLEAT_OK
                      : add_if_it_has_scans(folder, &found->folders[UNSPLIT][holds], error);
}

static pleat_status gather(const char *path, int outer_split, findings *found, pleat_error *error)
{
    directory in = {0};
    pleat_status status = directory_list(path, &in, error);
    for (int64_t i = 0; i < in.folders.count && status == PLEAT_OK; i++) {
        const char *folder = in.folders.items[i];
        const folder_name name = read_name(folder, found->wanted, in.folders.count <= FEW_FOLDERS);
        const int split = outer_split != UNSPLIT ? outer_split : name.split;
        found->tells_image_task |= name.holds != HOLDS_OTHER && name.tells_image_task;
        if (name.holds == HOLDS_OTHER && split != outer_split)
            status = gather(folder, split, found, error);
        else if (name.holds == HOLDS_OTHER && found->wanted == PLEAT_TASK_AUTO)
            continue;
        else if (split == UNSPLIT)
            status = add_unsplit(folder, name.holds, found, error);
        else
            status = add_if_it_has_scans(folder, &found->folders[split][name.holds], error);
    }
    directory_free(&in);
    return status;
}

/* Beside masks/, a lone folder of another name holds the scans. */
static const name_list *scans_among(const name_list *folders)
{
    return &folders[folders[HOLDS_SCANS].count == 0 && folders[HOLDS_OTHER].count == 1
                        ? HOLDS_OTHER
                        : HOLDS_SCANS];
}

static bool has_both(const name_list *folders)
{
    return scans_among(folders)->count > 0 && folders[HOLDS_ANSWERS].count > 0;
}

static pleat_status take_split(const name_list *folders, stored_split split, data_location *where,
                               pleat_error *error)
{
    const name_list *scans = scans_among(folders), *answers = &folders[HOLDS_ANSWERS];
    const bool has_masks = where->task == PLEAT_TASK_SEGMENT;
    if (!has_both(folders)) {
        for (int64_t i = 0; i < folders[HOLDS_SCANS].count; i++)
            TRY(location_remark(where, scans->items[i],
                                has_masks ? "it has no masks" : "it has no targets", error));
        for (int64_t i = 0; i < answers->count; i++)
            TRY(location_remark(where, answers->items[i], "it has no scans", error));
        return PLEAT_OK;
    }
    for (int64_t i = 0; i < scans->count; i++)
        TRY(location_set(where->path, &where->images[split], scans->items[i], split, "scans",
                         error));
    for (int64_t i = 0; i < answers->count; i++)
        TRY(location_set(where->path, &where->labels[split], answers->items[i], split,
                         has_masks ? "masks" : "targets", error));
    return PLEAT_OK;
}

static pleat_status take_findings(const findings *found, data_location *where, pleat_error *error)
{
    bool has_cases = false;
    for (int split = 0; split <= UNSPLIT; split++)
        has_cases |= has_both(found->folders[split]);
    if (!has_cases)
        return PLEAT_OK;
    if (where->task == PLEAT_TASK_AUTO)
        where->task = found->tells_image_task ? PLEAT_TASK_IMAGE : PLEAT_TASK_SEGMENT;
    for (int split = 0; split <= UNSPLIT; split++)
        TRY(take_split(found->folders[split], split == UNSPLIT ? STORED_TRAIN : (stored_split)split,
                       where, error));
    return PLEAT_OK;
}

/* Notes the dataset.json among a folder's files, in place of any from further out. */
static pleat_status note_json(const name_list *files, data_location *where, pleat_error *error)
{
    for (int64_t i = 0; i < files->count; i++) {
        if (!is_among(path_last(files->items[i]), "dataset.json"))
            continue;
        names_free(&where->description);
        return names_add(&where->description, files->items[i], error);
    }
    return PLEAT_OK;
}

/* Looks through up to `wrappers` folders that hold only another. */
static pleat_status find_pairs(const char *path, int wrappers, data_location *where,
                               pleat_error *error)
{
    findings found = {.wanted = where->task};
    directory in = {0};
    pleat_status status = directory_list(path, &in, error);
    if (status == PLEAT_OK)
        status = note_json(&in.files, where, error);
    if (status == PLEAT_OK)
        status = gather(path, UNSPLIT, &found, error);
    if (status == PLEAT_OK)
        status = take_findings(&found, where, error);
    if (status == PLEAT_OK && !location_has_any(where) && in.folders.count == 1 && wrappers > 0)
        status = find_pairs(in.folders.items[0], wrappers - 1, where, error);
    for (int split = 0; split <= UNSPLIT; split++)
        for (holding holds = 0; holds < HOLDINGS; holds++)
            names_free(&found.folders[split][holds]);
    directory_free(&in);
    return status;
}

/* Takes a folder in which masks lie among the scans, as 7_mask.png beside 7.png. */
static pleat_status take_mixed(const char *folder, stored_split split, data_location *where,
                               pleat_error *error)
{
    name_list files = {0};
    const pleat_status status = find_scan_files(folder, INT64_MAX, &files, error);
    int64_t masks = 0;
    for (int64_t i = 0; i < files.count; i++)
        masks += is_named_as_mask(files.items[i]);
    const bool is_mixed = masks > 0 && masks < files.count;
    names_free(&files);
    TRY(status);
    if (!is_mixed)
        return PLEAT_OK;
    TRY(location_set(where->path, &where->images[split], folder, split, "scans", error));
    return names_add(&where->labels[split], folder, error);
}

static pleat_status find_mixed(const folder_survey *folder, data_location *where,
                               pleat_error *error)
{
    const name_list *inner = &folder->entries.folders;
    for (int64_t i = 0; i < inner->count; i++) {
        const int split = split_of_word(slice_of(path_last(inner->items[i])));
        if (split != UNSPLIT)
            TRY(take_mixed(inner->items[i], (stored_split)split, where, error));
    }
    return location_has_any(where) ? PLEAT_OK
                                   : take_mixed(folder->path, STORED_TRAIN, where, error);
}

/* A split that is given alone has its dataset.json in the folder above. */
static pleat_status find_outer_json(const char *path, data_location *where, pleat_error *error)
{
    char whole[PATH_MAX];
    if (where->description.count > 0 || !realpath(path, whole) ||
        split_of_name(whole) == STORED_SPLITS)
        return PLEAT_OK;
    directory in = {0};
    pleat_status status = directory_list(path_join(path, "..").chars, &in, error);
    if (status != PLEAT_ERROR_MEMORY) /* that folder need not be readable */
        status = note_json(&in.files, where, error);
    directory_free(&in);
    return status;
}

static pleat_status find_cases(const folder_survey *folder, data_location *where,
                               pleat_error *error)
{
    if (where->task != PLEAT_TASK_AUTO && !is_task_on_scans(where->task))
        return PLEAT_OK;
    TRY(find_pairs(folder->path, MOST_WRAPPERS, where, error));
    if (!location_has_any(where) && where->task == PLEAT_TASK_SEGMENT)
        TRY(find_mixed(folder, where, error));
    return location_has_any(where) ? find_outer_json(folder->path, where, error) : PLEAT_OK;
}

static pleat_status load_cases(const split_request *request, pleat_dataset *data,
                               pleat_error *error)
{
    const data_location *where = request->where;
    const char *scans = where->images[request->split].items[0];
    snprintf(data->name, sizeof data->name, "%s", scans);
    data->format = "cases";
    TRY(pair_files(scans, where->labels[request->split].items[0], where->task, data, error));
    return where->description.count > 0
               ? dataset_json_read(where->description.items[0], &data->cases->declared, error)
               : PLEAT_OK;
}

static path_text expected(const data_location *where, stored_split split, const char *role)
{
    path_text text;
    snprintf(text.chars, sizeof text.chars, "; expected %s/images/ beside %s/%s/%s%s",
             split_keys[split], split_keys[split],
             where->task == PLEAT_TASK_IMAGE ? "targets" : "masks",
             where->remarks.count > 0 ? "; " : "",
             where->remarks.count > 0 ? where->remarks.items[0] : "");
    return text;
}

const data_layout layout_cases = {
    .find_in_folder = find_cases,
    .lone_file = FILE_KINDS,
    .load = load_cases,
    .expected = expected,
};
