#include <inttypes.h>
#include <pleat/splits.h>
#include <stdlib.h>

#include "api/api.h"
#include "base/save.h"
#include "data/cases/case_set.h"
#include "data/cases/inspect.h"
#include "data/label_options.h"
#include "data/open.h"
#include "data/overlap.h"
#include "data/pixel_scale.h"
#include "data/render.h"
#include "data/unseen.h"
#include "formats/array.h"
#include "formats/npz.h"

_Static_assert(PLEAT_LABEL_COLOUR == LABEL_IS_COLOUR, "labels are handed out as they are");

pleat_status pleat_tensor_load(const char *path, pleat_tensor *tensor, pleat_error *error)
{
    REQUIRE(tensor);
    *tensor = (pleat_tensor){0};
    REQUIRE(path);
    file_array array;
    TRY(array_load(path, false, &array, error));
    tensor->rank = array.rank;
    tensor->values = array.floats;
    memcpy(tensor->shape, array.shape, sizeof array.shape);
    return PLEAT_OK;
}

pleat_status pleat_tensor_save(const char *path, const pleat_tensor *tensor, pleat_error *error)
{
    REQUIRE(path);
    REQUIRE(tensor);
    REQUIRE(tensor->values);
    return npy_save(path, tensor, error);
}

pleat_status pleat_tensors_save(const char *path, const char *const *names,
                                const pleat_tensor *tensors, int64_t count, pleat_error *error)
{
    REQUIRE(path);
    REQUIRE(names);
    REQUIRE(tensors);
    if (count < 1 || count > MAX_TENSORS)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: it takes from 1 to %d tensors", path,
                    MAX_TENSORS);
    for (int64_t i = 0; i < count; i++) {
        REQUIRE(names[i]);
        REQUIRE(tensors[i].values);
    }
    return npz_save(path, names, tensors, count, error);
}

pleat_status pleat_file_save(const char *path, const void *bytes, int64_t size, pleat_error *error)
{
    REQUIRE(path);
    REQUIRE(bytes);
    if (size < 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: the size is negative", path);
    return save_file(path, &(file_part){bytes, (size_t)size}, 1, error);
}

pleat_status pleat_file_save_stream(const char *path,
                                    pleat_status (*write)(void *user, FILE *file,
                                                          pleat_error *error),
                                    void *user, pleat_error *error)
{
    REQUIRE(path);
    REQUIRE(write);
    return save_stream(path, write, user, error);
}

pleat_status pleat_file_check_writable(const char *path, pleat_error *error)
{
    REQUIRE(path);
    return check_savable(path, error);
}

/* Hands over a data set if filling it ended well, and clears it otherwise. */
static pleat_status deliver(pleat_status status, pleat_dataset *filled, pleat_dataset **dataset,
                            pleat_error *error)
{
    *dataset = status == PLEAT_OK ? malloc(sizeof *filled) : NULL;
    if (*dataset) {
        dataset_describe(filled);
        **dataset = *filled;
        return PLEAT_OK;
    }
    dataset_clear(filled);
    return status == PLEAT_OK ? FAIL_MEMORY(error, sizeof *filled, "a data set") : status;
}

void pleat_dataset_options_init(pleat_dataset_options *options, size_t size)
{
    sized_struct_give(options, size, &(pleat_dataset_options){0}, sizeof *options);
}

static pleat_status check_label_options(const pleat_dataset_options *o, pleat_error *error)
{
    if (o->label_separator &&
        (strlen(o->label_separator) != 1 || (uint8_t)o->label_separator[0] > 127))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "--label-separator takes one character, such as '|' or ' '");
    if ((uint64_t)o->blanks > PLEAT_MARK_SKIP || (uint64_t)o->uncertain > PLEAT_MARK_YES)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "blanks may mean no or skip, and -1 may mean no, skip or yes");
    if ((uint64_t)o->alpha > PLEAT_ALPHA_KEEP)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "alpha may be dropped or kept");
    if (o->label_pattern &&
        (o->labels || o->file_column || o->label_column || o->split_column || o->group_column))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "--label-pattern takes labels from names, and goes with no table or column; "
                    "for groups, put {group} in it");
    if (o->folders_are_classes && (o->labels || o->label_column || o->label_pattern))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "--folders-are-classes takes labels from folders, so it goes with no table or "
                    "pattern of labels; pass one or the other");
    return PLEAT_OK;
}

