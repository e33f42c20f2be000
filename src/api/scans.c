/* Finding scans, naming their results, and drawing them. */
#include <inttypes.h>

#include "api/api.h"
#include "base/memory.h"
#include "data/cases/scan_list.h"
#include "infer/pictures/draw.h"
#include "infer/pictures/panels.h"
#include "infer/pictures/thumbnail.h"
#include "infer/windows/predict_scan.h"

static const char *move_text(char **end, const char *text)
{
    char *start = *end;
    *end = stpcpy(start, text) + 1;
    return start;
}

/* One block: the scans, their lists of files, and then the texts. */
static pleat_status pack_scans(const scan_list *list, pleat_scan **scans, pleat_error *error)
{
    size_t files = 0, bytes = (size_t)list->count * sizeof **scans;
    for (const listed_scan *s = list->items; s < list->items + list->count; s++) {
        bytes += strlen(s->name) + 1;
        for (int64_t i = 0; i < s->files.count; i++, files++)
            bytes += sizeof(char *) + strlen(s->files.items[i]) + 1;
    }
    pleat_scan *to = *scans = memory_alloc((int64_t)bytes);
    if (!to)
        return FAIL_MEMORY(error, bytes, "a list of scans");
    const char **file = (const char **)(to + list->count);
    char *text = (char *)(file + files);
    for (const listed_scan *s = list->items; s < list->items + list->count; s++) {
        *to++ = (pleat_scan){file, s->files.count, move_text(&text, s->name)};
        for (int64_t i = 0; i < s->files.count; i++)
            *file++ = move_text(&text, s->files.items[i]);
    }
    return PLEAT_OK;
}

pleat_status pleat_scans_find(const pleat_model *model, const char *path, pleat_scan **scans,
                              int64_t *count, pleat_error *error)
{
    REQUIRE(scans);
    *scans = NULL;
    REQUIRE(count);
    REQUIRE(model);
    REQUIRE(path);
    scan_list list = {0};
    pleat_status status = list_scans(path, model->info.input[0], &list, error);
    if (status == PLEAT_OK)
        status = pack_scans(&list, scans, error);
    *count = status == PLEAT_OK ? list.count : 0;
    scan_list_free(&list);
    return status;
}

static pleat_status check_scan(const pleat_windows *windows, const pleat_scan *input,
                               pleat_error *error)
{
    if (!input->files || input->file_count < 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a scan needs at least one file");
    for (int64_t i = 0; i < input->file_count; i++)
        REQUIRE(input->files[i]);
    return check_works_on_scans(windows, error);
}

pleat_status pleat_windows_result_ending(const pleat_windows *windows, const pleat_scan *input,
                                         char *ending, pleat_error *error)
{
    REQUIRE(windows);
    REQUIRE(input);
    REQUIRE(ending);
    TRY(check_scan(windows, input, error));
    const scan_options options = options_for_scans(windows);
    scan image = {0};
    scan_result result;
    pleat_status status =
        scan_open_channels(input->files, input->file_count, &options, &image, error);
    if (status == PLEAT_OK)
        status = result_for_scan(windows, &image, &result, error);
    if (status == PLEAT_OK)
        snprintf(ending, PLEAT_MAX_ENDING, "%s", scan_result_ending(&image, &result));
    scan_close(&image);
    return status;
}

int64_t pleat_file_is_result(const char *path)
{
    return scan_is_result(path);
}

int64_t pleat_class_colour(int64_t class_index)
{
    return class_colour(class_index);
}

static pleat_status check_side(int64_t side, pleat_error *error)
{
    return side >= 1 && side <= MOST_PANEL_SIDE
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT,
                      "a panel's side must be from 1 to %d pixels, not %" PRId64, MOST_PANEL_SIDE,
                      side);
}

pleat_status pleat_windows_draw_case(pleat_windows *windows, const pleat_dataset *data,
                                     int64_t index, int64_t side, pleat_picture **picture,
                                     pleat_error *error)
{
    REQUIRE(picture);
    *picture = NULL;
    REQUIRE(windows);
    REQUIRE(data);
    TRY(check_side(side, error));
    TRY(check_works_on_scans(windows, error));
    if (!data->cases || index < 0 || index >= data->info.n)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s has no case %" PRId64, data->name, index);
    TRY(pleat_model_check_data(windows->model, data, error));
    return draw_case(windows, data, index, side, picture, error);
}

pleat_status pleat_dataset_draw(pleat_context *context, const pleat_dataset *data, int64_t index,
                                int64_t side, pleat_picture **picture, pleat_error *error)
{
    REQUIRE(picture);
    *picture = NULL;
    REQUIRE(context);
    REQUIRE(data);
    TRY(check_side(side, error));
    if (data->cases || index < 0 || index >= data->info.n)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s has no image %" PRId64, data->name, index);
    return draw_thumbnail(context, data, index, side, picture, error);
}

pleat_status pleat_windows_draw_result(const pleat_windows *windows, const pleat_scan *input,
                                       const char *result, int64_t side, pleat_picture **picture,
                                       pleat_error *error)
{
    REQUIRE(picture);
    *picture = NULL;
    REQUIRE(windows);
    REQUIRE(input);
    REQUIRE(result);
    TRY(check_side(side, error));
    TRY(check_scan(windows, input, error));
    return draw_result(windows, input, result, side, picture, error);
}
