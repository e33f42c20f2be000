#include "train/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "data/cases/fit.h"
#include "data/fingerprint.h"
#include "data/table_options.h"
#include "model/freeze.h"
#include "task/list.h"
#include "train/best_epoch.h"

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
        {o->augment >= 0 && o->augment / 2 < PLEAT_AUGMENT_SHADE, "unknown augmentation"},
        {(uint64_t)o->loss <= PLEAT_LOSS_L2, "unknown loss"},
        {(uint64_t)o->class_weights <= PLEAT_WEIGHTS_BALANCED, "unknown class weights"},
        {o->patience >= 0, "the patience must not be negative"},
        {o->patience == 0 || o->score, "patience needs a held-out score for each epoch"},
        {o->foreground_share >= 0 && o->foreground_share <= 1,
         "the share of patches on the foreground must be from 0 to 1"},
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

/* The default is the model's own loss, or else the task's first. */
static pleat_status settle_loss(const bound_task *t, pleat_train_options *o, pleat_error *error)
{
    const unsigned offered = t->row->losses;
    const int64_t own = t->model->recipe.loss;
    if (o->class_weights && !t->row->weighs_classes)
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "class weights are for the tasks classify and multilabel, not %s%s", t->row->name,
            t->model->task == PLEAT_TASK_SEGMENT ? ", whose Dice counts all classes alike" : "");
    if (o->label_smoothing > 0 && t->model->answers.task == PLEAT_TASK_REGRESSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the task regression has no labels to smooth");
    if (!offered)
        return o->loss == PLEAT_LOSS_DEFAULT || o->loss == own
                   ? PLEAT_OK
                   : FAIL(error, PLEAT_ERROR_ARGUMENT,
                          "only the tasks segment and image have a choice of loss");
    if (o->loss == PLEAT_LOSS_DEFAULT)
        o->loss = offered >> own & 1 ? own : __builtin_ctz(offered);
    if (!(offered >> o->loss & 1))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "that loss is not for the task %s: segment takes dice, batch-dice or "
                    "cross-entropy, and image l1 or l2",
                    t->row->name);
    return o->label_smoothing > 0 && t->model->task == PLEAT_TASK_IMAGE
               ? FAIL(error, PLEAT_ERROR_ARGUMENT, "the task image has no labels to smooth")
               : PLEAT_OK;
}

static pleat_status count_epoch(const bound_task *t, int64_t batch_size, int64_t *samples,
                                pleat_error *error)
{
    *samples = t->data->images.count;
    return t->data->cases
               ? count_epoch_patches(t->data, &t->model->scans, t->model->graph.nodes[0].shape,
                                     batch_size, samples, error)
               : PLEAT_OK;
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
        o->class_weights != old->class_weights ||
        strcmp(o->freeze ? o->freeze : "", old->freeze ? old->freeze : "") != 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a run cannot be resumed with another optimizer, seed or freeze pattern, or "
                    "other class "
                    "weights; start a new one from its weights");
    return PLEAT_OK;
}

/* NULL if the device can train the model, or else the end of "a network that...". */
static const char *why_not_on(const compute_device *device, const bound_task *t)
{
    const graph *g = &t->model->graph;
    for (int i = 0; i < g->count && !device_traits(device)->uses_host_memory; i++)
        if (g->nodes[i].use.transposed)
            return "ties a weight to the transpose of another";
    return task_loss_on(t, device)->take ? NULL : "has this task";
}

/* With other groups, the run would go on to train on what it has held out so far. */
static pleat_status refuse_other_groups(const char *began_with, const pleat_dataset *data,
                                        pleat_error *error)
{
    const bool by_pattern = began_with[0] == '{';
    return FAIL(error, PLEAT_ERROR_ARGUMENT,
                "%s: the run that is resumed grouped its images in another way; pass %s%s again",
                data->name, by_pattern ? "the --label-pattern with " : "--group-column ",
                began_with[0] ? began_with : "none");
}

static pleat_status resume_run(const pleat_context *context, pleat_model *model,
                               const pleat_dataset *data, int64_t samples,
                               const pleat_train_options *options, pleat_error *error)
{
    TRY(check_resumable(&model->recipe, options, error));
    if (strcasecmp(model->record.grouped_by, data->grouped_by) != 0)
        return refuse_other_groups(model->record.grouped_by, data, error);
    if (data->source_id != model->info.trained_on || samples != model->run.images) {
        TRY(check_table_options(model->record.labelled_by, data, error));
        context_notice(context,
                       "%s: these are not quite the images and labels that the run began with",
                       data->name);
        model->run.best.samples = 0;
    }
    const bool has_best_weights =
        !model->recipe.keep_last || model->run.best.step == model->run.step;
    TRY(model_keep_recipe(model, options, error));
    show_last_weights(model);
    if (!has_best_weights && !options->keep_last)
        forget_best_epoch(model);
    model_describe_run(model);
    return PLEAT_OK;
}

pleat_status begin_run(const pleat_context *context, pleat_model *model, const bound_task *t,
                       const pleat_train_options *given, pleat_error *error)
{
    const pleat_dataset *data = t->data;
    pleat_train_options settled = *given, *options = &settled;
    int64_t samples;
    TRY(check_options(options, error));
    TRY(settle_loss(t, options, error));
    TRY(count_epoch(t, options->batch, &samples, error));
    const compute_device device = context_device(context);
    const char *obstacle = why_not_on(&device, t);
    if (obstacle)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "device %s cannot train a network that %s; use the device cpu", context->device,
                    obstacle);
    TRY(check_freeze(options->freeze, &model->graph, error));
    if (options->resume && model->run.step > 0) {
        TRY(resume_run(context, model, data, samples, options, error));
    } else {
        TRY(model_start_run(model, options, error));
    }
    model->run.images = samples;
    model->scans.lacks_flips &= !(options->augment & PLEAT_AUGMENT_FLIP);
    model->info.trained_on = data->source_id;
    return record_dataset(&model->record, data, error);
}
