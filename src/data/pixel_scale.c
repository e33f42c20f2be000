#include "data/pixel_scale.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "formats/image.h"

pleat_status check_pixel_divisor(int64_t divisor, pleat_error *error)
{
    if (divisor == 0 || divisor == 1 || divisor == UINT8_MAX)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "pixels are divided by 1 or 255, not by %" PRId64,
                divisor);
}

pleat_status dataset_divide_pixels(pleat_dataset *data, pleat_error *error)
{
    const int64_t divisor = data->options.pixel_divisor;
    return divisor
               ? kind_of_source(&data->images)->divide(&data->images, divisor, data->name, error)
               : PLEAT_OK;
}

/* From so many images on, they cannot all be unusually dark or bright. */
enum { ENOUGH_IMAGES = 16, MOST_SAMPLED = 64 };

typedef struct {
    double largest, rms;
} magnitude;

/* Image files lie in 0 to 1, and are not decoded for this, unless they are TIFFs. */
static bool has_any_range(const data_source *source)
{
    const char *first = source_sample_path(source, 0);
    return source_is_in_memory(source) || (first && content_of_file(first) == CONTENT_TIFF);
}

static pleat_status measure_magnitude(const data_source *source, magnitude *seen,
                                      pleat_error *error)
{
    const int64_t samples =
        min64(source->count, source_is_in_memory(source) ? MOST_SAMPLED : ENOUGH_IMAGES);
    double largest = 0, squares = 0, count = 0;
    for (int64_t i = 0; i < samples; i++) {
        sample_view view;
        TRY(source_read(source, i * source->count / samples, NULL, &view, error));
        const int64_t size = shape_values(view.shape);
        const double unit = (double)view.gain / (view.type == PLEAT_PIXEL_U8    ? UINT8_MAX
                                                 : view.type == PLEAT_PIXEL_U16 ? UINT16_MAX
                                                                                : 1);
        for (int64_t at = 0; at < size; at++) {
            const double value = fabsf(stored_value(view.values, view.type, at)) * unit;
            largest = value > largest ? value : largest;
            squares += value * value;
        }
        count += (double)size;
        free(view.owned);
    }
    *seen = (magnitude){largest, sqrt(squares / count)};
    return PLEAT_OK;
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
    magnitude seen = {1, 0};
    if (has_any_range(&data->images))
        TRY(measure_magnitude(&data->images, &seen, error));
    const bool many = data->images.count >= ENOUGH_IMAGES;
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
