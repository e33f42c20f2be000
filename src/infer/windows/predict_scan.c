#include "infer/windows/predict_scan.h"

#include <math.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "data/cases/slabs.h"
#include "formats/scan_gaps.h"
#include "infer/windows/sweep.h"
#include "model/model_task.h"
#include "task/voxels.h"

pleat_status check_works_on_scans(const pleat_windows *w, pleat_error *error)
{
    return works_on_scans(w->model)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT,
                      "the model does not say whether its output is a mask or an image; give it a "
                      "task, with --task segment or --task image");
}

static bool segments(const pleat_windows *w)
{
    return w->model->task == PLEAT_TASK_SEGMENT;
}

scan_options options_for_scans(const pleat_windows *w)
{
    scan_options options = options_for_model(&w->how, patch_of(w));
    options.order = (pleat_channel_order)w->options.channel_order;
    return options;
}

/* The value of white in a saved image; 0 if it is one of floats. A model whose inputs and targets
 * have the same white, as an imported one's do, gives 16 bits for 16. */
static double white_of_result(const scan_preparation *how, const scan *image)
{
    if (how->target_white > 0 && how->target_white == how->white && scan_white(image) >= UINT8_MAX)
        return scan_white(image);
    return how->target_white >= UINT8_MAX ? how->target_white : 0;
}

static regrid grid_of_result(const pleat_windows *w, const regrid *grid)
{
    return regrid_enlarged(grid, w->model->info.upscale);
}

pleat_status result_for_scan(const pleat_windows *w, const scan *image, scan_result *result,
                             pleat_error *error)
{
    const scan_preparation *how = &w->how;
    regrid_goal goal = {.orientation = how->orientation, .reverse_axes = how->reverse_axes};
    regrid grid;
    TRY(regrid_plan(image->path, image->shape, &image->geometry, &goal, &grid, error));
    *result = (scan_result){.shape = grid_of_result(w, &grid).stored};
    result->shape.c = segments(w) ? 1 : how->target_channels;
    if (segments(w)) {
        result->classes = how->classes;
        result->labels = how->labels;
        result->ignored_label = how->has_ignored_label ? &how->ignored_label : NULL;
        result->palette = how->palette.count > 0 && !how->labels_are_shown ? &how->palette : NULL;
        return PLEAT_OK;
    }
    const double white = white_of_result(how, image);
    result->bits = white > UINT8_MAX ? 16 : white > 0 ? 8 : 0;
    return PLEAT_OK;
}

typedef struct {
    pleat_windows *w;
    prepared_scan *prepared;
    const row_sink *sink;
    tensor_shape scores; /* on the model's grid */
    tensor_shape stored; /* on the file's */
    float gain;          /* of an image */
    regrid_return *back;
    gap_reader gaps;
    void *marked_row;
    atomic_bool is_not_finite;
} prediction;

static pleat_status read_region(void *user, tensor_region region, float *to, pleat_error *error)
{
    const prediction *p = user;
    return prepared_read(p->prepared, region, p->w->context->cpu.threads, to, error);
}

static bool are_finite(const float *values, int64_t count)
{
    int wrong = 0;
#pragma omp simd reduction(| : wrong)
    for (int64_t i = 0; i < count; i++)
        wrong |= !(fabsf(values[i]) < INFINITY);
    return !wrong;
}

static void check_finite(prediction *p, const float *values, int64_t pitch, int64_t count)
{
    const int64_t channels = p->scores.c, runs = pitch == channels ? 1 : count;
    for (int64_t i = 0; i < runs; i++)
        if (!are_finite(values + i * pitch, count / runs * channels))
            atomic_store(&p->is_not_finite, true);
}