static pleat_status take_options(const pleat_dataset_options *options, pleat_dataset_options *taken,
                                 pleat_error *error)
{
    *taken = (pleat_dataset_options){0};
    TRY(sized_struct_take(options, taken, sizeof *taken, "pleat_dataset_options", error));
    if (taken->split < 0 || taken->split > PLEAT_SPLIT_EVALUATION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown split %" PRId64, taken->split);
    if (taken->task < 0 || taken->task > PLEAT_TASK_REGRESSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown task %" PRId64, taken->task);
    if (taken->mask_threshold < 0 || taken->mask_threshold >= PLEAT_LABEL_COLOUR)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a mask's threshold must be from 1 to 2^30 - 1");
    if (taken->ignored_label <= -PLEAT_LABEL_COLOUR ||
        taken->ignored_label > PLEAT_LABEL_COLOUR + 0xffffff)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the ignored label is no number or colour of a mask");
    if (label_is_colour((int32_t)taken->ignored_label))
        taken->ignored_label = label_of_colour((int32_t)taken->ignored_label - LABEL_IS_COLOUR);
    TRY(check_label_options(taken, error));
    TRY(check_channel_order(taken->channel_order, error));
    return check_pixel_divisor(taken->pixel_divisor, error);
}

pleat_status pleat_dataset_find_splits(pleat_context *context, const char *path, int64_t *splits,
                                       pleat_error *error)
{
    return pleat_dataset_find_splits_with(context, path, NULL, splits, error);
}

pleat_status pleat_dataset_find_splits_with(pleat_context *context, const char *path,
                                            const pleat_dataset_options *options, int64_t *splits,
                                            pleat_error *error)
{
    REQUIRE(splits);
    *splits = 0;
    REQUIRE(context);
    REQUIRE(path);
    pleat_dataset_options taken;
    TRY(take_options(options, &taken, error));
    return dataset_find_splits(context, path, &taken, splits, error);
}

/* `model` may be NULL. */
static pleat_status open_one(pleat_context *context, const char *path, const char *model,
                             const pleat_dataset_options *options, pleat_dataset **dataset,
                             pleat_error *error)
{
    pleat_dataset_options taken;
    TRY(take_options(options, &taken, error));
    pleat_dataset data = {0};
    return deliver(model ? dataset_open_for_model(context, path, model, &taken, &data, error)
                         : dataset_open(context, path, &taken, &data, error),
                   &data, dataset, error);
}

pleat_status pleat_dataset_open(pleat_context *context, const char *path,
                                const pleat_dataset_options *options, pleat_dataset **dataset,
                                pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(context);
    REQUIRE(path);
    return open_one(context, path, NULL, options, dataset, error);
}

pleat_status pleat_dataset_open_for_model(pleat_context *context, const char *path,
                                          const char *model, const pleat_dataset_options *options,
                                          pleat_dataset **dataset, pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(context);
    REQUIRE(path);
    REQUIRE(model);
    return open_one(context, path, model, options, dataset, error);
}

pleat_status pleat_dataset_open_splits(pleat_context *context, const char *path,
                                       const pleat_dataset_options *options,
                                       pleat_dataset *splits[3], pleat_error faults[3],
                                       pleat_error *error)
{
    REQUIRE(splits);
    REQUIRE(faults);
    pleat_dataset parts[3] = {0};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        splits[i] = NULL;
        faults[i] = (pleat_error){0};
    }
    REQUIRE(context);
    REQUIRE(path);
    pleat_dataset_options taken;
    TRY(take_options(options, &taken, error));
    TRY(dataset_open_splits(context, path, &taken, parts, faults, error));
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].path)
            faults[i].status = deliver(PLEAT_OK, &parts[i], &splits[i], &faults[i]);
    return PLEAT_OK;
}

pleat_status pleat_dataset_find_overlap(const pleat_dataset *data, const pleat_dataset *training,
                                        uint8_t *overlaps, pleat_error *error)
{
    REQUIRE(data);
    REQUIRE(overlaps);
    return dataset_find_overlap(data, training, overlaps, error);
}

