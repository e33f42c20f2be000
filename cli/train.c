#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "scores.h"
#include "timeline.h"
#include "training_run.h"
#include "windows.h"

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

/* Data with no new image to score can still be trained on, but a report and patience need scores.
 */
static pleat_status keep_scores_true(training_run *t, pleat_error *error)
{
    pleat_error cause;
    const pleat_status status =
        pleat_dataset_keep_unseen(t->context, t->held_out, t->model, t->training, &cause);
    t->is_unscored =
        status == PLEAT_ERROR_DATA && !t->args->report && t->args->patience == NOT_GIVEN;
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
    options.axis_order = axis_order_of(args);
    options.checkpoint = args->resume ? args->out : NULL;
    TRY(open_model(args, t->context, &options, &t->model, error));
    if (args->out)
        TRY(pleat_ranks_check_save(t->context, t->model, args->out, error));
    t->info = pleat_model_get_info(t->model);
    t->checkpoint.step = t->first_step = t->info->step;
    t->checkpoint.kept_step = t->info->kept_step;
    if (t->first_step > 0)
        notice("resuming %s from step %" PRId64, args->out, t->first_step);
    TRY(pleat_model_check_data(t->model, t->held_out, error));
    return args->all_images ? PLEAT_OK : keep_scores_true(t, error);
}

static pleat_status score_now(training_run *t, scoring kind, pleat_error *error)
{
    pleat_free(t->score);
    t->score = NULL;
    clear_progress(&t->display);
    return score_model(t->args, t->context, t->model, t->held_out, kind, &t->score, error);
}

/* A signal ends the scoring of cases, which may be long. A run that resumes then scores first. */
static const pleat_evaluation *score_epoch(void *user)
{
    training_run *t = user;
    pleat_error cause;
    stop_signal();
    t->scored_step = t->info->step;
    if (score_now(t, SCORE_EPOCH, &cause) != PLEAT_OK && cause.status != PLEAT_ERROR_STOPPED)
        t->trouble = cause;
    return t->score;
}

