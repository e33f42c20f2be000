#include "data/layouts/image_folders.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/classes.h"
#include "data/layouts/class_folders.h"
#include "data/layouts/folder_names.h"
#include "data/layouts/image_splits.h"
#include "data/layouts/other_readings.h"

static pleat_status check_some_found(const char *path, pleat_dataset *data, pleat_error *error)
{
    snprintf(data->name, sizeof data->name, "%s", path);
    data->format = "images";
    data->images.kind = &source_image_files;
    data->images.count = data->images.files.count;
    return data->images.count > 0 ? PLEAT_OK
                                  : FAIL(error, PLEAT_ERROR_DATA, "%s: no image files here", path);
}

/* Sets ends[i] to the number of files up to the end of class i. Neighbours of one name are one
 * class. */
static pleat_status add_classes(const pleat_context *context, const name_list *folders,
                                int64_t *ends, pleat_dataset *data, pleat_error *error)
{
    for (int64_t i = 0; i < folders->count; i++) {
        const char *folder = folders->items[i];
        const int64_t before = data->images.files.count;
        TRY(directory_find_images(folder, INT64_MAX, &data->images.files, error));
        if (data->images.files.count == before) {
            context_notice(context, "%s holds no images, so it is not a class", folder);
            continue;
        }
        if (!is_utf8(path_last(folder)))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: a class's name must be UTF-8; rename the folder", folder);
        const name_list *known = &data->classes;
        if (known->count == 0 || strcmp(known->items[known->count - 1], path_last(folder)) != 0)
            TRY(names_add(&data->classes, path_last(folder), error));
        ends[known->count - 1] = data->images.files.count;
    }
    return PLEAT_OK;
}

static pleat_status label_files(const pleat_context *context, const char *path, const directory *in,
                                int64_t folds, int64_t *ends, pleat_dataset *data,
                                pleat_error *error)
{
    TRY(add_classes(context, &in->folders, ends, data, error));
    TRY(check_some_found(path, data, error));
    TRY(dataset_alloc_labels(data, error));
    for (int64_t i = 0, label = 0; i < data->images.count; i++) {
        label += i == ends[label];
        data->labels[i] = (int32_t)label;
    }
    int64_t strays = 0;
    for (int64_t i = 0; i < in->files.count; i++)
        strays += passes_for_image(in->files.items[i]);
    if (!data->options.folders_are_classes)
        TRY(check_class_folders(path, data, ends, folds > 0, strays, error));
    TRY(dataset_tidy_classes(context, true, data, error));
    if (strays > 0)
        context_notice(context, "%s: left out %" PRId64 " image%s in no class's folder", path,
                       strays, strays == 1 ? " that is" : "s that are");
    text_buffer rule = {0};
    text_append(&rule, "a folder for each class in %s", path);
    if (folds > 0)
        text_append(&rule, ", from all %" PRId64 " of its folds", folds);
    data->rule = rule.chars;
    return rule.failed ? FAIL_MEMORY(error, rule.length, path) : PLEAT_OK;
}

/* As fold_0 and images_part_1 are. */
static bool is_named_as_fold(const char *folder)
{
    const char *rest = path_last(folder);
    char last[NAME_MAX + 1] = "";
    for (slice word = next_name_word(&rest); word.start; word = next_name_word(&rest))
        snprintf(last, sizeof last, "%.*s", SLICE_ARGS(word));
    return folder_roles(last) & ROLE_PIECE && split_of_name(folder) == STORED_SPLITS;
}

static int by_last_name(const void *left, const void *right)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    const int order = strcmp(path_last(a), path_last(b));
    return order ? order : strcmp(a, b);
}

/* If the folders are folds of the same classes, it puts what they hold in their place. Parts that
 * each have folders of their own, such as patients', are not. */
static pleat_status open_folds(directory *in, int64_t *folds, pleat_error *error)
{
    for (int64_t i = 0; i < in->folders.count; i++)
        if (!is_named_as_fold(in->folders.items[i]))
            return PLEAT_OK;
    directory inner = {0};
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < in->folders.count && status == PLEAT_OK; i++)
        status = directory_list(in->folders.items[i], &inner, error);
    const name_list found = inner.folders;
    if (found.count > 0)
        qsort(found.items, (size_t)found.count, sizeof *found.items, by_last_name);
    int64_t repeats = 0;
    for (int64_t i = 1; i < found.count; i++)
        repeats += strcmp(path_last(found.items[i - 1]), path_last(found.items[i])) == 0;
    if (status == PLEAT_OK && repeats > 0 && 4 * repeats >= found.count) {
        *folds = in->folders.count;
        inner.folders = in->folders;
        in->folders = found;
        for (int64_t i = 0; i < inner.files.count && status == PLEAT_OK; i++)
            status = names_add(&in->files, inner.files.items[i], error);
    }
    directory_free(&inner);
    return status;
}

