#include "data/layouts/class_folders.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "data/classes.h"
#include "data/layouts/folder_names.h"
#include "formats/directory.h"

typedef struct {
    const pleat_dataset *data;
    const int64_t *ends;
    const char *root;
    size_t root_length; /* of the paths, up to a class's name, or to a fold's */
    bool has_folds;
} folder_tree;

typedef struct {
    char chars[200];
} names_text;

static names_text some_names(const name_list *names)
{
    names_text text;
    const int64_t count = names->count;
    snprintf(text.chars, sizeof text.chars, "%.60s/%s%.60s%s%.60s%s", names->items[0],
             count > 1 ? ", " : "", count > 1 ? names->items[1] : "", count > 2 ? "/, " : "",
             count > 2 ? names->items[2] : "",
             count > 3   ? "/ and more"
             : count > 1 ? "/"
                         : "");
    return text;
}

PRINTF_LIKE(3)
static pleat_status refuse(const pleat_dataset *data, pleat_error *error, const char *format, ...)
{
    char cause[400];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    return FAIL(
        error, PLEAT_ERROR_DATA,
        "%s has %s, but %s; arrange the images as CLASS/ or {train,val,test}/CLASS/, or pass "
        "--folders-are-classes if they are",
        data->name, some_names(&data->classes).chars, cause);
}

static range files_of(const folder_tree *tree, int64_t label)
{
    return (range){label > 0 ? tree->ends[label - 1] : 0, tree->ends[label]};
}

static const char *first_with_roles(const name_list *names, int roles)
{
    for (int64_t i = 0; i < names->count; i++)
        if (folder_roles(names->items[i]) & roles)
            return names->items[i];
    return NULL;
}

static pleat_status check_names(const pleat_dataset *data, pleat_error *error)
{
    const char *name = NULL;
    const int64_t count = data->classes.count, telling = count_role_names(&data->classes, &name);
    /* A few such names are no sign: "train" and "mask" are classes too. */
    if (telling < min64(count, 2) || 2 * telling < count)
        name = first_with_roles(&data->classes, ROLE_NO_CLASS);
    return name ? refuse(data, error,
                         "'%s' is the name of a split, a part or a kind of file, not of a class",
                         name)
                : PLEAT_OK;
}

/* Whether each file of one folder is named after its counterpart, as 7_mask.png is after 7.jpg. */
static bool are_paired(const folder_tree *tree, range images, range masks)
{
    char *const *files = tree->data->images.files.items;
    int64_t pairs = 0;
    for (int64_t i = 0; i < range_size(images) && range_size(images) == range_size(masks); i++) {
        const char *image = path_last(files[images.first + i]);
        pairs += strncmp(image, path_last(files[masks.first + i]), strcspn(image, ".")) == 0;
    }
    /* An ending can change the order of a few. */
    return 2 * pairs > range_size(images);
}

static pleat_status check_pairs(const folder_tree *tree, pleat_error *error)
{
    const name_list *classes = &tree->data->classes;
    for (int masks = 0; classes->count == 2 && masks < 2; masks++) {
        const char *name = classes->items[masks], *other = classes->items[!masks];
        if (folder_roles(name) & ROLE_ANNOTATION && !strstr(other, name) &&
            are_paired(tree, files_of(tree, !masks), files_of(tree, masks)))
            return refuse(tree->data, error, "'%s' has an annotation for each image of '%s'", name,
                          other);
    }
    return PLEAT_OK;
}

/* The path of a file from its class's folder on. */
static const char *path_in_class(const folder_tree *tree, int64_t file)
{
    const char *rest = strchr(tree->data->images.files.items[file] + tree->root_length, '/') + 1;
    return tree->has_folds ? strchr(rest, '/') + 1 : rest;
}

static int compare_to_name(const void *name, const void *item)
{
    return strcmp(name, *(char *const *)item);
}

/* How many of a class's files lie in a folder, at any depth, that has one of these sorted names. */
static int64_t count_under(const folder_tree *tree, int64_t label, const name_list *names)
{
    const range files = files_of(tree, label);
    int64_t count = 0;
    for (int64_t i = files.first; i < files.end; i++) {
        bool found = false;
        for (const char *rest = path_in_class(tree, i), *slash;
             !found && (slash = strchr(rest, '/')); rest = slash + 1) {
            char name[NAME_MAX + 1];
            snprintf(name, sizeof name, "%.*s", (int)(slash - rest), rest);
            found = bsearch(name, names->items, (size_t)names->count, sizeof *names->items,
                            compare_to_name);
        }
        count += found;
    }
    return count;
}

static pleat_status list_subfolders(const folder_tree *tree, int64_t label, name_list *names,
                                    pleat_error *error)
{
    const range files = files_of(tree, label);
    for (int64_t i = files.first; i < files.end; i++) {
        const char *rest = path_in_class(tree, i), *slash = strchr(rest, '/');
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", slash ? (int)(slash - rest) : 0, rest);
        if (slash && (names->count == 0 || strcmp(names->items[names->count - 1], name) != 0))
            TRY(names_add(names, name, error));
    }
    return PLEAT_OK;
}

