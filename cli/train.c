#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "timeline.h"

typedef struct {
    const arguments *args;
    pleat_context *context;
    pleat_dataset *training, *held_out;
    pleat_model *model;
    const pleat_model_info *info;
    int64_t first_step;
    pleat_evaluation *score;
    int64_t scored_step;
    bool is_unscored; /* no held-out image is new, so the score is never shown */
    progress_display display;
    history history;
    checkpoint checkpoint;
    bool save_was_skipped; /* the last time that one was due */
    pleat_error trouble;   /* what went wrong between two steps */
} training_run;

static pleat_status check_request(const arguments *args, pleat_error *error)
{
    if (!args->out && (args->resume || args->checkpoint_every != NOT_GIVEN))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s needs --out FILE, which is the checkpoint",
                       args->resume ? "--resume" : "--checkpoint-every");
    if (args->resume && args->overwrite)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--resume goes on from --out, and --overwrite starts afresh; give one");
    if (args->epochs != NOT_GIVEN && args->steps != NOT_GIVEN)
        print_notice(NULL, "--steps sets the length of the run, so --epochs has no effect");
    const char *extension = args->out ? strrchr(args->out, '.') : NULL;
    if (extension && strcasecmp(extension, ".onnx") == 0)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--out is a safetensors file; 'pleat export' then turns it into ONNX");
    return PLEAT_OK;
}

/* Data with no new image to score can still be trained on, but a report is made of scores. */
static pleat_status keep_scores_true(training_run *t, pleat_error *error)
{
    pleat_error cause;
    const pleat_status status =
        pleat_dataset_keep_unseen(t->context, t->held_out, t->model, t->training, &cause);
    t->is_unscored = status == PLEAT_ERROR_DATA && !t->args->report;
    if (t->is_unscored)
        notice("this run gets no score: %s", cause.message);
    else if (status != PLEAT_OK)
        *error = cause;
    return t->is_unscored ? PLEAT_OK : status;
}

static pleat_status load(training_run *t, pleat_error *error)
{
    const arguments *args = t->args;
    TRY(open_split(args, t->context, PLEAT_SPLIT_TRAIN, &t->training, error));
    TRY(open_split(args, t->context, PLEAT_SPLIT_HELD_OUT, &t->held_out, error));
    pleat_model_options options = model_options(args, t->training);
    options.fine_tune = 1;
    options.checkpoint = args->resume ? args->out : NULL;
    TRY(open_model(args, t->context, &options, &t->model, error));
    if (args->out)
        TRY(pleat_ranks_check_save(t->context, t->model, args->out, error));
    t->info = pleat_model_get_info(t->model);
    t->checkpoint.step = t->first_step = t->info->step;
    if (t->first_step > 0)
        notice("resuming %s from step %" PRId64, args->out, t->first_step);
    TRY(pleat_model_check_data(t->model, t->held_out, error));
    return args->all_images ? PLEAT_OK : keep_scores_true(t, error);
}

/* Each optimizer brings its own rate and decay. Trained weights and the tasks on scans take AdamW,
 * but that would wreck them at a rate that was meant for SGD, so such a rate, or a flag that only
 * SGD has, selects SGD.
 */
static void choose_optimizer(const arguments *args, const pleat_model_info *info,
                             pleat_train_options *o)
{
    const bool takes_adamw = info->trained || works_on_scans(info->task);
    const bool suits_sgd = args->nesterov != NOT_GIVEN ||
                           (info->trained && args->lr >= 5 * info->learning_rates[PLEAT_ADAMW]);
    if (args->optimizer == NOT_GIVEN && takes_adamw && suits_sgd)
        print_notice(NULL, "using SGD, which these flags suit; --optimizer adamw insists on AdamW");
    o->optimizer = given_or(args->optimizer, takes_adamw && !suits_sgd ? PLEAT_ADAMW : PLEAT_SGD);
    o->learning_rate = info->learning_rates[o->optimizer];
    o->weight_decay = info->weight_decays[o->optimizer];
}

