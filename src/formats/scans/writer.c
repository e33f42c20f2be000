/* From rows of classes or floats to the rows that a file stores. */
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/memory.h"
#include "formats/scan_gaps.h"
#include "formats/scans/output.h"

struct scan_writer {
    scan_output out;
    const output_format *format;
    bool has_file, stores_labels;
    int64_t rows_done;
    int32_t *labels_and_gap; /* what a mask with gaps stores for each class, and then for those */
    char *row;
    spool waiting; /* [channel - 1][row]: the channels that the file has after the first */
};

static const struct {
    const char *ending;
    const output_format *format;
} formats[] = {{".nii.gz", &nifti_output}, {".nii", &nifti_output}, {".tif", &tiff_output},
               {".tiff", &tiff_output},    {".png", &png_output},   {".npy", &npy_output}};

/* Its place in the table, or -1. */
static int find_format(const char *path)
{
    const size_t length = strlen(path);
    for (int i = 0; i < COUNT_OF(formats); i++) {
        const size_t own = strlen(formats[i].ending);
        if (length >= own && strcasecmp(path + length - own, formats[i].ending) == 0)
            return i;
    }
    return -1;
}

static bool has_colour_label(const scan_result *result)
{
    for (int64_t i = 0; result->labels && i < result->classes; i++)
        if (label_is_colour(result->labels[i]))
            return true;
    return false;
}

/* The smallest that holds the labels, or else the classes. */
static element_type type_of_mask(const scan_result *result, bool stores_labels)
{
    int64_t least = 0, most = stores_labels ? 0 : result->classes - 1;
    for (int64_t i = 0; stores_labels && i < result->classes; i++) {
        least = min64(least, result->labels[i]);
        most = max64(most, label_is_colour(result->labels[i]) ? 0 : result->labels[i]);
    }
    if (least >= 0 && most <= UINT16_MAX)
        return (element_type){ELEMENT_UNSIGNED, most <= UINT8_MAX ? 1 : 2, false};
    return (element_type){ELEMENT_SIGNED, least >= INT16_MIN && most <= INT16_MAX ? 2 : 4, false};
}

static element_type type_in(const output_format *format, const scan *like,
                            const scan_result *result)
{
    if (result->classes > 0)
        return type_of_mask(result,
                            result->labels && (format->has_colours || !has_colour_label(result)));
    const bool as_scan =
        format == &png_output && like->type.kind == ELEMENT_UNSIGNED && like->type.size <= 2;
    const int bytes = !format->has_colours ? 0
                      : result->bits > 0   ? (result->bits > 8 ? 2 : 1)
                      : as_scan            ? like->type.size
                                           : 0;
    return bytes > 0 ? (element_type){ELEMENT_UNSIGNED, bytes, false}
                     : (element_type){ELEMENT_FLOAT, sizeof(float), false};
}

/* Why a PNG cannot hold the result; NULL if it can. */
static const char *png_obstacle(const scan *like, const scan_result *result)
{
    const tensor_shape s = result->shape;
    if (s.d > 1)
        return "a volume";
    if (s.c != 1 && s.c != 3)
        return "that many channels";
    if (max64(s.h, s.w) > MAX_PNG_SIDE)
        return "so long a side";
    return type_in(&png_output, like, result).kind == ELEMENT_UNSIGNED ? NULL
           : result->classes > 0 ? "labels under 0 or over 65535"
                                 : "real numbers";
}

const char *scan_result_ending(const scan *like, const scan_result *result)
{
    const char *const own = like->path + strlen(like->path) - scan_ending_length(like->path);
    const int found = find_format(own);
    const output_format *const named = found < 0 ? NULL : formats[found].format;
    switch (like->format) {
    case SCAN_NIFTI:
        return named == &nifti_output ? own : ".nii.gz";
    case SCAN_TIFF:
        return named == &tiff_output ? own : ".tif";
    case SCAN_PICTURE:
        return png_obstacle(like, result) ? ".tif" : named == &png_output ? own : ".png";
    default:
        return named == &npy_output ? own : ".npy";
    }
}

