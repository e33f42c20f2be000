#include "train/train.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "backend/gpu/arrays.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/preprocess.h"
#include "infer/engine.h"
#include "model/freeze.h"
#include "model/ties.h"
#include "train/health.h"
#include "train/optimizer_gpu.h"
#include "train/recipe.h"

/* Of one step on one rank, or summed over the ranks. */
typedef struct {
    double loss, seconds, bytes_sent, communicating_seconds, waiting_seconds;
} step_sums;

typedef struct {
    pleat_context *context;
    pleat_model *model;
    const pleat_train_options *options;
    const pleat_dataset *data;
    int64_t batch_images, epoch_steps;
    pleat_progress progress;
    bool frozen[MAX_NODES];
    engine engine;
    optimizer optimizer;
    feed feed;
    float *gradient;
    int32_t *class_map;
    int64_t *order, order_epoch;
    loss_record losses;
    struct {
        bool is_taken;
        batch samples;
        pleat_status status;
        pleat_error error;
    } next;
    bool moves_statistics;
    float *statistics; /* room for those of batch norm that move, on the device */
    step_sums carried; /* the cost of summing up the step before */
    struct {
        int64_t step;
        double loss_sum;
    } on_host; /* how far the model's own weights are, while a GPU has the latest */
} trainer;

/* The same algorithms give the same bits, so a run keeps those that it began with. */
static pleat_status create_engine(trainer *t, pleat_error *error)
{
    const graph *g = &t->model->graph;
    const cpu_team *cpu = &t->context->cpu;
    training_state *run = &t->model->run;
    bool *frozen = t->frozen;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        frozen[n->number] = true;
        for (int i = 0; i < n->param_count; i++)
            frozen[n->number] &= is_frozen(t->model->recipe.freeze, n, i);
    }
    char machine[sizeof run->machine];
    const bool alone = t->context->world.size == 1;
    const gpu *device = t->context->gpu;
    const char *precision = t->context->arithmetic == VALUES_FP32 ? "fp32"
                            : cpu->kernels->bf16->native          ? "bf16"
                                                                  : "software bf16";
    const int length = device ? snprintf(machine, sizeof machine, "%s, %.60s", device->driver->name,
                                         device->facts.name)
                              : snprintf(machine, sizeof machine, "%s in %s, %d workers",
                                         cpu->kernels->name, precision, cpu->workers);
    if (!alone)
        snprintf(machine + length, sizeof machine - (size_t)length, ", %s",
                 t->model->info.parallel);
    const bool same_machine = strcmp(machine, run->machine) == 0;
    if (run->step > 0 && !same_machine)
        context_notice(t->context,
                       "the run began on %s and goes on with %s, so its rounding will differ",
                       run->machine, machine);
    const engine_setup setup = {.batch = t->batch_images,
                                .training = true,
                                .frozen = frozen,
                                .earlier_choices = same_machine ? &run->choices : NULL,
                                .local_statistics = t->options->local_batchnorm,
                                .no_overlap = t->options->no_overlap,
                                .narrow_gradients = t->options->gradient_dtype == PLEAT_DTYPE_BF16};
    TRY(engine_create(t->context, t->model, &setup, &t->engine, error));
    memcpy(run->machine, machine, sizeof machine);
    names_free(&run->choices);
    run->choices = t->engine.net.choices;
    t->engine.net.choices = (name_list){0};
    return PLEAT_OK;
}

/* If the device has failed, the model goes back to the step that its weights are from. */
static pleat_status refresh_model(void *user, pleat_error *error)
{
    trainer *t = user;
    training_state *run = &t->model->run;
    const pleat_status status = t->on_host.step == t->progress.step
                                    ? PLEAT_OK
                                    : optimizer_copy_back(&t->optimizer, t->model, error);
    if (status == PLEAT_OK) {
        t->on_host.step = run->step;
        t->on_host.loss_sum = run->loss_sum;
    }
    t->model->info.step = run->step = t->on_host.step;
    run->loss_sum = t->on_host.loss_sum;
    return status;
}

