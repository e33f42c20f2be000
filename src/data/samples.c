#include "data/samples.h"

#include "base/memory.h"
#include "data/augment.h"
#include "data/render.h"
#include "data/statistics.h"

bool samples_are_at_hand(const sample_source *source)
{
    const pleat_dataset *data = source->data;
    return !dataset_is_streamed(data) && !(source->augment & PLEAT_AUGMENT_CROP) &&
           data->shape.h == source->shape.h && data->shape.w == source->shape.w;
}

/* Writes CHW pixels as floats, in the same pass. With p NULL they are only brought to 0 to 1. */
static void standardize(const kernel_table *kernels, const preprocessing *p, const void *pixels,
                        pleat_pixel_type type, tensor_shape shape, float *to)
{
    const int64_t plane = shape_pixels(shape);
    double mean = 0, deviation = 1;
    if (p && p->standardize == PLEAT_STANDARDIZE_IMAGE) {
        const statistics own = statistics_of(pixels, type, 0, 1, 0, shape_values(shape));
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
    if (channels > shape.c)
        colour_to_grey(pixels, type, plane, to);
    else if (pixels != to)
        standardize(kernels, NULL, pixels, type, image_shape(channels, shape.h, shape.w), to);
    for (int64_t c = channels; c < shape.c; c++)
        floats_copy(to + c * plane, to, plane);
    augment_in_place(source, index, epoch, to);
    standardize(kernels, source->preprocessing, to, PLEAT_PIXEL_F32, shape, to);
}

void sample_copy(const kernel_table *kernels, const sample_source *source, int64_t index,
                 int64_t epoch, float *to)
{
    const pleat_dataset *data = source->data;
    sample_finish(kernels, source, index, epoch, dataset_image(data, index), data->type,
                  data->shape.c, to);
}
