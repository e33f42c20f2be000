#include "data/preprocess.h"

#include <math.h>

#include "base/memory.h"

typedef struct {
    double mean, deviation;
} statistics;

/* Of `runs` runs of `length` values, `stride` apart, from value `first` of the data set. */
static statistics statistics_of(const pleat_dataset *data, int64_t first, int64_t runs,
                                int64_t stride, int64_t length)
{
    const bool bytes = data->type == PLEAT_PIXEL_U8;
    /* Sums of floats are taken about the first value, so that a large mean does not cancel. */
    const double origin = bytes ? 0 : ((const float *)data->pixels)[first];
    double sum = 0, squares = 0;
    for (int64_t run = 0; run < runs; run++, first += stride) {
        uint64_t byte_sum = 0, byte_squares = 0;
        for (int64_t i = 0; bytes && i < length; i++) {
            const uint64_t value = ((const uint8_t *)data->pixels)[first + i];
            byte_sum += value;
            byte_squares += value * value;
        }
        sum += (double)byte_sum;
        squares += (double)byte_squares;
        for (int64_t i = 0; !bytes && i < length; i++) {
            const double value = ((const float *)data->pixels)[first + i] - origin;
            sum += value;
            squares += value * value;
        }
    }
    const double count = (double)(runs * length), mean = sum / count, unit = bytes ? 1.0 / 255 : 1;
    const double deviation = sqrt(fmax(squares / count - mean * mean, 0)) * unit;
    /* Flat images are centred, and not scaled. */
    return (statistics){(origin + mean) * unit, deviation > 1e-30 ? deviation : 1};
}

void preprocessing_fit(const pleat_dataset *data, preprocessing *p)
{
    const int64_t plane = data->shape.h * data->shape.w;
    for (int64_t c = 0; c < data->shape.c; c++) {
        const statistics channel =
            statistics_of(data, c * plane, data->n, image_size(data->shape), plane);
        p->mean[c] = (float)channel.mean;
        p->deviation[c] = (float)channel.deviation;
    }
}

void preprocess_image(const kernel_table *kernels, const preprocessing *p,
                      const pleat_dataset *data, int64_t index, float *to)
{
    const int64_t size = image_size(data->shape), plane = data->shape.h * data->shape.w;
    statistics s = {0, 1};
    if (p && p->standardize == PLEAT_STANDARDIZE_IMAGE)
        s = statistics_of(data, index * size, 1, 0, size);
    for (int64_t c = 0; c < data->shape.c; c++, to += plane) {
        if (p && p->standardize == PLEAT_STANDARDIZE_CHANNEL)
            s = (statistics){p->mean[c], p->deviation[c]};
        const float shift = (float)(-s.mean / s.deviation);
        if (data->type == PLEAT_PIXEL_U8)
            kernels->scale_bytes((const uint8_t *)dataset_image(data, index) + c * plane,
                                 (float)(1 / (255 * s.deviation)), shift, to, plane);
        else
            kernels->scale_floats((const float *)dataset_image(data, index) + c * plane,
                                  (float)(1 / s.deviation), shift, to, plane);
    }
}

pleat_status check_images_fit(const pleat_context *context, const pleat_model *model,
                              const pleat_dataset *data, pleat_error *error)
{
    const image_shape input = model->graph.nodes[0].shape;
    if (!same_shape(input, data->shape))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: the images are %s, but the model takes %s",
                    data->name, format_shape(data->shape).chars, format_shape(input).chars);
    const preprocessing *p = &model->preprocessing;
    if (!context || p->standardize != PLEAT_STANDARDIZE_CHANNEL || !model->info.trained)
        return PLEAT_OK;
    const statistics seen =
        statistics_of(data, 0, min64(data->n, 64), image_size(input), input.h * input.w);
    if (seen.deviation > 20 * p->deviation[0] || seen.deviation < p->deviation[0] / 50)
        context_notice(context,
                       "%s: pixels vary by %.3g here and by %.3g in the model's training data; "
                       "bytes are read as 0 to 1, and floats as they are",
                       data->name, seen.deviation, p->deviation[0]);
    return PLEAT_OK;
}

pleat_status match_classes(const pleat_model *model, const pleat_dataset *data, int32_t **class_map,
                           pleat_error *error)
{
    if (!data->labels)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: there are no labels", data->name);
    int32_t *map = memory_zeroed(data->classes.count, sizeof *map);
    if (!map)
        return FAIL_MEMORY(error, data->classes.count * 4, data->name);
    for (int64_t i = 0; i < data->classes.count; i++) {
        map[i] = (int32_t)names_find(&model->classes, data->classes.items[i], i);
        if (map[i] < 0) {
            free(map);
            return FAIL(error, PLEAT_ERROR_DATA, "%s: class '%s' is not one of the model's",
                        data->name, data->classes.items[i]);
        }
    }
    *class_map = map;
    return PLEAT_OK;
}