static pleat_status move_to_gpu(trainer *t, pleat_error *error)
{
    pleat_model *model = t->model;
    gpu_fill(t->context->gpu, t->gradient, 0, model->graph.arena_floats);
    TRY(optimizer_move_to_gpu(&t->optimizer, t->context->gpu, t->engine.weights, model, error));
    t->on_host.step = model->run.step;
    t->on_host.loss_sum = model->run.loss_sum;
    model->refresh = refresh_model;
    return PLEAT_OK;
}

typedef enum { STATISTICS_COUNT, STATISTICS_SAVE, STATISTICS_RESTORE } statistics_task;

/* Between the weights and t->statistics. Returns the floats that they take there. */
static int64_t copy_statistics(const trainer *t, statistics_task task)
{
    const graph *g = &t->model->graph;
    int64_t floats = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
            if (!p->is_statistic || t->frozen[n->number] || p->size == 0)
                continue;
            if (task != STATISTICS_COUNT) {
                float *live = t->engine.weights + p->offset, *kept = t->statistics + floats;
                float *to = task == STATISTICS_SAVE ? kept : live;
                const float *from = task == STATISTICS_SAVE ? live : kept;
                if (t->context->gpu)
                    gpu_copy(t->context->gpu, from, to, p->size);
                else
                    floats_copy(to, from, p->size);
            }
            floats += round_up(p->size, 16);
        }
    }
    return floats;
}

static pleat_status allocate(trainer *t, pleat_error *error)
{
    pleat_model *model = t->model;
    t->order = memory_zeroed(t->data->n, sizeof *t->order);
    if (!t->order)
        return FAIL_MEMORY(error, 8 * t->data->n, "the order of the images");
    TRY(device_alloc(t->context->gpu, model->graph.arena_floats, "the gradient", &t->gradient,
                     error));
    const int64_t statistics = copy_statistics(t, STATISTICS_COUNT);
    t->moves_statistics = statistics > 0;
    TRY(device_alloc(t->context->gpu, max64(statistics, 1), "the statistics", &t->statistics,
                     error));
    TRY(optimizer_create(&t->context->cpu, &t->engine.grid.parts, model, &t->optimizer, error));
    if (t->context->gpu)
        TRY(move_to_gpu(t, error));
    else
        floats_zero(t->gradient, model->graph.arena_floats);
    const sample_source source = {t->data, t->engine.input, &model->preprocessing,
                                  t->options->augment, t->options->seed};
    return feed_create(&t->context->cpu, &t->engine.grid.data, &source, t->batch_images, &t->feed,
                       error);
}

static range step_images(const trainer *t, int64_t step)
{
    return block_range(step % t->epoch_steps, t->batch_images, t->data->n);
}

static void request_step(trainer *t, int64_t step)
{
    const int64_t epoch = step / t->epoch_steps;
    if (epoch != t->order_epoch) {
        rng shuffler = rng_stream(t->options->seed, RNG_SHUFFLE, (uint64_t)epoch);
        rng_permutation(&shuffler, t->order, t->data->n);
        t->order_epoch = epoch;
    }
    const range images = step_images(t, step);
    feed_request(&t->feed, &(sample_run){t->order, images.first, range_size(images), epoch});
}

static objective objective_of(const trainer *t, int64_t step)
{
    return (objective){t->class_map, t->options->label_smoothing,
                       rng_stream(t->options->seed, RNG_DROPOUT, (uint64_t)step).state,
                       (pleat_output_kind)t->model->info.output_kind};
}

/* Of the step that comes next, which a check of the run may have taken already. */
static pleat_status take_batch(trainer *t, pleat_error *error)
{
    if (!t->next.is_taken) {
        pleat_error *cause = &t->next.error;
        if (t->progress.step == t->progress.steps)
            request_step(t, t->progress.step);
        t->next.status =
            comm_agree(&t->context->world, feed_take(&t->feed, &t->next.samples, cause), cause);
        t->next.is_taken = true;
    }
    if (t->next.status != PLEAT_OK && error)
        *error = t->next.error;
    return t->next.status;
}

/* The loss that the next step will have, which shows whether the last update went too far. */
static double coming_loss(trainer *t)
{
    if (take_batch(t, NULL) != PLEAT_OK)
        return t->progress.step_loss;
    const objective goal = objective_of(t, t->progress.step);
    copy_statistics(t, STATISTICS_SAVE);
    double loss = engine_gradient(&t->engine, &t->next.samples, &goal, t->gradient);
    copy_statistics(t, STATISTICS_RESTORE);
    comm_all_reduce(&t->context->world, &loss, 1, SUM_DOUBLES);
    return loss;
}

