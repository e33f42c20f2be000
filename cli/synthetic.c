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
static pleat_status lay_out_batch(const pleat_model_info *info, int64_t batch, pleat_tensor *inputs,
                                  float **outputs, float **memory, pleat_error *error)
{
    int64_t values = 0, bytes;
    for (int64_t i = 0; i < info->input_count + info->output_count; i++)
        values += i < info->input_count ? info->inputs[i].values
                                        : info->outputs[i - info->input_count].values;
    if (!inputs || !outputs || __builtin_mul_overflow(batch, 4 * values, &bytes) ||
        !(*memory = pleat_alloc(bytes)))
        return OUT_OF_MEMORY(error, "a batch of this size");
    float *next = *memory;
    for (int64_t i = 0; i < info->output_count; next += batch * info->outputs[i++].values)
        outputs[i] = next;
    for (int64_t i = 0; i < info->input_count; next += batch * info->inputs[i++].values) {
        inputs[i] = (pleat_tensor){.rank = info->inputs[i].rank, .values = next};
        memcpy(inputs[i].shape, info->inputs[i].shape, sizeof inputs[i].shape);
        if (info->inputs[i].has_batch)
            inputs[i].shape[0] = batch;
        fill_with_noise(next, batch * info->inputs[i].values);
    }
    return PLEAT_OK;
}

static pleat_status predict_on_noise(pleat_context *context, const pleat_model *model,
                                     const pleat_train_options *options, pleat_error *error)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    pleat_tensor *inputs = calloc((size_t)info->input_count, sizeof *inputs);
    float **outputs = calloc((size_t)info->output_count, sizeof *outputs), *memory = NULL;
    pleat_predictor *predictor = NULL;
    pleat_status status = pleat_predictor_create(context, model, options->batch, &predictor, error);
    if (status == PLEAT_OK)
        status = lay_out_batch(info, options->batch, inputs, outputs, &memory, error);
    for (pleat_progress p = {0};
         status == PLEAT_OK && (p.step == 0 || !options->progress(options->user, &p)); p.step++) {
        const double start = now_seconds();
        status = pleat_predict_tensors(predictor, inputs, outputs, error);
        p.seconds += now_seconds() - start;
        p.layers = pleat_predictor_layers(predictor);
    }
    pleat_free(memory);
    free(inputs);
    free(outputs);
    pleat_predictor_destroy(predictor);
    return status;
}

static pleat_status generate_and_run(const arguments *args, pleat_context *context,
                                     pleat_model *model, const pleat_train_options *options,
                                     bool evaluate, pleat_error *error)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    if (args->inference)
        return predict_on_noise(context, model, options, error);
    if (info->classes == 0)
        return FAILURE(
            error, PLEAT_ERROR_DATA,
            "this network's output is a feature map, so it cannot be trained on classes");
    int64_t bytes;
    if (__builtin_mul_overflow(options->batch, 4 * info->inputs->values, &bytes))
        return OUT_OF_MEMORY(error, "a batch of this size");
    float *pixels = pleat_alloc(bytes);
    int32_t *labels = pleat_alloc(4 * options->batch);
    pleat_status status =
        pixels && labels ? PLEAT_OK : OUT_OF_MEMORY(error, "a batch of this size");
    if (status == PLEAT_OK) {
        fill_with_noise(pixels, bytes / 4);
        for (int64_t i = 0; i < options->batch; i++)
            labels[i] = (int32_t)(i % info->classes);
        const pleat_images images = {sizeof images,
                                     options->batch,
                                     info->input[0],
                                     info->input[1],
                                     info->input[2],
                                     .type = PLEAT_PIXEL_F32,
                                     .pixels = pixels,
                                     .labels = labels,
                                     .class_names = info->class_names,
                                     .classes = info->classes,
                                     .pixel_divisor = 1,
                                     .d = info->input_depth};
        status = train_on(&images, context, model, options, evaluate, error);
    }
    pleat_free(pixels);
    pleat_free(labels);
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