static void decode_classes(void *user, const float *values, int64_t pitch, int64_t count, void *to)
{
    enum { AT_A_TIME = 256 };
    prediction *p = user;
    uint16_t *classes = to;
    for (int64_t first = 0; first < count; first += AT_A_TIME) {
        const voxel_logits some = {values + first * pitch, min64(AT_A_TIME, count - first),
                                   p->scores.c, pitch, 1};
        int32_t best[AT_A_TIME];
        check_finite(p, some.logits, pitch, some.count);
        classes_of_voxels(&some, best);
        for (int64_t i = 0; i < some.count; i++)
            classes[first + i] = (uint16_t)best[i];
    }
}

static void decode_image(void *user, const float *values, int64_t pitch, int64_t count, void *to)
{
    prediction *p = user;
    const int64_t channels = p->scores.c;
    float *pixels = to;
    check_finite(p, values, pitch, count);
    for (int64_t c = 0; c < channels; c++) {
        const channel_scaling *s = &p->w->how.target_scaling[c];
        const bool is_scaled = s->rule == SCALING_FIXED;
        const float factor = p->gain * (is_scaled ? s->deviation : 1),
                    offset = is_scaled ? p->gain * s->mean : 0;
        for (int64_t i = 0; i < count; i++)
            pixels[i * channels + c] = values[i * pitch + c] * factor + offset;
    }
}

static void count_classes(const uint16_t *classes, int64_t count, int64_t known, int64_t *voxels)
{
    for (int64_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && classes[end] == classes[first];)
            end++;
        if (classes[first] < known)
            voxels[classes[first]] += end - first;
    }
}

/* Copies a row to p->marked_row, without what the network has made up for the scan's gaps. */
static pleat_status mark_gaps(prediction *p, int64_t row, const void *voxels, pleat_error *error)
{
    const tensor_shape s = p->stored, own = p->prepared->file.shape;
    const int64_t channels = p->scores.c, zoom = s.w / own.w,
                  bytes =
                      s.w * (segments(p->w) ? (int64_t)sizeof(uint16_t) : float_bytes(channels));
    if (!p->marked_row && !(p->marked_row = memory_alloc(bytes)))
        return FAIL_MEMORY(error, bytes, p->prepared->file.path);
    memcpy(p->marked_row, voxels, (size_t)bytes);
    const float *values;
    TRY(gaps_in_row(&p->gaps, row / s.h / (s.d / own.d), row % s.h / (s.h / own.h), &values,
                    error));
    for (int64_t x = 0; x < own.w; x++) {
        for (int64_t i = x * zoom; isnan(values[x]) && i < (x + 1) * zoom; i++) {
            if (segments(p->w))
                ((uint16_t *)p->marked_row)[i] = (uint16_t)p->w->how.classes;
            else
                for (int64_t c = 0; c < channels; c++)
                    ((float *)p->marked_row)[i * channels + c] = NAN;
        }
    }
    return PLEAT_OK;
}

static pleat_status take_row(void *user, int64_t row, const void *voxels, pleat_error *error)
{
    prediction *p = user;
    if (p->sink->marks_gaps) {
        TRY(mark_gaps(p, row, voxels, error));
        voxels = p->marked_row;
    }
    if (segments(p->w))
        count_classes(voxels, p->stored.w, p->w->how.classes, p->w->class_voxels);
    return p->sink->take(p->sink->user, row, voxels, error);
}

static pleat_status take_band(void *user, int64_t plane, range rows, const float *values,
                              pleat_error *error)
{
    prediction *p = user;
    const tensor_shape s = p->scores;
    const int64_t strides[] = {range_size(rows) * s.w * s.c, s.w * s.c, s.c};
    TRY(regrid_return_rows(p->back, (range){plane, plane + 1}, rows, values, strides, error));
    return atomic_load(&p->is_not_finite)
               ? FAIL(error, PLEAT_ERROR_DIVERGED, "%s: the network's output is NaN or infinite",
                      p->prepared->file.path)
               : PLEAT_OK;
}

/* At most: a volume's decoded voxels may all wait for their turn in the file, and a compressed
 * scan may be unpacked in memory. An image's rows pass straight through. */
