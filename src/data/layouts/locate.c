#include "data/layouts/locate.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "data/labels/table_files.h"
#include "data/layouts/listed_images.h"
#include "data/layouts/own_tables.h"
#include "data/layouts/packed_header.h"

/* The first that takes a folder has it. Tables come last, since lists in CSV often lie beside other
 * data. */
static const data_layout *const layouts[] = {
    &layout_arrays, &layout_cifar,     &layout_cases, &layout_image_folders,
    &layout_npz,    &layout_npz_files, &layout_csv};

static bool wants_cases(const data_location *where)
{
    return where->task == PLEAT_TASK_SEGMENT || where->task == PLEAT_TASK_IMAGE;
}

static pleat_status refuse_as_cases(const data_location *where, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: no scans with %s here; expected a folder with images/ beside %s, or with "
                "those in train/ and val/, which hold a file for each case%s",
                where->path, where->task == PLEAT_TASK_IMAGE ? "targets" : "masks",
                where->task == PLEAT_TASK_IMAGE ? "targets/"
                                                : "masks/ or labels/, imagesTr/ beside labelsTr/",
                where->task == PLEAT_TASK_IMAGE
                    ? ""
                    : "; for target images, as in noisy/ beside clean/, pass --task image");
}

static pleat_status choose_layout(const folder_survey *folder, data_location *where,
                                  pleat_error *error)
{
    if (wants_cases(where)) {
        where->layout = &layout_cases;
        TRY(layout_cases.find_in_folder(folder, where, error));
        return location_has_any(where) ? PLEAT_OK : refuse_as_cases(where, error);
    }
    for (int64_t i = 0; i < COUNT_OF(layouts); i++) {
        where->layout = layouts[i];
        TRY(layouts[i]->find_in_folder(folder, where, error));
        if (location_has_any(where))
            return PLEAT_OK;
    }
    /* Backwards, since tables and archives are likelier to be the data than loose images are. */
    for (int64_t i = COUNT_OF(layouts) - 1; i >= 0; i--)
        if (layouts[i]->why_not)
            TRY(layouts[i]->why_not(folder, error));
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: no data set here; expected a folder of images for each class, images/ "
                "beside masks/, or files such as train-images-idx3-ubyte, x_train.npy, train.csv "
                "or data_batch_1.bin",
                folder->path);
}

static pleat_status refuse_unused_options(const data_location *where, pleat_error *error)
{
    const pleat_dataset_options *options = where->options;
    if (options->labels || options->label_pattern)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: no image files here for %s to label; give their folder", where->path,
                    options->labels ? "--labels" : "--label-pattern");
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: no table here lists image files with their labels, so the options for its "
                "columns do not apply; pass --labels with the table, or leave them out",
                where->path);
}

/* The options for columns are then about that table, and not about one that lists files. */
static pleat_status has_own_pixels(const char *table, const pleat_dataset_options *options,
                                   bool *has, pleat_error *error)
{
    *has = false;
    return options->labels || options->label_pattern ? PLEAT_OK
                                                     : peek_for_packing(table, has, error);
}

/* Arrays and CIFAR's files come before tables, unless an option says otherwise. */
static pleat_status may_be_listed(const folder_survey *folder, const data_location *where,
                                  bool *may, pleat_error *error)
{
    const pleat_dataset_options *options = where->options;
    if (!options || wants_cases(where))
        return PLEAT_OK;
    const name_list *tables = &folder->files[FILE_TABLE];
    bool is_packed = false;
    for (int64_t i = 0; i < tables->count && folder->entries.folders.count == 0 && !is_packed; i++)
        TRY(has_own_pixels(tables->items[i], options, &is_packed, error));
    *may = !is_packed && (asks_for_listing(options) ||
                          (!options->folders_are_classes &&
                           folder->files[FILE_ARRAY].count + folder->files[FILE_CIFAR].count == 0));
    return PLEAT_OK;
}

