#include <inttypes.h>
#include <stdio.h>

#include "cli.h"

typedef struct {
    pleat_dataset *training, *held_out;
    pleat_model *model;
    pleat_evaluation *score;
    progress_display display;
} training_run;

static pleat_status load(const arguments *args, pleat_context *context, training_run *t,
                         pleat_error *error)
{
    if (args->epochs != NOT_GIVEN && args->steps != NOT_GIVEN)
        print_notice(NULL, "--steps sets the length of the run, so --epochs has no effect");
    if (args->out)
        TRY(pleat_check_writable(args->out, error));
    TRY(pleat_dataset_open(context, args->data, NULL, &t->training, error));
    const pleat_dataset_options held_out = {sizeof held_out, PLEAT_SPLIT_HELD_OUT, 0};
    TRY(pleat_dataset_open(context, args->data, &held_out, &t->held_out, error));
    pleat_model_options options;
    pleat_model_options_init(&options, sizeof options);
    options.data = t->training;
    options.seed = (uint64_t)given_or(args->seed, 0);
    options.standardize = given_or(args->standardize, options.standardize);
    TRY(pleat_model_open(args->operands[0], &options, &t->model, error));
    if (args->standardize != NOT_GIVEN && pleat_model_get_info(t->model)->trained)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "a saved model keeps its own preprocessing; leave out --standardize");
    return pleat_model_check_data(t->model, t->held_out, error);
}

static pleat_status fit(const arguments *args, pleat_context *context, training_run *t,
                        pleat_error *error)
{
    pleat_train_options options;
    pleat_train_options_init(&options, sizeof options, t->model);
    options.epochs = given_or(args->epochs, options.epochs);
    options.steps = given_or(args->steps, options.steps);
    options.batch = given_or(args->batch, options.batch);
    options.nesterov = given_or(args->nesterov, options.nesterov);
    options.seed = (uint64_t)given_or(args->seed, 0);
    options.learning_rate = real_given_or(args->lr, options.learning_rate);
    options.momentum = real_given_or(args->momentum, options.momentum);
    options.weight_decay = real_given_or(args->weight_decay, options.weight_decay);
    options.warmup = real_given_or(args->warmup, options.warmup);
    options.progress = show_progress;
    options.user = &t->display;
    const pleat_status status = pleat_train(context, t->model, t->training, &options, error);
    clear_progress(&t->display);
    return status;
}

static pleat_status report(const arguments *args, const pleat_context *context,
                           const training_run *t, pleat_error *error)
{
    const pleat_progress *end = &t->display.last;
    const double rate = (double)end->images / end->seconds;
    if (args->json)
        return print_json(
            json_pack("{s:o, s:o, s:o, s:I, s:i, s:o, s:o, s:I, s:s, s:s, s:i}", "accuracy",
                      json_number(t->score->accuracy), "loss", json_number(end->loss),
                      "held_out_loss", json_number(t->score->loss), "steps", (json_int_t)end->step,
                      "resumed_from_step", 0, "seconds", json_number(end->seconds),
                      "images_per_second", json_number(rate), "parameters",
                      (json_int_t)pleat_model_get_info(t->model)->parameters, "device",
                      pleat_context_device(context), "parallel", "data=1", "bytes_sent", 0),
            error);
    printf("accuracy %.2f%% on %" PRId64 " held-out images, after %" PRId64
           " steps in %.1f s (%.0f images/s)\n",
           100 * t->score->accuracy, t->score->samples, end->step, end->seconds, rate);
    if (args->out)
        printf("saved %s\n", printable(args->out).chars);
    else
        printf("the model was not saved; --out FILE keeps it\n");
    return PLEAT_OK;
}

static pleat_status train_and_report(const arguments *args, pleat_context *context, training_run *t,
                                     pleat_error *error)
{
    TRY(load(args, context, t, error));
    TRY(fit(args, context, t, error));
    /* Only a diverged model is not worth saving. */
    const pleat_status scored = pleat_evaluate(context, t->model, t->held_out, &t->score, error);
    if (args->out && scored != PLEAT_ERROR_DIVERGED)
        TRY(pleat_model_save(t->model, args->out, error));
    TRY(scored);
    return report(args, context, t, error);
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    training_run t = {0};
    const pleat_status status = train_and_report(args, context, &t, error);
    pleat_free(t.score);
    pleat_model_destroy(t.model);
    pleat_dataset_destroy(t.held_out);
    pleat_dataset_destroy(t.training);
    return status;
}

const command train_command = {
    .name = "train",
    .operands = "MODEL",
    .summary = "Train a model, and report its accuracy on held-out images",
    .details = "MODEL is a built-in name, a model description, or a saved model to train further.\n"
               "Settings that are not given come from a built-in model's own recipe. For other\n"
               "models they are 10 epochs at batch 128 and a peak rate of 0.03.\n",
    .example =
        "pleat train lenet5 --data /usr/share/datasets/fashion-mnist --out fashion.safetensors",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        " data! out epochs steps batch lr momentum nesterov weight-decay warmup standardize seed ",
    .run = run,
};