pleat_status pleat_dataset_open_images(pleat_context *context, const char *path,
                                       const pleat_dataset_options *options,
                                       pleat_dataset **dataset, pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(context);
    REQUIRE(path);
    pleat_dataset_options taken;
    TRY(take_options(options, &taken, error));
    pleat_dataset data = {0};
    return deliver(dataset_open_images(context, path, &taken, &data, error), &data, dataset, error);
}

void pleat_images_init(pleat_images *images, size_t size)
{
    sized_struct_give(images, size, &(pleat_images){0}, sizeof *images);
}

pleat_status pleat_dataset_from_memory(const pleat_images *images, pleat_dataset **dataset,
                                       pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(images);
    pleat_images taken = {0};
    TRY(sized_struct_take(images, &taken, sizeof taken, "pleat_images", error));
    TRY(check_pixel_divisor(taken.pixel_divisor, error));
    pleat_dataset data = {0};
    return deliver(dataset_from_memory(&taken, &data, error), &data, dataset, error);
}

void pleat_array_init(pleat_array *array, size_t size)
{
    sized_struct_give(array, size, &(pleat_array){0}, sizeof *array);
}

pleat_status pleat_dataset_from_array(const pleat_array *array,
                                      const pleat_dataset_options *options, pleat_dataset **dataset,
                                      pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(array);
    pleat_array taken;
    TRY(sized_struct_take(array, &taken, sizeof taken, "pleat_array", error));
    REQUIRE(array->values);
    REQUIRE(array->dtype);
    pleat_dataset data = {0};
    TRY(take_options(options, &data.options, error));
    return deliver(dataset_from_array(&taken, &data, error), &data, dataset, error);
}

void pleat_cases_init(pleat_cases *cases, size_t size)
{
    sized_struct_give(cases, size, &(pleat_cases){0}, sizeof *cases);
}

pleat_status pleat_dataset_from_cases(pleat_context *context, const pleat_cases *cases,
                                      const pleat_dataset_options *options, pleat_dataset **dataset,
                                      pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(context);
    REQUIRE(cases);
    pleat_cases taken = {0};
    TRY(sized_struct_take(cases, &taken, sizeof taken, "pleat_cases", error));
    pleat_dataset data = {0};
    TRY(take_options(options, &data.options, error));
    return deliver(dataset_from_cases(context, &taken, &data, error), &data, dataset, error);
}

pleat_status pleat_dataset_keep_unseen(pleat_context *context, pleat_dataset *data,
                                       const pleat_model *model, const pleat_dataset *training,
                                       pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(data);
    REQUIRE(model);
    const pleat_status status = dataset_keep_unseen(context, data, &model->record, training, error);
    (data->cases ? cases_describe : dataset_describe)(data);
    return status;
}

void pleat_dataset_destroy(pleat_dataset *dataset)
{
    if (dataset)
        dataset_clear(dataset);
    free(dataset);
}

const pleat_dataset_info *pleat_dataset_get_info(const pleat_dataset *dataset)
{
    return &dataset->info;
}

const char *pleat_dataset_file(const pleat_dataset *dataset, int64_t index)
{
    return dataset->cases && !dataset->path ? NULL : source_sample_path(&dataset->images, index);
}

const char *pleat_dataset_answer_file(const pleat_dataset *dataset, int64_t index)
{
    return dataset->cases && pleat_dataset_file(dataset, index)
               ? dataset->cases->items[index].answer_file
               : NULL;
}

pleat_status pleat_dataset_read(pleat_context *context, const pleat_dataset *dataset, int64_t first,
                                const pleat_tensor *images, pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(dataset);
    REQUIRE(images);
    REQUIRE(images->values);
    const int64_t *shape = images->shape;
    int64_t count;
    if (images->rank != 4 || !checked_product(shape, 4, &count) || count == 0 ||
        max64(shape[2], shape[3]) > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the tensor is not NCHW, or is empty or too large");
    if (first < 0 || first > dataset->images.count - shape[0])
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s has %" PRId64 " images, so %" PRId64 " cannot be read from index %" PRId64,
                    dataset->name, dataset->images.count, shape[0], first);
    const sample_source source = {.data = dataset,
                                  .shape = image_shape(shape[1], shape[2], shape[3])};
    TRY(samples_check(&source, error));
    return samples_render(&context->cpu, &source, &(sample_run){.first = first, .count = shape[0]},
                          NULL, images->values, error);
}
