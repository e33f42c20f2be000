#include "data/answers.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"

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

void answers_sizes(const pleat_dataset *data, int64_t sizes[3])
{
    const int64_t count = data->images.count, *starts = data->answers.starts;
    sizes[0] = starts ? (count + 1) * (int64_t)sizeof *starts : 0;
    sizes[1] = starts ? starts[count] * (int64_t)sizeof(int32_t) : 0;
    sizes[2] = data->answers.numbers ? float_bytes(count * data->classes.count) : 0;
}

void answers_filter(pleat_dataset *data, const bool *keep, int64_t count)
{
    float *numbers = data->answers.numbers;
    if (numbers)
        copy_marked(numbers, keep, count, float_bytes(data->classes.count), numbers);
    int64_t *starts = data->answers.starts;
    for (int64_t i = 0, kept = 0, first = 0; starts && i < count; i++) {
        const int64_t end = starts[i + 1];
        if (keep[i]) {
            memmove(data->answers.labels + starts[kept], data->answers.labels + first,
                    (size_t)(end - first) * sizeof(int32_t));
            starts[kept + 1] = starts[kept] + end - first;
            kept++;
        }
        first = end;
    }
}
