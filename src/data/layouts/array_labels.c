#include "data/layouts/array_labels.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/answers.h"
#include "data/classes.h"
#include "data/companions.h"
#include "data/labels/columns.h"

tensor_shape square_image_of(int64_t values)
{
    for (int64_t c = 1; c <= 3 && values > 0; c += 2) {
        const int64_t side = llround(sqrt((double)values / (double)c));
        if (side > 1 && c * side * side == values)
            return image_shape(c, side, side);
    }
    return (tensor_shape){0};
}

/* What passed for one image is a table of flattened square ones, if each row has a label. */
static void unflatten(pleat_dataset *data, int64_t labels)
{
    const tensor_shape square = square_image_of(data->images.shape.w);
    if (data->images.count == 1 && labels > 1 && data->images.shape.c == 1 &&
        data->images.shape.h == labels && square.c == 1) {
        data->images.count = labels;
        data->images.shape = square;
    }
}

/* Of a table with a row for each image. */
typedef struct {
    bool only_marks;                 /* every value is 0 or 1 */
    int64_t with_several, with_none; /* rows, by their ones */
    int64_t first_odd;               /* row that is not one-hot, or -1 */
} row_survey;

static row_survey survey_rows(const float *values, int64_t rows, int64_t columns)
{
    row_survey found = {.only_marks = true, .first_odd = -1};
    for (int64_t i = 0; i < rows; i++) {
        int64_t ones = 0, zeros = 0;
        for (int64_t j = 0; j < columns; j++, values++) {
            ones += *values == 1;
            zeros += *values == 0;
        }
        found.only_marks &= ones + zeros == columns;
        found.with_several += ones > 1;
        found.with_none += ones == 0;
        if (found.first_odd < 0 && (ones != 1 || zeros != columns - 1))
            found.first_odd = i;
    }
    return found;
}

pleat_status take_marks(const char *path, const float *values, pleat_dataset *data,
                        pleat_error *error)
{
    const int64_t classes = data->classes.count;
    const row_survey rows = survey_rows(values, data->images.count, classes);
    const pleat_task task =
        data->options.task ? (pleat_task)data->options.task
                           : task_of_marks(data->images.count, rows.with_several, rows.with_none);
    if (task == PLEAT_TASK_MULTILABEL && rows.only_marks)
        return answers_from_matrix(data, task, values, path, error);
    if (rows.first_odd >= 0)
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s: row %" PRId64 " is not one-hot; give each image one class, or pass --task %s",
            path, rows.first_odd,
            rows.only_marks ? "multilabel if it may have any number" : "regression to fit numbers");
    TRY(dataset_alloc_labels(data, error));
    for (int64_t i = 0; i < data->images.count * classes; i++)
        if (values[i] == 1)
            data->labels[i / classes] = (int32_t)(i % classes);
    return PLEAT_OK;
}

/* From the first of each row's `columns`. */
static pleat_status take_numbers_as_classes(const char *path, const float *values, int64_t columns,
                                            pleat_dataset *data, pleat_error *error)
{
    TRY(dataset_alloc_labels(data, error));
    for (int64_t i = 0; i < data->images.count; i++) {
        const float label = values[i * columns];
        if (!(fabsf(label) < 0x1p24F) || label != floorf(label))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: label %" PRId64 " is %g, not a whole number under 2^24%s", path, i,
                        label, isfinite(label) ? "; to fit numbers, pass --task regression" : "");
        data->labels[i] = (int32_t)label;
    }
    return dataset_number_classes(data, error);
}

static pleat_status take_answers(const char *path, const float *values, int64_t columns,
                                 pleat_task task, pleat_dataset *data, pleat_error *error)
{
    TRY(dataset_count_classes(data, columns, error));
    return answers_from_matrix(data, task, values, path, error);
}

/* Its rows have the class, and then where the digit came from. */
static bool is_qmnist(const file_array *array)
{
    enum { QMNIST_COLUMNS = 8 };
    return strcmp(array->format, "idx") == 0 && array->type.kind == ELEMENT_SIGNED &&
           array->type.size == 4 && array->shape[1] == QMNIST_COLUMNS;
}

static pleat_status take_rows(const char *path, const file_array *array, pleat_dataset *data,
                              pleat_error *error)
{
    const int64_t columns = array->shape[1];
    if (is_qmnist(array) && !survey_rows(array->floats, data->images.count, columns).only_marks)
        return take_numbers_as_classes(path, array->floats, columns, data, error);
    TRY(dataset_count_classes(data, columns, error));
    return take_marks(path, array->floats, data, error);
}

pleat_status take_labels(const char *path, const file_array *array, pleat_dataset *data,
                         pleat_error *error)
{
    if (array->rank > 2 && array->type.kind == ELEMENT_FLOAT && array->count != array->shape[0]) {
        pleat_tensor targets = {.rank = array->rank, .values = array->floats};
        memcpy(targets.shape, array->shape, sizeof targets.shape);
        return dataset_add_companion(data, &targets, path, error);
    }
    const bool has_rows = array->rank == 2 && array->shape[1] > 1;
    if (array->rank == 0 || (!has_rows && array->count != array->shape[0]))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: holds %s values, not one label for each image%s",
                    path, format_sizes(array->shape, array->rank).chars,
                    array->rank > 2 ? "; to fit a network's output to them, save them as floats"
                                    : "");
    unflatten(data, array->shape[0]);
    if (array->shape[0] != data->images.count)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has %" PRId64 " labels, but %s has %" PRId64 " images of %s%s", path,
                    array->shape[0], data->name, data->images.count,
                    format_shape(data->images.shape).chars,
                    data->images.count == 1 ? "; many images are NxHxW or NxCxHxW" : "");
    const pleat_task task = (pleat_task)data->options.task;
    if ((task == PLEAT_TASK_MULTILABEL && has_rows) || task == PLEAT_TASK_REGRESSION)
        return take_answers(path, array->floats, has_rows ? array->shape[1] : 1, task, data, error);
    return has_rows ? take_rows(path, array, data, error)
                    : take_numbers_as_classes(path, array->floats, 1, data, error);
}
