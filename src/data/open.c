#include "data/open.h"

#include <sys/stat.h>

#include "base/memory.h"
#include "data/formats.h"
#include "data/locate.h"
#include "data/pixel_scale.h"

_Static_assert(PLEAT_SPLIT_WHOLE_TRAIN + STORED_VALIDATION == PLEAT_SPLIT_VALIDATION &&
                   PLEAT_SPLIT_WHOLE_TRAIN + STORED_TEST == PLEAT_SPLIT_TEST,
               "the stored splits are in the order of the public ones");

static const char *const split_keys[STORED_SPLITS] = {"train", "val", "test"};

static bool is_folder(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

pleat_status dataset_find_splits(const char *path, int64_t *splits, pleat_error *error)
{
    data_location where = {0};
    const pleat_status status = locate_data(path, &where, error);
    for (stored_split split = 0; status == PLEAT_OK && split < STORED_SPLITS; split++)
        *splits |= (int64_t)location_has(&where, split) << (PLEAT_SPLIT_WHOLE_TRAIN + split);
    location_free(&where);
    return status;
}

/* An .npz may hold test images with no labels. */
static bool can_serve(const data_location *where, stored_split split, bool wants_labels)
{
    return location_has(where, split) &&
           !(wants_labels && where->format == FORMAT_NPZ && where->labels[split].count == 0);
}

/* The `preferred` of the validation and test splits, else the other, else STORED_TRAIN. */
static stored_split split_apart(const data_location *where, stored_split preferred,
                                bool wants_labels)
{
    const stored_split other = preferred == STORED_TEST ? STORED_VALIDATION : STORED_TEST;
    return can_serve(where, preferred, wants_labels) ? preferred
           : can_serve(where, other, wants_labels)   ? other
                                                     : STORED_TRAIN;
}

static pleat_status missing_part(const char *path, const data_location *where, stored_split split,
                                 const char *role, pleat_error *error)
{
    const char *name = split_names[split], *word = split_keys[split];
    if (where->format == FORMAT_NPZ)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: no %s %s here; expected arrays x_%s and y_%s",
                    path, name, role, word, word);
    if (!is_folder(path))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: no %s %s here; give a folder that has them", path,
                    name, role);
    if (where->format == FORMAT_ARRAYS)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: no %s %s here; expected an IDX or .npy file with a name such as %s-%s",
                    path, name, role, word, role);
    if (where->format == FORMAT_IMAGES && where->remarks.count > 0)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: no %s %s here, in folders such as %s/CLASS/; %s",
                    path, name, role, word, where->remarks.items[0]);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: no %s %s here; expected %s", path, name, role,
                where->format == FORMAT_IMAGES ? "folders such as train/CLASS/ and val/CLASS/"
                : where->format == FORMAT_CSV
                    ? "files such as train.csv and test.csv"
                    : "files such as data_batch_1.bin and test_batch.bin");
}

/* Loads a split as it is stored, and identifies it. Image files are only listed. */
static pleat_status load_split(const pleat_context *context, const char *path,
                               const data_location *where, stored_split split, bool wants_labels,
                               pleat_dataset *data, pleat_error *error)
{
    const name_list *images = &where->images[split], *labels = &where->labels[split];
    if (images->count == 0)
        return missing_part(path, where, split, "images", error);
    if (where->format == FORMAT_ARRAYS && labels->count == 0 && is_folder(path))
        return missing_part(path, where, split, "labels", error);
    const char *first = images->items[0];
    size_t root_length = 0;
    if (where->format == FORMAT_CSV) {
        TRY(load_csv(context, first, wants_labels, data, error));
    } else if (where->format == FORMAT_CIFAR) {
        TRY(load_cifar(images, data, error));
    } else if (where->format != FORMAT_IMAGES) {
        TRY(load_arrays(where->archive, first,
                        wants_labels && labels->count > 0 ? labels->items[0] : NULL, data, error));
    } else if (is_folder(first)) {
        TRY(list_class_folders(context, first, data->options.folders_are_classes != 0, data,
                               error));
        root_length = strlen(path_join(first, "").chars);
    } else {
        TRY(list_image_files(first, false, data, error));
        root_length = (size_t)(path_last(first) - first);
    }
    TRY(dataset_divide_pixels(data, error));
    dataset_identify(data, root_length);
    return PLEAT_OK;
}

static pleat_status check_trainable(const char *path, const data_location *where,
                                    stored_split split, const pleat_dataset *data,
                                    pleat_error *error)
{
    if (!data->labels && where->format == FORMAT_CSV)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: has pixels but no column of labels, so it serves only for prediction",
                    data->name);
    if (!data->labels)
        return missing_part(path, where, split, "labels", error);
    if (data->options.split == PLEAT_SPLIT_TRAIN && dataset_is_streamed(data) &&
        data->classes.count == 1 && !data->options.folders_are_classes)
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s: all the images are in one folder, '%s', which would be the only class; put "
            "each class in a folder of its own there",
            data->name, data->classes.items[0]);
    return PLEAT_OK;
}

