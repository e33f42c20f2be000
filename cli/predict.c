#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

typedef struct {
    const char *path;
    pleat_dataset *images; /* or, with --raw: */
    pleat_tensor tensor;
    int64_t count;
} input;

typedef struct {
    pleat_model *model;
    const pleat_model_info *info;
    pleat_predictor *predictor;
    input *inputs;
    int input_count;
    int64_t images, outputs; /* in all; of one image */
    float *logits;
    double *probabilities; /* of one image */
} prediction;

static pleat_status load_input(const arguments *args, pleat_context *context, input *in,
                               pleat_error *error)
{
    if (args->raw && (args->layout != NOT_GIVEN || args->pixel_divisor != NOT_GIVEN))
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--raw feeds an array as it is, so it takes no --layout or --pixel-divisor");
    if (args->raw) {
        TRY(pleat_tensor_load(in->path, &in->tensor, error));
        in->count = in->tensor.rank > 1 ? in->tensor.shape[0] : 1;
        return PLEAT_OK;
    }
    const pleat_dataset_options options = dataset_options(args, PLEAT_SPLIT_TEST);
    TRY(pleat_dataset_open_images(context, in->path, &options, &in->images, error));
    in->count = pleat_dataset_get_info(in->images)->n;
    return PLEAT_OK;
}

static pleat_status run_input(const prediction *p, const input *in, float *logits,
                              pleat_error *error)
{
    if (in->images)
        return pleat_predict(p->predictor, in->images, logits, error);
    pleat_error cause;
    const pleat_status status = pleat_predict_raw(p->predictor, &in->tensor, logits, &cause);
    return status == PLEAT_OK ? status : FAILURE(error, status, "%s: %s", in->path, cause.message);
}

/* To a network that leaves its own size open. */
static void offer_size(const input *first, pleat_model_options *options)
{
    if (first->tensor.rank == 4)
        memcpy(options->usual_input, first->tensor.shape + 1, sizeof options->usual_input);
    if (!first->images)
        return;
    const pleat_dataset_info *images = pleat_dataset_get_info(first->images);
    memcpy(options->image_size, (const int64_t[]){images->c, images->h, images->w},
           sizeof options->image_size);
}