static pleat_status locate_in_folder(const char *path, data_location *where, pleat_error *error)
{
    folder_survey folder = {0};
    name_list tables = {0};
    pleat_status status = survey_folder(path, &folder, error);
    bool looks = false;
    if (status == PLEAT_OK)
        status = may_be_listed(&folder, where, &looks, error);
    const bool is_asked = looks && asks_for_listing(where->options);
    if (looks && !where->options->labels && !where->options->label_pattern)
        status = list_table_files(&folder.entries, &tables, error);
    if (status == PLEAT_OK && (is_asked || tables.count > 0)) {
        survey_free(&folder); /* it may hold the names of all the images */
        status = locate_listed_images(path, &tables, where, error);
        if (status == PLEAT_OK && !location_has_any(where))
            status = is_asked ? refuse_unused_options(where, error)
                              : survey_folder(path, &folder, error);
    }
    if (status == PLEAT_OK && !location_has_any(where))
        status = choose_layout(&folder, where, error);
    names_free(&tables);
    survey_free(&folder);
    return status;
}

/* A table that is given as the data may list the images in its folder. */
static pleat_status locate_beside(const char *path, file_kind kind, data_location *where,
                                  pleat_error *error)
{
    const pleat_dataset_options *options = where->options;
    const bool is_asked = asks_for_listing(options);
    if (kind == FILE_TABLE && !options->labels && !options->label_pattern &&
        (is_asked || may_list_images(path))) {
        const int length = (int)(path_last(path) - path);
        path_text folder;
        snprintf(folder.chars, sizeof folder.chars, "%.*s", length > 0 ? length : 1,
                 length > 0 ? path : ".");
        TRY(locate_listed_images(folder.chars, &(name_list){&(char *){(char *)path}, 1, 1}, where,
                                 error));
    }
    return is_asked && !location_has_any(where) ? refuse_unused_options(where, error) : PLEAT_OK;
}

pleat_status locate_data(const char *path, data_location *where, pleat_error *error)
{
    where->path = path;
    struct stat file;
    if (stat(path, &file) != 0)
        return FAIL_ERRNO(error, errno, "open", path);
    if (wants_cases(where) && where->options && asks_for_listing(where->options))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "tables and patterns of labels are not for scans with masks or targets; leave "
                    "out their options, or pass another --task");
    if (S_ISDIR(file.st_mode))
        return locate_in_folder(path, where, error);
    if (wants_cases(where))
        return refuse_as_cases(where, error);
    /* A pipe can be read only once, so it is taken to hold an array. */
    file_kind kind = FILE_ARRAY;
    if (S_ISREG(file.st_mode))
        TRY(survey_file(path, &kind, error));
    if (kind == FILE_TABLE && is_own_table(path))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s holds pleat's own results; to take predictions for labels, give the "
                    "images' folder as the data, and the table as --labels",
                    path);
    bool is_packed = false;
    if (where->options && kind == FILE_TABLE)
        TRY(has_own_pixels(path, where->options, &is_packed, error));
    if (where->options && !is_packed)
        TRY(locate_beside(path, kind, where, error));
    if (location_has_any(where))
        return PLEAT_OK;
    const data_layout *const *layout = layouts;
    while ((*layout)->lone_file != kind) /* each kind has one */
        layout++;
    where->layout = *layout;
    return where->layout->find_in_file ? where->layout->find_in_file(path, where, error)
                                       : names_add(&where->images[STORED_TRAIN], path, error);
}

pleat_status split_among_neighbours(const char *path, stored_split *split, pleat_error *error)
{
    *split = STORED_SPLITS;
    char whole[PATH_MAX];
    if (!realpath(path, whole))
        return errno == ENOMEM ? FAIL_ERRNO(error, errno, "open", path) : PLEAT_OK;
    const stored_split named = split_of_name(whole);
    if (named == STORED_SPLITS)
        return PLEAT_OK;
    whole[path_last(whole) - whole] = '\0';
    data_location where = {0};
    pleat_error cause;
    const pleat_status status = locate_data(whole, &where, &cause);
    if (status == PLEAT_OK && location_has(&where, named) && location_has(&where, STORED_TRAIN) &&
        (location_has(&where, STORED_VALIDATION) || location_has(&where, STORED_TEST)))
        *split = named;
    location_free(&where);
    return status == PLEAT_ERROR_MEMORY ? FAIL(error, status, "%s", cause.message) : PLEAT_OK;
}
