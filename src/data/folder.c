#include "data/folder.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { TRAIN, TEST, VALIDATION, SPLITS };
enum { IMAGES, LABELS, ROLES };

/* A file's part is told by the words of its name, as in train-images-idx3-ubyte or y_test.npy. */
static const char *const split_words[SPLITS] = {"train training", "t10k test testing",
                                                "val valid validation"};
static const char *const role_words[ROLES] = {"images image x", "labels label y"};
static const char *const split_names[SPLITS] = {"training", "test", "validation"};
static const char *const role_names[ROLES] = {"images", "labels"};
#define CLUTTER_WORDS "md5 sha256 txt part crdownload identifier"

static bool has_word(const char *name, const char *words)
{
    for (slice rest = slice_of(name); rest.start;) {
        const slice word = slice_cut(&rest, "-_. :");
        for (slice choices = slice_of(words); choices.start;) {
            const slice choice = slice_cut(&choices, " ");
            if (choice.length == word.length &&
                strncasecmp(choice.start, word.start, (size_t)word.length) == 0)
                return true;
        }
    }
    return false;
}

static pleat_status list_files(const char *path, name_list *names, pleat_error *error)
{
    DIR *folder = opendir(path);
    if (!folder && errno == ENOTDIR)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s is a file; give the folder that holds the images and their labels", path);
    if (!folder)
        return FAIL_ERRNO(error, errno, "open the data folder", path);
    pleat_status status = PLEAT_OK;
    for (const struct dirent *entry; status == PLEAT_OK && (entry = readdir(folder));) {
        struct stat file;
        const bool is_folder =
            fstatat(dirfd(folder), entry->d_name, &file, 0) == 0 && S_ISDIR(file.st_mode);
        if (entry->d_name[0] != '.' && !is_folder && !has_word(entry->d_name, CLUTTER_WORDS))
            status = names_add(names, entry->d_name, error);
    }
    closedir(folder);
    names_sort(names);
    return status;
}

static bool is_gzipped_copy(const char *name, const char *original)
{
    const size_t length = strlen(original);
    return strncmp(name, original, length) == 0 && strcasecmp(name + length, ".gz") == 0;
}

/* Sets *found to NULL if there is no such file. */
static pleat_status find_file(const char *path, const name_list *names, int split, int role,
                              const char **found, pleat_error *error)
{
    *found = NULL;
    for (int64_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (!has_word(name, split_words[split]) || !has_word(name, role_words[role]) ||
            (*found && is_gzipped_copy(name, *found)))
            continue;
        if (*found)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: both %s and %s could be the %s %s; keep one data set to a folder",
                        path, *found, name, split_names[split], role_names[role]);
        *found = name;
    }
    return PLEAT_OK;
}

static pleat_status load_split(const char *path, int split, const char *const files[ROLES],
                               pleat_dataset *data, pleat_error *error)
{
    char paths[ROLES][PATH_MAX + NAME_MAX + 2];
    for (int role = 0; role < ROLES; role++) {
        if (!files[role])
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: no %s %s here; expected a file such as %s-%s-idx%d-ubyte.gz or a .npy "
                        "named alike",
                        path, split_names[split], role_names[role],
                        split == TRAIN  ? "train"
                        : split == TEST ? "t10k"
                                        : "val",
                        role_names[role], role == IMAGES ? 3 : 1);
        snprintf(paths[role], sizeof paths[role], "%s%s%s", path,
                 path[strlen(path) - 1] == '/' ? "" : "/", files[role]);
    }
    TRY(dataset_load_images(paths[IMAGES], data, error));
    return dataset_load_labels(paths[LABELS], data, error);
}

static pleat_status load_listed(const pleat_context *context, const char *path,
                                const name_list *names, pleat_split part, pleat_dataset *data,
                                pleat_error *error)
{
    const char *files[SPLITS][ROLES];
    int held_out = TRAIN;
    for (int split = SPLITS - 1; split >= 0; split--) {
        for (int role = 0; role < ROLES; role++)
            TRY(find_file(path, names, split, role, &files[split][role], error));
        if (split != TRAIN && (files[split][IMAGES] || files[split][LABELS]))
            held_out = split;
    }
    const int split = part == PLEAT_SPLIT_TRAIN ? TRAIN : held_out;
    TRY(load_split(path, split, files[split], data, error));
    if (held_out != TRAIN)
        return PLEAT_OK;
    if (part == PLEAT_SPLIT_HELD_OUT)
        context_notice(context,
                       "%s has no test files, so a fixed tenth of its training images is held out",
                       path);
    return dataset_keep_part(data, part, error);
}

pleat_status dataset_load_folder(const pleat_context *context, const char *path, pleat_split split,
                                 pleat_dataset *data, pleat_error *error)
{
    name_list names = {0};
    pleat_status status = list_files(path, &names, error);
    if (status == PLEAT_OK)
        status = load_listed(context, path, &names, split, data, error);
    names_free(&names);
    return status;
}
