/* `pleat data --dump`: each split's decoded images and its labels, as .npy files. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "data_survey.h"

enum { MIXED_DUMP_SIZE = 224, DUMPED_FLOATS = 1 << 22 };

/* One split, written piece by piece, since it may be larger than memory. */
typedef struct {
    pleat_context *context;
    const split *part;
    int64_t classes; /* of the survey */
    int64_t shape[4];
} split_dump;

static void write_npy_header(FILE *file, const char *type, const int64_t *shape, int rank)
{
    enum { PREFIX = 10, HEADER = 192 - PREFIX };
    fwrite("\x93NUMPY\1\0", 1, PREFIX - 2, file);
    fwrite(&(uint16_t){HEADER}, 2, 1, file);
    int length = fprintf(file, "{'descr': '%s', 'fortran_order': False, 'shape': (", type);
    for (int axis = 0; axis < rank; axis++)
        length += fprintf(file, "%" PRId64 ", ", shape[axis]);
    fprintf(file, "%-*s\n", HEADER - 1 - length, "), }");
}

static pleat_status write_images(void *user, FILE *file, pleat_error *error)
{
    const split_dump *d = user;
    const int64_t *shape = d->shape;
    write_npy_header(file, "<f4", shape, 4);
    const int64_t size = shape[1] * shape[2] * shape[3], most = DUMPED_FLOATS / size + 1;
    pleat_tensor batch = {4, {0, shape[1], shape[2], shape[3]}, pleat_alloc(most * size * 4)};
    pleat_status status = batch.values ? PLEAT_OK : OUT_OF_MEMORY(error, "the images");
    for (int64_t first = 0; first < shape[0] && status == PLEAT_OK && !ferror(file);
         first += most) {
        batch.shape[0] = shape[0] - first < most ? shape[0] - first : most;
        status = pleat_dataset_read(d->context, d->part->data, first, &batch, error);
        if (status == PLEAT_OK)
            fwrite(batch.values, sizeof(float), (size_t)(batch.shape[0] * size), file);
    }
    pleat_free(batch.values);
    return status;
}

static pleat_status write_labels(void *user, FILE *file, pleat_error *error)
{
    const split_dump *d = user;
    write_npy_header(file, "<i8", d->shape, 1);
    for (int64_t i = 0; i < d->shape[0]; i++)
        fwrite(&d->part->class_map[d->part->info->labels[i]], sizeof(int64_t), 1, file);
    return PLEAT_OK;
}

/* A row of zeros and ones for each image. */
static pleat_status write_label_lists(void *user, FILE *file, pleat_error *error)
{
    const split_dump *d = user;
    write_npy_header(file, "<i8", (int64_t[]){d->shape[0], d->classes}, 2);
    int64_t *row = calloc((size_t)d->classes, sizeof *row);
    if (!row)
        return OUT_OF_MEMORY(error, "the labels");
    for (int64_t i = 0; i < d->shape[0] && !ferror(file); i++) {
        memset(row, 0, (size_t)d->classes * sizeof *row);
        count_image(d->part, i, row);
        fwrite(row, sizeof *row, (size_t)d->classes, file);
    }
    free(row);
    return PLEAT_OK;
}

static pleat_status dump_split(pleat_context *context, const char *folder, const survey *s,
                               int index, pleat_error *error)
{
    const split *part = &s->splits[index];
    const pleat_dataset_info *info = part->info;
    split_dump d = {context,
                    part,
                    (int64_t)json_array_size(s->classes),
                    {info->n, info->c, info->h ? info->h : MIXED_DUMP_SIZE,
                     info->w ? info->w : MIXED_DUMP_SIZE}};
    for (int i = 0; i < SPLITS; i++)
        if (pleat_dataset_file(part->data, 0) && s->splits[i].data && s->splits[i].info->c == 3)
            d.shape[1] = 3;
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s-images.npy", folder, split_keys[index]);
    TRY(pleat_file_save_stream(path, write_images, &d, error));
    snprintf(path, sizeof path, "%s/%s-labels.npy", folder, split_keys[index]);
    if (info->numbers)
        return pleat_tensor_save(
            path, &(pleat_tensor){2, {info->n, info->classes}, (float *)info->numbers}, error);
    return has_classes_for_images(info)
               ? pleat_file_save_stream(path, info->labels ? write_labels : write_label_lists, &d,
                                        error)
               : PLEAT_OK;
}

pleat_status dump_splits(const arguments *args, pleat_context *context, const survey *s,
                         pleat_error *error)
{
    if (s->first->cases)
        return FAILURE(error, PLEAT_ERROR_UNSUPPORTED,
                       "%s: --dump is only for images with classes, and these are cases",
                       args->operands[0]);
    if (s->incomplete && !args->skip_bad_files)
        return FAILURE(error, PLEAT_ERROR_DATA,
                       "%s: nothing is dumped, since some files are unreadable; remove them, or "
                       "pass --skip-bad-files",
                       args->operands[0]);
    if (mkdir(args->dump, 0777) != 0 && errno != EEXIST)
        return FAILURE(error, PLEAT_ERROR_IO, "%s: cannot create: %s", args->dump, strerror(errno));
    for (int i = 0; i < SPLITS; i++)
        if (s->splits[i].data)
            TRY(dump_split(context, args->dump, s, i, error));
    return PLEAT_OK;
}
