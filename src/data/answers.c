#include "data/answers.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "formats/csv.h"

pleat_status answers_alloc_lists(pleat_dataset *data, int64_t labels, pleat_error *error)
{
    data->answers.task = PLEAT_TASK_MULTILABEL;
    data->answers.starts = memory_zeroed(data->images.count + 1, sizeof(int64_t));
    data->answers.labels = memory_zeroed(labels + 1, sizeof(int32_t));
    return data->answers.starts && data->answers.labels
               ? PLEAT_OK
               : FAIL_MEMORY(error, 8 * data->images.count + 4 * labels, data->name);
}

pleat_status answers_alloc_numbers(pleat_dataset *data, pleat_error *error)
{
    const int64_t count = data->images.count * data->classes.count;
    data->answers.task = PLEAT_TASK_REGRESSION;
    data->answers.numbers = memory_zeroed(count, sizeof(float));
    return data->answers.numbers ? PLEAT_OK : FAIL_MEMORY(error, float_bytes(count), data->name);
}

pleat_status answers_from_matrix(pleat_dataset *data, pleat_task task, const float *values,
                                 const char *name, pleat_error *error)
{
    const bool are_numbers = task == PLEAT_TASK_REGRESSION;
    const int64_t columns = data->classes.count, count = data->images.count * columns;
    int64_t ones = 0;
    for (int64_t i = 0; i < count; i++) {
        if (are_numbers ? !isfinite(values[i]) : values[i] != 0 && values[i] != 1)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: image %" PRId64 " has %g, where the task needs %s", name, i / columns,
                        values[i], are_numbers ? "a finite number" : "0 or 1 for each label");
        ones += values[i] == 1;
    }
    if (are_numbers) {
        TRY(answers_alloc_numbers(data, error));
        floats_copy(data->answers.numbers, values, count);
        return PLEAT_OK;
    }
    TRY(answers_alloc_lists(data, ones, error));
    for (int64_t i = 0, end = 0; i < count; i++) {
        if (values[i] == 1)
            data->answers.labels[end++] = (int32_t)(i % columns);
        data->answers.starts[i / columns + 1] = end;
    }
    return PLEAT_OK;
}

static pleat_status numbers_from_names(pleat_dataset *data, pleat_error *error)
{
    name_list names = data->classes;
    data->classes = (name_list){0};
    pleat_status status = names_add(&data->classes, "label", error);
    if (status == PLEAT_OK)
        status = answers_alloc_numbers(data, error);
    for (int64_t i = 0; i < data->images.count && status == PLEAT_OK; i++) {
        const char *name = names.items[data->labels[i]];
        double value;
        if (csv_number(slice_of(name), &value))
            data->answers.numbers[i] = (float)value;
        else
            status = FAIL(error, PLEAT_ERROR_DATA,
                          "%s: the class '%s' is not a number, which the task regression needs; "
                          "give the numbers in a table, with --labels",
                          data->name, name);
    }
    names_free(&names);
    return status;
}

pleat_status answers_from_labels(pleat_dataset *data, pleat_task task, pleat_error *error)
{
    const int64_t count = data->images.count;
    TRY(task == PLEAT_TASK_MULTILABEL ? answers_alloc_lists(data, count, error) : PLEAT_OK);
    for (int64_t i = 0; i < count && task == PLEAT_TASK_MULTILABEL; i++) {
        data->answers.labels[i] = data->labels[i];
        data->answers.starts[i + 1] = i + 1;
    }
    if (task == PLEAT_TASK_REGRESSION)
        TRY(numbers_from_names(data, error));
    free(data->labels);
    data->labels = NULL;
    return PLEAT_OK;
}
