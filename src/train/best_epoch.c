#include "train/best_epoch.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"

static void swap_weights(pleat_model *model)
{
    best_epoch *best = &model->run.best;
    float *shown = model->weights;
    model->weights = best->spare;
    best->spare = shown;
    best->is_swapped = !best->is_swapped;
}

void show_last_weights(pleat_model *model)
{
    if (model->run.best.is_swapped)
        swap_weights(model);
}

void show_kept_weights(pleat_model *model)
{
    if (keeps_earlier_weights(model) && !model->run.best.is_swapped)
        swap_weights(model);
}

void forget_best_epoch(pleat_model *model)
{
    model->run.best = (best_epoch){.spare = model->run.best.spare};
    model_describe_run(model);
}

static double score_to_raise(const pleat_model *model, const pleat_evaluation *e)
{
    switch (e->task) {
    case PLEAT_TASK_CLASSIFY:
        return model->recipe.class_weights ? e->balanced_accuracy : e->accuracy;
    case PLEAT_TASK_MULTILABEL:
        return e->f1;
    case PLEAT_TASK_SEGMENT:
        return e->dice;
    case PLEAT_TASK_IMAGE:
        return e->psnr;
    default:
        return -e->loss;
    }
}

/* As JSON can hold it. NaN is the least. */
static double bounded(double value)
{
    return fmin(fmax(value, -DBL_MAX), DBL_MAX);
}

void judge_epoch(const comm *world, pleat_model *model, const pleat_evaluation *evaluation,
                 int64_t epoch, bool is_whole)
{
    best_epoch *best = &model->run.best;
    /* Ranks that round otherwise must still keep parts of the same epoch. */
    double figures[] = {score_to_raise(model, evaluation), evaluation->loss};
    comm_broadcast(world, figures, sizeof figures, 0);
    const double score = bounded(figures[0]), loss = figures[1];
    const bool gains =
        best->step == 0 || best->samples != evaluation->samples || score > best->score;
    /* Of epochs with no score at all, the later is the better. */
    const bool wins = gains || (score == best->score && (loss < best->loss || isnan(figures[0])));
    best->awaits_score = false;
    if (wins && !is_whole) {
        best->short_winner = epoch;
    } else if (wins) {
        best->step = model->run.step;
        best->epoch = epoch;
        best->score = score;
        best->loss = bounded(loss);
        best->samples = evaluation->samples;
        best->gain_epoch = gains ? epoch : best->gain_epoch;
    }
    model_describe_run(model);
}

spare_epoch spare_epoch_at_start(const pleat_model *model)
{
    const best_epoch *best = &model->run.best;
    return has_spare_weights(model) ? (spare_epoch){best->step, best->epoch} : (spare_epoch){0};
}

pleat_status set_best_weights_aside(pleat_model *model, spare_epoch *spare, pleat_error *error)
{
    const best_epoch *best = &model->run.best;
    TRY(model_refresh(model, error));
    floats_copy(best->spare, model->weights, model->graph.arena_floats);
    *spare = (spare_epoch){best->step, best->epoch};
    return PLEAT_OK;
}

void fall_back_on_spare(pleat_context *context, pleat_model *model, const bound_task *t,
                        spare_epoch spare, const loss_record *losses)
{
    forget_best_epoch(model);
    if (spare.step == 0)
        return;
    swap_weights(model);
    if (!has_learnt(context, t, losses)) {
        swap_weights(model);
        return;
    }
    model_forget_run(model);
    model->info.best_epoch = spare.epoch;
    model->info.kept_step = spare.step;
}

bool is_out_of_patience(const pleat_model *model, int64_t whole_epochs)
{
    const best_epoch *best = &model->run.best;
    return model->recipe.patience > 0 && best->step > 0 &&
           whole_epochs - best->gain_epoch >= model->recipe.patience;
}
