#include "data/layouts/image_splits.h"

#include <string.h>

#include "data/layouts/folder_names.h"

/* The folders in a data set's folder that hold images. */
typedef struct {
    name_list splits; /* named as a split is, with folders of images inside */
    name_list inside; /* of each of those, where the folders of images lie */
    name_list flat;   /* named so, with no such folders */
    name_list others;
} folder_kinds;

static pleat_status holds_images(const char *folder, bool *holds, pleat_error *error)
{
    name_list first = {0};
    const pleat_status status = directory_find_images(folder, 1, &first, error);
    *holds = first.count > 0;
    names_free(&first);
    return status;
}

/* Lists the first two folders in `folder` that hold images. */
static pleat_status list_some_classes(const char *folder, name_list *found, pleat_error *error)
{
    directory in = {0};
    pleat_status status = directory_list(folder, &in, error);
    for (int64_t i = 0; i < in.folders.count && status == PLEAT_OK && found->count < 2; i++) {
        bool holds;
        status = holds_images(in.folders.items[i], &holds, error);
        if (status == PLEAT_OK && holds)
            status = names_add(found, in.folders.items[i], error);
    }
    directory_free(&in);
    return status;
}

/* Whether a folder that is alone in its parent only wraps what it holds, as images/ does, or as an
 * archive's own folder does once it is unpacked into another of its name. */
static bool is_wrapper(const char *folder)
{
    const char *name = path_last(folder);
    const int64_t length = (int64_t)strlen(name), parent = name - folder - length - 1;
    return folder_roles(name) & (ROLE_TRAINING | ROLE_HELD_OUT | ROLE_CONTAINER) ||
           is_among(name, "unknown") ||
           (parent >= 0 && (parent == 0 || folder[parent - 1] == '/') &&
            strncmp(folder + parent, name, (size_t)length) == 0);
}

/* Adds the folder, at or under a split's, in which the folders of its classes lie, if it has any.
 */
static pleat_status add_inside(const char *folder, name_list *inside, pleat_error *error)
{
    name_list classes = {0};
    pleat_status status = list_some_classes(folder, &classes, error);
    if (status == PLEAT_OK && classes.count == 1 && is_wrapper(classes.items[0]))
        status = add_inside(classes.items[0], inside, error);
    else if (status == PLEAT_OK && classes.count > 0)
        status = names_add(inside, folder, error);
    names_free(&classes);
    return status;
}

static pleat_status add_folder(const char *folder, folder_kinds *kinds, pleat_error *error)
{
    const bool named_as_split = split_of_name(folder) != STORED_SPLITS;
    if (named_as_split)
        TRY(add_inside(folder, &kinds->inside, error));
    if (kinds->inside.count > kinds->splits.count)
        return names_add(&kinds->splits, folder, error);
    bool holds;
    TRY(holds_images(folder, &holds, error));
    return holds ? names_add(named_as_split ? &kinds->flat : &kinds->others, folder, error)
                 : PLEAT_OK;
}

static pleat_status take_splits(const char *path, const folder_kinds *kinds, data_location *where,
                                pleat_error *error)
{
    for (int64_t i = 0; i < kinds->splits.count; i++) {
        const stored_split split = split_of_name(kinds->splits.items[i]);
        TRY(location_set(path, &where->images[split], kinds->splits.items[i], split, "images",
                         error));
    }
    for (int64_t i = 0; i < kinds->splits.count; i++) {
        name_list *images = &where->images[split_of_name(kinds->splits.items[i])];
        names_free(images);
        TRY(names_add(images, kinds->inside.items[i], error));
    }
    for (int64_t i = 0; i < kinds->flat.count; i++) {
        const char *folder = kinds->flat.items[i];
        if (!where->listed || where->listed[split_of_name(folder)].images.count == 0)
            TRY(location_remark(where, folder, "it has no folders for classes", error));
    }
    for (int64_t i = 0; i < kinds->others.count; i++)
        TRY(location_remark(where, kinds->others.items[i], "it is not train, val or test", error));
    return PLEAT_OK;
}

static pleat_status decide(const char *path, const folder_kinds *kinds, data_location *where,
                           pleat_error *error)
{
    const int64_t splits = kinds->splits.count, others = kinds->others.count;
    if (splits + kinds->flat.count + others == 0)
        return PLEAT_OK;
    if (splits > 0 && (others == 0 || (splits > 1 && splits >= others)))
        return take_splits(path, kinds, where, error);
    if (others == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the images have no classes; put each class in a folder of its own there",
                    kinds->flat.items[0]);
    for (int64_t i = 0; i < splits; i++)
        if (others == 1 || is_among(path_last(kinds->splits.items[i]), "train training"))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s could be a split, or a class like %s; give that folder alone, or "
                        "rename one of the two",
                        kinds->splits.items[i], kinds->others.items[0]);
    return names_add(&where->images[STORED_TRAIN], path, error);
}

/* `folder` is the only one in `path` that holds images. */
static pleat_status look_inside(const char *path, const char *folder, data_location *where,
                                pleat_error *error)
{
    name_list classes = {0};
    pleat_status status = list_some_classes(folder, &classes, error);
    const bool has_folders = classes.count > 0;
    names_free(&classes);
    TRY(status);
    if (!has_folders)
        return names_add(&where->images[STORED_TRAIN], path, error);
    if (!is_wrapper(folder))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: all the images would be of one class; give %s instead", path, folder);
    directory in = {0};
    status = directory_list(folder, &in, error);
    if (status == PLEAT_OK)
        status = locate_image_folders(folder, &in, where, error);
    directory_free(&in);
    return status;
}

pleat_status locate_image_folders(const char *path, const directory *in, data_location *where,
                                  pleat_error *error)
{
    folder_kinds kinds = {0};
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < in->folders.count && status == PLEAT_OK; i++)
        status = add_folder(in->folders.items[i], &kinds, error);
    if (status == PLEAT_OK)
        status = kinds.others.count == 1 && kinds.splits.count + kinds.flat.count == 0
                     ? look_inside(path, kinds.others.items[0], where, error)
                     : decide(path, &kinds, where, error);
    names_free(&kinds.splits);
    names_free(&kinds.inside);
    names_free(&kinds.flat);
    names_free(&kinds.others);
    return status;
}
