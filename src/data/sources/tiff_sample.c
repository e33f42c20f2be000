#include "data/sources/tiff_sample.h"

#include <math.h>

#include "base/memory.h"
#include "formats/alpha.h"
#include "formats/image.h"
#include "formats/scan.h"

#define MAX_SAMPLE_VALUES (4 * MAX_IMAGE_PIXELS)

/* With its alpha, if it has any, which *has_alpha then says. Call scan_close even on failure. */
static pleat_status open_whole(const data_source *source, const char *path, scan *image,
                               bool *has_alpha, pleat_error *error)
{
    scan_options options = {.order = source->channel_order};
    TRY(scan_open(path, &options, image, error));
    if (image->shape.d > 1 && source->channel_order != PLEAT_CHANNELS_AUTO)
        options.expected.d = 1; /* pages without names are channels, since those were asked for */
    *has_alpha = image->hides_alpha;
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
    view->shape.c -= has_alpha && !source->keeps_alpha;
    if (status == PLEAT_OK && !header_only)
        status = read_values(&image, source->divisor, view, error);
    scan_close(&image);
    return status;
}

/* More than the two values of a cut-out, in a picture that is not drawn in alpha alone. */
static bool alpha_has_shades(scan *image)
{
    const int64_t plane = shape_pixels(image->shape);
    bool has_shades = false, has_colours = false;
    float *planes;
    if (read_planes(image, &planes, NULL) == PLEAT_OK) {
        const float *alpha = planes + (image->shape.c - 1) * plane, white = white_of(image);
        for (int64_t i = 0; i < plane; i++)
            has_shades |= alpha[i] != alpha[0] && alpha[i] != 0 && alpha[i] != white;
        for (int64_t i = 0; i < (image->shape.c - 1) * plane && !has_colours; i++)
            has_colours = planes[i] != planes[i - i % plane];
    }
    free(planes);
    return has_shades && has_colours;
}

/* Call scan_close whatever it says. */
static bool open_with_alpha(const data_source *source, int64_t index, scan *image)
{
    *image = (scan){0};
    const char *path = index < source->files.count ? source->files.items[index] : NULL;
    bool has_alpha = false;
    return path && content_of_file(path) == CONTENT_TIFF &&
           open_whole(source, path, image, &has_alpha, NULL) == PLEAT_OK && has_alpha;
}

bool tiff_has_alpha(const data_source *source, int64_t index)
{
    scan image;
    const bool has_alpha = open_with_alpha(source, index, &image);
    scan_close(&image);
    return has_alpha;
}

bool tiff_alpha_may_be_data(const data_source *source)
{
    enum { MOST_SAMPLED = 16 };
    const int64_t count = min64(source->files.count, MOST_SAMPLED);
    bool all_have_it = true, has_shades = false;
    for (int64_t i = 0; i < count && all_have_it; i++) {
        scan image;
        all_have_it = open_with_alpha(source, i * source->files.count / count, &image);
        has_shades = has_shades || (all_have_it && alpha_has_shades(&image));
        scan_close(&image);
    }
    return all_have_it && has_shades;
}