static pleat_status choose_format(scan_writer *w, const char *path, pleat_error *error)
{
    scan_output *out = &w->out;
    const scan_result *result = &out->result;
    const int found = find_format(path);
    if (found < 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: its ending names no format; end it in .nii.gz, .nii, .tif, .png or .npy",
                    path);
    const char *const obstacle =
        formats[found].format == &png_output ? png_obstacle(out->like, result) : NULL;
    if (obstacle)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: a PNG cannot hold %s; save the result of %s as .tif, .nii.gz or .npy",
                    path, obstacle, format_shape(result->shape).chars);
    if (result->classes > MOST_MASK_CLASSES)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: a mask of %" PRId64 " classes is over the limit of %d", path,
                    result->classes, MOST_MASK_CLASSES);
    w->format = formats[found].format;
    out->ending = formats[found].ending;
    out->type = type_in(w->format, out->like, result);
    const bool in_colour = has_colour_label(result);
    w->stores_labels = result->labels && (w->format->has_colours || !in_colour);
    out->samples = result->classes == 0 ? result->shape.c : in_colour && w->stores_labels ? 3 : 1;
    const scan_palette *palette = result->palette;
    bool has_palette = result->classes > 0 && palette && out->samples == 1 && out->type.size == 1;
    for (int64_t i = 0; has_palette && i < result->classes; i++)
        has_palette = (w->stores_labels ? result->labels[i] : i) < palette->count;
    out->result.palette = has_palette ? palette : NULL;
    return PLEAT_OK;
}

static bool fits_in(element_type type, double value)
{
    const double span = ldexp(1, 8 * type.size),
                 least = type.kind == ELEMENT_SIGNED ? -span / 2 : 0;
    return value >= least && value < least + span && value == floor(value);
}

/* GDAL compares each band of a colour with the value. */
static bool is_stored(const int32_t *labels, int64_t count, int32_t value, bool in_any_band)
{
    for (int64_t k = 0; k < count; k++) {
        if (labels[k] == value)
            return true;
        for (int c = 0; c < 3 && in_any_band && label_is_colour(labels[k]); c++)
            if ((labels[k] >> 8 * c & 0xff) == value)
                return true;
    }
    return false;
}

/* The background, if no other is left. */
static int32_t unused_label(const scan_output *out, const int32_t *labels)
{
    const int64_t count = out->result.classes;
    const int32_t *ignored = out->result.ignored_label;
    if (ignored && fits_in(out->type, *ignored) && !is_stored(labels, count, *ignored, true))
        return *ignored;
    for (int in_any_band = 1; in_any_band >= 0; in_any_band--)
        for (int32_t value = UINT8_MAX; value >= 0; value--)
            if (!is_stored(labels, count, value, in_any_band))
                return value;
    return labels[0];
}

static pleat_status choose_no_data(scan_writer *w, const char *path, pleat_error *error)
{
    scan_output *out = &w->out;
    const int64_t classes = out->result.classes;
    out->has_no_data = w->format == &tiff_output;
    if (classes == 0) {
        const double own = scan_gap_value(out->like);
        out->no_data =
            out->has_no_data && out->type.size <= 2 && fits_in(out->type, own) ? (int32_t)own : 0;
        return PLEAT_OK;
    }
    int32_t *labels = w->labels_and_gap = memory_zeroed(classes + 1, sizeof *labels);
    if (!labels)
        return FAIL_MEMORY(error, 4 * classes, path);
    for (int32_t k = 0; k < classes; k++)
        labels[k] = w->stores_labels ? out->result.labels[k] : k;
    out->no_data = labels[classes] = out->has_no_data ? unused_label(out, labels) : labels[0];
    out->has_no_data &= out->no_data != labels[0];
    return PLEAT_OK;
}

pleat_status scan_writer_open(const char *path, scan *like, const scan_result *result,
                              scan_writer **writer, pleat_error *error)
{
    scan_writer *const w = *writer = calloc(1, sizeof *w);
    if (!w)
        return FAIL_MEMORY(error, sizeof *w, path);
    scan_output *out = &w->out;
    out->like = like->source->parts ? like->source->parts : like;
    out->result = *result;
    if (result->classes > 0)
        out->result.shape.c = 1;
    TRY(choose_format(w, path, error));
    if (result->has_gaps)
        TRY(choose_no_data(w, path, error));
    TRY(pending_file_begin(path, &out->file, error));
    w->has_file = true;
    TRY(w->format->begin(out, error));
    const int64_t row_bytes = output_row_bytes(out);
    w->row = memory_alloc(row_bytes);
    if (!w->row)
        return FAIL_MEMORY(error, row_bytes, path);
    return spool_open(path, (out->samples - 1) * out->channel_rows * row_bytes, SPOOL_MEMORY_BYTES,
                      &w->waiting, error);
}

static inline void store_integer(char *row, int size, int64_t i, int32_t value)
{
    if (size == 1)
        ((uint8_t *)row)[i] = (uint8_t)value;
    else if (size == 2)
        ((uint16_t *)row)[i] = (uint16_t)value;
    else
        ((int32_t *)row)[i] = value;
}

