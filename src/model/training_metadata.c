#include "model/training_metadata.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/json.h"
#include "model/freeze.h"

/* Whole numbers are 64 bits, and seeds and hashes are stored as if they were signed. */
typedef struct {
    const char *key;
    size_t offset;
    bool real;
} field;

#define WHOLE(key, member)                        \
    {                                             \
        key, offsetof(pleat_model, member), false \
    }
#define REAL(key, member)                        \
    {                                            \
        key, offsetof(pleat_model, member), true \
    }

static const field fields[] = {
    WHOLE("step", run.step),
    WHOLE("images", run.images),
    REAL("loss_sum", run.loss_sum),
    REAL("loss", info.loss),
    WHOLE("data", info.trained_on),
    WHOLE("epochs", recipe.epochs),
    WHOLE("steps", recipe.steps),
    WHOLE("batch", recipe.batch),
    WHOLE("optimizer", recipe.optimizer),
    REAL("learning_rate", recipe.learning_rate),
    REAL("momentum", recipe.momentum),
    WHOLE("nesterov", recipe.nesterov),
    REAL("beta2", recipe.beta2),
    REAL("epsilon", recipe.epsilon),
    REAL("weight_decay", recipe.weight_decay),
    WHOLE("schedule", recipe.schedule),
    REAL("warmup", recipe.warmup),
    REAL("label_smoothing", recipe.label_smoothing),
    REAL("clip_norm", recipe.clip_norm),
    WHOLE("augment", recipe.augment),
    WHOLE("seed", recipe.seed),
};

/* These are 0 if a file lacks them. */
static const field later_fields[] = {
    WHOLE("class_weights", recipe.class_weights),
    WHOLE("keep_last", recipe.keep_last),
    WHOLE("patience", recipe.patience),
    WHOLE("best_step", run.best.step),
    WHOLE("best_epoch", run.best.epoch),
    REAL("best_score", run.best.score),
    REAL("best_loss", run.best.loss),
    WHOLE("scored_samples", run.best.samples),
    WHOLE("gain_epoch", run.best.gain_epoch),
    WHOLE("short_winner", run.best.short_winner),
    WHOLE("awaits_score", run.best.awaits_score),
};

static json_t *with_fields(json_t *object, const pleat_model *model, const field *list,
                           int64_t count)
{
    for (const field *f = list; f < list + count; f++) {
        const void *at = (const char *)model + f->offset;
        object = json_with(object, f->key,
                           f->real ? json_real(*(const double *)at)
                                   : json_integer(*(const int64_t *)at));
    }
    return object;
}

static pleat_status take_fields(const json_t *object, const field *list, int64_t count,
                                bool are_needed, pleat_model *model, pleat_error *error)
{
    for (const field *f = list; f < list + count; f++) {
        const json_t *value = json_object_get(object, f->key);
        void *at = (char *)model + f->offset;
        if ((value || are_needed) && (f->real ? !json_is_number(value) : !json_is_integer(value)))
            return FAIL(error, PLEAT_ERROR_DATA, KEY_TRAINING " is damaged: it lacks '%s'", f->key);
        if (f->real)
            *(double *)at = json_number_value(value);
        else
            *(int64_t *)at = json_integer_value(value);
    }
    return PLEAT_OK;
}

char *training_to_json(const pleat_model *model)
{
    const training_state *run = &model->run;
    json_t *choices = json_array();
    for (int64_t i = 0; i < run->choices.count; i++)
        choices = json_appended(choices, json_string(run->choices.items[i]));
    json_t *object = json_pack("{s:b, s:s, s:s?, s:s, s:o}", "local_batchnorm",
                               model->recipe.local_batchnorm != 0, "gradients",
                               model->recipe.gradient_dtype == PLEAT_DTYPE_BF16 ? "bf16" : "fp32",
                               "freeze", run->freeze, "machine", run->machine, "choices", choices);
    object = with_fields(object, model, fields, COUNT_OF(fields));
    object = with_fields(object, model, later_fields, COUNT_OF(later_fields));
    if (model->recipe.micro_batches > 1)
        object = json_with(object, "micro_batches", json_integer(model->recipe.micro_batches));
    if (model->task != PLEAT_TASK_AUTO)
        object = json_with(json_with(object, "loss_kind", json_integer(model->recipe.loss)),
                           "foreground_share", json_real(model->recipe.foreground_share));
    return json_to_text(object, 17);
}

