/* Telling CLASS/ from SPLIT/CLASS/. Names alone do not: "train" and "test tube" are classes too. */
#include "data/locate.h"

/* The folders in a data set's folder that hold images. */
typedef struct {
    name_list splits; /* named as a split is, with folders of images inside */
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

static pleat_status holds_classes(const char *folder, bool *holds, pleat_error *error)
{
    directory in = {0};
    pleat_status status = directory_list(folder, &in, error);
    for (int64_t i = 0; i < in.folders.count && status == PLEAT_OK && !*holds; i++)
        status = holds_images(in.folders.items[i], holds, error);
    directory_free(&in);
    return status;
}

static pleat_status add_folder(const char *folder, folder_kinds *kinds, pleat_error *error)
{
    const bool named_as_split = split_of_name(folder) != STORED_SPLITS;
    bool holds = false;
    if (named_as_split)
        TRY(holds_classes(folder, &holds, error));
    if (holds)
        return names_add(&kinds->splits, folder, error);
    TRY(holds_images(folder, &holds, error));
    return holds ? names_add(named_as_split ? &kinds->flat : &kinds->others, folder, error)
                 : PLEAT_OK;
}

static pleat_status take_splits(const char *path, const folder_kinds *kinds, data_location *where,
                                pleat_error *error)
{
    for (int64_t i = 0; i < kinds->splits.count; i++) {
        const char *folder = kinds->splits.items[i];
        const stored_split split = split_of_name(folder);
        TRY(location_set(path, &where->images[split], folder, split, "images", error));
    }
    for (int64_t i = 0; i < kinds->flat.count; i++)
        TRY(location_remark(where, kinds->flat.items[i], "it has no folders for classes", error));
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
    where->format = FORMAT_IMAGES;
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

pleat_status locate_image_folders(const char *path, const directory *in, data_location *where,
                                  pleat_error *error)
{
    folder_kinds kinds = {0};
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < in->folders.count && status == PLEAT_OK; i++)
        status = add_folder(in->folders.items[i], &kinds, error);
    if (status == PLEAT_OK)
        status = decide(path, &kinds, where, error);
    /* An archive that was unpacked into a folder of its own name leaves one level too many. */
    const bool wrapped =
        status == PLEAT_OK && kinds.others.count == 1 && kinds.splits.count + kinds.flat.count == 0;
    bool deeper = false;
    if (wrapped)
        status = holds_classes(kinds.others.items[0], &deeper, error);
    if (deeper)
        status = FAIL(error, PLEAT_ERROR_DATA,
                      "%s: all the images would be of one class; give %s instead", path,
                      kinds.others.items[0]);
    names_free(&kinds.splits);
    names_free(&kinds.flat);
    names_free(&kinds.others);
    return status;
}
