/* Generated data, for bench and tune. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli.h"

double now_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void fill_with_noise(float *values, int64_t count)
{
    uint32_t state = 1;
    for (int64_t i = 0; i < count; i++) {
        state = state * 1664525U + 1013904223U;
        values[i] = (float)(state >> 8) * 0x1p-23F - 1;
    }
}

static pleat_status train_on(const pleat_images *images, pleat_context *context, pleat_model *model,
                             const pleat_train_options *options, bool evaluate, pleat_error *error)
{
    pleat_dataset *data;
    TRY(pleat_dataset_from_memory(images, &data, error));
    pleat_status status = pleat_train(context, model, data, options, error);
    pleat_evaluation *score = NULL;
    if (status == PLEAT_ERROR_STOPPED)
        status = evaluate ? pleat_evaluate(context, model, data, &score, error) : PLEAT_OK;
    pleat_free(score);
    pleat_dataset_destroy(data);
    return status;
}

/* Each input is noise, and each output has an array of its own, all in one allocation. */
typedef struct {
    pleat_tensor *inputs;
    float **outputs, *memory;
} noise_batch;

static pleat_tensor batch_of(const pleat_model_end *end, int64_t batch, float *values)
{
    /* With no batch, one sample gets an axis of size 1, which a model overlooks. */
    const int64_t added = !end->has_batch && end->rank < PLEAT_MAX_RANK;
    pleat_tensor tensor = {.rank = end->rank + added, .shape = {1}, .values = values};
    memcpy(tensor.shape + added, end->shape, (size_t)end->rank * sizeof *end->shape);
    tensor.shape[0] = end->has_batch ? batch : tensor.shape[0];
    return tensor;
}

static pleat_status lay_out_batch(const pleat_model_info *info, int64_t batch, noise_batch *noise,
                                  pleat_error *error)
{
    int64_t values = 0, bytes;
    for (int64_t i = 0; i < info->input_count + info->output_count; i++)
        values += i < info->input_count ? info->inputs[i].values
                                        : info->outputs[i - info->input_count].values;
    noise->inputs = calloc((size_t)info->input_count, sizeof *noise->inputs);
    noise->outputs = calloc((size_t)info->output_count, sizeof *noise->outputs);
    if (!noise->inputs || !noise->outputs || __builtin_mul_overflow(batch, 4 * values, &bytes) ||
        !(noise->memory = pleat_alloc(bytes)))
        return OUT_OF_MEMORY(error, "a batch of this size");
    float *next = noise->memory;
    for (int64_t i = 0; i < info->output_count; next += batch * info->outputs[i++].values)
        noise->outputs[i] = next;
    for (int64_t i = 0; i < info->input_count; next += batch * info->inputs[i++].values) {
        noise->inputs[i] = batch_of(&info->inputs[i], batch, next);
        fill_with_noise(next, batch * info->inputs[i].values);
    }
    return PLEAT_OK;
}

static pleat_status predict_on_noise(pleat_context *context, const pleat_model *model,
                                     const pleat_train_options *options, const noise_batch *noise,
                                     pleat_error *error)
{
    pleat_predictor *predictor;
    TRY(pleat_predictor_create(context, model, options->batch, &predictor, error));
    pleat_status status = PLEAT_OK;
    for (pleat_progress p = {0};
         status == PLEAT_OK && (p.step == 0 || !options->progress(options->user, &p)); p.step++) {
        const double start = now_seconds();
        status = pleat_predict_tensors(predictor, noise->inputs, noise->outputs, error);
        p.seconds += now_seconds() - start;
        p.layers = pleat_predictor_layers(predictor);
    }
    pleat_predictor_destroy(predictor);
    return status;
}

/* A network with no classes is fitted to noise, where its first output would have gone. */
static pleat_status train_on_noise(pleat_context *context, pleat_model *model,
                                   const pleat_train_options *options, const noise_batch *noise,
                                   bool evaluate, pleat_error *error)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    const bool has_labels = info->classes > 0 && info->task != PLEAT_TASK_REGRESSION;
    int32_t *labels = pleat_alloc(4 * options->batch);
    if (!labels)
        return OUT_OF_MEMORY(error, "a batch of this size");
    for (int64_t i = 0; i < options->batch && has_labels; i++)
        labels[i] = (int32_t)(i % info->classes);
    const pleat_tensor targets = batch_of(info->outputs, options->batch, noise->memory);
    fill_with_noise(targets.values, options->batch * info->outputs->values);
    const pleat_images images = {sizeof images,
                                 options->batch,
                                 info->input[0],
                                 info->input[1],
                                 info->input[2],
                                 .type = PLEAT_PIXEL_F32,
                                 .pixels = noise->inputs->values,
                                 .labels = has_labels ? labels : NULL,
                                 .class_names = info->class_names,
                                 .classes = info->classes,
                                 .pixel_divisor = 1,
                                 .d = info->input_depth,
                                 .targets = has_labels ? NULL : &targets,
                                 .task = info->task == PLEAT_TASK_REGRESSION ? info->task
                                                                             : PLEAT_TASK_AUTO,
                                 .other_inputs = noise->inputs + 1,
                                 .other_input_count = info->input_count - 1};
    const pleat_status status = train_on(&images, context, model, options, evaluate, error);
    pleat_free(labels);
    return status;
}

static pleat_status generate_and_run(const arguments *args, pleat_context *context,
                                     pleat_model *model, const pleat_train_options *options,
                                     bool evaluate, pleat_error *error)
{
    noise_batch noise = {0};
    pleat_status status = lay_out_batch(pleat_model_get_info(model), options->batch, &noise, error);
    if (status == PLEAT_OK)
        status = args->inference ? predict_on_noise(context, model, options, &noise, error)
                                 : train_on_noise(context, model, options, &noise, evaluate, error);
    pleat_free(noise.memory);
    free(noise.inputs);
    free(noise.outputs);
    return status;
}

pleat_status run_on_noise(const arguments *args, pleat_context *context,
                          int (*progress)(void *, const pleat_progress *), void *user,
                          bool evaluate, noise_run *used, pleat_error *error)
{
    if (args->algo || args->layout != NOT_GIVEN)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--algo and --layout go with a PROBLEM, not with a MODEL");
    pleat_model *model;
    const pleat_model_options start = model_options(args, NULL);
    TRY(pleat_model_open(context, args->operands[0], &start, &model, error));
    pleat_train_options options;
    pleat_train_options_init(&options, sizeof options, model);
    options.batch = used->batch =
        pleat_model_get_info(model)->inputs->has_batch ? given_or(args->batch, options.batch) : 1;
    options.micro_batches = given_or(args->micro_batches, options.micro_batches);
    options.steps = INT32_MAX;
    options.learning_rate = 1e-5; /* small, so that noise cannot make it diverge */
    options.augment = 0;
    options.freeze = args->freeze;
    take_rank_flags(args, &options);
    snprintf(used->split, sizeof used->split, "%s", pleat_model_get_info(model)->parallel);
    options.progress = progress;
    options.user = user;
    const pleat_status status = generate_and_run(args, context, model, &options, evaluate, error);
    pleat_model_destroy(model);
    return status;
}