/* An image-to-image network of free size must scale no image, but one array holds one size. */
static pleat_status check_sizes_are_kept(const arguments *args, const prediction *p,
                                         pleat_error *error)
{
    if (p->info->classes > 0 || !p->info->free_size || args->size[1] > 0 || args->raw)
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

static pleat_status compute(const arguments *args, pleat_context *context, prediction *p,
                            pleat_error *error)
{
    for (int i = 0; i < p->input_count; i++) {
        p->inputs[i].path = args->operands[1 + i];
        TRY(load_input(args, context, &p->inputs[i], error));
        p->images += p->inputs[i].count;
    }
    pleat_model_options options = model_options(args, NULL);
    offer_size(p->inputs, &options);
    TRY(open_for_inference(args, context, &options, &p->model, error));
    p->info = pleat_model_get_info(p->model);
    TRY(check_sizes_are_kept(args, p, error));
    p->outputs = p->info->output[0] * p->info->output[1] * p->info->output[2];
    int64_t bytes;
    if (__builtin_mul_overflow(p->images, 4 * p->outputs, &bytes) ||
        !(p->logits = pleat_alloc(bytes)) ||
        !(p->probabilities = calloc((size_t)p->info->classes + 1, sizeof *p->probabilities)))
        return OUT_OF_MEMORY(error, "the network's output");
    const int64_t batch = given_or(args->batch, pleat_predictor_usual_batch(p->model));
    TRY(pleat_predictor_create(context, p->model,
                               p->images > 0 && p->images < batch ? p->images : batch,
                               &p->predictor, error));
    float *logits = p->logits;
    for (const input *in = p->inputs; in < p->inputs + p->input_count;
         logits += in++->count * p->outputs)
        TRY(run_input(p, in, logits, error));
    return PLEAT_OK;
}

/* Such an output can be saved with --logits, but has no best class. */
static pleat_status refuse_non_finite(const prediction *p, pleat_error *error)
{
    const float *logit = p->logits;
    for (const input *in = p->inputs; in < p->inputs + p->input_count; in++)
        for (int64_t i = 0; i < in->count * p->info->classes; i++)
            if (!isfinite(*logit++))
                return FAILURE(error, PLEAT_ERROR_DIVERGED,
                               "%s: the network's output for image %" PRId64 " is NaN or infinite",
                               in->path, i / p->outputs);
    return PLEAT_OK;
}

/* The class that follows `previous` (-1 at first) by falling logit, then by rising index. */
static int64_t next_best(const float *logits, int64_t classes, int64_t previous)
{
    int64_t best = -1;
    for (int64_t i = 0; i < classes; i++) {
        const bool later = previous < 0 || logits[i] < logits[previous] ||
                           (logits[i] == logits[previous] && i > previous);
        if (later && (best < 0 || logits[i] > logits[best]))
            best = i;
    }
    return best;
}

/* Prints one image's line, or appends its entry to `list` if that is not NULL. */
static void report_image(const prediction *p, const input *in, int64_t index, const float *logits,
                         int64_t top, json_t *list)
{
    const int64_t classes = p->info->classes, first = next_best(logits, classes, -1);
    pleat_model_probabilities(p->model, logits, p->probabilities);
    const char *file = in->images ? pleat_dataset_file(in->images, index) : NULL,
               *name = file ? file : in->path;
    json_t *ranking = json_array();
    if (!list)
        printf(in->count > 1 && !file ? "%s[%" PRId64 "]" : "%s", printable(name).chars, index);
    for (int64_t best = first; best >= 0 && top-- > 0; best = next_best(logits, classes, best)) {
        const double probability = p->probabilities[best];
        const char *class_name = p->info->class_names[best];
        if (list)
            json_array_append_new(
                ranking, json_pack("{s:o, s:I, s:o}", "class", json_text(class_name), "label",
                                   (json_int_t)best, "probability", json_number(probability)));
        else
            printf("\t%s\t%.4f", printable(class_name).chars, probability);
    }
    if (list) {
        json_t *entry = json_pack("{s:o, s:I}", "input", json_text(name), "index",
                                  (json_int_t)(file ? 0 : index));
        json_object_update(entry, json_array_get(ranking, 0));
        json_object_set(entry, "top", ranking);
        json_array_append_new(list, entry);
    } else {
        putchar('\n');
    }
    json_decref(ranking);
}

static pleat_status report(const arguments *args, const prediction *p, pleat_error *error)
{
    const int64_t *output = p->info->output;
    const pleat_tensor tensor = {
        p->info->output_rank, {p->images, output[0], output[1], output[2]}, p->logits};
    if (!launch_leads())
        return PLEAT_OK;
    if (args->logits)
        TRY(pleat_tensor_save(args->logits, &tensor, error));
    else if (p->info->classes == 0)
        return FAILURE(
            error, PLEAT_ERROR_ARGUMENT,
            "this network's output is a feature map, not classes; save it with --logits FILE");
    TRY(refuse_non_finite(p, error));
    if (p->info->classes == 0 && !args->json && is_regular_file(args->logits))
        printf("saved %s: the network's output, %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64
               " in NCHW order\n",
               printable(args->logits).chars, p->images, output[0], output[1], output[2]);
    json_t *list = args->json ? json_array() : NULL;
    const float *logits = p->logits;
    for (const input *in = p->inputs; in < p->inputs + p->input_count && p->info->classes > 0; in++)
        for (int64_t i = 0; i < in->count; i++, logits += p->outputs)
            report_image(p, in, i, logits, given_or(args->top, 1), list);
    return args->json ? print_json(json_pack("{s:o}", "predictions", list), error) : PLEAT_OK;
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    prediction p = {.input_count = args->operand_count - 1};
    p.inputs = calloc((size_t)p.input_count, sizeof *p.inputs);
    if (!p.inputs)
        return OUT_OF_MEMORY(error, "the inputs");
    pleat_status status = compute(args, context, &p, error);
    if (status == PLEAT_OK)
        status = report(args, &p, error);
    for (int i = 0; i < p.input_count; i++) {
        pleat_dataset_destroy(p.inputs[i].images);
        pleat_free(p.inputs[i].tensor.values);
    }
    free(p.inputs);
    pleat_free(p.logits);
    free(p.probabilities);
    pleat_predictor_destroy(p.predictor);
    pleat_model_destroy(p.model);
    return status;
}

const command predict_command = {
    .name = "predict",
    .operands = "MODEL INPUT...",
    .summary = "Classify images",
    .details = "Each INPUT is a PNG or JPEG file, a folder of them, or an array file of images. "
               "Each image\n"
               "gets a line: its file, then classes and their probabilities, separated by tabs.\n"
               "A model with a single output gives the probability of that output's class.\n",
    .example = "pleat predict resnet18 --init model.safetensors photo.jpg --top 3",
    .min_operands = 2,
    .max_operands = INT32_MAX,
    .flags = " init size standardize classes skip-bad-files layout pixel-divisor top raw logits "
             "batch parallel ",
    .run = run,
};