static pleat_train_options recipe_of(const arguments *args, const pleat_model *model)
{
    pleat_train_options o;
    pleat_train_options_init(&o, sizeof o, model);
    if (!o.resume)
        choose_optimizer(args, pleat_model_get_info(model), &o);
    o.steps = given_or(args->steps, args->epochs == NOT_GIVEN ? o.steps : 0);
    o.epochs = given_or(args->epochs, o.epochs);
    o.batch = given_or(args->batch, o.batch);
    o.micro_batches = given_or(args->micro_batches, o.micro_batches);
    o.optimizer = given_or(args->optimizer, o.optimizer);
    o.learning_rate = real_given_or(args->lr, o.learning_rate);
    o.momentum = real_given_or(args->momentum, o.momentum);
    o.nesterov = given_or(args->nesterov, o.nesterov);
    o.beta2 = real_given_or(args->beta2, o.beta2);
    o.epsilon = real_given_or(args->epsilon, o.epsilon);
    o.weight_decay = real_given_or(args->weight_decay, o.weight_decay);
    o.schedule = given_or(args->schedule, o.schedule);
    o.warmup = real_given_or(args->warmup, o.warmup);
    o.label_smoothing = real_given_or(args->label_smoothing, o.label_smoothing);
    o.clip_norm = real_given_or(args->clip_norm, o.clip_norm);
    o.loss = args->loss == NOT_GIVEN ? o.loss : PLEAT_LOSS_DICE + args->loss;
    o.foreground_share = real_given_or(args->foreground_share, o.foreground_share);
    o.augment = given_or(args->augment, o.augment);
    o.seed = args->seed == NOT_GIVEN ? o.seed : (uint64_t)args->seed;
    o.freeze = args->freeze ? args->freeze : o.freeze;
    take_rank_flags(args, &o);
    return o;
}

static pleat_status score_now(training_run *t, pleat_error *error)
{
    if (t->score && t->scored_step == t->info->step)
        return PLEAT_OK;
    pleat_free(t->score);
    t->scored_step = t->info->step;
    return pleat_evaluate(t->context, t->model, t->held_out, &t->score, error);
}

static pleat_status save(training_run *t, bool cut_short, pleat_error *error)
{
    TRY(checkpoint_save(&t->checkpoint, t->context, t->model, cut_short, error));
    if (t->args->overwrite && !t->checkpoint.out_was_taken && !cut_short)
        history_drop_old_log(&t->history);
    return PLEAT_OK;
}

/* A run may yet recover from a state that is not worth saving. */
static pleat_status save_if_healthy(training_run *t, pleat_error *error)
{
    pleat_error cause;
    const pleat_status status = save(t, false, &cause);
    const bool skipped = status == PLEAT_ERROR_DIVERGED;
    if (skipped && !t->save_was_skipped) {
        clear_progress(&t->display);
        notice("saving nothing until the run recovers: %s", cause.message);
    }
    t->save_was_skipped = skipped;
    return status == PLEAT_OK || skipped ? PLEAT_OK : FAILURE(error, status, "%s", cause.message);
}

static pleat_status record_step(training_run *t, const pleat_progress *p, pleat_error *error)
{
    const arguments *args = t->args;
    if (args->log || args->report) {
        const bool scores = p->epoch_ended && !t->is_unscored;
        if (scores)
            TRY(score_now(t, error));
        const pleat_status logged = history_add(&t->history, p, scores ? t->score : NULL, error);
        if (launch_any(logged != PLEAT_OK))
            return logged != PLEAT_OK
                       ? logged
                       : FAILURE(error, PLEAT_ERROR_IO, "another rank could not keep the log");
    }
    const bool due = args->checkpoint_every == NOT_GIVEN ? args->resume && p->epoch_ended
                                                         : p->step % args->checkpoint_every == 0;
    return due && p->step < p->steps ? save_if_healthy(t, error) : PLEAT_OK;
}

