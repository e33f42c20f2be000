#include "model/training_metadata.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/json.h"
#include "model/freeze.h"

/* Whole numbers are 64 bits, and seeds and hashes are stored as if they were signed. */
static const struct field {
    const char *key;
    size_t offset;
    bool real;
} fields[] = {
#define WHOLE(key, member)                        \
    {                                             \
        key, offsetof(pleat_model, member), false \
    }
#define REAL(key, member)                        \
    {                                            \
        key, offsetof(pleat_model, member), true \
    }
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
    for (const struct field *f = fields; f < fields + COUNT_OF(fields); f++) {
        const void *at = (const char *)model + f->offset;
        object = json_with(object, f->key,
                           f->real ? json_real(*(const double *)at)
                                   : json_integer(*(const int64_t *)at));
    }
    if (model->recipe.micro_batches > 1)
        object = json_with(object, "micro_batches", json_integer(model->recipe.micro_batches));
    if (model->task != PLEAT_TASK_AUTO)
        object = json_with(json_with(object, "loss_kind", json_integer(model->recipe.loss)),
                           "foreground_share", json_real(model->recipe.foreground_share));
    return json_to_text(object, 17);
}

/* A reader of version 1 would overlook micro-batches, and go on with the whole batch. */
int training_version(const pleat_model *model)
{
    return model->recipe.micro_batches > 1 ? 2 : 1;
}

static pleat_status take_object(json_t *object, pleat_model *model, pleat_error *error)
{
    for (const struct field *f = fields; f < fields + COUNT_OF(fields); f++) {
        const json_t *value = json_object_get(object, f->key);
        void *at = (char *)model + f->offset;
        if (f->real ? !json_is_number(value) : !json_is_integer(value))
            return FAIL(error, PLEAT_ERROR_DATA, KEY_TRAINING " is damaged: it lacks '%s'", f->key);
        if (f->real)
            *(double *)at = json_number_value(value);
        else
            *(int64_t *)at = json_integer_value(value);
    }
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
    static const char *const kinds[][2] = {
        [PLEAT_SGD] = {"momentum_buffer", NULL}, [PLEAT_ADAMW] = {"exp_avg", "exp_avg_sq"}};
    const char *kind = kinds[model->recipe.optimizer][index];
    moment_name name = {""};
    if (kind && model->run.step > 0 && !is_tied(n, tensor) &&
        !is_frozen(model->run.freeze, n, tensor))
        snprintf(name.chars, sizeof name.chars, MOMENT_PREFIX "%s.%s", kind,
                 parameter_name(n, tensor).chars);
    return name;
}
