#include "train/evaluate.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/preprocess.h"
#include "nn/loss.h"
#include "train/engine.h"

/* As many images as make about 16 MiB in the widest layer. */
static int64_t batch_for(const graph *g, int64_t images)
{
    int64_t widest = 1;
    for (int i = 0; i < g->count; i++)
        widest = max64(widest, image_size(g->nodes[i].shape));
    return clamp64(4 * MIB / widest, 1, min64(images, 512));
}

static pleat_status tally(const batch *samples, const float *logits, pleat_evaluation *result,
                          pleat_error *error)
{
    const int64_t classes = result->classes;
    for (int64_t i = 0; i < samples->count; i++, logits += classes) {
        const int64_t label = samples->class_map[samples->data->labels[samples->first + i]];
        int64_t best = 0;
        for (int64_t j = 1; j < classes; j++)
            best = logits[j] > logits[best] ? j : best;
        result->confusion[label * classes + best]++;
        result->accuracy += best == label;
        result->loss += cross_entropy(logits, classes, label, 0, NULL);
        if (!isfinite(result->loss))
            return FAIL(error, PLEAT_ERROR_DIVERGED,
                        "%s: the network's output for image %" PRId64
                        " is NaN or infinite; train it with a lower learning rate",
                        samples->data->name, samples->first + i);
    }
    return PLEAT_OK;
}

static pleat_status score(pleat_context *context, const pleat_model *model, batch samples,
                          pleat_evaluation *result, pleat_error *error)
{
    const int64_t images = samples.data->n, size = batch_for(&model->graph, images);
    float *logits = floats_alloc(size * result->classes);
    if (!logits)
        return FAIL_MEMORY(error, float_bytes(size * result->classes), "the logits");
    engine e;
    pleat_status status = engine_create(context, &model->graph, size, model->weights, &e, error);
    for (; status == PLEAT_OK && samples.first < images; samples.first += size) {
        samples.count = min64(size, images - samples.first);
        engine_forward(&e, model->weights, &samples, logits);
        status = tally(&samples, logits, result, error);
    }
    engine_free(&e);
    free(logits);
    result->accuracy /= (double)images;
    result->loss /= (double)images;
    return status;
}

pleat_status evaluate(pleat_context *context, const pleat_model *model, const pleat_dataset *data,
                      pleat_evaluation **evaluation, pleat_error *error)
{
    int32_t *class_map;
    TRY(check_images_fit(context, model, data, error));
    TRY(match_classes(model, data, &class_map, error));
    const int64_t classes = model->classes.count;
    const int64_t words = (int64_t)(sizeof(pleat_evaluation) / sizeof(int64_t)) + classes * classes;
    pleat_evaluation *result = memory_zeroed(words, sizeof(int64_t));
    pleat_status status =
        result ? PLEAT_OK : FAIL_MEMORY(error, 8.0 * (double)words, "the confusion matrix");
    if (result) {
        *result = (pleat_evaluation){
            .samples = data->n, .classes = classes, .confusion = (int64_t *)(result + 1)};
        status = score(context, model, (batch){data, &model->preprocessing, class_map, NULL, 0, 0},
                       result, error);
    }
    free(class_map);
    if (status == PLEAT_OK)
        *evaluation = result;
    else
        free(result);
    return status;
}