static int after_step(void *user, const pleat_progress *p)
{
    training_run *t = user;
    /* First, so that a signal saves every step that has been shown. */
    const bool signalled = stop_signal();
    show_progress(&t->display, p);
    return record_step(t, p, &t->trouble) != PLEAT_OK || (signalled && p->step < p->steps);
}

static pleat_status end_diverged(const training_run *t, pleat_error cause, pleat_error *error)
{
    const checkpoint *c = &t->checkpoint;
    if (c->step > 0)
        return FAILURE(error, cause.status, "%.700s; %s keeps step %" PRId64, cause.message,
                       c->path.chars, c->step);
    if (c->holds_old_model)
        return FAILURE(error, cause.status, "%.700s; %s is as it was", cause.message, c->out);
    *error = cause;
    return cause.status;
}

/* A run that ends early for any cause but divergence keeps its steps. */
static pleat_status end_early(training_run *t, pleat_status status, pleat_error *error)
{
    const checkpoint *c = &t->checkpoint;
    pleat_error cause =
        t->trouble.status != PLEAT_OK && status != PLEAT_ERROR_DIVERGED ? t->trouble : *error;
    if (t->trouble.status == PLEAT_OK && status == PLEAT_ERROR_STOPPED)
        describe_error(&cause, status, "stopped by %s",
                       stop_signal() ? stop_signal() : "a signal to another rank");
    if (cause.status == PLEAT_ERROR_DIVERGED)
        return end_diverged(t, cause, error);
    if (!c->out || t->info->step == t->first_step ||
        (t->info->step != c->step && save(t, true, error) != PLEAT_OK)) {
        if (cause.status != PLEAT_ERROR_STOPPED || !c->out)
            *error = cause;
        return error->status;
    }
    const bool beside = strcmp(c->path.chars, c->out) != 0;
    return FAILURE(error, cause.status, "%.700s; step %" PRId64 " is saved in %s, and %s",
                   cause.message, t->info->step, c->path.chars,
                   beside ? "the model at --out is left alone; to go on, give the new file as "
                            "--out, with --resume"
                          : "--resume goes on from there");
}

/* That is no collapse in a run that has barely begun, or whose probabilities tell classes apart. */
static void point_out_one_class(const training_run *t)
{
    const pleat_evaluation *score = t->score;
    bool classes_differ = false;
    for (int64_t i = 1; score->classes > 0 && i < score->samples; i++) {
        if (score->predictions[i] != score->predictions[0])
            return;
        classes_differ |= score->labels[i] != score->labels[0];
    }
    if (classes_differ)
        notice("all %" PRId64
               " held-out images get the same class; train for longer, or at a lower rate",
               score->samples);
}

static pleat_status report(const training_run *t, pleat_error *error)
{
    const arguments *args = t->args;
    const pleat_progress *end = &t->display.last;
    const double rate = end->images > 0 ? (double)end->images / end->seconds : 0;
    const pleat_dataset_info *scored = pleat_dataset_get_info(t->held_out);
    const char *split = scored->is_part ? "held-out" : scored->split;
    if (args->report && launch_leads())
        TRY(write_training_report(args, &t->history, t->model, t->held_out, t->score, error));
    if (args->json)
        return print_json(
            with_traffic(
                json_pack("{s:o, s:o, s:o, s:I, s:I, s:o, s:o, s:I, s:I, s:s, s:s}", "accuracy",
                          json_number(t->is_unscored ? NAN : t->score->accuracy), "loss",
                          json_number(t->info->loss), "held_out_loss",
                          json_number(t->is_unscored ? NAN : t->score->loss), "steps",
                          (json_int_t)t->info->step, "resumed_from_step", (json_int_t)t->first_step,
                          "seconds", json_number(end->seconds), "images_per_second",
                          json_number(rate), "parameters", (json_int_t)t->info->parameters,
                          "activation_bytes", (json_int_t)end->activation_bytes, "device",
                          pleat_context_device(t->context), "split", split),
                end, t->info->parallel),
            error);
    if (t->is_unscored)
        printf("no score, after %" PRId64 " steps", t->info->step);
    else if (t->score->classes == 0)
        printf("mean squared error %.4g on %" PRId64 " %s images, after %" PRId64 " steps",
               t->score->loss, t->score->samples, split, t->info->step);
    else
        printf("accuracy %.2f%% on %" PRId64 " %s images, after %" PRId64 " steps",
               100 * t->score->accuracy, t->score->samples, split, t->info->step);
    if (end->images == 0) {
        printf("; the run had already ended\n");
        return PLEAT_OK;
    }
    printf(" in %.1f s (%.0f images/s)\n", end->seconds, rate);
    print_traffic(end, t->info->parallel);
    if (args->out)
        printf("saved %s\n", printable(t->checkpoint.path.chars).chars);
    else
        printf("the model was not saved; --out FILE keeps it\n");
    return PLEAT_OK;
}

