/* A data set of the caller's own array. */
#include <inttypes.h>

#include "base/memory.h"
#include "data/answers.h"
#include "data/classes.h"
#include "data/companions.h"
#include "data/pixel_scale.h"
#include "formats/class_name.h"
#include "formats/directory.h"

static pleat_status name_classes(const pleat_images *images, pleat_dataset *data,
                                 pleat_error *error)
{
    for (int64_t i = 0; i < images->classes; i++) {
        const char *name = images->class_names[i];
        if (!name || !is_utf8(name))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "class name %" PRId64 " is NULL or not UTF-8",
                        i);
        TRY(names_add_tidy(&data->classes, name, error));
    }
    int32_t *firsts;
    TRY(find_classes(&data->classes, &data->classes, &firsts, error));
    int64_t distinct = 0;
    while (distinct < images->classes && firsts[distinct] == distinct)
        distinct++;
    free(firsts);
    if (distinct < images->classes)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "class name %" PRId64 " is the same as an earlier one", distinct);
    for (int64_t i = 0; data->labels && i < data->images.count; i++)
        if (data->labels[i] < 0 || data->labels[i] >= images->classes)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "image %" PRId64 " has label %" PRId32 ", but there are %" PRId64
                        " class names",
                        i, data->labels[i], images->classes);
    return PLEAT_OK;
}

static pleat_status take_answers(const pleat_images *images, pleat_dataset *data,
                                 pleat_error *error)
{
    const pleat_tensor *matrix = images->targets;
    const int64_t columns = matrix && matrix->rank == 2 ? matrix->shape[1] : 1;
    if (!matrix || !matrix->values || matrix->rank < 1 || matrix->rank > 2 ||
        matrix->shape[0] != images->n || columns < 1 ||
        (images->class_names && images->classes != columns))
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "this task needs targets with a row for each image, and a column for each class");
    TRY(images->class_names ? name_classes(images, data, error)
                            : dataset_count_classes(data, columns, error));
    return answers_from_matrix(data, (pleat_task)images->task, matrix->values, "the targets",
                               error);
}

static pleat_status take_companions(const pleat_images *images, pleat_dataset *data,
                                    pleat_error *error)
{
    if (images->targets && images->labels)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "images have labels or targets, not both");
    if (images->other_input_count < 0 || (images->other_input_count > 0 && !images->other_inputs))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the other inputs are NULL, or their count negative");
    if (images->task == PLEAT_TASK_MULTILABEL || images->task == PLEAT_TASK_REGRESSION)
        TRY(take_answers(images, data, error));
    const pleat_tensor *targets = data->answers.task ? NULL : images->targets;
    if (targets || images->other_input_count > 0)
        TRY(dataset_add_companion(data, targets, "the targets", error));
    for (int64_t i = 0; i < images->other_input_count; i++)
        TRY(dataset_add_companion(data, &images->other_inputs[i], "another input", error));
    return PLEAT_OK;
}

pleat_status dataset_from_memory(const pleat_images *images, pleat_dataset *data,
                                 pleat_error *error)
{
    const tensor_shape shape = {images->c,
                                .size = {images->d ? images->d : 1, images->h, images->w}};
    const int64_t sizes[] = {images->n, shape.c, shape.d, shape.h, shape.w};
    int64_t count;
    if (!checked_product(sizes, COUNT_OF(sizes), &count) || count == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "images of %" PRId64 "x%s are empty or too large",
                    images->n, format_shape(shape).chars);
    if (!images->pixels || (images->type != PLEAT_PIXEL_U8 && images->type != PLEAT_PIXEL_F32))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the pixels are NULL, or are neither U8 nor F32");
    *data = (pleat_dataset){
        .name = "the images in memory",
        .images = array_of(images->n, shape, (pleat_pixel_type)images->type, images->pixels),
        .options.pixel_divisor = images->pixel_divisor,
        .format = "memory"};
    TRY(array_check_finite(&data->images, data->name, error));
    TRY(dataset_divide_pixels(data, error));
    if (images->labels) {
        TRY(dataset_alloc_labels(data, error));
        memcpy(data->labels, images->labels, (size_t)data->images.count * sizeof *data->labels);
        TRY(images->class_names ? name_classes(images, data, error)
                                : dataset_number_classes(data, error));
    }
    TRY(take_companions(images, data, error));
    dataset_identify(data, 0);
    return PLEAT_OK;
}
