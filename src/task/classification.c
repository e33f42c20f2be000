/* One class for each sample. A target is the model's label, as an int32 in the place of a float,
 * and then the sample's weight. */
#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "data/preprocess.h"
#include "model/model_task.h"
#include "task/class_collapse.h"
#include "task/class_scores.h"
#include "task/gpu/cross_entropy.h"
#include "task/loss.h"

/* A sample's record. AHEAD counts the labels that rank before the true one. The standings are a
 * float for each label, unless those would be too many. */
enum { LABEL, PREDICTION, AHEAD, PROBABILITY, LOSS, STANDINGS };
enum { TARGET_LABEL, TARGET_WEIGHT, TARGET_FLOATS };

static pleat_output_kind output_kind(const pleat_model *model)
{
    return (pleat_output_kind)model->info.output_kind;
}

static bool suits(const pleat_model *model, const pleat_dataset *data)
{
    return model->info.classes > 0;
}

static pleat_status check_one_label(const bound_task *t, pleat_error *error)
{
    return t->data->answers.task
               ? FAIL(error, PLEAT_ERROR_DATA,
                      "%s is for the task %s, but the model is not; open the model with these data",
                      t->data->name, task_name(t->data->answers.task))
               : PLEAT_OK;
}

static pleat_status bind(bound_task *t, pleat_error *error)
{
    const pleat_dataset *data = t->data;
    const int64_t labels = t->model->info.labels;
    TRY(check_one_label(t, error));
    t->target = vector_shape(TARGET_FLOATS);
    t->record_length =
        STANDINGS + (data->images.count * labels <= PLEAT_MAX_AUC_VALUES ? ceil_div(labels, 2) : 0);
    data_classes *classes = t->state = calloc(1, sizeof *classes);
    if (!classes)
        return FAIL_MEMORY(error, sizeof *classes, "the classes");
    TRY(match_classes(t->model, data, &classes->labels, error));
    classes->samples = memory_zeroed(data->classes.count, sizeof *classes->samples);
    if (!classes->samples)
        return FAIL_MEMORY(error, 8 * data->classes.count, "the classes' counts");
    for (int64_t i = 0; i < data->images.count; i++)
        classes->present += classes->samples[data->labels[i]]++ == 0;
    return PLEAT_OK;
}

static void release(void *state)
{
    data_classes *classes = state;
    free(classes->labels);
    free(classes->samples);
    free(classes);
}

static void read_target(const bound_task *t, const batch *samples, int64_t i, float *to)
{
    const data_classes *classes = t->state;
    const int32_t own = t->data->labels[sample_index(&samples->run, i)];
    memcpy(to + TARGET_LABEL, &classes->labels[own], sizeof(int32_t));
    to[TARGET_WEIGHT] = (float)weight_of_class(t, own);
}

static int32_t label_in(const float *target)
{
    int32_t label;
    memcpy(&label, target + TARGET_LABEL, sizeof label);
    return label;
}

/* ---- The loss ---- */

static double loss_on_cpu(const void *user, const loss_call *call)
{
    const pleat_model *model = ((const bound_task *)user)->model;
    const int64_t outputs = model->info.classes;
    double sum = 0;
    for (int64_t i = 0; i < call->n; i++) {
        const float *target = call->targets + i * TARGET_FLOATS, weight = target[TARGET_WEIGHT];
        sum += weight *
               classification_loss(output_kind(model), call->outputs[0] + i * outputs, outputs,
                                   label_in(target), model->recipe.label_smoothing,
                                   weight / (float)call->whole, call->gradients[0] + i * outputs);
    }
    return sum;
}

static double loss_on_gpu(const void *user, const loss_call *call)
{
    const pleat_model *model = ((const bound_task *)user)->model;
    queue_classification_loss(call, output_kind(model), model->info.classes,
                              model->recipe.label_smoothing);
    return 0;
}

/* ---- Scores ---- */

/* The logarithm of each probability. Over a half that would lose its digits, so there it goes on
 * as the same curve turned about that point. */
static void rank_softmax(const float *logits, int64_t outputs, int64_t best, float *to)
{
    double rest = DBL_MIN;
    for (int64_t i = 0; i < outputs; i++)
        rest += i == best ? 0 : exp((double)logits[i] - logits[best]);
    const double total = log1p(rest);
    for (int64_t i = 0; i < outputs; i++)
        to[i] = (float)((double)logits[i] - logits[best] - total);
    if (rest < 1)
        to[best] = (float)(total - log(4 * rest));
}

static void rank_labels(const bound_task *t, const float *logits, double *record)
{
    const int64_t outputs = t->model->info.classes;
    float *to = (float *)(record + STANDINGS);
    if (t->record_length == STANDINGS)
        return;
    if (outputs == 1)
        floats_copy(to, (const float[]){-logits[0], logits[0]}, 2);
    else if (output_kind(t->model) == PLEAT_OUTPUT_SOFTMAX)
        rank_softmax(logits, outputs, (int64_t)record[PREDICTION], to);
    else
        floats_copy(to, logits, outputs);
}

