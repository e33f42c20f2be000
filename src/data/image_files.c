/* Data sets of image files. Only their names and labels are kept in memory. */
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/class_folders.h"
#include "data/classes.h"
#include "data/fingerprint.h"
#include "data/formats.h"
#include "formats/directory.h"
#include "formats/image.h"

/* Files inspected at once, which bounds the memory for their results. */
enum { INSPECTED_BATCH = 1024 };

static pleat_status check_some_found(const char *path, pleat_dataset *data, pleat_error *error)
{
    snprintf(data->name, sizeof data->name, "%s", path);
    data->format = "images";
    data->n = data->files.count;
    return data->n > 0 ? PLEAT_OK
                       : FAIL(error, PLEAT_ERROR_DATA, "%s: no PNG or JPEG images here", path);
}

/* Sets ends[i] to the number of files up to the end of class i. */
static pleat_status add_classes(const pleat_context *context, const name_list *folders,
                                int64_t *ends, pleat_dataset *data, pleat_error *error)
{
    for (int64_t i = 0; i < folders->count; i++) {
        const char *folder = folders->items[i];
        const int64_t before = data->files.count;
        TRY(directory_find_images(folder, INT64_MAX, &data->files, error));
        if (data->files.count == before) {
            context_notice(context, "%s holds no images, so it is not a class", folder);
            continue;
        }
        if (!is_utf8(path_last(folder)))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: a class's name must be UTF-8; rename the folder", folder);
        ends[data->classes.count] = data->files.count;
        TRY(names_add(&data->classes, path_last(folder), error));
    }
    return PLEAT_OK;
}

static pleat_status label_files(const pleat_context *context, const char *path, const directory *in,
                                bool surely_classes, int64_t *ends, pleat_dataset *data,
                                pleat_error *error)
{
    TRY(add_classes(context, &in->folders, ends, data, error));
    TRY(check_some_found(path, data, error));
    TRY(dataset_alloc_labels(data, error));
    for (int64_t i = 0, label = 0; i < data->n; i++) {
        label += i == ends[label];
        data->labels[i] = (int32_t)label;
    }
    int64_t strays = 0;
    for (int64_t i = 0; i < in->files.count; i++)
        strays += passes_for_image(in->files.items[i]);
    if (!surely_classes)
        TRY(check_class_folders(path, data, ends, strays, error));
    TRY(dataset_tidy_classes(context, true, data, error));
    if (strays > 0)
        context_notice(context, "%s: left out %" PRId64 " image%s in no class's folder", path,
                       strays, strays == 1 ? " that is" : "s that are");
    return PLEAT_OK;
}

pleat_status list_class_folders(const pleat_context *context, const char *path, bool surely_classes,
                                pleat_dataset *data, pleat_error *error)
{
    directory in = {0};
    pleat_status status = directory_list(path, &in, error);
    int64_t *ends = memory_zeroed(in.folders.count, sizeof *ends);
    if (status == PLEAT_OK)
        status = ends ? label_files(context, path, &in, surely_classes, ends, data, error)
                      : FAIL_MEMORY(error, in.folders.count * 8, path);
    free(ends);
    directory_free(&in);
    return status;
}

pleat_status list_image_files(const char *path, bool is_folder, pleat_dataset *data,
                              pleat_error *error)
{
    TRY(is_folder ? directory_find_images(path, INT64_MAX, &data->files, error)
                  : names_add(&data->files, path, error));
    return check_some_found(path, data, error);
}

pleat_status advise_on_bad_file(pleat_status status, pleat_error *error)
{
    if (error && status != PLEAT_OK && status != PLEAT_ERROR_MEMORY) {
        const pleat_error cause = *error;
        error_set(error, status, "%s; remove it, or pass --skip-bad-files", cause.message);
    }
    return status;
}

typedef struct {
    const comm *world; /* whose ranks take the files in turn */
    char *const *paths;
    tensor_shape *shapes; /* zeros for a bad file */
    pleat_error *faults;
    uint64_t *fingerprints; /* NULL if they are not wanted */
    bool decode;
} inspection;

static void inspect_file(const void *shared, int64_t i, int thread)
{
    const inspection *job = shared;
    pleat_error *fault = &job->faults[i];
    decoded_image image = {0};
    *fault = (pleat_error){0};
    if (i % job->world->size == job->world->rank) {
        fault->status = job->decode ? image_decode(job->paths[i], &image, fault)
                                    : image_probe(job->paths[i], &image.shape, fault);
        if (fault->status == PLEAT_OK && job->fingerprints)
            fault->status = fingerprint_file(job->paths[i], &job->fingerprints[i], fault);
    }
    job->shapes[i] = fault->status == PLEAT_OK ? image.shape : (tensor_shape){0};
    free(image.pixels);
}

