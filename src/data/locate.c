#include "data/locate.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "data/csv_columns.h"
#include "data/formats.h"
#include "formats/npz.h"
#include "formats/signature.h"

const char *const split_names[STORED_SPLITS] = {"training", "validation", "test"};

/* A file's part is told by the words of its name, as in train-images-idx3-ubyte or y_test.npy. */
static const char *const split_words[STORED_SPLITS] = {"train training", "val valid validation",
                                                       "t10k test testing"};
#define IMAGE_WORDS "images image x"
#define LABEL_WORDS "labels label y"
#define CLUTTER_WORDS "md5 sha256 txt part crdownload identifier md json py ipynb log"

void location_free(data_location *where)
{
    free(where->archive);
    for (int split = 0; split < STORED_SPLITS; split++) {
        names_free(&where->images[split]);
        names_free(&where->labels[split]);
    }
    names_free(&where->remarks);
}

stored_split split_of_name(const char *path)
{
    stored_split found = STORED_SPLITS;
    int matches = 0;
    for (stored_split split = 0; split < STORED_SPLITS; split++)
        if (has_word(path_last(path), split_words[split])) {
            found = split;
            matches++;
        }
    return matches == 1 ? found : STORED_SPLITS;
}

static bool is_gzipped_copy(const char *name, const char *original)
{
    const size_t length = strlen(original);
    return strncmp(name, original, length) == 0 && strcasecmp(name + length, ".gz") == 0;
}

pleat_status location_set(const char *path, name_list *list, const char *found, stored_split split,
                          const char *role, pleat_error *error)
{
    if (list->count == 0)
        return names_add(list, found, error);
    if (is_gzipped_copy(found, list->items[0]))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: both %s and %s could be the %s %s; keep one data set to a folder", path,
                path_last(list->items[0]), path_last(found), split_names[split], role);
}

pleat_status location_remark(data_location *where, const char *path, const char *why,
                             pleat_error *error)
{
    path_text remark;
    snprintf(remark.chars, sizeof remark.chars, "%s is not used: %s", path, why);
    return names_add(&where->remarks, remark.chars, error);
}

static bool found_any(const data_location *where)
{
    return location_has(where, STORED_TRAIN) || location_has(where, STORED_VALIDATION) ||
           location_has(where, STORED_TEST);
}

/* CIFAR has no signature, so it is what remains; its loader says what else a file looks like. */
static pleat_status format_of_file(const char *path, data_format *format, pleat_error *error)
{
    reader in;
    const pleat_status status = reader_open(path, &in, error);
    const content_kind kind = signature_of(in.head, max64(in.head_size, 0)).kind;
    /* Pixels can pass for an IDX header or for text, but hardly with this name and size too. */
    if (has_word(path_last(path), "bin") && is_cifar_size(in.most_bytes))
        *format = FORMAT_CIFAR;
    else if (is_npy(&in) || is_idx(&in))
        *format = FORMAT_ARRAYS;
    else if (is_image_content(kind))
        *format = FORMAT_IMAGES;
    else if (kind == CONTENT_ZIP)
        *format = FORMAT_NPZ;
    else
        *format = kind == CONTENT_UNKNOWN && reader_is_text(&in) ? FORMAT_CSV : FORMAT_CIFAR;
    reader_close(&in);
    return status;
}

/* Takes an array as the images or labels of a split, if its name says which. */
static pleat_status add_array(const char *path, const char *array, stored_split split,
                              data_location *where, pleat_error *error)
{
    if (has_word(path_last(array), LABEL_WORDS))
        return location_set(path, &where->labels[split], array, split, "labels", error);
    if (has_word(path_last(array), IMAGE_WORDS))
        return location_set(path, &where->images[split], array, split, "images", error);
    return PLEAT_OK;
}

/* Arrays whose names tell no split, as x.npy and y.npy, count only where none does. */
static pleat_status sort_arrays(const char *path, const name_list *arrays, data_location *where,
                                pleat_error *error)
{
    for (int64_t i = 0; i < arrays->count; i++) {
        const stored_split split = split_of_name(arrays->items[i]);
        if (split != STORED_SPLITS)
            TRY(add_array(path, arrays->items[i], split, where, error));
    }
    const bool has_splits = found_any(where);
    for (int64_t i = 0; i < arrays->count && !has_splits; i++)
        TRY(add_array(path, arrays->items[i], STORED_TRAIN, where, error));
    return PLEAT_OK;
}

static pleat_status locate_in_archive(const char *path, data_location *where, pleat_error *error)
{
    where->format = FORMAT_NPZ;
    where->archive = strdup(path);
    if (!where->archive)
        return FAIL_MEMORY(error, strlen(path), "a name");
    name_list members = {0};
    pleat_status status = npz_list(path, &members, error);
    if (status == PLEAT_OK)
        status = members.count == 1 && split_of_name(members.items[0]) == STORED_SPLITS
                     ? names_add(&where->images[STORED_TRAIN], members.items[0], error)
                     : sort_arrays(path, &members, where, error);
    if (status == PLEAT_OK && !found_any(where))
        status = FAIL(error, PLEAT_ERROR_DATA,
                      "%s: has arrays such as %s; name them x_train, y_train, x_test and y_test",
                      path, members.items[0]);
    names_free(&members);
    return status;
}

/* The files of a folder that may be data, by their format. */
typedef struct {
    name_list arrays, archives, tables, batches;
} candidates;

