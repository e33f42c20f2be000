#include "train/health.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/dataset.h"
#include "infer/evaluate.h"

enum {
    RECENT_IMAGES = 128,
    LEAST_IMAGES = 32, /* for a mean loss that says anything */
    SAMPLE_IMAGES = 256,
    /* With hardly a warm-up, the built-in recipes take the loss to 40 times its start and back. */
    SWINGING_STEPS = 10,
    SETTLING_STEPS = 30 /* batch norm's statistics need about as many */
};

loss_record loss_record_start(const pleat_model *model)
{
    const bool resumes = model->run.step * model->recipe.batch >= LEAST_IMAGES;
    return (loss_record){.best = resumes ? model->info.loss : INFINITY};
}

void loss_record_add(loss_record *record, double loss, int64_t images)
{
    if (record->images == 0)
        record->first = loss;
    record->images += images;
    record->peak = fmax(record->peak, loss);
    record->recent += (loss - record->recent) *
                      fmin((double)images / (double)min64(record->images, RECENT_IMAGES), 1);
    if (record->images >= LEAST_IMAGES)
        record->best = fmin(record->best, record->recent);
}

pleat_status run_has_failed(const pleat_model *model, const char *what, int64_t step,
                            pleat_error *error)
{
    const double rate = model->recipe.learning_rate;
    return FAIL(error, PLEAT_ERROR_DIVERGED,
                "%s at step %" PRId64
                "; try a learning rate of %g instead of %g, or a longer warm-up",
                what, step, rate / 10, rate);
}

typedef struct {
    int64_t images, sampled;
} class_count;

typedef struct {
    pleat_context *context;
    const pleat_model *model;
    const pleat_dataset *data;
    class_count *classes;
    pleat_dataset sample; /* it borrows the names of files and classes */
    pleat_evaluation *score;
} examination;

static double entropy_term(double share)
{
    return share > 0 ? -share * log(share) : 0;
}

typedef struct {
    double chance;  /* the least loss of an answer that is the same for every image */
    double even;    /* the loss when all logits are 0 */
    double entropy; /* of the labels; it is `chance` unless each class has a sigmoid */
} loss_levels;

static loss_levels find_levels(const examination *e)
{
    const int64_t classes = e->data->classes.count, outputs = e->model->info.output[0];
    for (int64_t i = 0; i < e->data->n; i++)
        e->classes[e->data->labels[i]].images++;
    double entropy = 0, of_the_rest = 0;
    for (int64_t c = 0; c < classes; c++) {
        const double share = (double)e->classes[c].images / (double)e->data->n;
        entropy += entropy_term(share);
        of_the_rest += entropy_term(1 - share);
    }
    if (e->model->info.output_kind != PLEAT_OUTPUT_SOFTMAX && outputs > 1)
        return (loss_levels){(entropy + of_the_rest) / (double)outputs, log(2), entropy};
    return (loss_levels){entropy, log((double)max64(classes, 2)), entropy};
}

/* As many of each class, so that a rare one is seen too. */
static pleat_status draw_sample(examination *e, pleat_error *error)
{
    const pleat_dataset *data = e->data;
    const bool streamed = dataset_is_streamed(data);
    const int64_t most = min64(SAMPLE_IMAGES, data->n),
                  quota = max64(SAMPLE_IMAGES / data->classes.count, 1),
                  bytes = streamed ? (int64_t)sizeof(char *) : dataset_image_bytes(data);
    pleat_dataset *sample = &e->sample;
    *sample = *data;
    sample->n = 0;
    sample->labels = memory_zeroed(most, sizeof *sample->labels);
    char *items = sample->owned_pixels = memory_alloc(most * bytes);
    if (!sample->labels || !items)
        return FAIL_MEMORY(error, most * bytes, "a sample of the training images");
    for (int64_t i = 0; i < data->n && sample->n < most; i++) {
        if (e->classes[data->labels[i]].sampled == quota)
            continue;
        e->classes[data->labels[i]].sampled++;
        memcpy(items + sample->n * bytes,
               streamed ? (const void *)&data->files.items[i] : dataset_image(data, i),
               (size_t)bytes);
        sample->labels[sample->n++] = data->labels[i];
    }
    if (streamed)
        sample->files = (name_list){.items = sample->owned_pixels, .count = sample->n};
    else
        sample->pixels = items;
    return PLEAT_OK;
}