/* Of the weights that are kept, and for cases with all the care of `eval`. */
static pleat_status score_result(training_run *t, pleat_error *error)
{
    const bool is_known = works_on_scans(t->info->task)
                              ? t->is_unscored
                              : t->score && t->scored_step == t->info->kept_step;
    return is_known ? PLEAT_OK : score_now(t, SCORE_RUN, error);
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

static bool goes_on(const pleat_progress *p)
{
    return p->step < p->steps && !p->out_of_patience;
}

static pleat_status record_step(training_run *t, const pleat_progress *p, pleat_error *error)
{
    const arguments *args = t->args;
    if (args->log || args->report) {
        const pleat_status logged = history_add(&t->history, p, p->score, error);
        if (launch_any(logged != PLEAT_OK))
            return logged != PLEAT_OK
                       ? logged
                       : FAILURE(error, PLEAT_ERROR_IO, "another rank could not keep the log");
    }
    const bool due = args->checkpoint_every == NOT_GIVEN ? args->resume && p->epoch_ended
                                                         : p->step % args->checkpoint_every == 0;
    return due && goes_on(p) ? save_if_healthy(t, error) : PLEAT_OK;
}

static void show_step(training_run *t, const pleat_progress *p)
{
    if (!p->score) {
        show_progress(&t->display, p, NULL, NULL);
        return;
    }
    printable_text text = describe_scores(p->score, t->model);
    if (p->score->labels || p->score->answers)
        append_text(&text, ", loss %.4f", p->score->loss);
    if (p->epoch > 1 && t->info->best_epoch == p->epoch)
        append_text(&text, t->info->gain_epoch == p->epoch ? ", the best so far"
                                                           : ", a tie with a lower loss");
    json_t *keys = json_joined(json_scores(p->score, t->info->task),
                               json_pack("{s:o, s:I}", "held_out_loss", json_number(p->score->loss),
                                         "best_epoch", (json_int_t)t->info->best_epoch));
    show_progress(&t->display, p, text.chars, keys);
    json_decref(keys);
}

static int after_step(void *user, const pleat_progress *p)
{
    training_run *t = user;
    /* First, so that a signal saves every step that has been shown. */
    const bool signalled = stop_signal();
    show_step(t, p);
    return t->trouble.status != PLEAT_OK || record_step(t, p, &t->trouble) != PLEAT_OK ||
           (signalled && goes_on(p));
}

/* Whether the model has the weights of an earlier epoch, which no file has. */
static bool has_unsaved_epoch(const training_run *t)
{
    const int64_t kept = t->info->kept_step;
    return kept != t->info->step && kept != t->checkpoint.kept_step;
}

/* --out stays as it is, so that --resume can still go on from there. */
static pleat_status end_diverged(const training_run *t, pleat_error cause, pleat_error *error)
{
    const checkpoint *c = &t->checkpoint;
    printable_text outcome = {""}, path;
    if (c->step > 0)
        append_text(&outcome, "; %s keeps step %" PRId64, c->path.chars, c->step);
    else if (c->holds_old_model)
        append_text(&outcome, "; %s is as it was", c->out);
    if (c->out && !c->is_stream && has_unsaved_epoch(t)) {
        const bool saved = checkpoint_save_best(c, t->context, t->model, &path, error) == PLEAT_OK;
        append_text(&outcome, "; the best epoch, %" PRId64 ", %s %s", t->info->best_epoch,
                    saved ? "is saved in" : "is lost:", saved ? path.chars : error->message);
    }
    return FAILURE(error, cause.status, "%.700s%s", cause.message, outcome.chars);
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

/* Test images that chose the epoch would no longer give a true score, so they do only on request.
 */
static bool spares_test_split(const training_run *t, const pleat_train_options *options)
{
    const pleat_dataset_info *scored = pleat_dataset_get_info(t->held_out);
    return !scored->is_part && strcmp(scored->split, "test") == 0 && t->args->keep == NOT_GIVEN &&
           options->patience == 0 && t->info->best_epoch == 0;
}

static pleat_status train(training_run *t, pleat_error *error)
{
    const arguments *args = t->args;
    catch_stop_signals();
    TRY(check_request(args, error));
    TRY(checkpoint_start(&t->checkpoint, args, error));
    TRY(load(t, error));
    pleat_train_options options = recipe_of(args, t->model);
    t->display.counts_patches = works_on_scans(t->info->task);
    const int64_t images = t->display.counts_patches ? 0 : pleat_dataset_get_info(t->training)->n;
    const run_start start = {t->first_step, t->info->loss, images,
                             options.batch, t->info,       options.class_weights};
    TRY(launch_agree(history_start(&t->history, launch_leads() ? args->log : NULL, &start,
                                   args->overwrite, error),
                     error));
    options.keep_last |= spares_test_split(t, &options);
    options.progress = after_step;
    options.score = t->is_unscored ? NULL : score_epoch;
    options.user = t;
    const int64_t kept_before = t->info->kept_step;
    const pleat_status status = pleat_train(t->context, t->model, t->training, &options, error);
    clear_progress(&t->display);
    if (status != PLEAT_OK)
        return end_early(t, status, error);
    t->history.timeline = args->report ? measured_timeline(t->context) : NULL;
    const pleat_status scored = score_result(t, error);
    if (scored == PLEAT_ERROR_DIVERGED)
        return end_diverged(t, *error, error);
    if (args->out &&
        (t->info->step > t->first_step || t->scored_step > 0 || t->info->kept_step != kept_before))
        TRY(save(t, false, error));
    if (scored == PLEAT_ERROR_STOPPED && args->out)
        return FAILURE(
            error, scored,
            "stopped by a signal before the last score; the finished model is saved in %s",
            t->checkpoint.path.chars);
    TRY(scored);
    if (args->overwrite && !t->checkpoint.out_was_taken)
        history_drop_old_log(&t->history);
    TRY(summarize_run(t, error));
    return t->checkpoint.out_was_taken
               ? FAILURE(error, PLEAT_ERROR_IO,
                         "another program wrote %s during the run, so this run's model is in %s",
                         args->out, t->checkpoint.path.chars)
               : PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    arguments own = *args;
    own.trains = true;
    training_run t = {.args = &own, .context = context};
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
    .summary = "Train or fine-tune a model, and score it on held-out images or scans",
    .details =
        "MODEL is a built-in name, a model description, an ONNX file or a saved model.\n"
        "unet segments the scans of a folder that has images/ beside masks/ or labels/, and plans\n"
        "its patch and depth from them; with --task image it learns images/ to targets/.\n"
        "Each epoch is scored on held-out data, and --out gets the weights of the best one.\n"
        "Settings that are not given come from the model's own recipe, or from the run that is\n"
        "resumed. An --out that exists needs --resume or --overwrite. SIGINT, SIGTERM, SIGHUP and\n"
        "SIGUSR1 save and exit. Under mpirun or srun, the ranks share the work, and --batch is\n"
        "that of all of them. --micro-batches adds up the gradients of a batch's parts, so that a\n"
        "large batch fits in little memory; batch norm sees each part alone.\n",
    .example =
        "pleat train lenet5 --data /usr/share/datasets/fashion-mnist --out fashion.safetensors",
    .min_operands = 1,
    .max_operands = 1,
    .flags = LABEL_FLAGS
    " data! skip-bad-files out checkpoint-every resume overwrite log report init freeze size "
    "all-images exact-labels layout pixel-divisor alpha "
    "standardize epochs steps batch micro-batches optimizer lr momentum nesterov beta2 epsilon "
    "weight-decay schedule warmup label-smoothing clip-norm augment seed parallel "
    "task patch axes width loss foreground-share ignore-label mask-threshold "
    "patience keep class-weights batchnorm overlap gradients folders-are-classes ",
    .saves_model = true,
    .run = run,
};
