#include "data/samples.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/augment.h"
#include "data/cases/fit.h"
#include "data/cases/prepared.h"
#include "data/sources/tiff_sample.h"
#include "data/statistics.h"

static bool same_size(tensor_shape a, tensor_shape b)
{
    a.c = b.c;
    return same_shape(a, b);
}

/* Three axes are those of a volume, or channels and an image's. Unless the user has said which,
 * the model settles it; the values lie alike. */
static bool is_other_reading(const sample_source *source)
{
    const tensor_shape have = source->data->images.shape, want = source->shape;
    return source->data->options.channel_order == PLEAT_CHANNELS_AUTO && have.c == want.d &&
           have.d == want.c && have.c != have.d && min64(have.c, have.d) == 1 && have.h == want.h &&
           have.w == want.w;
}

tensor_shape sample_as_read(const sample_source *source, tensor_shape stored)
{
    if (is_other_reading(source))
        return (tensor_shape){stored.d, .size = {stored.c, stored.h, stored.w}};
    return stored;
}

int64_t sample_target_floats(const sample_source *source)
{
    const scan_preparation *how = source->patches.preparation;
    return source->data->cases ? shape_values(target_shape(how, source->shape)) : 0;
}

static pleat_status check_patches(const sample_source *source, pleat_error *error)
{
    const pleat_dataset *data = source->data;
    const scan_preparation *how = source->patches.preparation;
    if (!how)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: these are scans with masks or targets, and not images with classes; give "
                    "them to 'unet' or another network that makes a mask or an image, or pass "
                    "--folders-are-classes if their folders are classes",
                    data->name);
    if (source->augment & PLEAT_AUGMENT_CROP)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "patches are cut at random anyway; pass --augment with zoom in place of crop");
    if (how->classes == 0 &&
        source->augment & ~(PLEAT_AUGMENT_FLIP | PLEAT_AUGMENT_SHIFT | PLEAT_AUGMENT_TRANSPOSE))
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "rotate, zoom, intensity, noise and shade would change what the targets are to their "
            "scans; for the task 'image', pass --augment with flip, shift or transpose");
    return check_cases_fit(data, how, error);
}

static pleat_status refuse_shape(const sample_source *source, pleat_error *error)
{
    const data_source *images = &source->data->images;
    const tensor_shape have = images->shape, want = source->shape;
    char kind[64], advice[160] = "";
    if (kind_of_source(images)->scaled_to_fit && have.d == 1)
        snprintf(kind, sizeof kind, have.c == 1 || have.c == 3 ? "grey or RGB" : "of %d channels",
                 (int)have.c);
    else
        snprintf(kind, sizeof kind, "%s", format_shape(have).chars);
    if (have.c == 1 && have.d > 1 && want.d == 1)
        snprintf(
            advice, sizeof advice,
            "; volumes are not resized, so give a 3-D model, or pass --layout nchw to read them as "
            "images of %" PRId64 " channels",
            have.d);
    else if ((have.d > 1 || want.d > 1) && !same_size(have, want))
        snprintf(advice, sizeof advice, "; volumes are not resized, so give data of that size");
    return FAIL(error, PLEAT_ERROR_DATA, "%s: the images are %s, but the model takes %s%s",
                source->data->name, kind, format_shape(want).chars, advice);
}

pleat_status samples_check(const sample_source *source, pleat_error *error)
{
    const pleat_dataset *data = source->data;
    if (data->cases)
        return check_patches(source, error);
    if (source->augment & ~(PLEAT_AUGMENT_FLIP | PLEAT_AUGMENT_SHIFT | PLEAT_AUGMENT_CROP))
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "%s: transpose, rotate, zoom, intensity, noise and shade are only for patches of "
            "scans; pass --augment with flip, shift or crop",
            data->name);
    const tensor_shape have = sample_as_read(source, data->images.shape), want = source->shape;
    const int64_t resize = samples_resize(source);
    if (resize < 0 || resize > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "images cannot be resized to %" PRId64 " pixels",
                    resize);
    const bool any_size = kind_of_source(&data->images)->scaled_to_fit,
               volumes = have.d > 1 || want.d > 1;
    const bool channels_fit = have.c == want.c || (have.c == 1 && want.c == 3) ||
                              (have.c == 3 && want.c == 1) ||
                              (have.c + 1 == want.c && tiff_has_alpha(&data->images, 0));
    const bool size_fits = same_size(have, want) || (!volumes && (any_size || resize > 0));
    if (!channels_fit || !size_fits)
        return refuse_shape(source, error);
    if (data->companion_count > 0 && source->augment)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: flips, shifts and crops would not move the targets or other inputs along "
                    "with the images; pass --augment none",
                    data->name);
    if (volumes && source->augment)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: flips, shifts and crops are only for images, and these are volumes of %s; "
                    "pass --augment none",
                    data->name, format_shape(have).chars);
    return PLEAT_OK;
}

