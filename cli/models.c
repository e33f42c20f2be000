/* Opening the models and data sets that flags name. */
#include <pleat/splits.h>
#include <string.h>

#include "cli.h"

static pleat_task given_task(const arguments *args)
{
    static const pleat_task choices[] = {PLEAT_TASK_CLASSIFY, PLEAT_TASK_MULTILABEL,
                                         PLEAT_TASK_REGRESSION, PLEAT_TASK_SEGMENT,
                                         PLEAT_TASK_IMAGE};
    return args->task == NOT_GIVEN ? PLEAT_TASK_AUTO : choices[args->task];
}

pleat_dataset_options dataset_options(const arguments *args, pleat_split split)
{
    static const int64_t divisors[] = {1, 255};
    pleat_dataset_options options;
    pleat_dataset_options_init(&options, sizeof options);
    options.split = split;
    options.skip_bad_files = args->skip_bad_files;
    options.folders_are_classes = args->folders_are_classes;
    options.channel_order = channel_order(args);
    options.pixel_divisor = args->pixel_divisor == NOT_GIVEN ? 0 : divisors[args->pixel_divisor];
    options.exact_labels = args->exact_labels;
    options.labels = args->labels;
    options.file_column = args->file_column;
    options.label_column = args->label_column;
    options.split_column = args->split_column;
    options.group_column = args->group_column;
    options.label_separator = args->label_separator;
    options.label_pattern = args->label_pattern;
    options.blanks = args->blanks == NOT_GIVEN ? 0 : PLEAT_MARK_NO + args->blanks;
    options.uncertain = args->uncertain == NOT_GIVEN ? 0 : PLEAT_MARK_NO + args->uncertain;
    options.alpha = args->alpha == NOT_GIVEN ? 0 : PLEAT_ALPHA_DROP + args->alpha;
    options.task = given_task(args);
    options.has_ignored_label = args->ignore_label != NO_LABEL;
    options.ignored_label = options.has_ignored_label ? args->ignore_label : 0;
    options.mask_threshold = given_or(args->mask_threshold, 0);
    return options;
}

static const char *given_flag_of_cases(const arguments *args)
{
    return args->patch[2] > 0                    ? "--patch"
           : args->axes != NOT_GIVEN             ? "--axes"
           : args->foreground_share != NOT_GIVEN ? "--foreground-share"
           : args->ignore_label != NO_LABEL      ? "--ignore-label"
           : args->mask_threshold != NOT_GIVEN   ? "--mask-threshold"
                                                 : NULL;
}

pleat_status refuse_flag_of_cases(const arguments *args, const char *flag, pleat_error *error)
{
    return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                   "%s is for scans with masks or targets, which %s does not have", flag,
                   args->data);
}

/* An ONNX file keeps its task after its weights. Any failure will come up again. */
static pleat_task exported_task_at(pleat_context *context, const char *path)
{
    pleat_model *model = NULL;
    if (!launch_any(!is_exported_onnx(path)))
        pleat_model_open(context, path, NULL, &model, NULL);
    const int64_t task = model ? pleat_model_get_info(model)->task : PLEAT_TASK_AUTO;
    pleat_model_destroy(model);
    return task == PLEAT_TASK_CLASSIFY ? PLEAT_TASK_AUTO : (pleat_task)task;
}

/* Weights that are only a start, as those of --init in training, may be for other answers. */
static pleat_task task_of_weights(const arguments *args, pleat_context *context, bool trains)
{
    const char *path = args->init ? args->init : args->operands[0];
    const pleat_task task = saved_task_at(path);
    if (args->init && trains)
        return has_answers(task) ? PLEAT_TASK_AUTO : task;
    return task ? task : exported_task_at(context, path);
}

/* The file whose way of reading labels holds, or NULL. A new run chooses its own. */
static const char *model_to_follow(const arguments *args)
{
    if (args->trains)
        return args->resume ? args->out : NULL;
    return args->init ? args->init : args->operand_count > 0 ? args->operands[0] : NULL;
}

