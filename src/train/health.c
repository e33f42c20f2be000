#include "train/health.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "infer/evaluate.h"

enum {
    RECENT_IMAGES = 128,
    LEAST_IMAGES = 32, /* for a mean loss that says anything */
    SAMPLE_IMAGES = 256,
    DIVERGED_RISE = 10, /* times the start, once a run has settled */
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
    collapse_sign collapse;
} symptoms;

/* The loss of many voxels is as steady as that of a network with batch norm. */
static symptoms find_symptoms(const bound_task *t, const run_evidence *run, loss_levels levels)
{
    const pleat_model *model = t->model;
    const loss_record *losses = &run->losses;
    const int64_t step = run->progress->step;
    const bool normed = run->moves_statistics || t->data->cases,
               ended = had_its_chance(run->progress, model);
    const bool young = step < (normed ? SETTLING_STEPS : SWINGING_STEPS);
    const double chance = levels.chance, start = fmax(losses->first, levels.even),
                 rise = fmax(losses->peak, run->loss_now) / start;
    const bool may_be_at_chance = chance > 0 && model->recipe.learning_rate > 0 &&
                                  (normed ? losses->recent >= 0.9 * chance
                                          : fmax(losses->recent, run->loss_now) >= 0.5 * chance);
    const double ceiling = start * (young ? 1000 : step < SETTLING_STEPS ? 100 : DIVERGED_RISE);
    collapse_sign sign = SIGN_NONE;
    if (may_be_at_chance && !young && losses->best <= chance * fmin(0.5, 1 - 0.25 / levels.entropy))
        sign = SIGN_FELL_BACK;
    else if (may_be_at_chance && (rise > (young ? 300 : 5) || ended))
        sign = SIGN_STUCK;
    else if (may_be_at_chance && !normed && rise > 1.1)
        sign = SIGN_ROSE;
    return (symptoms){
        .ceiling = ceiling,
        .last_ceiling = 3 * start,
        /* Wild weights can be right about a few images, and then have no loss at all. */
        .too_high = run->loss_now > ceiling || (run->images_now < 8 && !normed),
        .ended_high = ended && losses->recent > 3 * start,
        .collapse = sign};
}

static pleat_status draw_samples(const bound_task *t, sample_draw *draw, pleat_error *error)
{
    if (t->row->collapse && t->row->collapse->draw)
        return t->row->collapse->draw(t, SAMPLE_IMAGES, draw, error);
    draw->count = min64(SAMPLE_IMAGES, t->data->images.count);
    for (int64_t i = 0; i < draw->count; i++) {
        draw->indices[i] = share_range(i, draw->count, t->data->images.count).first;
        draw->weights[i] = 1;
    }
    return PLEAT_OK;
}

/* Collective. */
static pleat_status score_sample(pleat_context *context, const bound_task *t, sample_draw *draw,
                                 pleat_evaluation **score, pleat_error *error)
{
    TRY(comm_agree(&context->world, draw_samples(t, draw, error), error));
    return evaluate_samples(context, t, &(sample_run){.order = draw->indices, .count = draw->count},
                            score, error);
}

static double weighted_loss(const sample_draw *draw, const pleat_evaluation *score)
{
    double sum = 0, weights = 0;
    for (int64_t i = 0; i < draw->count; i++) {
        sum += draw->weights[i] * score->losses[i];
        weights += draw->weights[i];
    }
    return sum / weights;
}

pleat_status check_health(pleat_context *context, const bound_task *t, const run_evidence *run,
                          pleat_error *error)
{
    const int64_t step = run->progress->step;
    if (!isfinite(run->loss_now))
        return run_has_failed(t->model, "the loss became NaN or infinite", step, error);
    /* With no level of chance, there is never a sign of collapse. */
    const collapse_check *collapse = t->row->collapse;
    const loss_levels levels = collapse ? collapse->levels(t) : (loss_levels){0};
    const symptoms s = find_symptoms(t, run, levels);
    if (!s.too_high && !s.ended_high && s.collapse == SIGN_NONE)
        return PLEAT_OK;

    sample_draw draw = {0, (int64_t[SAMPLE_IMAGES]){0}, (double[SAMPLE_IMAGES]){0}};
    pleat_evaluation *score;
    const pleat_status scored = score_sample(context, t, &draw, &score, error);
    if (scored == PLEAT_ERROR_DIVERGED)
        return run_has_failed(t->model, "the network's output became NaN or infinite", step, error);
    TRY(scored);
    const double loss = weighted_loss(&draw, score);
    const bool collapsed = collapse && s.collapse != SIGN_NONE && loss >= 0.9 * levels.chance &&
                           collapse->has_collapsed(t, &draw, score, s.collapse);
    free(score);

    char what[160];
    if (s.too_high && loss > s.ceiling)
        snprintf(what, sizeof what, "the run has diverged, from a loss of %.3g to %.3g",
                 run->losses.first, loss);
    else if (collapsed)
        snprintf(what, sizeof what, "the network has collapsed to %s", collapse->one_answer);
    else if (s.collapse == SIGN_FELL_BACK && loss >= levels.chance)
        snprintf(what, sizeof what,
                 "the run has diverged, from a loss of %.3g back to chance (%.3g)",
                 run->losses.best, loss);
    else if (s.ended_high && loss > s.last_ceiling)
        snprintf(what, sizeof what, "the run has diverged, and ends with a loss of %.3g", loss);
    else
        return PLEAT_OK;
    return run_has_failed(t->model, what, step, error);
}

bool has_learnt(pleat_context *context, const bound_task *t, const loss_record *losses)
{
    sample_draw draw = {0, (int64_t[SAMPLE_IMAGES]){0}, (double[SAMPLE_IMAGES]){0}};
    pleat_evaluation *score;
    pleat_error cause;
    const pleat_status scored = score_sample(context, t, &draw, &score, &cause);
    if (scored != PLEAT_OK)
        return scored != PLEAT_ERROR_DIVERGED;
    const double loss = weighted_loss(&draw, score),
                 chance = t->row->collapse ? t->row->collapse->levels(t).chance : 0;
    free(score);
    return loss < (chance > 0 ? chance : DIVERGED_RISE * losses->first);
}
