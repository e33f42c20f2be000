#include "data/sources/tiff_sample.h"

#include <math.h>

#include "base/memory.h"
#include "formats/alpha.h"
#include "formats/image.h"
#include "formats/scan.h"

#define MAX_SAMPLE_VALUES (4 * MAX_IMAGE_PIXELS)

/* With its alpha. *has_alpha says whether that is more than the source counts. Call scan_close even
 * on failure. */
static pleat_status open_whole(const data_source *source, const char *path, scan *image,
                               bool *has_alpha, pleat_error *error)
{
    scan_options options = {.order = source->channel_order, .keeps_alpha = source->keeps_alpha};
    TRY(scan_open(path, &options, image, error));
    if (image->shape.d > 1 && source->channel_order != PLEAT_CHANNELS_AUTO)
        options.expected.d = 1; /* pages without names are channels, since those were asked for */
    *has_alpha = image->has_alpha && !source->keeps_alpha;
    options.expected.c = *has_alpha ? image->shape.c + 1 : 0;
    if (options.expected.c || options.expected.d) {
        scan_close(image);
        TRY(scan_open(path, &options, image, error));
    }
    if (shape_values(image->shape) > MAX_SAMPLE_VALUES)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: its %s values are over the limit of 2^29 for a classifier's image", path,
                    format_shape(image->shape).chars);
    return PLEAT_OK;
}

static pleat_pixel_type type_of_pixels(const scan *image)
{
    if (image->type.kind != ELEMENT_UNSIGNED || image->bits > 16 || image->is_scaled)
        return PLEAT_PIXEL_F32;
    return image->bits > 8 ? PLEAT_PIXEL_U16 : PLEAT_PIXEL_U8;
}

/* The stored value that becomes 1. It goes by the type alone, so that all files are on one scale.
 */
static float white_of(const scan *image)
{
    if (image->type.kind == ELEMENT_FLOAT || image->type.kind == ELEMENT_BFLOAT || image->is_scaled)
        return 1;
    const bool is_packed = image->type.kind == ELEMENT_UNSIGNED && image->bits < 16;
    return is_packed ? (float)((1 << image->bits) - 1) : image->bits > 8 ? UINT16_MAX : UINT8_MAX;
}

/* Leaves *values for the caller to free, even on failure. Pixels of no data are 0. */
static pleat_status read_planes(scan *image, float **values, pleat_error *error)
{
    const int64_t count = shape_values(image->shape);
    float *planes = *values = floats_alloc(count);
    if (!planes)
        return FAIL_MEMORY(error, float_bytes(count), image->path);
    TRY(scan_read(image, whole_region(image->shape), planes, error));
    int infinite = 0;
#pragma omp simd reduction(| : infinite)
    for (int64_t i = 0; i < count; i++) {
        infinite |= fabsf(planes[i]) == INFINITY;
        planes[i] = isnan(planes[i]) ? 0 : planes[i];
    }
    return infinite ? FAIL(error, PLEAT_ERROR_DATA, "%s: has a pixel that is infinite", image->path)
                    : PLEAT_OK;
}

/* Brings planes to the whole range of the view's integers, which it gets at the view's strides. */
static pleat_status narrow(const scan *image, const float *planes, sample_view *view,
                           pleat_error *error)
{
    const int64_t plane = shape_pixels(image->shape), step = view->strides[AXIS_W];
    const int64_t bytes = shape_values(image->shape) * pixel_bytes(view->type);
    view->values = view->owned = memory_alloc(bytes);
    if (!view->owned)
        return FAIL_MEMORY(error, bytes, image->path);
    const bool is_byte = view->type == PLEAT_PIXEL_U8;
    const float top = is_byte ? UINT8_MAX : UINT16_MAX, scale = top / white_of(image);
    for (int64_t c = 0; c < image->shape.c; c++) {
        for (int64_t i = 0, at = c * view->channel_stride; i < plane; i++, at += step) {
            const float value = planes[c * plane + i] * scale + 0.5F;
            const uint16_t level = (uint16_t)(value < 0 ? 0 : value > top ? top : value);
            if (is_byte)
                ((uint8_t *)view->owned)[at] = (uint8_t)level;
            else
                ((uint16_t *)view->owned)[at] = level;
        }
    }
    return PLEAT_OK;
}

static void set_strides(sample_view *view, int64_t together)
{
    const tensor_shape s = view->shape;
    view->channel_stride = together > 1 ? 1 : shape_pixels(s);
    view->strides[AXIS_D] = s.h * s.w * together;
    view->strides[AXIS_H] = s.w * together;
    view->strides[AXIS_W] = together;
}

/* `view` has its shape and type. If that shape lacks the scan's last channel, that is alpha. */
static pleat_status read_values(scan *image, int64_t divisor, sample_view *view, pleat_error *error)
{
    const float white = white_of(image);
    float *planes;
    pleat_status status = read_planes(image, &planes, error);
    set_strides(view, 1);
    if (status == PLEAT_OK && view->type == PLEAT_PIXEL_F32) {
        view->values = view->owned = planes;
        view->gain = 1 / (divisor ? (float)divisor : white);
        return PLEAT_OK;
    }
    /* A picture's alpha may hold its drawing, as a PNG's may. */
    const bool may_be_drawn = view->shape.c < image->shape.c && view->shape.d == 1 &&
                              (view->shape.c == 1 || view->shape.c == 3);
    set_strides(view, may_be_drawn ? image->shape.c : 1);
    view->gain = divisor ? white / (float)divisor : 1;
    if (status == PLEAT_OK)
        status = narrow(image, planes, view, error);
    free(planes);
    if (status == PLEAT_OK && may_be_drawn) {
        remove_alpha(&(decoded_image){image->shape, (int)pixel_bytes(view->type), view->owned});
        set_strides(view, view->shape.c);
    }
    return status;
}

pleat_status tiff_sample_read(const data_source *source, const char *path, bool header_only,
                              sample_view *view, pleat_error *error)
{
    scan image;
    bool has_alpha = false;
    pleat_status status = open_whole(source, path, &image, &has_alpha, error);
    *view = (sample_view){.type = type_of_pixels(&image), .shape = image.shape};
    view->shape.c -= has_alpha && !source->adds_alpha;
    if (status == PLEAT_OK && !header_only)
        status = read_values(&image, source->divisor, view, error);
    scan_close(&image);
    return status;
}

bool tiff_has_alpha(const data_source *source, int64_t index)
{
    const char *path = source_sample_path(source, index);
    scan image = {0};
    bool has_alpha = false;
    const bool is_open = path && content_of_file(path) == CONTENT_TIFF &&
                         open_whole(source, path, &image, &has_alpha, NULL) == PLEAT_OK;
    scan_close(&image);
    return is_open && has_alpha;
}