pleat_status open_split(const arguments *args, pleat_context *context, pleat_split split,
                        pleat_dataset **data, pleat_error *error)
{
    pleat_dataset_options options = dataset_options(args, split);
    /* The data come first, but a model that knows its task settles what their folders are. */
    if (options.task == PLEAT_TASK_AUTO && args->operand_count > 0)
        options.task = task_of_weights(args, context, args->trains);
    if (options.task == PLEAT_TASK_AUTO && args->resume && args->out)
        options.task = saved_task_at(args->out);
    if (options.task == PLEAT_TASK_AUTO && args->operand_count > 0 &&
        strcmp(args->operands[0], "unet") == 0)
        options.task = PLEAT_TASK_SEGMENT;
    const char *model = model_to_follow(args);
    TRY(model ? pleat_dataset_open_for_model(context, args->data, model, &options, data, error)
              : pleat_dataset_open(context, args->data, &options, data, error));
    const pleat_dataset_info *info = pleat_dataset_get_info(*data);
    /* Training opens its held-out part too, whose rule names all the tables. */
    if (info->is_from_table && !args->labels && split != PLEAT_SPLIT_TRAIN)
        notice("reading %s", info->rule);
    const char *flag = given_flag_of_cases(args);
    if (!flag || info->cases)
        return PLEAT_OK;
    pleat_dataset_destroy(*data);
    *data = NULL;
    return refuse_flag_of_cases(args, flag, error);
}

pleat_model_options model_options(const arguments *args, const pleat_dataset *data)
{
    pleat_model_options options;
    pleat_model_options_init(&options, sizeof options);
    options.data = data;
    options.seed = (uint64_t)given_or(args->seed, 0);
    options.standardize = args->standardize == NOT_GIVEN
                              ? PLEAT_STANDARDIZE_DEFAULT
                              : PLEAT_STANDARDIZE_CHANNEL + args->standardize;
    options.weights = args->init;
    options.parallel = args->parallel;
    options.batch = given_or(args->batch, 0);
    options.micro_batches = given_or(args->micro_batches, 0);
    options.freeze = args->freeze;
    options.loss = args->loss == NOT_GIVEN ? 0 : PLEAT_LOSS_DICE + args->loss;
    options.gradient_dtype = dtype_or(args->gradients, PLEAT_DTYPE_DEFAULT);
    memcpy(options.input, args->size, sizeof options.input);
    options.input_depth = args->size[3];
    options.task = given_task(args);
    options.width = given_or(args->width, 0);
    memcpy(options.patch, args->patch, sizeof options.patch);
    return options;
}

void take_rank_flags(const arguments *args, pleat_train_options *options)
{
    options->local_batchnorm = given_or(args->batchnorm, options->local_batchnorm);
    options->no_overlap = !given_or(args->overlap, 1);
    options->gradient_dtype = dtype_or(args->gradients, options->gradient_dtype);
}

pleat_status open_model(const arguments *args, pleat_context *context,
                        const pleat_model_options *options, pleat_model **model, pleat_error *error)
{
    TRY(pleat_model_open(context, args->operands[0], options, model, error));
    return launch_agree(launch_leads() ? check_model_files(args, *model, error) : PLEAT_OK, error);
}

pleat_status open_for_inference(const arguments *args, pleat_context *context,
                                const pleat_model_options *options, pleat_model **model,
                                pleat_error *error)
{
    TRY(open_model(args, context, options, model, error));
    if (!pleat_model_get_info(*model)->trained)
        print_notice(NULL, "this model is untrained, and its weights are random; give the file "
                           "that 'pleat train --out' saved, or --init WEIGHTS");
    return args->classes ? pleat_model_load_class_names(*model, args->classes, error) : PLEAT_OK;
}