/* What a rank did not inspect is zeros there, so a sum gathers the findings. */
static void share_findings(const inspection *job, int64_t count)
{
    comm_all_reduce(job->world, job->shapes, 3 * count, SUM_INT64);
    if (job->fingerprints)
        comm_all_reduce(job->world, job->fingerprints, count, SUM_INT64);
    bool all_good = true;
    for (int64_t i = 0; i < count; i++)
        all_good = all_good && job->shapes[i].c > 0;
    if (!all_good)
        comm_all_reduce(job->world, job->faults,
                        count * (int64_t)(sizeof *job->faults / sizeof(int64_t)), SUM_INT64);
}

/* The most channels of the two, and their size if they share it. `so_far` starts as {0}. */
static tensor_shape common_shape(tensor_shape so_far, tensor_shape next)
{
    const bool alike = so_far.c == 0 || (so_far.h == next.h && so_far.w == next.w);
    return image_shape(max64(so_far.c, next.c), alike ? next.h : 0, alike ? next.w : 0);
}

static pleat_status take_findings(const inspection *job, range files, bool *good,
                                  pleat_dataset *data, pleat_error *error)
{
    for (int64_t i = 0; i < range_size(files); i++) {
        const pleat_error *fault = &job->faults[i];
        good[files.first + i] = fault->status == PLEAT_OK;
        if (fault->status == PLEAT_OK) {
            data->shape = common_shape(data->shape, job->shapes[i]);
        } else if (job->decode && fault->status != PLEAT_ERROR_MEMORY) {
            TRY(names_add(&data->skipped, fault->message, error));
        } else {
            error_set(error, fault->status, "%s", fault->message);
            if (job->world->size > 1)
                error_prefix(error, "rank %d", (int)(i % job->world->size));
            return data->n > 1 ? advise_on_bad_file(fault->status, error) : fault->status;
        }
    }
    return PLEAT_OK;
}

static pleat_status inspect_all(const pleat_context *context, inspection job, bool *good,
                                pleat_dataset *data, pleat_error *error)
{
    for (int64_t index = 0; index * INSPECTED_BATCH < data->n; index++) {
        const range files = block_range(index, INSPECTED_BATCH, data->n);
        job.paths = data->files.items + files.first;
        job.fingerprints = data->labels ? data->file_fingerprints + files.first : NULL;
        parallel_for(context->cpu.threads, range_size(files), inspect_file, &job);
        share_findings(&job, range_size(files));
        TRY(comm_agree(job.world, take_findings(&job, files, good, data, error), error));
    }
    return PLEAT_OK;
}

static pleat_status drop_bad_files(const pleat_context *context, const bool *good,
                                   pleat_dataset *data, pleat_error *error)
{
    const name_list *bad = &data->skipped;
    if (bad->count == data->n)
        return FAIL(error, PLEAT_ERROR_DATA, "%s%s", bad->items[0],
                    data->n > 1 ? "; no other image beside it can be read either" : "");
    context_notice(context,
                   "skipped %" PRId64 " of %" PRId64 " files as unreadable, starting with %s",
                   bad->count, data->n, bad->items[0]);
    dataset_filter(data, good);
    return PLEAT_OK;
}

pleat_status inspect_image_files(const pleat_context *context, bool skip_bad_files,
                                 pleat_dataset *data, pleat_error *error)
{
    const int64_t most = min64(data->n, INSPECTED_BATCH);
    const inspection job = {&context->world,
                            NULL,
                            memory_zeroed(most, sizeof *job.shapes),
                            memory_zeroed(most, sizeof *job.faults),
                            NULL,
                            skip_bad_files};
    bool *good = memory_zeroed(data->n, sizeof *good);
    if (data->labels)
        data->file_fingerprints = memory_zeroed(data->n, sizeof *data->file_fingerprints);
    const bool allocated =
        job.shapes && job.faults && good && (!data->labels || data->file_fingerprints);
    pleat_status status = comm_agree(
        job.world, allocated ? PLEAT_OK : FAIL_MEMORY(error, MIB + 9 * data->n, data->name), error);
    if (status == PLEAT_OK)
        status = inspect_all(context, job, good, data, error);
    if (status == PLEAT_OK && data->skipped.count > 0)
        status = drop_bad_files(context, good, data, error);
    free(good);
    free(job.shapes);
    free(job.faults);
    return status;
}