bool samples_are_at_hand(const sample_source *source)
{
    const data_source *images = &source->data->images;
    return source_is_in_memory(images) && !(source->augment & PLEAT_AUGMENT_CROP) &&
           same_size(sample_as_read(source, images->shape), source->shape);
}

/* Writes CDHW pixels as floats, in the same pass. With p NULL they are only brought to 0 to 1. */
static void standardize(const kernel_table *kernels, const preprocessing *p, const void *pixels,
                        pleat_pixel_type type, tensor_shape shape, float *to)
{
    const int64_t plane = shape_pixels(shape);
    double mean = 0, deviation = 1;
    if (p && p->standardize == PLEAT_STANDARDIZE_IMAGE) {
        pixel_sums sums = {0};
        sums_add(&sums, pixels, type, 0, shape_values(shape));
        const statistics own = statistics_of(sums);
        mean = own.mean;
        deviation = statistics_deviation(own);
    }
    for (int64_t c = 0; c < shape.c; c++, to += plane) {
        if (p && p->standardize == PLEAT_STANDARDIZE_CHANNEL) {
            mean = p->mean[c];
            deviation = p->deviation[c];
        }
        const float shift = (float)(-mean / deviation);
        if (type == PLEAT_PIXEL_U8)
            kernels->scale_bytes((const uint8_t *)pixels + c * plane,
                                 (float)(1 / (255 * deviation)), shift, to, plane);
        else
            kernels->scale_floats((const float *)pixels + c * plane, (float)(1 / deviation), shift,
                                  to, plane);
    }
}

/* The weights are those of ITU-R 601, as in Pillow. */
static float luma(float red, float green, float blue)
{
    return 0.299F * red + 0.587F * green + 0.114F * blue;
}

static void colour_to_grey(const void *pixels, pleat_pixel_type type, int64_t plane, float *to)
{
    const uint8_t *bytes = pixels;
    const float *floats = pixels;
    for (int64_t i = 0; type == PLEAT_PIXEL_U8 && i < plane; i++)
        to[i] = luma(bytes[i], bytes[i + plane], bytes[i + 2 * plane]) / UINT8_MAX;
    for (int64_t i = 0; type == PLEAT_PIXEL_F32 && i < plane; i++)
        to[i] = luma(floats[i], floats[i + plane], floats[i + 2 * plane]);
}

void sample_finish(const kernel_table *kernels, const sample_source *source, int64_t index,
                   int64_t epoch, const void *pixels, pleat_pixel_type type, int64_t channels,
                   float *to)
{
    const tensor_shape shape = source->shape;
    const int64_t plane = shape_pixels(shape);
    if (channels == shape.c && !source->augment) {
        standardize(kernels, source->preprocessing, pixels, type, shape, to);
        return;
    }
    tensor_shape given = shape;
    given.c = channels;
    if (channels > shape.c)
        colour_to_grey(pixels, type, plane, to);
    else if (pixels != to)
        standardize(kernels, NULL, pixels, type, given, to);
    for (int64_t c = channels; c < shape.c; c++)
        floats_copy(to + c * plane, to, plane);
    augment_in_place((augment_key){source->seed, epoch, index}, source->augment, shape, to);
    standardize(kernels, source->preprocessing, to, PLEAT_PIXEL_F32, shape, to);
}

void sample_copy(const kernel_table *kernels, const sample_source *source, int64_t index,
                 int64_t epoch, float *to)
{
    sample_view view;
    (void)source_read(&source->data->images, index, NULL, &view, NULL); /* it is in memory */
    sample_finish(kernels, source, index, epoch, view.values, view.type,
                  sample_as_read(source, view.shape).c, to);
}