/* A reader of version 1 would overlook these, and go on with another run. */
int training_version(const pleat_model *model)
{
    const pleat_train_options *recipe = &model->recipe;
    return recipe->micro_batches > 1 || recipe->class_weights || keeps_earlier_weights(model) ? 2
                                                                                              : 1;
}

static pleat_status take_object(json_t *object, pleat_model *model, pleat_error *error)
{
    TRY(take_fields(object, fields, COUNT_OF(fields), true, model, error));
    TRY(take_fields(object, later_fields, COUNT_OF(later_fields), false, model, error));
    const best_epoch *best = &model->run.best;
    if (best->step < 0 || best->step > model->run.step || best->gain_epoch < 0)
        return FAIL(error, PLEAT_ERROR_DATA, KEY_TRAINING " has an impossible best epoch");
    if (model->run.step < 1 || (uint64_t)model->recipe.optimizer > PLEAT_ADAMW)
        return FAIL(error, PLEAT_ERROR_DATA, KEY_TRAINING " has an impossible step or optimizer");
    const char *machine = json_string_value(json_object_get(object, "machine"));
    snprintf(model->run.machine, sizeof model->run.machine, "%s", machine ? machine : "");
    const json_t *choices = json_object_get(object, "choices");
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (json_is_string(json_array_get(choices, i)))
            TRY(names_add(&model->run.choices, json_string_value(json_array_get(choices, i)),
                          error));
    pleat_train_options recipe = model->recipe;
    const json_t *micro_batches = json_object_get(object, "micro_batches");
    recipe.micro_batches = micro_batches ? json_integer_value(micro_batches) : 1;
    if (recipe.micro_batches < 1)
        return FAIL(error, PLEAT_ERROR_DATA, KEY_TRAINING " has an impossible 'micro_batches'");
    recipe.loss = json_integer_value(json_object_get(object, "loss_kind"));
    recipe.foreground_share = json_number_value(json_object_get(object, "foreground_share"));
    if ((uint64_t)recipe.loss > PLEAT_LOSS_L2)
        return FAIL(error, PLEAT_ERROR_DATA, KEY_TRAINING " has an impossible 'loss_kind'");
    recipe.local_batchnorm = json_is_true(json_object_get(object, "local_batchnorm"));
    const char *gradients = json_string_value(json_object_get(object, "gradients"));
    recipe.gradient_dtype =
        gradients && strcmp(gradients, "bf16") == 0 ? PLEAT_DTYPE_BF16 : PLEAT_DTYPE_DEFAULT;
    recipe.freeze = json_string_value(json_object_get(object, "freeze"));
    return model_keep_recipe(model, &recipe, error);
}

pleat_status training_from_json(const char *text, pleat_model *model, pleat_error *error)
{
    json_t *object;
    TRY(json_parse(slice_of(text), KEY_TRAINING, &object, error));
    const pleat_status status = take_object(object, model, error);
    json_decref(object);
    return status;
}

moment_name name_of_moment(const pleat_model *model, int index, const node *n, int tensor)
{
    static const char *const kinds[][RUN_ARENAS] = {
        [PLEAT_SGD] = {"momentum_buffer", NULL, "spare"},
        [PLEAT_ADAMW] = {"exp_avg", "exp_avg_sq", "spare"}};
    const char *kind = kinds[model->recipe.optimizer][index];
    moment_name name = {""};
    const bool is_stored = index == SPARE_WEIGHTS
                               ? has_spare_weights(model)
                               : !is_tied(n, tensor) && !is_frozen(model->run.freeze, n, tensor);
    if (kind && model->run.step > 0 && is_stored)
        snprintf(name.chars, sizeof name.chars, MOMENT_PREFIX "%s.%s", kind,
                 parameter_name(n, tensor).chars);
    return name;
}
