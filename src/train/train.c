#include "train/train.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "comm/timeline.h"
#include "compile/stage_cuts.h"
#include "infer/model_engine.h"
#include "model/freeze.h"
#include "model/ties.h"
#include "runtime/statistics.h"
#include "task/list.h"
#include "train/best_epoch.h"
#include "train/health.h"
#include "train/optimizer.h"
#include "train/recipe.h"
#include "train/same_run.h"

/* Of one step on one rank, or summed over the ranks. */
typedef struct {
    double loss, seconds, bytes_sent, communicating_seconds, waiting_seconds;
} step_sums;

typedef struct {
    pleat_context *context;
    pleat_model *model;
    const pleat_train_options *options;
    const pleat_dataset *data;
    int64_t epoch_samples; /* the images, or enough patches to cover the cases */
    int64_t batch_images, epoch_steps;
    pleat_progress progress;
    bool frozen[MAX_NODES];
    bound_task task;
    engine engine;
    optimizer optimizer;
    feed feed;
    int64_t *order, order_epoch; /* of the images in an epoch */
    int64_t *dealt;              /* a batch's images, with this rank's where the feed takes them */
    loss_record losses;
    spare_epoch spare;
    struct {
        bool is_taken;
        batch samples;
        pleat_status status;
        pleat_error error;
    } next;
    bool moves_statistics;
    float *statistics;      /* room for those of batch norm that move, on the device */
    int64_t sent_at_update; /* the bytes that this rank had sent by the last update */
    step_sums carried;      /* the cost of summing up the step before */
    struct {
        int64_t step;
        double loss_sum;
    } on_host; /* how far the model's own weights are, while the device has the latest */
} trainer;

/* The same algorithms give the same bits, so a run keeps those that it began with. */
static pleat_status create_engine(trainer *t, pleat_error *error)
{
    training_state *run = &t->model->run;
    list_frozen_nodes(t->model->recipe.freeze, &t->model->graph, t->frozen);
    char machine[sizeof run->machine];
    const bool alone = t->context->world.size == 1;
    const compute_device device = context_device(t->context);
    const int length = snprintf(machine, sizeof machine, "%s",
                                device_machine(&device, t->context->arithmetic).chars);
    if (!alone)
        snprintf(machine + length, sizeof machine - (size_t)length, ", %s",
                 t->model->info.parallel);
    const bool same_machine = strcmp(machine, run->machine) == 0;
    if (run->step > 0 && !same_machine)
        context_notice(t->context,
                       "the run began on %s and goes on with %s, so its rounding will differ",
                       run->machine, machine);
    const engine_setup setup = {.batch = t->batch_images,
                                .micro_batches = t->options->micro_batches,
                                .training = true,
                                .loss = task_loss_needs(&t->task, &device),
                                .frozen = t->frozen,
                                .earlier_choices = same_machine ? &run->choices : NULL,
                                .local_statistics = t->options->local_batchnorm,
                                .no_overlap = t->options->no_overlap,
                                .gradient_messages = t->options->gradient_dtype == PLEAT_DTYPE_BF16
                                                         ? VALUES_BF16
                                                         : VALUES_FP32};
    TRY(engine_create_for(t->context, t->model, &setup, &t->engine, error));
    t->progress.activation_bytes = engine_activation_bytes(&t->engine);
    memcpy(run->machine, machine, sizeof machine);
    names_free(&run->choices);
    run->choices = t->engine.net.choices;
    t->engine.net.choices = (name_list){0};
    return comm_agree(&t->context->world, note_stage_cuts(&t->model->graph, &run->choices, error),
                      error);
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
    run->step = t->on_host.step;
    model_describe_run(t->model);
    run->loss_sum = t->on_host.loss_sum;
    return status;
}

