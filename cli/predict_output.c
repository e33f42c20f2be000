/* What `predict` saves and says of images and arrays. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "prediction.h"

/* Such an output can be saved with --logits, but has no best class. */
static pleat_status refuse_non_finite(const prediction *p, pleat_error *error)
{
    const float *logit = p->results->values;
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

/* Of several labels, those that the image is given, unless --top asks for a number. */
static int64_t count_listed(const prediction *p, int64_t top)
{
    int64_t given = 0;
    for (int64_t k = 0; k < p->info->classes; k++)
        given += p->probabilities[k] > 0.5;
    return p->info->task == PLEAT_TASK_REGRESSION
               ? 0
               : given_or(top, p->info->task == PLEAT_TASK_MULTILABEL ? given : 1);
}

/* Prints a regression's numbers if there is no `entry`. That gets those, or the given labels. */
static void report_answers(const prediction *p, json_t *entry)
{
    const bool are_numbers = p->info->task == PLEAT_TASK_REGRESSION;
    json_t *answers = are_numbers ? json_object() : json_array();
    for (int64_t k = 0; k < p->info->classes; k++) {
        const char *name = p->info->class_names[k];
        if (are_numbers && !entry)
            printf("\t%s\t%.7g", printable(name).chars, p->probabilities[k]);
        else if (are_numbers)
            json_object_set_new(answers, name, json_number(p->probabilities[k]));
        else if (p->probabilities[k] > 0.5)
            json_array_append_new(answers, json_text(name));
    }
    json_object_set_new(entry, are_numbers ? "values" : "labels", answers);
}

/* Prints one image's line, or appends its entry to `list` if that is not NULL. */
static void report_image(const prediction *p, const input *in, int64_t index, const float *logits,
                         int64_t top, json_t *list)
{
    const int64_t classes = p->info->classes, first = next_best(logits, classes, -1);
    pleat_model_probabilities(p->model, logits, p->probabilities);
    top = count_listed(p, top);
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
    json_t *entry = list ? json_pack("{s:o, s:I}", "input", json_text(name), "index",
                                     (json_int_t)(file ? 0 : index))
                         : NULL;
    if (has_answers(p->info->task))
        report_answers(p, entry);
    if (list) {
        json_object_update(entry, json_array_get(ranking, 0));
        if (p->info->task != PLEAT_TASK_REGRESSION)
            json_object_set(entry, "top", ranking);
        json_array_append_new(list, entry);
    } else {
        putchar('\n');
    }
    json_decref(ranking);
}

static pleat_status save_outputs(const char *path, const prediction *p, pleat_error *error)
{
    const char **names = calloc((size_t)p->info->output_count, sizeof *names);
    if (!names)
        return OUT_OF_MEMORY(error, "the outputs' names");
    for (int64_t i = 0; i < p->info->output_count; i++)
        names[i] = p->info->outputs[i].name;
    const pleat_status status =
        pleat_tensors_save(path, names, p->results, p->info->output_count, error);
    free(names);
    return status;
}

static void tell_what_was_saved(const arguments *args, const prediction *p)
{
    if (p->info->classes == 0 && args->logits && is_regular_file(args->logits)) {
        printf("saved %s: the network's output, ", printable(args->logits).chars);
        print_shape(p->results, p->info->outputs);
    }
    const bool has_archive = args->outputs && is_regular_file(args->outputs);
    for (int64_t i = 0; has_archive && i < p->info->output_count; i++) {
        printf("saved %s[%s]: ", printable(args->outputs).chars, p->info->outputs[i].name);
        print_shape(&p->results[i], &p->info->outputs[i]);
    }
}

/* Each image is one window. */
static json_t *json_summary(const arguments *args, const prediction *p, json_t *predictions)
{
    json_t *outputs = json_array();
    if (args->logits)
        json_array_append_new(outputs, json_text(args->logits));
    if (args->outputs)
        json_array_append_new(outputs, json_text(args->outputs));
    if (args->embeddings)
        json_array_append_new(outputs, json_text(args->embeddings));
    if (args->csv)
        json_array_append_new(outputs, json_text(args->csv));
    return json_pack("{s:o, s:o, s:I, s:o}", "predictions", predictions, "outputs", outputs,
                     "windows", (json_int_t)p->images, "seconds", json_number(p->seconds));
}

pleat_status report_prediction(const arguments *args, const prediction *p, pleat_error *error)
{
    if (!launch_leads())
        return PLEAT_OK;
    if (args->outputs)
        TRY(save_outputs(args->outputs, p, error));
    if (args->logits)
        TRY(pleat_tensor_save(args->logits, p->results, error));
    else if (p->info->classes == 0 && !args->outputs)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "this network's output is a feature map, not classes; save it with --logits "
                       "FILE, or as masks or images with --out");
    TRY(refuse_non_finite(p, error));
    if (args->embeddings)
        TRY(pleat_tensor_save(args->embeddings, &p->embeddings, error));
    if (args->csv)
        TRY(save_prediction_csv(args->csv, p, error));
    if (!args->json)
        tell_what_was_saved(args, p);
    json_t *list = args->json ? json_array() : NULL;
    const float *logits = p->results->values;
    for (const input *in = p->inputs; in < p->inputs + p->input_count && p->info->classes > 0; in++)
        for (int64_t i = 0; i < in->count; i++, logits += p->outputs)
            report_image(p, in, i, logits, args->top, list);
    return args->json ? print_json(json_summary(args, p, list), error) : PLEAT_OK;
}