static pleat_status write_mask_row(scan_writer *w, const uint16_t *classes, pleat_error *error)
{
    const scan_output *out = &w->out;
    const int32_t *const labels = w->labels_and_gap  ? w->labels_and_gap
                                  : w->stores_labels ? out->result.labels
                                                     : NULL;
    const int64_t width = out->result.shape.w;
    const int size = out->type.size;
    char *const row = w->row;
    int16_t most = INT16_MIN; /* signed, which is what SSE2 can compare */
#pragma omp simd reduction(max : most)
    for (int64_t x = 0; x < width; x++) {
        const int16_t shifted = (int16_t)(classes[x] + INT16_MIN);
        most = (int16_t)(shifted > most ? shifted : most);
    }
    if (most - INT16_MIN >= out->result.classes + out->result.has_gaps)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: class %d is not among its %" PRId64,
                    out->file.path, most - INT16_MIN, out->result.classes);
    if (labels && out->samples == 3) {
        for (int64_t x = 0; x < width; x++) {
            const int32_t label = labels[classes[x]];
            for (int c = 0; c < 3; c++)
                store_integer(row, size, 3 * x + c,
                              label_is_colour(label) ? label >> (16 - 8 * c) & 0xff : label);
        }
    } else if (labels && size == 1) {
        for (int64_t x = 0; x < width; x++)
            row[x] = (char)labels[classes[x]];
    } else {
        for (int64_t x = 0; x < width; x++)
            store_integer(row, size, x, labels ? labels[classes[x]] : classes[x]);
    }
    return w->format->write_row(&w->out, row, error);
}

/* Takes every `step`th value. As an integer, NaN is the no-data value, or 0. */
static void convert_image_row(const scan_writer *w, const float *values, int64_t step)
{
    const int size = w->out.type.size;
    const int64_t count = output_row_bytes(&w->out) / size;
    const float top = size == 1 ? UINT8_MAX : UINT16_MAX;
    if (size == sizeof(float)) {
        for (int64_t i = 0; i < count; i++)
            ((float *)w->row)[i] = values[i * step];
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const float value = values[i * step] > 0 ? values[i * step] : 0;
        int32_t level = (int32_t)((value < top ? value : top) + 0.5);
        if (w->out.has_no_data && isnan(values[i * step]))
            level = w->out.no_data;
        else if (w->out.has_no_data && level == w->out.no_data)
            level += level > 0 ? -1 : 1;
        store_integer(w->row, size, i, level);
    }
}

static pleat_status write_image_row(scan_writer *w, const float *values, pleat_error *error)
{
    scan_output *out = &w->out;
    const int64_t group = out->channel_rows, bytes = output_row_bytes(out);
    convert_image_row(w, values, group > 0 ? out->samples : 1);
    TRY(w->format->write_row(out, w->row, error));
    if (group == 0)
        return PLEAT_OK;
    for (int64_t c = 1; c < out->samples; c++) {
        convert_image_row(w, values + c, out->samples);
        TRY(spool_write(&w->waiting, ((c - 1) * group + w->rows_done % group) * bytes, w->row,
                        bytes, error));
    }
    for (int64_t i = 0; (w->rows_done + 1) % group == 0 && i < (out->samples - 1) * group; i++) {
        TRY(spool_read(&w->waiting, i * bytes, w->row, bytes, error));
        TRY(w->format->write_row(out, w->row, error));
    }
    return PLEAT_OK;
}

static pleat_status wrong_count(const scan_writer *w, int64_t rows, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: %" PRId64 " rows are not those of its %s",
                w->out.file.path, rows, format_shape(w->out.result.shape).chars);
}

pleat_status scan_writer_append(scan_writer *w, const void *rows, int64_t count, pleat_error *error)
{
    const tensor_shape s = w->out.result.shape;
    if (count > s.d * s.h - w->rows_done)
        return wrong_count(w, w->rows_done + count, error);
    for (int64_t i = 0; i < count; i++, w->rows_done++)
        TRY(w->out.result.classes > 0
                ? write_mask_row(w, (const uint16_t *)rows + i * s.w, error)
                : write_image_row(w, (const float *)rows + i * s.w * s.c, error));
    return PLEAT_OK;
}

pleat_status scan_writer_finish(scan_writer *w, pleat_error *error)
{
    if (w->rows_done != w->out.result.shape.d * w->out.result.shape.h)
        return wrong_count(w, w->rows_done, error);
    TRY(w->format->finish(&w->out, error));
    w->has_file = false;
    return pending_file_commit(&w->out.file, error);
}

void scan_writer_close(scan_writer *w)
{
    if (!w)
        return;
    if (w->out.state)
        w->format->release(&w->out);
    if (w->has_file)
        pending_file_discard(&w->out.file);
    spool_close(&w->waiting);
    free(w->labels_and_gap);
    free(w->row);
    free(w);
}
