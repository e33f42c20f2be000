#include "infer/pictures/draw.h"

#include "base/memory.h"
#include "infer/pictures/panels.h"
#include "infer/windows/predict_scan.h"

static bool segments(const pleat_windows *w)
{
    return w->model->task == PLEAT_TASK_SEGMENT;
}

static pleat_status read_scan(void *user, tensor_region region, float *to, pleat_error *error)
{
    return scan_read(user, region, to, error);
}

/* Of a scan with many channels that are no colours, the first is shown. CT gets the contrast that
 * the model sees. */
static pleat_status add_scan(const pleat_windows *w, panel_row *row, scan *image,
                             pleat_error *error)
{
    const bool has_colours = image->is_rgb || (image->shape.c == 3 && image->format != SCAN_NIFTI);
    TRY(panels_read(row, &(panel_source){image->shape, read_scan, image}, has_colours ? 3 : 1,
                    error));
    const channel_scaling *s = w->how.scaling;
    if (image->format != SCAN_NIFTI || s->rule != SCALING_FIXED || s->low >= s->high ||
        !segments(w))
        return panels_fit_contrast(row, row->count - 1, error);
    row->panels[0].low = s->low;
    row->panels[0].high = s->high;
    return PLEAT_OK;
}

/* Whole numbers become floats where they lie. */
static void widen_in_place(float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int32_t number;
        memcpy(&number, values + i, sizeof number);
        values[i] = (float)number;
    }
}

/* ---- A case ---- */

typedef struct {
    pleat_windows *w;
    prepared_scan input;
    case_answer answer;
    panel_row row;
    float *classes; /* of one row */
} case_drawing;

static pleat_status read_answer(void *user, tensor_region region, float *to, pleat_error *error)
{
    case_drawing *d = user;
    if (!segments(d->w))
        return answer_read_image(&d->answer, region, 1, to, error);
    TRY(answer_read_classes(&d->answer, region, 1, (int32_t *)to, error));
    widen_in_place(to, region_values(region));
    return PLEAT_OK;
}

static pleat_status add_given_panels(case_drawing *d, const pleat_dataset *data, int64_t index,
                                     int64_t side, pleat_error *error)
{
    TRY(answer_open(data, index, &d->w->how, ON_FILE_GRID, &d->answer, error));
    const panel_source answer = {d->answer.scan.grid.shape, read_answer, d};
    if (!(d->classes = floats_alloc(answer.shape.w)))
        return FAIL_MEMORY(error, float_bytes(answer.shape.w), "a picture");
    panels_frame(&d->row, &d->input.file, side);
    if (segments(d->w))
        TRY(panels_pick_plane(&d->row, &answer, error));
    TRY(add_scan(d->w, &d->row, &d->input.file, error));
    TRY(panels_read(&d->row, &answer, answer.shape.c, error));
    return panels_add(&d->row, answer.shape.c, error);
}

static pleat_status take_predicted_row(void *user, int64_t index, const void *voxels,
                                       pleat_error *error)
{
    case_drawing *d = user;
    const tensor_shape shape = d->answer.scan.grid.shape;
    if (!panels_want_row(&d->row, shape, index))
        return PLEAT_OK;
    for (int64_t x = 0; segments(d->w) && x < shape.w; x++)
        d->classes[x] = ((const uint16_t *)voxels)[x];
    panels_take_row(&d->row, shape, index, segments(d->w) ? d->classes : voxels,
                    (const int64_t[]){shape.c, 1});
    return PLEAT_OK;
}

/* A result has its target's contrast, so that a wrong brightness shows. */
static pleat_status finish_case(case_drawing *d, pleat_picture **picture, pleat_error *error)
{
    panel *target = &d->row.panels[1], *result = target + 1;
    if (!segments(d->w))
        TRY(panels_fit_contrast(&d->row, 1, error));
    result->low = target->low;
    result->high = target->high;
    return panels_encode(&d->row, segments(d->w), picture, error);
}

static pleat_status draw_with(case_drawing *d, const pleat_dataset *data, int64_t index,
                              int64_t side, pleat_picture **picture, pleat_error *error)
{
    pleat_windows *w = d->w;
    pleat_status status = prepared_open_case(data, index, &w->how, &d->input, error);
    if (status == PLEAT_OK && windows_leads(w))
        status = add_given_panels(d, data, index, side, error);
    TRY(windows_agree(w, status, error));
    TRY(windows_predict_scan(w, &d->input, AS_TARGETS, &(row_sink){take_predicted_row, .user = d},
                             error));
    return windows_agree(w, windows_leads(w) ? finish_case(d, picture, error) : PLEAT_OK, error);
}

pleat_status draw_case(pleat_windows *w, const pleat_dataset *data, int64_t index, int64_t side,
                       pleat_picture **picture, pleat_error *error)
{
    case_drawing d = {.w = w};
    const pleat_status status = draw_with(&d, data, index, side, picture, error);
    free(d.classes);
    panels_free(&d.row);
    answer_close(&d.answer);
    prepared_close(&d.input);
    return status;
}

/* ---- A result in its file ---- */

typedef struct {
    const pleat_windows *w;
    scan input, result;
    bool stores_classes; /* in place of labels that its format cannot hold */
    panel_row row;
} result_drawing;

static pleat_status read_saved_classes(void *user, tensor_region region, float *to,
                                       pleat_error *error)
{
    result_drawing *d = user;
    const scan_preparation *how = &d->w->how;
    int32_t *labels = (int32_t *)to;
    const int64_t count = region_values(region);
    TRY(scan_read_labels(&d->result, region, labels, error));
    for (int32_t k = 0, *label = labels; label < labels + count && !d->stores_classes; label++) {
        if (*label != how->labels[k])
            for (k = (int32_t)how->classes - 1; k > 0 && how->labels[k] != *label;)
                k--;
        *label = k;
    }
    widen_in_place(to, count);
    return PLEAT_OK;
}

static pleat_status draw_files(result_drawing *d, const pleat_scan *input, const char *result,
                               int64_t side, pleat_picture **picture, pleat_error *error)
{
    const pleat_windows *w = d->w;
    scan_options options = options_for_scans(w);
    TRY(scan_open_channels(input->files, input->file_count, &options, &d->input, error));
    scan_result expected;
    TRY(result_for_scan(w, &d->input, &expected, error));
    options = (scan_options){.is_mask = segments(w), .expected = expected.shape};
    TRY(scan_open(result, &options, &d->result, error));
    panels_frame(&d->row, &d->input, side);
    if (!segments(w)) {
        TRY(add_scan(w, &d->row, &d->input, error));
        TRY(add_scan(w, &d->row, &d->result, error));
        return panels_encode(&d->row, false, picture, error);
    }
    const bool has_colours = d->result.format == SCAN_PICTURE || d->result.format == SCAN_TIFF;
    for (int64_t k = 0; k < w->how.classes; k++)
        d->stores_classes |= !has_colours && label_is_colour(w->how.labels[k]);
    const panel_source classes = {d->result.shape, read_saved_classes, d};
    TRY(panels_pick_plane(&d->row, &classes, error));
    TRY(add_scan(w, &d->row, &d->input, error));
    TRY(panels_read(&d->row, &classes, 1, error));
    return panels_encode(&d->row, true, picture, error);
}

pleat_status draw_result(const pleat_windows *w, const pleat_scan *input, const char *result,
                         int64_t side, pleat_picture **picture, pleat_error *error)
{
    result_drawing d = {.w = w};
    const pleat_status status = draw_files(&d, input, result, side, picture, error);
    panels_free(&d.row);
    scan_close(&d.result);
    scan_close(&d.input);
    return status;
}
