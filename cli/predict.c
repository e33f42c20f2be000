#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "prediction.h"
#include "windows.h"

enum { MOST_EXAMPLES = 64 };

static pleat_status load_inputs(const arguments *args, pleat_context *context, prediction *p,
                                pleat_error *error)
{
    if (args->raw && (args->layout != NOT_GIVEN || args->pixel_divisor != NOT_GIVEN))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--raw feeds an array as it is, so it takes no --layout or --pixel-divisor");
    if (args->raw && args->standardize != NOT_GIVEN)
        print_notice(NULL, "--raw feeds an array as it is, so --standardize has no effect");
    if (args->outputs && !args->raw)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--outputs goes with --raw; for images, --logits saves the first output");
    const pleat_dataset_options options = dataset_options(args, PLEAT_SPLIT_TEST);
    for (int i = 0; i < p->input_count; i++) {
        input *in = &p->inputs[i];
        in->path = args->operands[1 + i];
        TRY(args->raw ? pleat_tensor_load(in->path, &p->tensors[i], error)
                      : pleat_dataset_open_images(context, in->path, &options, &in->images, error));
        in->count = args->raw ? 0 : pleat_dataset_get_info(in->images)->n;
    }
    return PLEAT_OK;
}

static pleat_status group_tensors(const arguments *args, prediction *p, pleat_error *error)
{
    const int64_t each = p->info->input_count;
    const pleat_model_end *first = p->info->inputs;
    if (p->input_count % each != 0)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "the model has %" PRId64 " inputs, '%s' to '%s'; give an array for each, in "
                       "that order",
                       each, first->name, first[each - 1].name);
    p->input_count /= (int)each;
    if (p->input_count > 1 && !p->info->outputs->has_batch)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "the model's output has no batch, so run one input at a time");
    for (int64_t i = 0; i < p->input_count; i++) {
        const pleat_tensor *t = p->tensors + i * each;
        const bool counts = first->has_batch && t->rank >= (first->rank > 1 ? 2 : 1);
        p->inputs[i] = (input){args->operands[1 + i * each], NULL, t, counts ? t->shape[0] : 1};
    }
    return PLEAT_OK;
}

static pleat_status run_input(const prediction *p, const input *in, int64_t first,
                              pleat_error *error)
{
    float *embeddings =
        p->embeddings.values ? p->embeddings.values + first * p->embeddings.shape[1] : NULL;
    if (in->images)
        return pleat_predict_embeddings(p->predictor, in->images,
                                        p->results->values + first * p->outputs, embeddings, error);
    float **outputs = calloc((size_t)p->info->output_count, sizeof *outputs);
    if (!outputs)
        return OUT_OF_MEMORY(error, "the network's output");
    for (int64_t i = 0; i < p->info->output_count && p->results[i].values; i++)
        outputs[i] = p->results[i].values + first * p->info->outputs[i].values;
    pleat_error cause;
    const pleat_status status =
        pleat_predict_tensor_embeddings(p->predictor, in->tensors, outputs, embeddings, &cause);
    free(outputs);
    return status == PLEAT_OK ? status : FAILURE(error, status, "%s: %s", in->path, cause.message);
}

/* To a network that leaves its own size open. */
static void offer_size(const prediction *p, pleat_model_options *options)
{
    if (!p->inputs->images) {
        options->examples = p->tensors;
        options->example_count = p->input_count < MOST_EXAMPLES ? p->input_count : MOST_EXAMPLES;
        return;
    }
    const pleat_dataset_info *images = pleat_dataset_get_info(p->inputs->images);
    memcpy(options->image_size, (const int64_t[]){images->c, images->h, images->w},
           sizeof options->image_size);
}

/* An image-to-image network of free size must scale no image, but one array holds one size. */
static pleat_status check_sizes_are_kept(const arguments *args, const prediction *p,
                                         pleat_error *error)
{
    if (p->info->classes > 0 || !p->info->free_size || args->size[1] > 0)
        return PLEAT_OK;
    for (const input *in = p->inputs; in < p->inputs + p->input_count; in++) {
        const pleat_dataset_info *images = pleat_dataset_get_info(in->images);
        if (images->h != p->info->input[1] || images->w != p->info->input[2])
            return FAILURE(error, PLEAT_ERROR_DATA,
                           "%s: the images differ in size, so their results do not fit one array; "
                           "run each size by itself, or scale them all with --size HxW",
                           in->path);
    }
    return PLEAT_OK;
}

static pleat_status allocate_results(const arguments *args, prediction *p, pleat_error *error)
{
    p->results = calloc((size_t)p->info->output_count, sizeof *p->results);
    p->probabilities = calloc((size_t)p->info->classes + 1, sizeof *p->probabilities);
    bool allocated = p->results && p->probabilities;
    for (int64_t i = 0; allocated && i < (args->outputs ? p->info->output_count : 1); i++) {
        const pleat_model_end *end = &p->info->outputs[i];
        pleat_tensor *result = &p->results[i];
        int64_t bytes;
        result->rank = end->rank;
        memcpy(result->shape, end->shape, sizeof result->shape);
        if (end->has_batch)
            result->shape[0] = p->images;
        if (!__builtin_mul_overflow(p->images, 4 * end->values, &bytes))
            result->values = pleat_alloc(bytes);
        allocated = result->values;
    }
    if (allocated && args->embeddings) {
        const int64_t size = pleat_model_embedding_size(p->model);
        p->embeddings =
            (pleat_tensor){2, {p->images, size}, pleat_alloc(4 * (p->images * size + 1))};
        allocated = p->embeddings.values;
    }
    return allocated ? PLEAT_OK : OUT_OF_MEMORY(error, "the network's output");
}