/* A save through a context of other ranks cannot be followed by all of these. */
static pleat_status check_run(void *user, const pleat_context *context, pleat_error *error)
{
    trainer *t = user;
    if (context->world.size != t->context->world.size)
        return PLEAT_OK;
    const run_evidence run = {&t->progress, t->losses, coming_loss(t),
                              range_size(step_images(t, t->progress.step)), t->moves_statistics};
    TRY(engine_finish(&t->engine, error));
    return check_health(t->context, t->model, t->data, &run, error);
}

static void count_step(trainer *t)
{
    pleat_progress *p = &t->progress;
    training_state *run = &t->model->run;
    const range images = step_images(t, p->step);
    run->loss_sum =
        (images.first > 0 ? run->loss_sum : 0) + p->step_loss * (double)range_size(images);
    p->epoch = p->step / t->epoch_steps + 1;
    t->model->info.step = run->step = ++p->step;
    t->model->info.loss = p->loss = run->loss_sum / (double)images.end;
    t->model->info.trained = 1;
    p->epoch_ended = images.end == t->data->n || p->step == p->steps;
    p->images += range_size(images);
    loss_record_add(&t->losses, p->step_loss, range_size(images));
    p->layers = profile_list(&t->engine.profile);
}

/* Every rank ends with the same figures, so that their callbacks can act alike on any of them. */
static void sum_up_step(trainer *t, step_sums own)
{
    const comm *world = &t->context->world;
    const double start = clock_seconds();
    own.seconds += t->carried.seconds;
    own.waiting_seconds += t->carried.waiting_seconds;
    comm_all_reduce(world, &own, sizeof own / sizeof(double), SUM_DOUBLES);
    t->carried.seconds = clock_seconds() - start;
    t->carried.waiting_seconds = world->size > 1 ? t->carried.seconds : 0;
    pleat_progress *p = &t->progress;
    p->step_loss = own.loss;
    p->seconds += own.seconds / world->size;
    p->traffic.bytes_sent += (int64_t)own.bytes_sent;
    p->traffic.communicating_seconds += own.communicating_seconds / world->size;
    p->traffic.waiting_seconds += own.waiting_seconds / world->size;
}

static pleat_status take_step(trainer *t, pleat_error *error)
{
    pleat_progress *p = &t->progress;
    const profile *times = &t->engine.profile;
    const pleat_traffic *traffic = &t->context->fabric.traffic, before = *traffic;
    const double start = clock_seconds();
    TRY(take_batch(t, error));
    t->next.is_taken = false;
    if (p->step + 1 < p->steps)
        request_step(t, p->step + 1);
    times->seconds[0][0] += (clock_seconds() - start) * times->frames;

    const objective goal = objective_of(t, p->step);
    const int64_t sent_before = traffic->bytes_sent;
    const double loss = engine_gradient(&t->engine, &t->next.samples, &goal, t->gradient);
    const int64_t sent = traffic->bytes_sent - sent_before;

    const double computed = clock_seconds();
    p->learning_rate = scheduled_rate(t->options, p->step, p->steps);
    ties_sum_gradients(&t->model->graph, t->context->gpu, t->gradient);
    optimizer_step(&t->optimizer, t->model, t->gradient, p->learning_rate);
    ties_copy_weights(&t->model->graph, t->context->gpu, t->engine.weights);
    if (t->context->gpu && (times->is_timed || p->step + 1 == p->steps))
        gpu_finish(t->context->gpu, NULL);
    const double end = clock_seconds();
    times->seconds[times->rows - 1][1] += (end - computed) * times->frames;
    sum_up_step(t, (step_sums){loss, end - start, (double)sent,
                               traffic->communicating_seconds - before.communicating_seconds,
                               traffic->waiting_seconds - before.waiting_seconds});
    if (!isfinite(p->step_loss)) {
        TRY(engine_finish(&t->engine, error));
        return run_has_failed(t->model, "the loss became NaN or infinite", p->step + 1, error);
    }
    count_step(t);
    return PLEAT_OK;
}