static int64_t bytes_held(const scan *image, tensor_shape result, int64_t voxel_bytes)
{
    return result.d > 1
               ? shape_pixels(result) * voxel_bytes +
                     min64(shape_values(image->shape) * image->type.size, SPOOL_MEMORY_BYTES)
               : 0;
}

static pleat_status plan_for(pleat_windows *w, const prepared_scan *prepared, window_plan *plan,
                             pleat_error *error)
{
    const tensor_shape shape = prepared->grid.shape;
    TRY(check_same_input(w, shape, 1, error));
    if (shape.h > 1 && !graph_has_axis(&w->model->graph, AXIS_H))
        return FAIL(error, PLEAT_ERROR_DATA, "%s is %s, but the network takes signals of one row",
                    prepared->file.path, format_shape(prepared->file.shape).chars);
    TRY(plan_windows(w, shape, FOR_SCAN, plan, error));
    tensor_shape expected = grid_of_result(w, &prepared->grid).shape;
    expected.c = graph_output(&w->model->graph).c;
    return same_shape(plan->result, expected)
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT,
                      "the network turns this patch, %s, into %s, which is not in proportion to "
                      "its own; leave the patch as it is",
                      format_shape(w->net.input).chars, format_shape(w->net.output).chars);
}

pleat_status windows_predict_scan(pleat_windows *w, prepared_scan *prepared, image_units units,
                                  const row_sink *sink, pleat_error *error)
{
    window_plan plan;
    w->info = (pleat_windows_info){0};
    memset(w->class_voxels, 0, sizeof w->class_voxels);
    TRY(plan_for(w, prepared, &plan, error));
    const regrid grid = grid_of_result(w, &prepared->grid);
    const double white = units == AS_SAVED ? white_of_result(&w->how, &prepared->file) : 0;
    prediction p = {w,
                    prepared,
                    sink,
                    plan.result,
                    grid.stored,
                    .gaps.image = &prepared->file,
                    .gain = white > 0 ? (float)(white / w->how.target_white) : 1};
    const regrid_sink decoding = {
        plan.result.c, segments(w) ? (int64_t)sizeof(uint16_t) : float_bytes(plan.result.c),
        segments(w) ? decode_classes : decode_image, take_row, &p};
    pleat_status status =
        windows_agree(w,
                      windows_leads(w) ? regrid_return_open(&grid, &decoding,
                                                            w->context->cpu.threads, &p.back, error)
                                       : PLEAT_OK,
                      error);
    if (status == PLEAT_OK)
        status =
            sweep_windows(w, &plan,
                          &(window_source){prepared->grid.shape, .read = read_region, .user = &p,
                                           .sided_axes = unmirrored_axes(&w->how)},
                          &(band_sink){take_band, &p},
                          bytes_held(&prepared->file, grid.stored, decoding.voxel_bytes), error);
    regrid_return_close(p.back);
    gap_reader_close(&p.gaps);
    free(p.marked_row);
    TRY(status);
    describe_result(w, grid.stored);
    w->info.shape[0] = segments(w) ? 1 : plan.result.c;
    if (segments(w)) {
        w->info.classes = w->how.classes;
        w->info.class_voxels = w->class_voxels;
        comm_broadcast(&w->context->world, w->class_voxels, sizeof w->class_voxels, 0);
    }
    return PLEAT_OK;
}

pleat_status windows_predict_case(pleat_windows *w, const pleat_dataset *data, int64_t index,
                                  const row_sink *sink, pleat_error *error)
{
    prepared_scan prepared = {0};
    pleat_status status =
        windows_agree(w, prepared_open_case(data, index, &w->how, &prepared, error), error);
    if (status == PLEAT_OK)
        status = windows_predict_scan(w, &prepared, AS_TARGETS, sink, error);
    prepared_close(&prepared);
    return status;
}
