/* Any number of labels for each sample, each with a sigmoid of its own. A target is 0 or 1 for each
 * output, and then a weight for each. */
#include <math.h>

#include "base/memory.h"
#include "data/answers.h"
#include "task/answer_records.h"
#include "task/class_scores.h"
#include "task/gpu/cross_entropy.h"
#include "task/loss.h"

static pleat_output_kind output_kind(const pleat_model *model)
{
    return (pleat_output_kind)model->info.output_kind;
}

static bool suits(const pleat_model *model, const pleat_dataset *data)
{
    return model->answers.task == PLEAT_TASK_MULTILABEL;
}

/* Data with one label for each image will do too. */
static const int32_t *labels_of_image(const pleat_dataset *data, int64_t index, int64_t *count)
{
    *count = data->labels ? 1 : range_size(answer_labels(data, index));
    return data->labels ? data->labels + index
                        : data->answers.labels + answer_labels(data, index).first;
}

static pleat_status bind(bound_task *t, pleat_error *error)
{
    const int64_t outputs = t->model->info.classes;
    TRY(check_has_loss(t->model, error));
    TRY(bind_answers(t, error));
    t->target = vector_shape(2 * outputs);
    answer_places *places = t->state;
    if (!(places->positives = memory_zeroed(outputs, sizeof *places->positives)))
        return FAIL_MEMORY(error, 8 * outputs, "the labels' counts");
    for (int64_t i = 0, count; i < t->data->images.count; i++)
        for (const int32_t *label = labels_of_image(t->data, i, &count); count-- > 0; label++)
            places->positives[places->outputs[*label]]++;
    return PLEAT_OK;
}

static void read_target(const bound_task *t, const batch *samples, int64_t i, float *to)
{
    const answer_places *places = t->state;
    const int64_t outputs = t->model->info.classes, images = t->data->images.count;
    int64_t count;
    const int32_t *labels = labels_of_image(t->data, sample_index(&samples->run, i), &count);
    floats_zero(to, outputs);
    for (int64_t j = 0; j < count; j++)
        to[places->outputs[labels[j]]] = 1;
    for (int64_t k = 0; k < outputs; k++) {
        const int64_t alike = to[k] != 0 ? places->positives[k] : images - places->positives[k];
        const bool weighs = t->model->recipe.class_weights && alike < images;
        to[outputs + k] = weighs ? (float)images / (float)(2 * alike) : 1;
    }
}

/* ---- The loss ---- */

static double loss_on_cpu(const void *user, const loss_call *call)
{
    const pleat_model *model = ((const bound_task *)user)->model;
    const int64_t outputs = model->info.classes;
    const double smoothing = model->recipe.label_smoothing;
    double sum = 0;
    for (int64_t i = 0; i < call->n; i++) {
        const float *target = call->targets + 2 * i * outputs;
        for (int64_t k = 0, at = i * outputs; k < outputs; k++, at++) {
            const double weight = target[outputs + k] / (double)outputs;
            double slope;
            sum += weight * binary_entropy(output_kind(model), call->outputs[0][at],
                                           target[k] * (1 - smoothing) + smoothing / 2, &slope);
            call->gradients[0][at] = (float)(slope * weight / (double)call->whole);
        }
    }
    return sum;
}

static double loss_on_gpu(const void *user, const loss_call *call)
{
    const pleat_model *model = ((const bound_task *)user)->model;
    queue_multilabel_loss(call, output_kind(model), model->info.classes,
                          model->recipe.label_smoothing);
    return 0;
}

/* ---- Scores ---- */

static void score(const bound_task *t, const float *logits, const float *target, double *record)
{
    const int64_t outputs = t->model->info.classes;
    double unused;
    for (int64_t k = 0; k < outputs; k++)
        *record +=
            binary_entropy(output_kind(t->model), logits[k], target[k], &unused) / (double)outputs;
    floats_copy(outputs_in(record), logits, outputs);
    floats_copy(truths_in(t, record), target, outputs);
}

static pleat_status sum_up(const bound_task *t, const double *records, int64_t count,
                           pleat_evaluation **made, pleat_error *error)
{
    TRY(sum_up_answers(t, records, count, sizeof(pleat_class_score), made, error));
    pleat_evaluation *r = *made;
    r->class_scores = (pleat_class_score *)(r + 1);
    int64_t flawless = 0;
    for (int64_t i = 0, at = 0; i < count; i++) {
        bool is_right = true;
        for (pleat_class_score *c = r->class_scores; c < r->class_scores + r->classes; c++, at++) {
            r->answers[at] = (float)lone_probability(output_kind(t->model), r->answers[at]);
            const bool has = r->truths[at] != 0, is_given = r->answers[at] > 0.5F;
            c->samples += has;
            c->predicted += is_given;
            c->right += has && is_given;
            is_right &= has == is_given;
        }
        flawless += is_right;
    }
    r->accuracy = (double)flawless / (double)count;
    return finish_class_scores(r, (standings){outputs_in(records), 2 * t->record_length}, error);
}

static void decode(const pleat_model *model, const float *logits, double *probabilities)
{
    output_probabilities(output_kind(model), logits, model->info.classes, probabilities);
}

/* To give no label at all is a fair answer while they are rare, so it can only diverge. */
static loss_levels levels(const bound_task *t)
{
    return (loss_levels){.even = log(2)};
}

static const collapse_check divergence_only = {.levels = levels};

const task_row task_multilabel = {
    .name = "multilabel",
    .suits = suits,
    .bind = bind,
    .release = release_answers,
    .read_target = read_target,
    .loss = {[BACKEND_CPU] = {loss_on_cpu}, [BACKEND_GPU] = {loss_on_gpu, .scratch_floats = 1}},
    .weighs_classes = true,
    .score = score,
    .sum_up = sum_up,
    .decode = decode,
    .collapse = &divergence_only,
};
