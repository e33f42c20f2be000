#include "train/train.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "data/preprocess.h"
#include "nn/arrays.h"
#include "train/engine.h"

typedef struct {
    pleat_context *context;
    const pleat_train_options *options;
    batch samples;
    int64_t batch_images, epoch_steps, steps;
    engine engine;
    /* A copy of the weights is trained, so that a failed run spoils nothing. */
    float *weights, *gradient, *velocity;
    int32_t *class_map;
    int64_t *order;
} trainer;

double scheduled_rate(const pleat_train_options *options, int64_t step, int64_t steps)
{
    const int64_t warmup = (int64_t)(options->warmup * (double)steps);
    if (step < warmup)
        return options->learning_rate * (double)(step + 1) / (double)warmup;
    return options->learning_rate * 0.5 *
           (1 + cos(M_PI * (double)(step - warmup) / (double)(steps - warmup)));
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
        {o->learning_rate >= 0 && isfinite(o->learning_rate),
         "the learning rate must be finite, and not negative"},
        {o->momentum >= 0 && o->momentum < 1, "momentum must be at least 0, and under 1"},
        {o->weight_decay >= 0 && isfinite(o->weight_decay),
         "weight decay must be finite, and not negative"},
        {o->warmup >= 0 && o->warmup <= 1, "the warm-up must be a share from 0 to 1"},
    };
    for (int64_t i = 0; i < COUNT_OF(checks); i++)
        if (!checks[i].valid)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s", checks[i].rule);
    return PLEAT_OK;
}

static pleat_status set_up(trainer *t, const pleat_model *model, const pleat_dataset *data,
                           pleat_error *error)
{
    TRY(check_options(t->options, error));
    TRY(check_images_fit(t->context, model, data, error));
    TRY(match_classes(model, data, &t->class_map, error));
    t->batch_images = min64(t->options->batch, data->n);
    t->epoch_steps = ceil_div(data->n, t->batch_images);
    t->steps = t->options->steps;
    if (t->steps == 0 && __builtin_mul_overflow(t->options->epochs, t->epoch_steps, &t->steps))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "too many epochs");

    const int64_t floats = model->graph.arena_floats;
    t->weights = floats_alloc(floats);
    t->gradient = memory_zeroed(floats, sizeof(float));
    t->velocity = memory_zeroed(floats, sizeof(float));
    t->order = memory_zeroed(data->n, sizeof *t->order);
    if (!t->weights || !t->gradient || !t->velocity || !t->order)
        return FAIL_MEMORY(error, 3 * float_bytes(floats), "the optimizer");
    floats_copy(t->weights, model->weights, floats);
    t->samples = (batch){data, &model->preprocessing, t->class_map, t->order, 0, 0};
    return engine_create(t->context, &model->graph, t->batch_images, NULL, &t->engine, error);
}

static pleat_status diverged(const trainer *t, const char *what, int64_t step, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DIVERGED,
                "%s became NaN or infinite at step %" PRId64
                "; try a learning rate of %g instead of %g, or a longer warm-up",
                what, step, t->options->learning_rate / 10, t->options->learning_rate);
}

static pleat_status run_steps(trainer *t, pleat_progress *progress, pleat_error *error)
{
    const pleat_train_options *options = t->options;
    const int64_t images = t->samples.data->n;
    const double start = clock_seconds();
    double loss_sum = 0;
    while (progress->step < t->steps) {
        const range span = block_range(progress->step % t->epoch_steps, t->batch_images, images);
        if (span.first == 0) {
            rng shuffler = rng_stream(options->seed, RNG_SHUFFLE, (uint64_t)progress->epoch++);
            rng_permutation(&shuffler, t->order, images);
            loss_sum = 0;
        }
        t->samples.first = span.first;
        t->samples.count = range_size(span);
        const double loss = engine_gradient(&t->engine, t->weights, &t->samples, t->gradient);
        if (!isfinite(loss))
            return diverged(t, "the loss", progress->step + 1, error);

        progress->learning_rate = scheduled_rate(options, progress->step, t->steps);
        const update_step update = {.rate = (float)progress->learning_rate,
                                    .momentum = (float)options->momentum,
                                    .gradient_scale = 1,
                                    .weight_decay = (float)options->weight_decay,
                                    .nesterov = options->nesterov};
        t->context->cpu.kernels->sgd(&update, t->gradient, t->velocity, t->weights,
                                     t->engine.gradient_floats);

        loss_sum += loss * (double)range_size(span);
        progress->step++;
        progress->epoch_ended = span.end == images || progress->step == t->steps;
        progress->images += range_size(span);
        progress->seconds = clock_seconds() - start;
        progress->loss = loss_sum / (double)span.end;
        if (options->progress && options->progress(options->user, progress))
            return FAIL(error, PLEAT_ERROR_STOPPED, "stopped on request after step %" PRId64,
                        progress->step);
    }
    return PLEAT_OK;
}

static pleat_status run(trainer *t, pleat_model *model, pleat_error *error)
{
    pleat_progress progress = {.steps = t->steps, .epochs = ceil_div(t->steps, t->epoch_steps)};
    const pleat_status status = run_steps(t, &progress, error);
    if (status != PLEAT_OK && status != PLEAT_ERROR_STOPPED)
        return status;
    for (int64_t i = 0; i < model->graph.arena_floats; i++)
        if (!isfinite(t->weights[i]))
            return diverged(t, "a weight", progress.step, error);
    /* No later step would show that the last one went too far. */
    if (status == PLEAT_OK &&
        !isfinite(engine_gradient(&t->engine, t->weights, &t->samples, t->gradient)))
        return diverged(t, "the loss", progress.step, error);
    floats_copy(model->weights, t->weights, model->graph.arena_floats);
    model->info.trained = 1;
    return status;
}

pleat_status train(pleat_context *context, pleat_model *model, const pleat_dataset *data,
                   const pleat_train_options *options, pleat_error *error)
{
    trainer t = {.context = context, .options = options};
    pleat_status status = set_up(&t, model, data, error);
    if (status == PLEAT_OK)
        status = run(&t, model, error);
    engine_free(&t.engine);
    free(t.weights);
    free(t.gradient);
    free(t.velocity);
    free(t.class_map);
    free(t.order);
    return status;
}