/* A few photos touch each weight about once, which does not repay huge pages. In a virtual machine
 * that gives free memory back to its host, those take three times as long to map. */
static void choose_page_size(const arguments *args, const prediction *p)
{
    enum { FEW_IMAGES = 4 };
    int64_t images = 0;
    for (int i = 0; i < p->input_count; i++)
        images += p->inputs[i].count;
    if (!args->raw && images <= FEW_IMAGES)
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

static pleat_status ask_for_out(pleat_error *error)
{
    return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                   "this model gives masks or images; save them with --out FILE or DIR");
}

/* Scans that are not read as a classifier's images tell that --out was forgotten. */
static pleat_status explain_unread(const arguments *args, pleat_error *error)
{
    const bool is_scan = strstr(error->message, ".nii");
    const pleat_error cause = *error;
    return is_scan && !args->raw
               ? FAILURE(error, cause.status,
                         "%.900s; for a network that gives masks or images, add --out",
                         cause.message)
               : cause.status;
}

static pleat_status compute(const arguments *args, pleat_context *context, prediction *p,
                            pleat_error *error)
{
    const char *flag = args->overlay ? "--overlay" : args->raw ? NULL : given_window_flag(args);
    if (flag)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "%s goes with --out, which saves masks and images", flag);
    if (!args->raw && works_on_scans(saved_task_at(args->operands[0])))
        return ask_for_out(error);
    if (load_inputs(args, context, p, error) != PLEAT_OK)
        return explain_unread(args, error);
    choose_page_size(args, p);
    pleat_model_options options = model_options(args, NULL);
    offer_size(p, &options);
    TRY(given_window_flag(args) ? open_for_windows(args, context, options, &p->model, error)
                                : open_for_inference(args, context, &options, &p->model, error));
    p->info = pleat_model_get_info(p->model);
    if (!args->raw && works_on_scans(p->info->task))
        return ask_for_out(error);
    if ((args->csv || args->embeddings) && (p->info->classes == 0 || given_window_flag(args)))
        return FAILURE(
            error, PLEAT_ERROR_ARGUMENT,
            "%s is for a classifier's whole images; save a feature map with --logits FILE",
            args->csv ? "--csv" : "--embeddings");
    p->by_windows = args->raw && needs_raw_windows(args, p->model, p->tensors);
    if (p->by_windows)
        return predict_logits(args, context, p->model, p->tensors, error);
    TRY(args->raw ? group_tensors(args, p, error) : check_sizes_are_kept(args, p, error));
    for (int i = 0; i < p->input_count; i++)
        p->images += p->inputs[i].count;
    p->outputs = p->info->outputs->values;
    TRY(allocate_results(args, p, error));
    const double started_at = now_seconds();
    const int64_t batch = given_or(args->batch, pleat_predictor_usual_batch(p->model));
    TRY((args->embeddings ? pleat_predictor_create_for_embeddings : pleat_predictor_create)(
        context, p->model, p->images > 0 && p->images < batch ? p->images : batch, &p->predictor,
        error));
    for (int64_t i = 0, first = 0; i < p->input_count; first += p->inputs[i++].count)
        TRY(run_input(p, &p->inputs[i], first, error));
    p->seconds = now_seconds() - started_at;
    return PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    if (args->out)
        return predict_scans(args, context, error);
    prediction p = {.input_count = args->operand_count - 1};
    p.inputs = calloc((size_t)p.input_count, sizeof *p.inputs);
    p.tensors = calloc((size_t)p.input_count, sizeof *p.tensors);
    pleat_status status = p.inputs && p.tensors ? compute(args, context, &p, error)
                                                : OUT_OF_MEMORY(error, "the inputs");
    if (status == PLEAT_OK && !p.by_windows)
        status = report_prediction(args, &p, error);
    for (int i = 0; p.inputs && p.tensors && i < args->operand_count - 1; i++) {
        pleat_dataset_destroy(p.inputs[i].images);
        pleat_free(p.tensors[i].values);
    }
    for (int64_t i = 0; p.results && i < p.info->output_count; i++)
        pleat_free(p.results[i].values);
    pleat_free(p.embeddings.values);
    free(p.inputs);
    free(p.tensors);
    free(p.results);
    free(p.probabilities);
    pleat_predictor_destroy(p.predictor);
    pleat_model_destroy(p.model);
    return status;
}

const command predict_command = {
    .name = "predict",
    .operands = "MODEL INPUT...",
    .summary = "Classify images, or save a mask or an image for scans of any size",
    .details =
        "Each INPUT is an image file, a folder of them, or an array file of images. Each image\n"
        "gets a line: its file, then classes and their probabilities, separated by tabs.\n"
        "The rows of --csv and --embeddings are in the same order.\n"
        "A model with a single output gives the probability of that output's class.\n"
        "One of several labels lists those over 0.5, and a regression its numbers.\n"
        "With --raw, a model of several inputs takes an array for each, in its own order.\n"
        "With --out, each INPUT is a NIfTI, image or .npy scan, or a folder of them. The network\n"
        "runs on windows, and a result has its scan's grid. --out is a FILE, or a folder in which\n"
        "results get their scans' names. --raw --patch P --logits FILE blends an array's "
        "windows.\n",
    .example = "pleat predict resnet18 --init model.safetensors photo.jpg --top 3",
    .min_operands = 2,
    .max_operands = INT32_MAX,
    .flags = " init size standardize classes skip-bad-files layout pixel-divisor top raw logits "
             "embeddings csv outputs batch parallel out overlay overwrite task patch "
             "window-overlap mirror axes "
             "memory ",
    .names_results = true,
    .run = run,
};
