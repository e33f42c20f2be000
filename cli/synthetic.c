/* Generated data, for bench and tune. */
#include <stdio.h>
#include <stdlib.h>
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

static pleat_status predict_on(const pleat_tensor *images, pleat_context *context,
                               const pleat_model *model, const pleat_train_options *options,
                               pleat_error *error)
{
    const int64_t *output = pleat_model_get_info(model)->output;
    pleat_predictor *predictor;
    TRY(pleat_predictor_create(context, model, options->batch, &predictor, error));
    float *logits = pleat_alloc(4 * options->batch * output[0] * output[1] * output[2]);
    pleat_status status = logits ? PLEAT_OK : OUT_OF_MEMORY(error, "a batch of this size");
    for (pleat_progress p = {0};
         status == PLEAT_OK && (p.step == 0 || !options->progress(options->user, &p)); p.step++) {
        const double start = now_seconds();
        status = pleat_predict_raw(predictor, images, logits, error);
        p.seconds += now_seconds() - start;
        p.layers = pleat_predictor_layers(predictor);
    }
    pleat_free(logits);
    pleat_predictor_destroy(predictor);
    return status;
}

static pleat_status generate_and_run(const arguments *args, pleat_context *context,
                                     pleat_model *model, const pleat_train_options *options,
                                     bool evaluate, pleat_error *error)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    if (info->classes == 0 && !args->inference)
        return FAILURE(
            error, PLEAT_ERROR_DATA,
            "this network's output is a feature map, so it cannot be trained on classes");
    int64_t bytes;
    if (__builtin_mul_overflow(options->batch, 4 * info->input[0] * info->input[1] * info->input[2],
                               &bytes))
        return OUT_OF_MEMORY(error, "a batch of this size");
    float *pixels = pleat_alloc(bytes);
    int32_t *labels = pleat_alloc(4 * options->batch);
    pleat_status status =
        pixels && labels ? PLEAT_OK : OUT_OF_MEMORY(error, "a batch of this size");
    if (status == PLEAT_OK) {
        fill_with_noise(pixels, bytes / 4);
        for (int64_t i = 0; i < options->batch && info->classes > 0; i++)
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
                                     .pixel_divisor = 1};
        const pleat_tensor tensor = {4, {images.n, images.c, images.h, images.w}, pixels};
        status = args->inference ? predict_on(&tensor, context, model, options, error)
                                 : train_on(&images, context, model, options, evaluate, error);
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
    options.batch = used->batch = given_or(args->batch, options.batch);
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
