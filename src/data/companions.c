#include "data/companions.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"

pleat_status dataset_add_companion(pleat_dataset *data, const pleat_tensor *array, const char *name,
                                   pleat_error *error)
{
    if (data->companion_count == MAX_INPUTS)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a network has at most %d inputs", MAX_INPUTS);
    if (!data->companions && !(data->companions = memory_zeroed(MAX_INPUTS, sizeof *array)))
        return FAIL_MEMORY(error, MAX_INPUTS * sizeof *array, name);
    pleat_tensor *copy = &data->companions[data->companion_count++];
    if (!array)
        return PLEAT_OK;
    int64_t count;
    if (!array->values || array->rank < 1 || array->rank > PLEAT_MAX_RANK ||
        !checked_product(array->shape, array->rank, &count) || count == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: the array is NULL, empty or too large", name);
    if (array->shape[0] != data->images.count)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the array is %s, but there are %" PRId64 " images", name,
                    format_sizes(array->shape, (int)array->rank).chars, data->images.count);
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(array->values[i]))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: a value for image %" PRId64 " is NaN or infinite", name,
                        i / companion_floats(array));
    *copy = *array;
    if (!(copy->values = floats_alloc(count)))
        return FAIL_MEMORY(error, float_bytes(count), name);
    floats_copy(copy->values, array->values, count);
    return PLEAT_OK;
}

static pleat_status check_fits(const pleat_dataset *data, int companion, const pleat_model_end *end,
                               pleat_error *error)
{
    const pleat_tensor *array = &data->companions[companion];
    if (end_takes_sample(end, array->shape + 1, array->rank - 1))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA, "%s: the %s '%s' are N%s%s, but the model's is %s",
                data->name, companion == 0 ? "targets for output" : "values for input", end->name,
                array->rank > 1 ? "x" : "",
                array->rank > 1 ? format_sizes(array->shape + 1, (int)array->rank - 1).chars : "",
                format_end(end).chars);
}

pleat_status check_companions_fit(const pleat_model *model, const pleat_dataset *data,
                                  pleat_error *error)
{
    const pleat_model_info *info = &model->info;
    if (info->input_count != max64(data->companion_count, 1))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the network has %" PRId64 " inputs, and these images fill %" PRId64
                    "; give 'pleat predict --raw', or pleat_images, an array for each",
                    data->name, info->input_count, max64(data->companion_count, 1));
    for (int i = !dataset_has_targets(data); i < data->companion_count; i++)
        TRY(check_fits(data, i, i == 0 ? info->outputs : &info->inputs[i], error));
    return PLEAT_OK;
}

void companion_read(const pleat_dataset *data, int companion, int64_t index, const graph *g,
                    float *to)
{
    const tensor_shape shape = companion == 0 ? graph_output(g) : g->nodes[companion].shape;
    const int64_t pixels = shape_pixels(shape);
    const float *from = data->companions[companion].values + index * shape_values(shape);
    if (!(companion == 0 ? g->output_ends[0] : g->input_ends[companion]).channels_last) {
        floats_copy(to, from, shape_values(shape));
        return;
    }
    for (int64_t c = 0; c < shape.c; c++)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            to[c * pixels + pixel] = from[pixel * shape.c + c];
}