static pleat_status train(training_run *t, pleat_error *error)
{
    const arguments *args = t->args;
    catch_stop_signals();
    TRY(check_request(args, error));
    TRY(checkpoint_start(&t->checkpoint, args, error));
    TRY(load(t, error));
    pleat_train_options options = recipe_of(args, t->model);
    const run_start start = {t->first_step, t->info->loss, pleat_dataset_get_info(t->training)->n,
                             options.batch};
    TRY(launch_agree(history_start(&t->history, launch_leads() ? args->log : NULL, &start,
                                   args->overwrite, error),
                     error));
    options.progress = after_step;
    options.user = t;
    const pleat_status status = pleat_train(t->context, t->model, t->training, &options, error);
    clear_progress(&t->display);
    if (status != PLEAT_OK)
        return end_early(t, status, error);
    t->history.timeline = args->report ? measured_timeline(t->context) : NULL;
    const pleat_status scored = score_now(t, error);
    if (scored == PLEAT_ERROR_DIVERGED)
        return end_diverged(t, *error, error);
    if (args->out && t->info->step > t->first_step)
        TRY(save(t, false, error));
    TRY(scored);
    if (args->overwrite && !t->checkpoint.out_was_taken)
        history_drop_old_log(&t->history);
    point_out_one_class(t);
    TRY(report(t, error));
    return t->checkpoint.out_was_taken
               ? FAILURE(error, PLEAT_ERROR_IO,
                         "another program wrote %s during the run, so this run's model is in %s",
                         args->out, t->checkpoint.path.chars)
               : PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    training_run t = {.args = args, .context = context};
    const pleat_status status = train(&t, error);
    history_free(&t.history);
    pleat_free(t.score);
    pleat_model_destroy(t.model);
    pleat_dataset_destroy(t.held_out);
    pleat_dataset_destroy(t.training);
    return status;
}

const command train_command = {
    .name = "train",
    .operands = "MODEL",
    .summary = "Train or fine-tune a model, and report its accuracy on held-out images",
    .details =
        "MODEL is a built-in name, a model description, an ONNX file or a saved model.\n"
        "Settings that are not given come from the model's own recipe, or from the run that is\n"
        "resumed. An --out that exists needs --resume or --overwrite. SIGINT, SIGTERM, SIGHUP and\n"
        "SIGUSR1 save and exit. Under mpirun or srun, the ranks share the work, and --batch is\n"
        "that of all of them. --micro-batches adds up the gradients of a batch's parts, so that a\n"
        "large batch fits in little memory; batch norm sees each part alone.\n",
    .example =
        "pleat train lenet5 --data /usr/share/datasets/fashion-mnist --out fashion.safetensors",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        " data! skip-bad-files out checkpoint-every resume overwrite log report init freeze size "
        "all-images exact-labels layout pixel-divisor "
        "standardize epochs steps batch micro-batches optimizer lr momentum nesterov beta2 epsilon "
        "weight-decay schedule warmup label-smoothing clip-norm augment seed parallel "
        "task patch width loss foreground-share ignore-label mask-threshold "
        "batchnorm overlap gradients folders-are-classes ",
    .saves_model = true,
    .run = run,
};
