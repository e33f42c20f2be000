#include "train/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/fingerprint.h"
#include "model/freeze.h"
#include "task/list.h"

static bool is_amount(double value)
{
    return value >= 0 && isfinite(value);
}

static pleat_status check_options(const pleat_train_options *o, pleat_error *error)
{
    const struct {
        bool valid;
        const char *rule;
    } checks[] = {
        {o->steps >= 0 && o->steps <= MAX_DIMENSION, "steps must be from 0 to 2^31 - 1"},
        {o->steps > 0 || (o->epochs > 0 && o->epochs <= MAX_DIMENSION),
         "epochs must be from 1 to 2^31 - 1"},
        {o->batch > 0, "the batch must have at least one image"},
        {o->micro_batches >= 0, "the number of micro-batches must not be negative"},
        {o->optimizer == PLEAT_SGD || o->optimizer == PLEAT_ADAMW, "unknown optimizer"},
        {o->schedule == PLEAT_SCHEDULE_COSINE || o->schedule == PLEAT_SCHEDULE_CONSTANT,
         "unknown schedule"},
        {o->augment >= 0 && o->augment / 2 < PLEAT_AUGMENT_CROP, "unknown augmentation"},
        {is_amount(o->learning_rate), "the learning rate must be finite, and not negative"},
        {o->momentum >= 0 && o->momentum < 1, "momentum must be at least 0, and under 1"},
        {o->beta2 >= 0 && o->beta2 < 1, "beta2 must be at least 0, and under 1"},
        {is_amount(o->epsilon), "epsilon must be finite, and not negative"},
        {is_amount(o->weight_decay), "weight decay must be finite, and not negative"},
        {o->warmup >= 0 && o->warmup <= 1, "the warm-up must be a share from 0 to 1"},
        {o->label_smoothing >= 0 && o->label_smoothing <= 1, "label smoothing must be from 0 to 1"},
        {is_amount(o->clip_norm), "the clipping norm must be finite, and not negative"},
        {(uint64_t)o->gradient_dtype <= PLEAT_DTYPE_BF16, "gradients travel as fp32 or bf16"},
        {!o->freeze || is_utf8(o->freeze), "the freeze pattern is not UTF-8"},
    };
    for (int64_t i = 0; i < COUNT_OF(checks); i++)
        if (!checks[i].valid)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s", checks[i].rule);
    return PLEAT_OK;
}

/* The moments and the place in the data would mean something else if these changed. */
static pleat_status check_resumable(const pleat_train_options *old, const pleat_train_options *o,
                                    pleat_error *error)
{
    if (o->batch != old->batch)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the run that is being resumed has a batch of %" PRId64 ", which cannot change",
                    old->batch);
    if (o->optimizer != old->optimizer || o->seed != old->seed ||
        strcmp(o->freeze ? o->freeze : "", old->freeze ? old->freeze : "") != 0)
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "a run cannot be resumed with another optimizer, seed or freeze pattern; start a new "
            "one from its weights");
    return PLEAT_OK;
}

/* NULL if the device can train the model, or else the end of "a network that...". */
static const char *why_not_on(const compute_device *device, const bound_task *t)
{
    const graph *g = &t->model->graph;
    for (int i = 0; i < g->count && !device_traits(device)->uses_host_memory; i++)
        if (g->nodes[i].use.transposed)
            return "ties a weight to the transpose of another";
    return task_declines(t, device);
}

pleat_status begin_run(const pleat_context *context, pleat_model *model, const bound_task *t,
                       const pleat_train_options *options, pleat_error *error)
{
    const pleat_dataset *data = t->data;
    TRY(check_options(options, error));
    const compute_device device = context_device(context);
    const char *obstacle = why_not_on(&device, t);
    if (obstacle)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "device %s cannot train a network that %s; use the device cpu", context->device,
                    obstacle);
    TRY(check_freeze(options->freeze, &model->graph, error));
    if (options->resume && model->run.step > 0) {
        TRY(check_resumable(&model->recipe, options, error));
        if (data->source_id != model->info.trained_on || data->images.count != model->run.images)
            context_notice(context, "%s: these are not quite the images that the run began with",
                           data->name);
        TRY(model_keep_recipe(model, options, error));
    } else {
        TRY(model_start_run(model, options, error));
    }
    model->run.images = data->images.count;
    model->info.trained_on = data->source_id;
    return record_dataset(&model->record, data, error);
}
