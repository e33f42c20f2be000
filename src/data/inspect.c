#include "data/inspect.h"

#include <inttypes.h>

#include "base/memory.h"

/* Files inspected at once, which bounds the memory for their results. */
enum { INSPECTED_BATCH = 1024 };

typedef struct {
    const comm *world; /* whose ranks take the files in turn */
    const data_source *source;
    inspection_depth depth;
    int64_t first;        /* the file that the arrays start at */
    tensor_shape *shapes; /* zeros for a bad file */
    pleat_error *faults;
    uint64_t *fingerprints; /* NULL if they are not wanted */
} inspection;

static void inspect_file(const void *shared, int64_t i, int thread)
{
    const inspection *job = shared;
    pleat_error *fault = &job->faults[i];
    tensor_shape shape = {0};
    *fault = (pleat_error){0};
    if (i % job->world->size == job->world->rank)
        fault->status =
            job->source->kind->inspect(job->source, job->first + i, job->depth, &shape,
                                       job->fingerprints ? &job->fingerprints[i] : NULL, fault);
    job->shapes[i] = fault->status == PLEAT_OK ? shape : (tensor_shape){0};
}

/* What a rank did not inspect is zeros there, so a sum gathers the findings. */
static void share_findings(const inspection *job, int64_t count)
{
    comm_all_reduce(job->world, job->shapes,
                    count * (int64_t)(sizeof *job->shapes / sizeof(int64_t)), SUM_INT64);
    if (job->fingerprints)
        comm_all_reduce(job->world, job->fingerprints, count, SUM_INT64);
    bool all_good = true;
    for (int64_t i = 0; i < count; i++)
        all_good = all_good && job->shapes[i].c > 0;
    if (!all_good)
        comm_all_reduce(job->world, job->faults,
                        count * (int64_t)(sizeof *job->faults / sizeof(int64_t)), SUM_INT64);
}

/* The most channels of the two, their depth if they share it, and their height and width if they
 * share both. `so_far` starts as {0}. */
static tensor_shape common_shape(tensor_shape so_far, tensor_shape next)
{
    if (so_far.c == 0)
        return next;
    const bool alike = so_far.h == next.h && so_far.w == next.w;
    return (tensor_shape){
        max64(so_far.c, next.c),
        .size = {so_far.d == next.d ? next.d : 0, alike ? next.h : 0, alike ? next.w : 0}};
}

/* Images may differ in size, and grey ones go with RGB ones. Volumes are not resized. */
static pleat_status check_alike(const data_source *images, const bool *good, int64_t index,
                                tensor_shape shape, pleat_error *error)
{
    const int64_t first = (const bool *)memchr(good, true, (size_t)index + 1) - good;
    const tensor_shape other = first < index ? source_sample_shape(images, first) : shape;
    const bool converts = (shape.c == 1 && other.c == 3) || (shape.c == 3 && other.c == 1);
    if (shape.d == 1 && other.d == 1 ? shape.c == other.c || converts : same_shape(shape, other))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s is %s, but %s is %s; give all the images the same channels%s, or remove the "
                "odd ones",
                source_sample_path(images, index), format_shape(shape).chars,
                source_sample_path(images, first), format_shape(other).chars,
                shape.d > 1 || other.d > 1 ? ", and all volumes the same size" : "");
}

/* Shapes are listed only once one differs from those before it. */
static pleat_status note_shape(pleat_dataset *data, int64_t index, tensor_shape shape,
                               pleat_error *error)
{
    data_source *images = &data->images;
    if (!images->shapes && images->shape.c > 0 && !same_shape(images->shape, shape)) {
        images->shapes = memory_zeroed(images->count, sizeof shape);
        if (!images->shapes)
            return FAIL_MEMORY(error, images->count * (int64_t)sizeof shape, data->name);
        for (int64_t i = 0; i < index; i++)
            images->shapes[i] = images->shape;
    }
    if (images->shapes)
        images->shapes[index] = shape;
    images->shape = common_shape(images->shape, shape);
    return PLEAT_OK;
}

