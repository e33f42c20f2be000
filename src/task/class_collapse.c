#include "task/class_collapse.h"

#include <math.h>

#include "base/memory.h"

/* As the loss counts them. */
static double samples_of_class(const bound_task *t, int64_t index)
{
    return (double)((const data_classes *)t->state)->samples[index] * weight_of_class(t, index);
}

static double entropy_term(double share)
{
    return share > 0 ? -share * log(share) : 0;
}

/* Chance is the labels' entropy, unless each class has a sigmoid. */
static loss_levels levels(const bound_task *t)
{
    const int64_t classes = t->data->classes.count, outputs = t->model->info.output[0];
    double entropy = 0, of_the_rest = 0;
    for (int64_t c = 0; c < classes; c++) {
        const double share = samples_of_class(t, c) / (double)t->data->images.count;
        entropy += entropy_term(share);
        of_the_rest += entropy_term(1 - share);
    }
    if (t->model->info.output_kind != PLEAT_OUTPUT_SOFTMAX && outputs > 1)
        return (loss_levels){(entropy + of_the_rest) / (double)outputs, log(2), entropy};
    return (loss_levels){entropy, log((double)max64(classes, 2)), entropy};
}

/* As many of each class, so that a rare one is seen too. */
static pleat_status draw_by_class(const bound_task *t, int64_t most, sample_draw *draw,
                                  pleat_error *error)
{
    const pleat_dataset *data = t->data;
    const int64_t quota = max64(most / data->classes.count, 1);
    int64_t *drawn = memory_zeroed(data->classes.count, sizeof *drawn);
    if (!drawn)
        return FAIL_MEMORY(error, 8 * data->classes.count, "the classes' counts");
    for (int64_t i = 0; i < data->images.count && draw->count < most; i++) {
        if (drawn[data->labels[i]] == quota)
            continue;
        drawn[data->labels[i]]++;
        draw->indices[draw->count++] = i;
    }
    for (int64_t i = 0; i < draw->count; i++) {
        const int32_t label = data->labels[draw->indices[i]];
        draw->weights[i] = samples_of_class(t, label) / (double)drawn[label];
    }
    free(drawn);
    return PLEAT_OK;
}

/* The class that all but one image in fifty get, with probabilities so near each other; or -1. */
static int32_t only_answer(const pleat_evaluation *score, float tolerance)
{
    for (int64_t usual = 0; 50 * usual <= score->samples; usual++) {
        int64_t others = 0;
        for (int64_t i = 0; i < score->samples; i++)
            others += score->predictions[i] != score->predictions[usual] ||
                      fabsf(score->probabilities[i] - score->probabilities[usual]) >
                          tolerance * score->probabilities[usual];
        if (50 * others <= score->samples)
            return score->predictions[usual];
    }
    return -1;
}

/* Whether a label of the model has clearly more training images than any other. */
static bool is_commonest(const bound_task *t, const sample_draw *draw,
                         const pleat_evaluation *score, int32_t label)
{
    double own = 0, other = 0;
    for (int64_t i = 0; i < draw->count; i++) {
        double *most = score->labels[i] == label ? &own : &other;
        *most = fmax(*most, samples_of_class(t, t->data->labels[draw->indices[i]]));
    }
    return 4 * own >= 5 * other;
}

/* Whether the network doubts its answer more where that is wrong: by a tenth, and by two standard
 * errors. */
static bool doubts_its_mistakes(const pleat_evaluation *score, int32_t answer)
{
    double counts[2] = {0}, sums[2] = {0}, squares = 0;
    for (int64_t i = 0; i < score->samples; i++) {
        const double doubt = score->predictions[i] == answer ? 1.0 - score->probabilities[i] : 1;
        const bool wrong = score->labels[i] != answer;
        counts[wrong]++;
        sums[wrong] += doubt;
        squares += doubt * doubt;
    }
    if (counts[0] == 0 || counts[1] == 0)
        return false;
    const double n = (double)score->samples, mean = (sums[0] + sums[1]) / n,
                 when_right = sums[0] / counts[0], gap = sums[1] / counts[1] - when_right,
                 variance = (squares / n - mean * mean) * (1 / counts[0] + 1 / counts[1]);
    return gap > 0.1 * when_right && gap * gap > 4 * variance;
}

/* Where the other classes are rare and hard to tell, the commonest is the best answer to every
 * image, and what the network has learnt shows only in its probabilities. */
static bool has_collapsed(const bound_task *t, const sample_draw *draw,
                          const pleat_evaluation *score, collapse_sign sign)
{
    if (sign == SIGN_ROSE)
        return only_answer(score, 1e-6F) >= 0;
    const int32_t answer = only_answer(score, INFINITY);
    return answer >= 0 && (sign == SIGN_FELL_BACK || !is_commonest(t, draw, score, answer) ||
                           !doubts_its_mistakes(score, answer));
}

const collapse_check collapse_to_one_class = {.one_answer = "one class for every image",
                                              .levels = levels,
                                              .draw = draw_by_class,
                                              .has_collapsed = has_collapsed};