static pleat_status begin(trainer *t, pleat_error *error)
{
    const pleat_train_options *options = t->options;
    pleat_progress *p = &t->progress;
    TRY(check_images_fit(t->model, t->data, error));
    TRY(match_classes(t->model, t->data, &t->class_map, error));
    TRY(begin_run(t->context, t->model, t->data, options, error));
    t->batch_images = min64(options->batch, t->data->n);
    t->epoch_steps = ceil_div(t->data->n, t->batch_images);
    *p = (pleat_progress){
        .step = t->model->run.step, .first_step = t->model->run.step, .steps = options->steps};
    if (p->steps == 0 && __builtin_mul_overflow(options->epochs, t->epoch_steps, &p->steps))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "too many epochs");
    p->epochs = ceil_div(p->steps, t->epoch_steps);
    return PLEAT_OK;
}

/* Ranks that differ in these would wait for each other for ever, or learn nonsense. */
static pleat_status check_ranks_agree(const trainer *t, pleat_error *error)
{
    const int64_t values[] = {t->data->n,
                              t->batch_images,
                              t->progress.step,
                              t->progress.steps,
                              (int64_t)t->options->seed,
                              t->options->local_batchnorm != 0,
                              t->options->gradient_dtype == PLEAT_DTYPE_BF16};
    for (int i = 0; i < COUNT_OF(values); i++)
        if (!comm_all_same(&t->context->world, values[i]))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "every rank must be given the same images and options");
    return PLEAT_OK;
}

/* A run that has failed for another cause may be saved, so it too must have its check. */
static pleat_status end_with_failure(trainer *t, pleat_status status, pleat_error *error)
{
    pleat_error verdict;
    if (status == PLEAT_ERROR_DIVERGED || status == PLEAT_ERROR_DEVICE || t->losses.images == 0 ||
        check_run(t, t->context, &verdict) != PLEAT_ERROR_DIVERGED)
        return status;
    return FAIL(error, PLEAT_ERROR_DIVERGED, "%s", verdict.message);
}

static pleat_status run(trainer *t, pleat_error *error)
{
    const pleat_train_options *options = t->options;
    const comm *world = &t->context->world;
    pleat_progress *p = &t->progress;
    TRY(comm_agree(world, begin(t, error), error));
    TRY(check_ranks_agree(t, error));
    if (p->step >= p->steps)
        return PLEAT_OK;

    TRY(create_engine(t, error));
    TRY(comm_agree(world, allocate(t, error), error));
    /* A rank's share of a split network may have no channel of a batch norm. */
    t->moves_statistics = comm_any(world, t->moves_statistics);
    t->losses = loss_record_start(t->model);
    t->model->check_health = check_run;
    t->model->trainer = t;
    request_step(t, p->step);
    bool stopped = false;
    while (p->step < p->steps && !stopped) {
        const pleat_status status = take_step(t, error);
        if (status != PLEAT_OK)
            return end_with_failure(t, status, error);
        stopped = comm_any(world, options->progress && options->progress(options->user, p));
    }
    TRY(comm_agree(world, model_refresh(t->model, error), error));
    if (comm_any(world, !model_is_finite(t->model)))
        return run_has_failed(t->model, "a weight became NaN or infinite", p->step, error);
    TRY(check_run(t, t->context, error));
    return stopped
               ? FAIL(error, PLEAT_ERROR_STOPPED, "stopped on request after step %" PRId64, p->step)
               : PLEAT_OK;
}

pleat_status train(pleat_context *context, pleat_model *model, const pleat_dataset *data,
                   const pleat_train_options *options, pleat_error *error)
{
    trainer t = {
        .context = context, .model = model, .options = options, .data = data, .order_epoch = -1};
    const pleat_status status = run(&t, error);
    model_refresh(model, NULL);
    model->refresh = NULL;
    model->check_health = NULL;
    feed_free(&t.feed);
    engine_free(&t.engine);
    optimizer_free(&t.optimizer);
    device_free(context->gpu, t.gradient);
    device_free(context->gpu, t.statistics);
    free(t.class_map);
    free(t.order);
    return status;
}