static pleat_status allocate(trainer *t, pleat_error *error)
{
    pleat_model *model = t->model;
    const engine *e = &t->engine;
    t->order = memory_zeroed(t->epoch_samples + t->batch_images, sizeof *t->order);
    if (!t->order)
        return FAIL_MEMORY(error, 8 * (t->epoch_samples + t->batch_images),
                           "the order of the images");
    t->dealt = t->order + t->epoch_samples;
    const int64_t statistics = statistics_floats(&e->net);
    t->moves_statistics = statistics > 0;
    TRY(device_alloc(&e->device, max64(statistics, 1), "the statistics", &t->statistics, error));
    TRY(optimizer_create(&e->device, &e->grid.holders, model, e->weights, &t->optimizer, error));
    if (!t->options->score)
        forget_best_epoch(model);
    else if (t->progress.epochs > 1 || model->run.best.step > 0)
        TRY(model_alloc_spare(model, error));
    t->spare = spare_epoch_at_start(model);
    t->on_host.step = model->run.step;
    t->on_host.loss_sum = model->run.loss_sum;
    model->refresh = refresh_model;
    sample_source source = samples_of_task(&t->task);
    source.augment = t->options->augment;
    return feed_create_for(e, source, t->batch_images, &t->feed, error);
}

static range step_images(const trainer *t, int64_t step)
{
    return block_range(step % t->epoch_steps, t->batch_images, t->epoch_samples);
}

static void request_step(trainer *t, int64_t step)
{
    const int64_t epoch = step / t->epoch_steps;
    if (epoch != t->order_epoch) {
        rng shuffler = rng_stream(t->options->seed, RNG_SHUFFLE, (uint64_t)epoch);
        rng_permutation(&shuffler, t->order, t->epoch_samples);
        t->order_epoch = epoch;
    }
    const range images = step_images(t, step);
    const batch_cut cut = engine_cut(&t->engine, range_size(images));
    pick_own_samples(&cut, t->order + images.first,
                     t->dealt + share_range(cut.rank, cut.ranks, cut.samples).first);
    feed_request(&t->feed, &(sample_run){t->dealt, 0, cut.samples, epoch});
}

static void update_weights(void *user)
{
    trainer *t = user;
    const engine *e = &t->engine;
    t->sent_at_update = t->context->fabric.traffic.bytes_sent;
    ties_sum_gradients(&t->model->graph, &e->device, &e->grid.stages, e->gradient);
    optimizer_step(&t->optimizer, t->model, e->gradient, t->progress.learning_rate);
    ties_copy_weights(&t->model->graph, &e->device, e->weights);
}

/* Runs the batch that has been taken, and returns this rank's share of its loss. */
static double run_batch(trainer *t, schedule_writer *write)
{
    const fed_batch fed = {&t->engine, &t->next.samples, &t->task};
    step_work work = work_on(&fed);
    work.noise = rng_stream(t->options->seed, RNG_DROPOUT, (uint64_t)t->progress.step).state;
    work.update.apply = update_weights;
    work.update.user = t;
    return engine_step(&t->engine, write, &work);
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
    statistics_save(&t->engine.net, t->engine.weights, t->statistics);
    double loss = run_batch(t, schedule_forward);
    statistics_restore(&t->engine.net, t->statistics, t->engine.weights);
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
    return check_health(t->context, &t->task, &run, error);
}

static void count_step(trainer *t)
{
    pleat_progress *p = &t->progress;
    training_state *run = &t->model->run;
    const range images = step_images(t, p->step);
    run->loss_sum =
        (images.first > 0 ? run->loss_sum : 0) + p->step_loss * (double)range_size(images);
    p->epoch = p->step / t->epoch_steps + 1;
    run->step = ++p->step;
    t->model->info.loss = p->loss = run->loss_sum / (double)images.end;
    t->model->info.trained = 1;
    p->epoch_ended = images.end == t->epoch_samples || p->step == p->steps;
    run->best.short_winner = 0;
    run->best.awaits_score = p->epoch_ended && t->options->score;
    model_describe_run(t->model);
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
    const pleat_traffic *traffic = &t->context->fabric.traffic, before = *traffic;
    step_recorder *recorder = t->context->fabric.recorder;
    if (p->step > 0 && p->step == t->model->run.best.step)
        TRY(comm_agree(&t->context->world, set_best_weights_aside(t->model, &t->spare, error),
                       error));
    if (range_size(step_images(t, p->step)) == t->batch_images)
        recorder_begin(recorder, traffic);
    const double start = clock_seconds();
    TRY(take_batch(t, error));
    t->next.is_taken = false;
    if (p->step + 1 < p->steps)
        request_step(t, p->step + 1);
    profile_charge(&t->engine.profile, 0, 0, start);

    const int64_t sent_before = traffic->bytes_sent;
    p->learning_rate = scheduled_rate(t->options, p->step, p->steps);
    const double loss = run_batch(t, schedule_training);
    if (p->step + 1 == p->steps)
        device_finish(&t->engine.device, NULL);
    sum_up_step(t, (step_sums){loss, clock_seconds() - start,
                               (double)(t->sent_at_update - sent_before),
                               traffic->communicating_seconds - before.communicating_seconds,
                               traffic->waiting_seconds - before.waiting_seconds});
    recorder_end(recorder);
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
    TRY(task_bind(t->model, t->data, &t->task, error));
    TRY(begin_run(t->context, t->model, &t->task, options, error));
    t->epoch_samples = t->model->run.images;
    t->batch_images = min64(options->batch, t->epoch_samples);
    t->epoch_steps = ceil_div(t->epoch_samples, t->batch_images);
    *p = (pleat_progress){
        .step = t->model->run.step, .first_step = t->model->run.step, .steps = options->steps};
    if (p->steps == 0 && __builtin_mul_overflow(options->epochs, t->epoch_steps, &p->steps))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "too many epochs");
    p->epochs = ceil_div(p->steps, t->epoch_steps);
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

