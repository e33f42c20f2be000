#include "data/dataset.h"

#include <sys/mman.h>

#include "base/memory.h"
#include "data/cases/case_set.h"
#include "data/sources/content_hash.h"

int64_t companion_floats(const pleat_tensor *companion)
{
    int64_t floats = 1;
    for (int64_t axis = 1; axis < companion->rank; axis++)
        floats *= companion->shape[axis];
    return floats;
}

void answers_sizes(const pleat_dataset *data, int64_t sizes[3])
{
    const int64_t count = data->images.count, *starts = data->answers.starts;
    sizes[0] = starts ? (count + 1) * (int64_t)sizeof *starts : 0;
    sizes[1] = starts ? starts[count] * (int64_t)sizeof(int32_t) : 0;
    sizes[2] = data->answers.numbers ? float_bytes(count * data->classes.count) : 0;
}

/* Keeps the marked ones of the `count` images that there were. */
static void answers_filter(pleat_dataset *data, const bool *keep, int64_t count)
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

void dataset_clear(pleat_dataset *data)
{
    source_clear(&data->images);
    free(data->labels);
    free(data->answers.starts);
    free(data->answers.labels);
    free(data->answers.numbers);
    free(data->groups);
    free(data->rule);
    names_free(&data->texts);
    names_free(&data->remarks);
    for (int i = 0; i < data->companion_count && !data->mapping.start; i++)
        free(data->companions[i].values);
    if (data->mapping.start)
        munmap(data->mapping.start, data->mapping.size);
    free(data->companions);
    cases_destroy(data->cases);
    free(data->path);
    free(data->former_indices);
    names_free(&data->classes);
    names_free(&data->skipped);
    *data = (pleat_dataset){0};
}

void dataset_describe(pleat_dataset *data)
{
    data->info = (pleat_dataset_info){
        .n = data->images.count,
        .c = data->images.shape.c,
        .h = data->images.shape.h,
        .w = data->images.shape.w,
        .classes = data->classes.count,
        .class_names = (const char *const *)data->classes.items,
        .labels = data->labels,
        .format = data->format,
        .source_id = data->source_id,
        .is_part = data->is_part,
        .skipped = data->skipped.count,
        .skipped_messages = (const char *const *)data->skipped.items,
        .left_out = data->left_out,
        .former_indices = data->former_indices,
        .split = data->split,
        .d = max64(data->images.shape.d, !data->cases),
        .has_targets = dataset_has_targets(data),
        .task = data->cases ? data->cases->task : data->answers.task,
        .cases = data->cases ? &data->cases->info : NULL,
        .label_starts = data->answers.starts,
        .label_lists = data->answers.labels,
        .numbers = data->answers.numbers,
        .groups = data->groups,
        .rule = data->rule,
        .is_from_table = data->is_from_table,
        .remark_count = data->remarks.count,
        .remarks = (const char *const *)data->remarks.items,
    };
}

void dataset_identify(pleat_dataset *data, size_t root_length)
{
    uint64_t hash = kind_of_source(&data->images)
                        ->hash(&data->images, (uint64_t)data->images.count, root_length);
    if (data->labels)
        hash = hash_content(hash, data->labels, (size_t)data->images.count * sizeof *data->labels);
    const void *const answers[] = {data->answers.starts, data->answers.labels,
                                   data->answers.numbers};
    int64_t sizes[COUNT_OF(answers)];
    answers_sizes(data, sizes);
    for (int i = 0; i < COUNT_OF(answers); i++)
        if (answers[i])
            hash = hash_content(hash, answers[i], (size_t)sizes[i]);
    if (data->groups)
        hash = hash_content(hash, data->groups, (size_t)data->images.count * sizeof *data->groups);
    for (int i = !dataset_has_targets(data); i < data->companion_count; i++)
        hash = hash_content(
            hash, data->companions[i].values,
            (size_t)float_bytes(data->images.count * companion_floats(&data->companions[i])));
    data->source_id = hash;
}

pleat_status dataset_alloc_labels(pleat_dataset *data, pleat_error *error)
{
    data->labels = memory_zeroed(data->images.count, sizeof *data->labels);
    return data->labels ? PLEAT_OK : FAIL_MEMORY(error, data->images.count * 4, data->name);
}

pleat_status dataset_filter(pleat_dataset *data, const bool *keep, pleat_error *error)
{
    const int64_t before = data->images.count;
    TRY(source_select(&data->images, keep, &data->images, error));
    if (data->cases)
        cases_filter(data->cases, keep);
    if (data->labels)
        copy_marked(data->labels, keep, before, sizeof *data->labels, data->labels);
    if (data->groups)
        copy_marked(data->groups, keep, before, sizeof *data->groups, data->groups);
    answers_filter(data, keep, before);
    for (int i = !dataset_has_targets(data); i < data->companion_count; i++) {
        pleat_tensor *c = &data->companions[i];
        copy_marked(c->values, keep, before, float_bytes(companion_floats(c)), c->values);
        c->shape[0] = data->images.count;
    }
    return PLEAT_OK;
}
