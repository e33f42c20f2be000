#include "data/layouts/cifar.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "data/classes.h"
#include "formats/text_file.h"

typedef struct {
    const char *format, *names_file;
    int64_t label_bytes;
    int classes[2]; /* of each label; the last label is the one that is used */
} cifar_kind;

static const cifar_kind kinds[] = {
    {"cifar10", "batches.meta.txt", 1, {10}},
    {"cifar100", "fine_label_names.txt", 2, {20, 100}},
};

static bool labels_fit(const cifar_kind *kind, const uint8_t *bytes, int64_t size)
{
    for (int64_t at = 0; at + kind->label_bytes <= size;
         at += kind->label_bytes + CIFAR_IMAGE_BYTES)
        for (int64_t i = 0; i < kind->label_bytes; i++)
            if (bytes[at + i] >= kind->classes[i])
                return false;
    return true;
}

/* Sets *kind, or checks against it if an earlier file has. */
static pleat_status check_records(const reader *in, const uint8_t *bytes, int64_t size,
                                  const cifar_kind **kind, pleat_error *error)
{
    bool cut_short = false;
    for (const cifar_kind *k = kinds; k < kinds + COUNT_OF(kinds); k++) {
        if ((*kind && *kind != k) || size == 0 || !labels_fit(k, bytes, size))
            continue;
        if (size % (k->label_bytes + CIFAR_IMAGE_BYTES) == 0) {
            *kind = k;
            return PLEAT_OK;
        }
        cut_short = size > CIFAR_IMAGE_BYTES;
    }
    if (cut_short)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: truncated: %" PRId64 " bytes are no whole number of CIFAR records; fetch "
                    "the file again",
                    in->path, size);
    reader_wrong_format(
        in, *kind ? "CIFAR records like the files before it" : "IDX, .npy, .npz, CSV or CIFAR data",
        error);
    return PLEAT_ERROR_DATA;
}

static pleat_status append_file(const char *path, text_buffer *records, const cifar_kind **kind,
                                pleat_error *error)
{
    const size_t start = records->length;
    reader in;
    pleat_status status = reader_open(path, &in, error);
    /* This spares reading all of some large file of another kind. */
    if (status == PLEAT_OK && in.head[0] >= kinds[1].classes[0])
        status = check_records(&in, in.head, 0, kind, error);
    if (status == PLEAT_OK)
        status = reader_rest(&in, MAX_LOADED_BYTES, records, error);
    if (status == PLEAT_OK)
        status = check_records(&in, (const uint8_t *)records->chars + start,
                               (int64_t)(records->length - start), kind, error);
    reader_close(&in);
    return status;
}

static pleat_status check_names(const char *path, const name_list *names, int classes,
                                pleat_error *error)
{
    if (names->count != classes)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: does not name %d classes, one to a line; mend it, or remove it", path,
                    classes);
    for (int64_t i = 0; i < classes; i++)
        if (names_find(names, names->items[i], 0) < i)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: class '%s' is repeated", path,
                        names->items[i]);
    return PLEAT_OK;
}

static pleat_status name_classes(const char *beside, const cifar_kind *kind, pleat_dataset *data,
                                 pleat_error *error)
{
    const int classes = kind->classes[kind->label_bytes - 1];
    path_text path;
    snprintf(path.chars, sizeof path.chars, "%.*s%s", (int)(path_last(beside) - beside), beside,
             kind->names_file);
    if (access(path.chars, F_OK) != 0)
        return dataset_count_classes(data, classes, error);
    TRY(read_class_list(path.chars, &data->classes, error));
    return check_names(path.chars, &data->classes, classes, error);
}

pleat_status load_cifar(const name_list *paths, pleat_dataset *data, pleat_error *error)
{
    snprintf(data->name, sizeof data->name, "%s%s", paths->items[0],
             paths->count > 1 ? " and the other batches" : "");
    text_buffer records = {0};
    const cifar_kind *kind = NULL;
    pleat_status status = append_file(paths->items[0], &records, &kind, error);
    for (int64_t i = 1; i < paths->count && status == PLEAT_OK; i++)
        status = append_file(paths->items[i], &records, &kind, error);
    data->images.pixels = data->images.owned_pixels = records.chars;
    TRY(status);

    const int64_t record_bytes = kind->label_bytes + CIFAR_IMAGE_BYTES;
    data->format = kind->format;
    data->images.shape = image_shape(3, 32, 32);
    data->images.count = (int64_t)records.length / record_bytes;
    TRY(dataset_alloc_labels(data, error));
    for (int64_t i = 0; i < data->images.count; i++) {
        const char *image = records.chars + i * record_bytes + kind->label_bytes;
        data->labels[i] = (uint8_t)image[-1];
        memmove(records.chars + i * CIFAR_IMAGE_BYTES, image, CIFAR_IMAGE_BYTES);
    }
    return name_classes(paths->items[0], kind, data, error);
}

static pleat_status find_batches(const folder_survey *folder, data_location *where,
                                 pleat_error *error)
{
    const name_list *batches = &folder->files[FILE_CIFAR];
    for (int64_t i = 0; i < batches->count; i++) {
        const stored_split split = split_of_name(batches->items[i]);
        if (i == 0 || !is_gzipped_copy(batches->items[i], batches->items[i - 1]))
            TRY(names_add(&where->images[split == STORED_SPLITS ? STORED_TRAIN : split],
                          batches->items[i], error));
    }
    return PLEAT_OK;
}

enum { MOST_SEARCHED = 32 }; /* entries of a folder */

static pleat_status refuse_pickles_among(const name_list *files, pleat_error *error)
{
    for (int64_t i = 0; i < min64(files->count, MOST_SEARCHED); i++)
        TRY(refuse_pickle(files->items[i], error));
    return PLEAT_OK;
}

/* The Python version is the one that most people have, perhaps in a folder of torchvision's. */
static pleat_status refuse_pickles(const folder_survey *folder, pleat_error *error)
{
    const name_list *folders = &folder->entries.folders;
    pleat_status status = refuse_pickles_among(&folder->entries.files, error);
    for (int64_t i = 0; i < min64(folders->count, MOST_SEARCHED) && status == PLEAT_OK; i++) {
        directory inner = {0};
        if (directory_list(folders->items[i], &inner, NULL) == PLEAT_OK)
            status = refuse_pickles_among(&inner.files, error);
        directory_free(&inner);
    }
    return status;
}

static pleat_status load_split(const split_request *request, pleat_dataset *data,
                               pleat_error *error)
{
    return load_cifar(&request->where->images[request->split], data, error);
}

static path_text expected(const data_location *where, stored_split split, const char *role)
{
    return (path_text){"; expected files such as data_batch_1.bin and test_batch.bin"};
}

const data_layout layout_cifar = {
    .find_in_folder = find_batches,
    .why_not = refuse_pickles,
    .lone_file = FILE_CIFAR,
    .holds_arrays = true,
    .load = load_split,
    .expected = expected,
};