/* Of the epoch that the last step ended, if any. False if the caller stops the run instead. */
static bool score_epoch(trainer *t)
{
    pleat_progress *p = &t->progress;
    const comm *world = &t->context->world;
    p->score = NULL;
    if (t->model->run.best.awaits_score && t->options->score) {
        const pleat_evaluation *score = t->options->score(t->options->user);
        if (comm_any(world, !score))
            return false;
        p->score = score;
        judge_epoch(world, t->model, score, ceil_div(p->step, t->epoch_steps),
                    p->step % t->epoch_steps == 0);
    }
    p->out_of_patience =
        p->step < p->steps && is_out_of_patience(t->model, p->step / t->epoch_steps);
    return true;
}

static bool is_over(const pleat_progress *p)
{
    return p->step >= p->steps || p->out_of_patience;
}

static pleat_status stop(const pleat_progress *p, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_STOPPED, "stopped on request after step %" PRId64, p->step);
}

static pleat_status run(trainer *t, pleat_error *error)
{
    const pleat_train_options *options = t->options;
    const comm *world = &t->context->world;
    pleat_progress *p = &t->progress;
    TRY(comm_agree(world, begin(t, error), error));
    TRY(check_same_run(world, &t->task, p->steps, options->score != NULL, error));
    if (!score_epoch(t))
        return stop(p, error);
    if (is_over(p))
        return PLEAT_OK;

    TRY(create_engine(t, error));
    TRY(comm_agree(world, allocate(t, error), error));
    /* A rank's share of a split network may have no channel of a batch norm. */
    t->moves_statistics = comm_any(world, t->moves_statistics);
    t->losses = loss_record_start(t->model);
    t->model->check_health = check_run;
    request_step(t, p->step);
    bool stopped = false;
    while (!is_over(p) && !stopped) {
        const pleat_status status = take_step(t, error);
        if (status != PLEAT_OK)
            return end_with_failure(t, status, error);
        stopped = !score_epoch(t);
        stopped |= comm_any(world, options->progress && options->progress(options->user, p));
    }
    TRY(comm_agree(world, model_refresh(t->model, error), error));
    if (comm_any(world, !model_is_finite(t->model)))
        return run_has_failed(t->model, "a weight became NaN or infinite", p->step, error);
    TRY(check_run(t, t->context, error));
    return stopped ? stop(p, error) : PLEAT_OK;
}

pleat_status train(pleat_context *context, pleat_model *model, const pleat_dataset *data,
                   const pleat_train_options *options, pleat_error *error)
{
    trainer t = {
        .context = context, .model = model, .options = options, .data = data, .order_epoch = -1};
    model->trainer = &t;
    const pleat_status status = run(&t, error);
    model_refresh(model, NULL);
    model->refresh = NULL;
    model->check_health = NULL;
    model->trainer = NULL;
    feed_free(&t.feed);
    optimizer_free(&t.optimizer);
    device_free(&t.engine.device, t.statistics);
    engine_free(&t.engine);
    if (status == PLEAT_OK)
        show_kept_weights(model);
    if (status == PLEAT_ERROR_DIVERGED)
        fall_back_on_spare(context, model, &t.task, t.spare, &t.losses);
    task_release(&t.task);
    free(t.order);
    return status;
}
