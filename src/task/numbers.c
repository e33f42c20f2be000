/* One or more numbers for each sample, by the mean squared error. A target is those numbers,
 * standardised as the model says. An output is too in training, but is scored in its own units. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/answers.h"
#include "model/answer_task.h"
#include "task/answer_records.h"
#include "task/gpu/misses.h"

static bool suits(const pleat_model *model, const pleat_dataset *data)
{
    return model->answers.task == PLEAT_TASK_REGRESSION;
}

static pleat_status bind(bound_task *t, pleat_error *error)
{
    const int64_t outputs = t->model->info.classes;
    TRY(bind_answers(t, error));
    t->target = vector_shape(outputs);
    if (t->data->classes.count != outputs)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has %" PRId64 " of the model's %" PRId64
                    " numbers; name all of their columns with --label-column",
                    t->data->name, t->data->classes.count, outputs);
    return PLEAT_OK;
}

static void read_target(const bound_task *t, const batch *samples, int64_t i, float *to)
{
    const answer_places *places = t->state;
    const float *numbers = answer_numbers(t->data, sample_index(&samples->run, i));
    for (int64_t column = 0; column < t->target.c; column++) {
        const int32_t k = places->outputs[column];
        to[k] = (float)(((double)numbers[column] - t->model->answers.mean[k]) /
                        t->model->answers.deviation[k]);
    }
}

static void score(const bound_task *t, const float *output, const float *target, double *record)
{
    float *truths = truths_in(t, record);
    floats_copy(outputs_in(record), output, t->target.c);
    floats_copy(truths, target, t->target.c);
    model_restore_units(t->model, truths, 1);
    for (int64_t k = 0; k < t->target.c; k++) {
        const double miss = ((double)output[k] - truths[k]) / t->model->answers.deviation[k];
        *record += miss * miss / (double)t->target.c;
    }
}

static pleat_number_score score_of_column(const pleat_evaluation *r, int64_t k)
{
    const double count = (double)r->samples;
    const int64_t end = r->samples * r->classes;
    double sum = 0, sizes = 0, squares = 0, spread = 0;
    for (int64_t at = k; at < end; at += r->classes)
        sum += r->truths[at];
    for (int64_t at = k; at < end; at += r->classes) {
        const double miss = (double)r->answers[at] - r->truths[at],
                     gap = r->truths[at] - sum / count;
        sizes += fabs(miss);
        squares += miss * miss;
        spread += gap * gap;
    }
    return (pleat_number_score){sizes / count, sqrt(squares / count),
                                spread > 0 ? 1 - squares / spread : NAN};
}

static pleat_status sum_up(const bound_task *t, const double *records, int64_t count,
                           pleat_evaluation **made, pleat_error *error)
{
    TRY(sum_up_answers(t, records, count, sizeof(pleat_number_score), made, error));
    pleat_evaluation *r = *made;
    r->number_scores = (pleat_number_score *)(r + 1);
    pleat_number_score sums = {0};
    double varied = 0;
    for (int64_t k = 0; k < r->classes; k++) {
        const pleat_number_score s = r->number_scores[k] = score_of_column(r, k);
        sums.mae += s.mae;
        sums.rmse += s.rmse;
        sums.r2 += isnan(s.r2) ? 0 : s.r2;
        varied += !isnan(s.r2);
    }
    r->mean_of_numbers =
        (pleat_number_score){sums.mae / (double)r->classes, sums.rmse / (double)r->classes,
                             varied > 0 ? sums.r2 / varied : NAN};
    return PLEAT_OK;
}

static void decode(const pleat_model *model, const float *output, double *numbers)
{
    for (int64_t k = 0; k < model->info.classes; k++)
        numbers[k] = output[k];
}

static const collapse_check divergence_only = {.levels = levels_of_standard_targets};

const task_row task_numbers = {
    .name = "regression",
    .suits = suits,
    .bind = bind,
    .release = release_answers,
    .read_target = read_target,
    .loss = {[BACKEND_CPU] = {squared_loss_on_cpu},
             [BACKEND_GPU] = {squared_loss_on_gpu, .scratch_floats = MISS_GROUPS}},
    .score = score,
    .sum_up = sum_up,
    .decode = decode,
    .collapse = &divergence_only,
};
