#include "data/pixel_scale.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"

pleat_status check_pixel_divisor(int64_t divisor, pleat_error *error)
{
    if (divisor == 0 || divisor == 1 || divisor == UINT8_MAX)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "pixels are divided by 1 or 255, not by %" PRId64,
                divisor);
}

pleat_status dataset_divide_pixels(pleat_dataset *data, pleat_error *error)
{
    const int64_t divisor = data->options.pixel_divisor,
                  count = data->n * shape_values(data->shape);
    const bool bytes = data->type == PLEAT_PIXEL_U8;
    if (!data->pixels || divisor == 0 || divisor == (bytes ? UINT8_MAX : 1))
        return PLEAT_OK;
    float *divided = !bytes && data->owned_pixels ? data->owned_pixels : floats_alloc(count);
    if (!divided)
        return FAIL_MEMORY(error, float_bytes(count), data->name);
    for (int64_t i = 0; i < count; i++)
        divided[i] = dataset_stored_pixel(data, i) / (float)divisor;
    if (bytes)
        free(data->owned_pixels);
    data->pixels = data->owned_pixels = divided;
    data->type = PLEAT_PIXEL_F32;
    return PLEAT_OK;
}

float file_pixel_gain(const pleat_dataset *data, int value_bytes)
{
    const int64_t divisor = data->options.pixel_divisor;
    if (divisor == 0 || !dataset_is_streamed(data))
        return 1;
    return (float)(value_bytes == 1 ? UINT8_MAX : UINT16_MAX) / (float)divisor;
}

/* From so many images on, they cannot all be unusually dark or bright. */
enum { ENOUGH_IMAGES = 16, MOST_SAMPLED = 64 };

typedef struct {
    double largest, rms;
} magnitude;

static magnitude sample_magnitude(const pleat_dataset *data)
{
    const int64_t images = min64(data->n, MOST_SAMPLED), size = shape_values(data->shape);
    const double unit = data->type == PLEAT_PIXEL_U8 ? 1.0 / UINT8_MAX : 1;
    double largest = 0, squares = 0;
    for (int64_t image = 0; image < images; image++) {
        const int64_t first = image * data->n / images * size;
        for (int64_t at = first; at < first + size; at++) {
            const double value = fabsf(dataset_stored_pixel(data, at));
            largest = value > largest ? value : largest;
            squares += value * value;
        }
    }
    return (magnitude){largest * unit, sqrt(squares / (double)(images * size)) * unit};
}

/* The root mean square of the pixels that the statistics describe; 0 if they describe none. */
static double expected_rms(const pleat_model *model)
{
    const preprocessing *p = &model->preprocessing;
    const int64_t channels = model->graph.nodes[0].shape.c;
    if (p->standardize != PLEAT_STANDARDIZE_CHANNEL || (p->mean[0] == 0 && p->deviation[0] == 1))
        return 0;
    double squares = 0;
    for (int64_t c = 0; c < channels; c++)
        squares += pow(p->mean[c], 2) + pow(p->deviation[c], 2);
    return sqrt(squares / (double)channels);
}

pleat_status check_pixel_scale(const pleat_model *model, const pleat_dataset *data,
                               pleat_error *error)
{
    /* A wrong scale is off by 255. The bounds leave room for images that are merely unusual. */
    enum { TOO_LARGE = 30, TOO_LARGE_UNDER_1 = 150, TOO_SMALL = 20 };
    const double expected = expected_rms(model);
    if (expected == 0 || data->options.pixel_divisor)
        return PLEAT_OK;
    const magnitude seen = dataset_is_streamed(data) ? (magnitude){1, 0} : sample_magnitude(data);
    const bool many = data->n >= ENOUGH_IMAGES;
    const bool too_large = seen.largest > 1 ? seen.rms > TOO_LARGE * expected
                                            : many && seen.rms > TOO_LARGE_UNDER_1 * expected;
    const bool too_small =
        seen.largest > 0 && TOO_SMALL * fmax(seen.largest, many ? 0 : 1) < expected;
    if (!too_large && !too_small)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: its pixels reach %.3g as they are read, but the model's are typically %.3g; "
                "pass --pixel-divisor 255 to divide the stored values, or 1 to keep them",
                data->name, seen.largest, expected);
}