/* Each class counts as it does in the whole of the data. */
static double sample_loss(const examination *e)
{
    double sum = 0, weights = 0;
    for (int64_t i = 0; i < e->sample.n; i++) {
        const class_count *c = &e->classes[e->sample.labels[i]];
        const double weight = (double)c->images / (double)c->sampled;
        sum += weight * e->score->losses[i];
        weights += weight;
    }
    return sum / weights;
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
static bool is_commonest(const examination *e, int32_t label)
{
    int64_t own = 0, other = 0;
    for (int64_t i = 0; i < e->sample.n; i++) {
        int64_t *most = e->score->labels[i] == label ? &own : &other;
        *most = max64(*most, e->classes[e->sample.labels[i]].images);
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

/* Whether the run has ended, after time enough to learn something. */
static bool had_its_chance(const pleat_progress *p, const pleat_model *model)
{
    const bool saw_all_images = p->step * model->recipe.batch >= model->run.images;
    return p->step == p->steps && p->step >= SETTLING_STEPS &&
           (p->epochs > 1 || (saw_all_images && p->step >= 100));
}

/* What the losses alone suggest. */
typedef struct {
    double ceiling;      /* above which a loss has diverged */
    bool too_high;       /* it may be above that now */
    double last_ceiling; /* the same, for a run that is over */
    bool ended_high;
    bool fell_back;   /* it had learnt, and may be back at chance */
    bool stuck;       /* it may be at chance, after a wild step or a whole run */
    bool may_be_dead; /* or after a rise, which is enough to silence every rectifier of a layer */
} symptoms;

static symptoms find_symptoms(const examination *e, const run_evidence *run, loss_levels levels)
{
    const loss_record *losses = &run->losses;
    const int64_t step = run->progress->step;
    const bool normed = run->moves_statistics, ended = had_its_chance(run->progress, e->model);
    const bool young = step < (normed ? SETTLING_STEPS : SWINGING_STEPS);
    const double chance = levels.chance, start = fmax(losses->first, levels.even),
                 rise = fmax(losses->peak, run->loss_now) / start;
    const bool may_be_at_chance = chance > 0 && e->model->recipe.learning_rate > 0 &&
                                  (normed ? losses->recent >= 0.9 * chance
                                          : fmax(losses->recent, run->loss_now) >= 0.5 * chance);
    const double ceiling = start * (young ? 1000 : step < SETTLING_STEPS ? 100 : 10);
    return (symptoms){
        .ceiling = ceiling,
        .last_ceiling = 3 * start,
        /* Wild weights can be right about a few images, and then have no loss at all. */
        .too_high = run->loss_now > ceiling || (run->images_now < 8 && !normed),
        .ended_high = ended && losses->recent > 3 * start,
        .fell_back = may_be_at_chance && !young &&
                     losses->best <= chance * fmin(0.5, 1 - 0.25 / levels.entropy),
        .stuck = may_be_at_chance && (rise > (young ? 300 : 5) || ended),
        .may_be_dead = may_be_at_chance && !normed && rise > 1.1};
}

/* Where the other classes are rare and hard to tell, the commonest is the best answer to every
 * image, and what the network has learnt shows only in its probabilities. */
static bool gives_one_class(const examination *e, const symptoms *s)
{
    if (!s->fell_back && !s->stuck)
        return s->may_be_dead && only_answer(e->score, 1e-6F) >= 0;
    const int32_t answer = only_answer(e->score, INFINITY);
    return answer >= 0 &&
           (s->fell_back || !is_commonest(e, answer) || !doubts_its_mistakes(e->score, answer));
}

static pleat_status examine(examination *e, const run_evidence *run, pleat_error *error)
{
    const loss_levels levels = find_levels(e);
    const symptoms s = find_symptoms(e, run, levels);
    if (!s.too_high && !s.ended_high && !s.fell_back && !s.stuck && !s.may_be_dead)
        return PLEAT_OK;

    const int64_t step = run->progress->step;
    TRY(comm_agree(&e->context->world, draw_sample(e, error), error));
    const pleat_status scored = evaluate(e->context, e->model, &e->sample, &e->score, error);
    if (scored == PLEAT_ERROR_DIVERGED)
        return run_has_failed(e->model, "the network's output became NaN or infinite", step, error);
    TRY(scored);
    const double loss = sample_loss(e);
    char what[160];
    if (s.too_high && loss > s.ceiling)
        snprintf(what, sizeof what, "the run has diverged, from a loss of %.3g to %.3g",
                 run->losses.first, loss);
    else if (loss >= 0.9 * levels.chance && gives_one_class(e, &s))
        snprintf(what, sizeof what, "the network has collapsed to one class for every image");
    else if (s.fell_back && loss >= levels.chance)
        snprintf(what, sizeof what,
                 "the run has diverged, from a loss of %.3g back to chance (%.3g)",
                 run->losses.best, loss);
    else if (s.ended_high && loss > s.last_ceiling)
        snprintf(what, sizeof what, "the run has diverged, and ends with a loss of %.3g", loss);
    else
        return PLEAT_OK;
    return run_has_failed(e->model, what, step, error);
}

pleat_status check_health(pleat_context *context, const pleat_model *model,
                          const pleat_dataset *data, const run_evidence *run, pleat_error *error)
{
    if (!isfinite(run->loss_now))
        return run_has_failed(model, "the loss became NaN or infinite", run->progress->step, error);
    examination e = {.context = context, .model = model, .data = data};
    e.classes = memory_zeroed(data->classes.count, sizeof *e.classes);
    pleat_status status = comm_agree(
        &context->world,
        e.classes ? PLEAT_OK : FAIL_MEMORY(error, 16 * data->classes.count, "the classes' counts"),
        error);
    if (status == PLEAT_OK && e.classes)
        status = examine(&e, run, error);
    free(e.score);
    free(e.sample.labels);
    free(e.sample.owned_pixels);
    free(e.classes);
    return status;
}