/* Drops from `shared` the subfolders that this class lacks. */
static pleat_status keep_shared(const folder_tree *tree, int64_t label, name_list *shared,
                                pleat_error *error)
{
    name_list own = {0};
    int32_t *places = NULL;
    pleat_status status = list_subfolders(tree, label, &own, error);
    if (status == PLEAT_OK)
        status = find_classes(&own, shared, &places, error);
    if (status == PLEAT_OK) {
        int64_t kept = 0;
        for (int64_t i = 0; i < shared->count; i++) {
            if (places[i] >= 0)
                shared->items[kept++] = shared->items[i];
            else
                free(shared->items[i]);
        }
        shared->count = kept;
    }
    free(places);
    names_free(&own);
    return status;
}

static bool hold_most_images(const folder_tree *tree, const name_list *shared)
{
    int64_t count = 0;
    for (int64_t label = 0; label < tree->data->classes.count; label++)
        count += count_under(tree, label, shared);
    return 2 * count > tree->data->images.count;
}

/* For subfolders with few of the images: classes may all have a 2024/ and a 2025/. */
static bool seem_classes(const name_list *shared, const name_list *folders)
{
    int64_t sources = 0, words = 0;
    for (int64_t i = 0; i < folders->count; i++)
        sources += folder_roles(folders->items[i]) != 0;
    for (int64_t i = 0; i < shared->count; i++) {
        const char *name = shared->items[i];
        words += !folder_roles(name) && name[1] && !strpbrk(name, "0123456789");
    }
    return sources == folders->count || words > max64(folders->count, 2);
}

static pleat_status judge_shared(const folder_tree *tree, const name_list *shared,
                                 pleat_error *error)
{
    const pleat_dataset *data = tree->data;
    const char *training = first_with_roles(shared, ROLE_TRAINING),
               *held_out = first_with_roles(shared, ROLE_HELD_OUT),
               *images = first_with_roles(shared, ROLE_CONTAINER),
               *masks = first_with_roles(shared, ROLE_ANNOTATION);
    if (training && held_out)
        return refuse(data, error, "each holds splits, '%s' and '%s', which would be mixed",
                      training, held_out);
    if (images && masks)
        return refuse(data, error, "each holds '%s' beside '%s', which would pass for images",
                      masks, images);
    if (hold_most_images(tree, shared) || seem_classes(shared, &data->classes))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has %s, and each holds %s. If the inner folders are the classes, pass "
                    "--label-pattern '{label}/*', or give one outer folder, such as %s; if the "
                    "outer ones are, pass "
                    "--folders-are-classes",
                    data->name, some_names(&data->classes).chars, some_names(shared).chars,
                    path_join(tree->root, data->classes.items[0]).chars);
    return PLEAT_OK;
}

static pleat_status check_subfolders(const folder_tree *tree, pleat_error *error)
{
    const int64_t classes = tree->data->classes.count;
    name_list shared = {0};
    pleat_status status = classes > 1 ? list_subfolders(tree, 0, &shared, error) : PLEAT_OK;
    for (int64_t label = 1; label < classes && shared.count > 1 && status == PLEAT_OK; label++)
        status = keep_shared(tree, label, &shared, error);
    if (status == PLEAT_OK && shared.count > 1) {
        names_sort(&shared);
        status = judge_shared(tree, &shared, error);
    }
    names_free(&shared);
    return status;
}

/* cat/cat/ is an archive that was unpacked into its own name, and no copy of other classes. */
static pleat_status check_nested_copies(const folder_tree *tree, pleat_error *error)
{
    const name_list *classes = &tree->data->classes;
    for (int64_t label = 0; label < classes->count; label++) {
        const name_list own = {.items = classes->items + label, .count = 1};
        const int64_t in_any = count_under(tree, label, classes);
        if (2 * in_any > range_size(files_of(tree, label)) &&
            in_any > count_under(tree, label, &own))
            return FAIL(
                error, PLEAT_ERROR_DATA,
                "%s is no class, since its subfolders are named like the folders beside it; "
                "move it out of %s, or give it alone, or pass --folders-are-classes if it is "
                "one",
                path_join(tree->root, classes->items[label]).chars, tree->root);
    }
    return PLEAT_OK;
}

pleat_status check_class_folders(const char *path, const pleat_dataset *data, const int64_t *ends,
                                 bool has_folds, int64_t strays, pleat_error *error)
{
    if (strays > data->images.count)
        return refuse(data, error, "most images, %" PRId64 ", lie outside any folder", strays);
    const folder_tree tree = {data, ends, path, strlen(path_join(path, "").chars), has_folds};
    TRY(check_subfolders(&tree, error));
    TRY(check_names(data, error));
    TRY(check_nested_copies(&tree, error));
    return check_pairs(&tree, error);
}
