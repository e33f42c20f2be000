#include "data/layouts/locate.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

/* The first that takes a folder has it. Tables come last, since lists in CSV often lie beside other
 * data. */
static const data_layout *const layouts[] = {&layout_arrays,        &layout_cifar, &layout_cases,
                                             &layout_image_folders, &layout_npz,   &layout_csv};

static bool wants_cases(const data_location *where)
{
    return where->task == PLEAT_TASK_SEGMENT || where->task == PLEAT_TASK_IMAGE;
}

static pleat_status refuse_as_cases(const data_location *where, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: no scans with %s here; expected a folder with images/ beside %s, or with "
                "those in train/ and val/, which hold a file for each case",
                where->path, where->task == PLEAT_TASK_IMAGE ? "targets" : "masks",
                where->task == PLEAT_TASK_IMAGE ? "targets/"
                                                : "masks/ or labels/, imagesTr/ beside labelsTr/");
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

static pleat_status locate_in_folder(const char *path, data_location *where, pleat_error *error)
{
    folder_survey folder = {0};
    pleat_status status = survey_folder(path, &folder, error);
    if (status == PLEAT_OK)
        status = choose_layout(&folder, where, error);
    survey_free(&folder);
    return status;
}

pleat_status locate_data(const char *path, data_location *where, pleat_error *error)
{
    where->path = path;
    struct stat file;
    if (stat(path, &file) != 0)
        return FAIL_ERRNO(error, errno, "open", path);
    if (S_ISDIR(file.st_mode))
        return locate_in_folder(path, where, error);
    if (wants_cases(where))
        return refuse_as_cases(where, error);
    /* A pipe can be read only once, so it is taken to hold an array. */
    file_kind kind = FILE_ARRAY;
    if (S_ISREG(file.st_mode))
        TRY(survey_file(path, &kind, error));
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
