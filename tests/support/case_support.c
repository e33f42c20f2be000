#include "case_support.h"

pleat_status open_cases(const char *path, pleat_dataset_options options, pleat_dataset **data)
{
    pleat_context *context = test_context(2, false);
    options.size = sizeof options;
    const pleat_status status = pleat_dataset_open(context, path, &options, data, &last_error);
    pleat_context_destroy(context);
    return status;
}

pleat_dataset *open_whole(const char *path, pleat_dataset_options options)
{
    pleat_dataset *data;
    options.split = PLEAT_SPLIT_WHOLE_TRAIN;
    ASSERT_OK(open_cases(path, options, &data));
    return data;
}

void assert_cases_refused(const char *path, pleat_dataset_options options, const char *words)
{
    pleat_dataset *data;
    options.split = PLEAT_SPLIT_WHOLE_TRAIN;
    if (open_cases(path, options, &data) == PLEAT_OK)
        fail_msg("%s is not refused with '%s'", path, words);
    ASSERT_CONTAINS(last_error.message, words);
}

scan_preparation *fit_to(const pleat_dataset *data, pleat_standardize standardize)
{
    static scan_preparation how;
    ASSERT_OK(preparation_fit(plain_context(), data, standardize, false, &how, &last_error));
    return &how;
}

void assert_classes(const pleat_dataset *data, const char *expected)
{
    text_buffer names = {0};
    for (int64_t i = 0; i < data->info.classes; i++)
        text_append(&names, "%s%s", i > 0 ? " " : "", data->info.class_names[i]);
    assert_string_equal(names.chars, expected);
    free(names.chars);
}

int32_t *read_classes(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                      answer_grid grid)
{
    case_answer mask;
    ASSERT_OK(answer_open(data, index, how, grid, &mask, &last_error));
    const tensor_shape shape = mask.scan.grid.shape;
    int32_t *classes = memory_zeroed(shape_values(shape), sizeof *classes);
    ASSERT_OK(answer_read_classes(&mask, whole_region(shape), 1, classes, &last_error));
    answer_close(&mask);
    return classes;
}

float *read_prepared(const pleat_dataset *data, int64_t index, const scan_preparation *how)
{
    prepared_scan image;
    ASSERT_OK(prepared_open_case(data, index, how, &image, &last_error));
    float *values = floats_alloc(shape_values(image.grid.shape));
    ASSERT_OK(prepared_read(&image, whole_region(image.grid.shape), 1, values, &last_error));
    prepared_close(&image);
    return values;
}