static pleat_status take_findings(const inspection *job, range files, bool *good,
                                  pleat_dataset *data, pleat_error *error)
{
    for (int64_t i = 0; i < range_size(files); i++) {
        const pleat_error *fault = &job->faults[i];
        good[files.first + i] = fault->status == PLEAT_OK;
        if (fault->status == PLEAT_OK) {
            TRY(check_alike(&data->images, good, files.first + i, job->shapes[i], error));
            TRY(note_shape(data, files.first + i, job->shapes[i], error));
        } else if (job->depth == INSPECT_VALUES && fault->status != PLEAT_ERROR_MEMORY) {
            TRY(names_add(&data->skipped, fault->message, error));
        } else {
            error_set(error, fault->status, "%s", fault->message);
            if (job->world->size > 1)
                error_prefix(error, "rank %d", (int)(i % job->world->size));
            return data->images.count > 1 ? advise_on_bad_file(fault->status, error)
                                          : fault->status;
        }
    }
    return PLEAT_OK;
}

static pleat_status inspect_all(const pleat_context *context, inspection job, bool *good,
                                pleat_dataset *data, pleat_error *error)
{
    for (int64_t index = 0; index * INSPECTED_BATCH < data->images.count; index++) {
        const range files = block_range(index, INSPECTED_BATCH, data->images.count);
        job.first = files.first;
        job.fingerprints =
            data->images.fingerprints ? data->images.fingerprints + files.first : NULL;
        parallel_for(context->cpu.threads, range_size(files), inspect_file, &job);
        share_findings(&job, range_size(files));
        TRY(comm_agree(job.world, take_findings(&job, files, good, data, error), error));
    }
    return PLEAT_OK;
}

/* The list of skipped files may have begun with `earlier` rows of a table. */
static pleat_status drop_bad_files(const pleat_context *context, const bool *good, int64_t earlier,
                                   pleat_dataset *data, pleat_error *error)
{
    const name_list *bad = &(name_list){.items = data->skipped.items + earlier,
                                        .count = data->skipped.count - earlier};
    if (bad->count == data->images.count)
        return FAIL(error, PLEAT_ERROR_DATA, "%s%s", bad->items[0],
                    data->images.count > 1 ? "; no other image beside it can be read either" : "");
    context_notice(context,
                   "skipped %" PRId64 " of %" PRId64 " files as unreadable, starting with %s",
                   bad->count, data->images.count, bad->items[0]);
    return dataset_filter(data, good, error);
}

pleat_status dataset_inspect(const pleat_context *context, pleat_dataset *data, pleat_error *error)
{
    data->images.channel_order = (pleat_channel_order)data->options.channel_order;
    data->images.keeps_alpha = data->options.alpha == PLEAT_ALPHA_KEEP;
    const int64_t most = min64(data->images.count, INSPECTED_BATCH), earlier = data->skipped.count;
    const inspection job = {.world = &context->world,
                            .source = &data->images,
                            .depth = data->options.skip_bad_files ? INSPECT_VALUES : INSPECT_HEADER,
                            .shapes = memory_zeroed(most, sizeof *job.shapes),
                            .faults = memory_zeroed(most, sizeof *job.faults)};
    bool *good = memory_zeroed(data->images.count, sizeof *good);
    if (dataset_has_answers(data))
        data->images.fingerprints =
            memory_zeroed(data->images.count, sizeof *data->images.fingerprints);
    const bool allocated = job.shapes && job.faults && good &&
                           (!dataset_has_answers(data) || data->images.fingerprints);
    pleat_status status = comm_agree(
        job.world,
        allocated ? PLEAT_OK : FAIL_MEMORY(error, MIB + 9 * data->images.count, data->name), error);
    if (status == PLEAT_OK)
        status = inspect_all(context, job, good, data, error);
    if (status == PLEAT_OK && data->skipped.count > earlier)
        status = drop_bad_files(context, good, earlier, data, error);
    if (status == PLEAT_OK && data->images.shape.d > 1)
        dataset_tell_of_volumes(context, data);
    free(good);
    free(job.shapes);
    free(job.faults);
    return status;
}

void dataset_tell_of_volumes(const pleat_context *context, const pleat_dataset *data)
{
    const tensor_shape s = data->images.shape;
    const int64_t split = data->options.split; /* for the others, a trained model settles it */
    if (s.c == 1 && data->options.channel_order == PLEAT_CHANNELS_AUTO &&
        (split == PLEAT_SPLIT_TRAIN || split == PLEAT_SPLIT_WHOLE_TRAIN))
        context_notice(
            context,
            "%s: read as volumes of one channel, %s, for a 3-D model; pass --layout nchw "
            "to read them as images of %" PRId64 " channels, or --layout nhwc if "
            "channels come last",
            data->name, format_shape(s).chars, s.d);
}