/* Of labels that rank alike, the first counts as the better. */
static void pick_label(const bound_task *t, const float *logits, const float *target,
                       double *record)
{
    const pleat_output_kind kind = output_kind(t->model);
    const int64_t outputs = t->model->info.classes;
    const int32_t label = label_in(target);
    record[LABEL] = label;
    record[LOSS] = classification_loss(kind, logits, outputs, label, 0, 0, NULL);
    if (outputs == 1) {
        const double own = lone_probability(kind, logits[0]);
        record[PREDICTION] = own > 0.5;
        record[AHEAD] = record[PREDICTION] != label;
        record[PROBABILITY] = fmax(own, 1 - own);
        return;
    }
    int32_t best = 0, ahead = 0;
    for (int32_t i = 0; i < outputs; i++) {
        best = logits[i] > logits[best] ? i : best;
        ahead += logits[i] > logits[label] || (logits[i] == logits[label] && i < label);
    }
    record[PREDICTION] = best;
    record[AHEAD] = ahead;
    record[PROBABILITY] = kind == PLEAT_OUTPUT_SOFTMAX
                              ? exp((double)logits[best] - logits[label] - record[LOSS])
                              : lone_probability(kind, logits[best]);
}

static void score(const bound_task *t, const float *logits, const float *target, double *record)
{
    pick_label(t, logits, target, record);
    rank_labels(t, logits, record);
}

static int by_label_then_prediction(const void *left, const void *right)
{
    const pleat_confusion_cell *a = left, *b = right;
    return a->label != b->label ? a->label - b->label : a->prediction - b->prediction;
}

static void count_confusion(pleat_evaluation *r)
{
    pleat_confusion_cell *cells = r->cells;
    for (int64_t i = 0; i < r->samples; i++)
        cells[i] = (pleat_confusion_cell){r->labels[i], r->predictions[i], 1};
    qsort(cells, (size_t)r->samples, sizeof *cells, by_label_then_prediction);
    for (int64_t i = 0; i < r->samples; i++) {
        r->class_scores[cells[i].label].samples++;
        r->class_scores[cells[i].prediction].predicted++;
        r->class_scores[cells[i].label].right += cells[i].label == cells[i].prediction;
        if (r->confusion)
            r->confusion[cells[i].label * r->classes + cells[i].prediction]++;
        if (i > 0 && by_label_then_prediction(&cells[r->cell_count - 1], &cells[i]) == 0)
            cells[r->cell_count - 1].count++;
        else
            cells[r->cell_count++] = cells[i];
    }
}

static pleat_status allocate_result(int64_t samples, int64_t classes, pleat_evaluation **result,
                                    pleat_error *error)
{
    /* A sample has a cell of two words, and four values of half a word. */
    const int64_t dense = classes <= PLEAT_MAX_DENSE_CLASSES ? classes * classes : 0,
                  words =
                      (int64_t)((sizeof **result + (size_t)classes * sizeof(pleat_class_score)) /
                                sizeof(int64_t)) +
                      dense + 4 * samples;
    pleat_evaluation *r = *result = memory_zeroed(words, sizeof(int64_t));
    if (!r)
        return FAIL_MEMORY(error, 8.0 * (double)words, "the scores");
    *r = blank_evaluation(PLEAT_TASK_CLASSIFY, samples, classes);
    r->accuracy = r->top5_accuracy = 0;
    r->class_scores = (pleat_class_score *)(r + 1);
    int64_t *matrix = (int64_t *)(r->class_scores + classes);
    r->confusion = dense ? matrix : NULL;
    r->cells = (pleat_confusion_cell *)(matrix + dense);
    r->labels = (int32_t *)(r->cells + samples);
    r->predictions = r->labels + samples;
    r->probabilities = (float *)(r->predictions + samples);
    r->losses = r->probabilities + samples;
    return PLEAT_OK;
}

static pleat_status sum_up(const bound_task *t, const double *records, int64_t count,
                           pleat_evaluation **made, pleat_error *error)
{
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(records[i * t->record_length + LOSS]))
            return output_is_not_finite(t, i, error);
    TRY(allocate_result(count, t->model->classes.count, made, error));
    pleat_evaluation *result = *made;
    for (int64_t i = 0; i < count; i++) {
        const double *record = records + i * t->record_length;
        result->labels[i] = (int32_t)record[LABEL];
        result->predictions[i] = (int32_t)record[PREDICTION];
        result->probabilities[i] = (float)record[PROBABILITY];
        result->losses[i] = (float)record[LOSS];
        result->accuracy += record[AHEAD] == 0;
        result->top5_accuracy += record[AHEAD] < 5;
        result->loss += record[LOSS];
    }
    result->accuracy /= (double)count;
    result->top5_accuracy /= (double)count;
    result->loss /= (double)count;
    count_confusion(result);
    const float *ranked =
        t->record_length > STANDINGS ? (const float *)(records + STANDINGS) : NULL;
    return finish_class_scores(result, (standings){ranked, 2 * t->record_length}, error);
}

static void decode(const pleat_model *model, const float *logits, double *probabilities)
{
    output_probabilities(output_kind(model), logits, model->info.classes, probabilities);
}

const task_row task_classification = {
    .name = "classify",
    .suits = suits,
    .bind = bind,
    .release = release,
    .read_target = read_target,
    .loss = {[BACKEND_CPU] = {loss_on_cpu}, [BACKEND_GPU] = {loss_on_gpu, .scratch_floats = 1}},
    .weighs_classes = true,
    .score = score,
    .sum_up = sum_up,
    .decode = decode,
    .collapse = &collapse_to_one_class,
};
