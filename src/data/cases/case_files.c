#include "data/cases/case_files.h"

#include "base/memory.h"

pleat_status cases_create(pleat_dataset *data, pleat_task task, int64_t most, pleat_error *error)
{
    if (data->options.pixel_divisor)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: scans are scaled as their model says, so leave out --pixel-divisor",
                    data->name);
    if (task == PLEAT_TASK_IMAGE &&
        (data->options.has_ignored_label || data->options.mask_threshold))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: --ignore-label and --mask-threshold are for masks, and these scans have "
                    "target images; leave them out, or pass --task segment",
                    data->name);
    case_set *set = data->cases = memory_zeroed(1, sizeof *set);
    if (!set)
        return FAIL_MEMORY(error, sizeof *set, data->name);
    data->images.kind = &source_image_files;
    set->task = task;
    set->has_ignored_label = data->options.has_ignored_label;
    set->ignored_label = (int32_t)data->options.ignored_label;
    set->items = memory_zeroed(most, sizeof *set->items);
    set->scratch = memory_zeroed(most, sizeof *set->scratch);
    return set->items && set->scratch
               ? PLEAT_OK
               : FAIL_MEMORY(error, most * (int64_t)sizeof *set->items, data->name);
}

pleat_status cases_add(pleat_dataset *data, char *const *files, int64_t count,
                       const char *answer_file, pleat_error *error)
{
    one_case *c = &data->cases->items[data->cases->count++];
    for (int64_t i = 0; i < count; i++)
        TRY(names_add(&c->files, files[i], error));
    if (!(c->answer_file = strdup(answer_file)))
        return FAIL_MEMORY(error, strlen(answer_file), "a name");
    TRY(names_add(&data->images.files, files[0], error));
    data->images.count++;
    return PLEAT_OK;
}

static pleat_status open_array(const char *name, const case_array *array, scan *image,
                               pleat_error *error)
{
    return scan_of_array(name, array->shape, array->type, array->values, NULL, image, error);
}

pleat_status case_open_scan(const pleat_dataset *data, const one_case *c, tensor_shape expected,
                            scan *image, pleat_error *error)
{
    if (c->scan_array.values) {
        TRY(open_array(c->files.items[0], &c->scan_array, image, error));
        image->geometry = c->facts.geometry;
        return PLEAT_OK;
    }
    if (c->files.count > 1)
        expected.c = 0;
    const scan_options options = {.order = (pleat_channel_order)data->options.channel_order,
                                  .expected = expected,
                                  .keeps_alpha = data->options.alpha == PLEAT_ALPHA_KEEP};
    return scan_open_channels((const char *const *)c->files.items, c->files.count, &options, image,
                              error);
}

pleat_status case_open_answer(const pleat_dataset *data, const one_case *c, tensor_shape expected,
                              scan *answer, pleat_error *error)
{
    if (c->answer_array.values)
        return open_array(c->answer_file, &c->answer_array, answer, error);
    const bool is_mask = data->cases->task == PLEAT_TASK_SEGMENT;
    const scan_options options = {is_mask, (pleat_channel_order)data->options.channel_order,
                                  expected, data->options.alpha == PLEAT_ALPHA_KEEP};
    return scan_open(c->answer_file, &options, answer, error);
}