/* Takes each folder in `path` as a class. */
static pleat_status list_class_folders(const pleat_context *context, const char *path,
                                       pleat_dataset *data, pleat_error *error)
{
    directory in = {0};
    pleat_status status = directory_list(path, &in, error);
    int64_t folds = 0;
    if (status == PLEAT_OK && !data->options.folders_are_classes)
        status = open_folds(&in, &folds, error);
    int64_t *ends = memory_zeroed(in.folders.count, sizeof *ends);
    if (status == PLEAT_OK)
        status = ends ? label_files(context, path, &in, folds, ends, data, error)
                      : FAIL_MEMORY(error, in.folders.count * 8, path);
    free(ends);
    directory_free(&in);
    return status;
}

pleat_status list_image_files(const char *path, pleat_dataset *data, pleat_error *error)
{
    TRY(is_folder(path) ? directory_find_images(path, INT64_MAX, &data->images.files, error)
                        : names_add(&data->images.files, path, error));
    return check_some_found(path, data, error);
}

static void take_listed(pleat_dataset *listed, pleat_dataset *data)
{
    listed->path = data->path;
    listed->options = data->options;
    listed->texts = data->texts;
    *data = *listed;
    *listed = (pleat_dataset){0};
}

static pleat_status load_split(const split_request *request, pleat_dataset *data,
                               pleat_error *error)
{
    const data_location *where = request->where;
    if (where->listed && where->listed[request->split].images.count > 0) {
        take_listed(&where->listed[request->split], data);
        return PLEAT_OK;
    }
    const char *path = where->images[request->split].items[0];
    if (!is_folder(path))
        return list_image_files(path, data, error);
    const pleat_status status = list_class_folders(request->context, path, data, error);
    return where->layout && data->images.count > 0
               ? offer_other_readings(where->path, status, error)
               : status;
}

static pleat_status find_folders(const folder_survey *folder, data_location *where,
                                 pleat_error *error)
{
    return offer_other_readings(
        folder->path, locate_image_folders(folder->path, &folder->entries, where, error), error);
}

static pleat_status refuse_loose_images(const folder_survey *folder, pleat_error *error)
{
    const name_list *files = &folder->entries.files;
    for (int64_t i = 0; i < files->count; i++)
        if (passes_for_image(files->items[i]))
            return offer_other_readings(
                folder->path,
                FAIL(error, PLEAT_ERROR_DATA,
                     "%s: no data set here, only images such as %s that have no classes; put "
                     "each class in a folder of its own",
                     folder->path, path_last(files->items[i])),
                error);
    return PLEAT_OK;
}

static pleat_status refuse_one_class(const pleat_dataset *data, pleat_error *error)
{
    if (data->options.split != PLEAT_SPLIT_TRAIN || data->classes.count != 1 || !data->labels ||
        data->options.folders_are_classes)
        return PLEAT_OK;
    if (!is_folder(data->name) || data->options.label_pattern)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: all the images have the label '%s', which would be the only class; check "
                    "--label-column or --label-pattern",
                    data->name, data->classes.items[0]);
    return offer_other_readings(
        data->path,
        FAIL(error, PLEAT_ERROR_DATA,
             "%s: all the images are in one folder, '%s', which would be the only class; put "
             "each class in a folder of its own there",
             data->name, data->classes.items[0]),
        error);
}

static path_text expected(const data_location *where, stored_split split, const char *role)
{
    path_text text = {"; expected folders such as train/CLASS/ and val/CLASS/"};
    if (where->listed)
        return (path_text){"; expected a table such as val.csv, a column of splits, or folders "
                           "such as train/ and val/"};
    if (where->remarks.count > 0)
        snprintf(text.chars, sizeof text.chars, ", in folders such as %s/CLASS/; %s",
                 split_keys[split], where->remarks.items[0]);
    return text;
}

const data_layout layout_image_folders = {
    .find_in_folder = find_folders,
    .why_not = refuse_loose_images,
    .lone_file = FILE_IMAGE,
    .load = load_split,
    .check_trainable = refuse_one_class,
    .expected = expected,
};