static pleat_status add_candidate(const char *file, candidates *found, pleat_error *error)
{
    const char *name = path_last(file), *ending = strrchr(name, '.');
    const bool has_split = split_of_name(file) != STORED_SPLITS;
    const bool has_role = has_word(name, IMAGE_WORDS " " LABEL_WORDS);
    if (has_word(name, CLUTTER_WORDS) || (ending && is_among(ending, ".jpg .jpeg .png")))
        return PLEAT_OK;
    if (has_word(name, "bin") && !has_role && (has_split || has_word(name, "batch")))
        return names_add(&found->batches, file, error);
    if (!has_split && !has_role && !has_word(name, "npz csv tsv"))
        return PLEAT_OK;
    /* A file that is unreadable, or of no known format, is taken at its name's word, so that its
     * loader can say what is wrong with it. */
    data_format format;
    if (format_of_file(file, &format, NULL) != PLEAT_OK || format == FORMAT_CIFAR)
        format = has_word(name, "npz")       ? FORMAT_NPZ
                 : has_word(name, "csv tsv") ? FORMAT_CSV
                 : has_split && has_role     ? FORMAT_ARRAYS
                                             : FORMAT_CIFAR;
    /* Text under an array's name is most often a server's refusal. */
    if (format == FORMAT_CSV && has_split && has_role && has_word(name, "ubyte npy") &&
        !has_word(name, "csv tsv"))
        format = FORMAT_ARRAYS;
    if (format == FORMAT_NPZ && has_word(name, "npz"))
        return names_add(&found->archives, file, error);
    if (format == FORMAT_CSV)
        return names_add(&found->tables, file, error);
    return format == FORMAT_ARRAYS ? names_add(&found->arrays, file, error) : PLEAT_OK;
}

static pleat_status sort_batches(const name_list *batches, data_location *where, pleat_error *error)
{
    where->format = FORMAT_CIFAR;
    for (int64_t i = 0; i < batches->count; i++) {
        const stored_split split = split_of_name(batches->items[i]);
        if (i == 0 || !is_gzipped_copy(batches->items[i], batches->items[i - 1]))
            TRY(names_add(&where->images[split == STORED_SPLITS ? STORED_TRAIN : split],
                          batches->items[i], error));
    }
    return PLEAT_OK;
}

static pleat_status sort_tables(const char *path, const name_list *tables, data_location *where,
                                pleat_error *error)
{
    where->format = FORMAT_CSV;
    for (int64_t i = 0; i < tables->count; i++) {
        const char *file = tables->items[i];
        stored_split split = split_of_name(file);
        if (split == STORED_SPLITS && tables->count > 1)
            continue;
        split = split == STORED_SPLITS ? STORED_TRAIN : split;
        /* Kaggle's test.csv has no labels. A damaged file is left for its loader to report. */
        bool labelled;
        if (split != STORED_TRAIN && tables->count > 1 &&
            csv_has_labels(file, &labelled, NULL) == PLEAT_OK && !labelled)
            TRY(location_remark(where, file, "it has no labels", error));
        else
            TRY(location_set(path, &where->images[split], file, split, "table", error));
    }
    return PLEAT_OK;
}

/* Tries each format in turn. Tables come last, since lists in CSV often lie beside other data. */
static pleat_status choose_format(const char *path, const directory *in, candidates *found,
                                  data_location *where, pleat_error *error)
{
    for (int64_t i = 0; i < in->files.count; i++)
        TRY(add_candidate(in->files.items[i], found, error));
    TRY(sort_arrays(path, &found->arrays, where, error));
    if (!found_any(where))
        TRY(sort_batches(&found->batches, where, error));
    if (!found_any(where))
        TRY(locate_image_folders(path, in, where, error));
    if (!found_any(where) && found->archives.count == 1)
        TRY(locate_in_archive(found->archives.items[0], where, error));
    if (!found_any(where))
        TRY(sort_tables(path, &found->tables, where, error));
    if (found_any(where))
        return PLEAT_OK;
    for (int64_t i = 0; i < found->archives.count; i++)
        if (has_word(path_last(found->archives.items[i]), LABEL_WORDS))
            return FAIL(
                error, PLEAT_ERROR_DATA,
                "%s: labels in an archive of their own, as in %s, are not supported; put "
                "the arrays in one, with numpy.savez(\"all.npz\", x_train=..., y_train=..., "
                "x_test=..., y_test=...), and give that file",
                path, path_last(found->archives.items[i]));
    if (found->archives.count + found->tables.count > 1)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: several files could be the data; give one of them", path);
    for (int64_t i = 0; i < in->files.count; i++)
        if (passes_for_image(in->files.items[i]))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: no data set here, only images such as %s that have no classes; put "
                        "each class in a folder of its own",
                        path, path_last(in->files.items[i]));
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: no data set here; expected a folder of images for each class, or files such "
                "as train-images-idx3-ubyte, x_train.npy, train.csv or data_batch_1.bin",
                path);
}

static pleat_status locate_in_folder(const char *path, data_location *where, pleat_error *error)
{
    directory in = {0};
    candidates found = {0};
    pleat_status status = directory_list(path, &in, error);
    if (status == PLEAT_OK)
        status = choose_format(path, &in, &found, where, error);
    names_free(&found.arrays);
    names_free(&found.archives);
    names_free(&found.tables);
    names_free(&found.batches);
    directory_free(&in);
    return status;
}

pleat_status locate_data(const char *path, data_location *where, pleat_error *error)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return FAIL_ERRNO(error, errno, "open", path);
    if (S_ISDIR(file.st_mode))
        return locate_in_folder(path, where, error);
    /* A pipe can be read only once, so it is taken to hold an array. */
    if (S_ISREG(file.st_mode))
        TRY(format_of_file(path, &where->format, error));
    if (where->format == FORMAT_CIFAR && !has_word(path_last(path), "bin") &&
        passes_for_image(path))
        where->format = FORMAT_IMAGES;
    return where->format == FORMAT_NPZ ? locate_in_archive(path, where, error)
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
