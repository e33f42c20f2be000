#include "data/preprocess.h"

#include "base/memory.h"
#include "data/classes.h"
#include "data/companions.h"
#include "data/pixel_scale.h"
#include "data/render.h"
#include "data/statistics.h"
#include "model/outputs.h"

/* Statistics of images that must be decoded or scaled come from so many, a batch at a time. */
enum { MOST_SAMPLED = 1024, SAMPLED_BATCH = 32 };

/* Of channel `c` of all the samples, which are in memory. */
static pleat_status channel_statistics(const data_source *samples, int64_t c, statistics *found,
                                       pleat_error *error)
{
    tensor_region channel = whole_region(samples->shape);
    channel.channels = (range){c, c + 1};
    pixel_sums sums = {0};
    for (int64_t i = 0; i < samples->count; i++) {
        sample_view view;
        TRY(source_read(samples, i, &channel, &view, error));
        sums_add(&sums, view.values, view.type, 0, shape_values(view.shape));
    }
    *found = statistics_of(sums);
    return PLEAT_OK;
}

static void set_channel(preprocessing *p, int64_t c, statistics s)
{
    p->mean[c] = (float)s.mean;
    p->deviation[c] = (float)statistics_deviation(s);
}

/* `images` has room for one batch. */
static pleat_status sample_statistics(const cpu_team *cpu, const sample_source *source,
                                      float *images, statistics *channels, pleat_error *error)
{
    const int64_t count = min64(source->data->images.count, MOST_SAMPLED);
    int64_t order[MOST_SAMPLED];
    sample_evenly(source->data->images.count, count, order);
    for (int64_t first = 0; first < count; first += SAMPLED_BATCH) {
        const sample_run run = {order, first, min64(SAMPLED_BATCH, count - first), 0};
        TRY(samples_render(cpu, source, &run, NULL, images, error));
        const data_source rendered = array_of(run.count, source->shape, PLEAT_PIXEL_F32, images);
        for (int64_t c = 0; c < source->shape.c; c++) {
            statistics found;
            TRY(channel_statistics(&rendered, c, &found, error));
            channels[c] = statistics_join(channels[c], found);
        }
    }
    return PLEAT_OK;
}

static pleat_status fit_to_sample(const cpu_team *cpu, const sample_source *source,
                                  preprocessing *p, pleat_error *error)
{
    const int64_t floats = SAMPLED_BATCH * shape_values(source->shape);
    float *images = floats_alloc(floats);
    statistics *channels = memory_zeroed(source->shape.c, sizeof *channels);
    const pleat_status status = images && channels
                                    ? sample_statistics(cpu, source, images, channels, error)
                                    : FAIL_MEMORY(error, float_bytes(floats), "a batch of images");
    for (int64_t c = 0; status == PLEAT_OK && c < source->shape.c; c++)
        set_channel(p, c, channels[c]);
    free(channels);
    free(images);
    return status;
}

pleat_status preprocessing_fit(const pleat_context *context, const pleat_dataset *data,
                               tensor_shape shape, preprocessing *p, pleat_error *error)
{
    const preprocessing scale_only = {
        .standardize = PLEAT_STANDARDIZE_NONE, .resize = p->resize, .bicubic = p->bicubic};
    const sample_source source = {.data = data, .shape = shape, .preprocessing = &scale_only};
    TRY(samples_check(&source, error));
    if (!source_is_in_memory(&data->images) || !same_shape(shape, data->images.shape)) {
        const cpu_team cpu =
            context ? context->cpu
                    : (cpu_team){.kernels = kernels_select(NULL), .threads = 1, .workers = 1};
        return fit_to_sample(&cpu, &source, p, error);
    }
    for (int64_t c = 0; c < shape.c; c++) {
        statistics found;
        TRY(channel_statistics(&data->images, c, &found, error));
        set_channel(p, c, found);
    }
    return PLEAT_OK;
}

pleat_status check_images_fit(const pleat_model *model, const pleat_dataset *data,
                              pleat_error *error)
{
    TRY(check_companions_fit(model, data, error));
    const preprocessing *p = &model->preprocessing;
    const sample_source source = {
        .data = data, .shape = model->graph.nodes[0].shape, .preprocessing = p};
    TRY(samples_check(&source, error));
    return check_pixel_scale(model, data, error);
}

pleat_status match_classes(const pleat_model *model, const pleat_dataset *data, int32_t **class_map,
                           pleat_error *error)
{
    TRY(check_has_loss(model, error));
    name_list known = model->classes;
    /* A single output that names only its own class sets that against the data's other one. */
    char *pair[2];
    const int64_t own = has_one_output(model) && known.count == 2 &&
                                is_unused_class(known.items[0]) && data->classes.count == 2
                            ? names_find(&data->classes, known.items[1], 0)
                            : -1;
    if (own >= 0) {
        pair[0] = data->classes.items[1 - own];
        pair[1] = known.items[1];
        known.items = pair;
    }
    return dataset_match_classes(data, &known, model->classes_are_named, class_map, error);
}