static stored_split stored_split_of(const data_location *where, pleat_split part)
{
    switch (part) {
    case PLEAT_SPLIT_TRAIN:
        return STORED_TRAIN;
    case PLEAT_SPLIT_HELD_OUT:
        return split_apart(where, STORED_VALIDATION, true);
    case PLEAT_SPLIT_EVALUATION:
        return split_apart(where, STORED_TEST, true);
    default:
        return (stored_split)(part - PLEAT_SPLIT_WHOLE_TRAIN);
    }
}

static pleat_status load_part(const pleat_context *context, const char *path,
                              const data_location *where, pleat_split part, pleat_dataset *data,
                              pleat_error *error)
{
    /* Training opens two parts, and `pleat data` three, and each should hear these once. */
    for (int64_t i = 0; i < where->remarks.count; i++)
        if (part == PLEAT_SPLIT_HELD_OUT || part == PLEAT_SPLIT_WHOLE_TRAIN ||
            part == PLEAT_SPLIT_EVALUATION)
            context_notice(context, "%s", where->remarks.items[i]);
    const stored_split split = stored_split_of(where, part);
    TRY(load_split(context, path, where, split, true, data, error));

    const bool divided = split_apart(where, STORED_TEST, true) != STORED_TRAIN,
               for_training = part == PLEAT_SPLIT_TRAIN || part == PLEAT_SPLIT_HELD_OUT;
    data->is_undivided = !divided && part != PLEAT_SPLIT_TRAIN;
    data->stored_images = data->n;
    data->split = split_keys[split];
    data->has_training_part = location_has(where, STORED_TRAIN) &&
                              (split != STORED_TRAIN || part == PLEAT_SPLIT_HELD_OUT);
    if (!for_training)
        return PLEAT_OK;
    TRY(check_trainable(path, where, split, data, error));
    if (divided)
        return PLEAT_OK;
    if (part == PLEAT_SPLIT_HELD_OUT)
        context_notice(
            context,
            "%s has no val or test split, so a fixed tenth of its training images is held out",
            path);
    return dataset_keep_part(data, part, error);
}

/* It comes after a tenth is cut, so that a file gone bad moves no other across the cut. */
static pleat_status inspect(const pleat_context *context, const pleat_dataset_options *options,
                            pleat_status loaded, pleat_dataset *data, pleat_error *error)
{
    TRY(comm_agree(&context->world, loaded, error));
    if (!comm_all_same(&context->world, (int64_t)data->source_id))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: the ranks do not all find the same images there",
                    data->name);
    return dataset_is_streamed(data)
               ? inspect_image_files(context, options->skip_bad_files != 0, data, error)
               : PLEAT_OK;
}

pleat_status dataset_open(const pleat_context *context, const char *path,
                          const pleat_dataset_options *options, pleat_dataset *data,
                          pleat_error *error)
{
    data_location where = {0};
    data->path = strdup(path);
    data->options = *options;
    pleat_status status =
        data->path ? locate_data(path, &where, error) : FAIL_MEMORY(error, strlen(path), "a name");
    if (status == PLEAT_OK)
        status = load_part(context, path, &where, (pleat_split)options->split, data, error);
    location_free(&where);
    return inspect(context, options, status, data, error);
}

static pleat_status load_lone_file(const pleat_context *context, const char *path,
                                   data_location *where, pleat_dataset *data, pleat_error *error)
{
    TRY(locate_data(path, where, error));
    const stored_split split = split_apart(where, STORED_TEST, false);
    TRY(load_split(context, path, where, split, false, data, error));
    if (split != STORED_TRAIN && location_has(where, STORED_TRAIN))
        context_notice(context, "%s has several splits; reading its %s images", path,
                       split_names[split]);
    free(data->labels);
    data->labels = NULL;
    names_free(&data->classes);
    return PLEAT_OK;
}

static pleat_status load_images(const pleat_context *context, const char *path, pleat_dataset *data,
                                pleat_error *error)
{
    if (is_folder(path)) {
        TRY(list_image_files(path, true, data, error));
        dataset_identify(data, strlen(path_join(path, "").chars));
        return PLEAT_OK;
    }
    data_location where = {0};
    const pleat_status status = load_lone_file(context, path, &where, data, error);
    location_free(&where);
    return status;
}

pleat_status dataset_open_images(const pleat_context *context, const char *path,
                                 const pleat_dataset_options *options, pleat_dataset *data,
                                 pleat_error *error)
{
    data->options = *options;
    return inspect(context, options, load_images(context, path, data, error), data, error);
}
