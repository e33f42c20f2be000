/* What `train` says at its end. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "scores.h"
#include "training_run.h"
#include "windows.h"

/* That is no collapse in a run that has barely begun, or whose probabilities tell classes apart. */
static void point_out_one_class(const pleat_evaluation *score)
{
    bool classes_differ = false;
    for (int64_t i = 1; score->labels && i < score->samples; i++) {
        if (score->predictions[i] != score->predictions[0])
            return;
        classes_differ |= score->labels[i] != score->labels[0];
    }
    if (classes_differ)
        notice("all %" PRId64
               " held-out images get the same class; train for longer, or at a lower rate",
               score->samples);
}

static const char *scored_split(const training_run *t)
{
    const pleat_dataset_info *scored = pleat_dataset_get_info(t->held_out);
    return scored->is_part ? "held-out" : scored->split;
}

static double samples_a_second(const pleat_progress *end)
{
    return end->images > 0 ? (double)end->images / end->seconds : 0;
}

static json_t *json_summary(const training_run *t)
{
    const pleat_progress *end = &t->display.last;
    const pleat_model_info *info = t->info;
    const pleat_evaluation *shown = t->is_unscored ? NULL : t->score;
    json_t *summary =
        json_pack("{s:s, s:o, s:I, s:b, s:o, s:o, s:I, s:I, s:o, s:o, s:I, s:I, s:s, s:s}", "task",
                  task_text(t->score ? t->score->task : info->task), "best_epoch",
                  info->best_epoch ? json_integer(info->best_epoch) : json_null(), "kept_step",
                  (json_int_t)info->kept_step, "stopped_early", end->out_of_patience != 0, "loss",
                  json_number(info->loss), "held_out_loss", json_number(shown ? shown->loss : NAN),
                  "steps", (json_int_t)info->step, "resumed_from_step", (json_int_t)t->first_step,
                  "seconds", json_number(end->seconds), "images_per_second",
                  json_number(samples_a_second(end)), "parameters", (json_int_t)info->parameters,
                  "activation_bytes", (json_int_t)end->activation_bytes, "device",
                  pleat_context_device(t->context), "split", scored_split(t));
    summary = json_joined(summary, json_scores(shown, info->task));
    if (works_on_scans(info->task))
        summary = json_joined(
            summary,
            json_pack("{s:o, s:o}", "classes", json_class_names(t->model), "patch",
                      json_sizes((int64_t[]){info->input_depth, info->input[1], info->input[2]})));
    return with_traffic(summary, end, info->parallel);
}

static void print_score(const training_run *t)
{
    const pleat_evaluation *score = t->score;
    const bool of_cases = works_on_scans(t->info->task);
    fputs(describe_scores(score, t->model).chars, stdout);
    printf(" on %" PRId64 " %s %s", score->samples, scored_split(t),
           !of_cases             ? "images"
           : score->samples == 1 ? "case"
                                 : "cases");
}

static void print_best_epoch(const training_run *t)
{
    const pleat_progress *end = &t->display.last;
    if (end->out_of_patience)
        printf("stopped after epoch %" PRId64 " of %" PRId64
               ", since the score had stopped rising\n",
               end->epoch, end->epochs);
    const bool on_test = strcmp(scored_split(t), "test") == 0;
    if (t->info->kept_step < t->info->step)
        printf("kept the weights of epoch %" PRId64 ", which scored best%s\n", t->info->best_epoch,
               on_test ? "; the test images chose it, so their score is a little too good" : "");
    else if (on_test && t->info->best_epoch > 0 && t->info->best_epoch < end->epoch)
        printf("kept the last epoch, though epoch %" PRId64 " scored better on the test images; a "
               "val split would choose, as does --keep best\n",
               t->info->best_epoch);
}

static void print_summary(const training_run *t)
{
    const pleat_progress *end = &t->display.last;
    if (t->is_unscored)
        printf("no score");
    else
        print_score(t);
    printf(", after %" PRId64 " step%s", t->info->step, t->info->step == 1 ? "" : "s");
    if (end->images == 0) {
        printf("; the run had already ended\n");
        return;
    }
    printf(" in %.1f s (%s)\n", end->seconds, rate_text(&t->display, samples_a_second(end)).chars);
    print_best_epoch(t);
    print_traffic(end, t->info->parallel);
    if (t->args->out)
        printf("saved %s\n", printable(t->checkpoint.path.chars).chars);
    else
        printf("the model was not saved; --out FILE keeps it\n");
}

pleat_status summarize_run(const training_run *t, pleat_error *error)
{
    if (!works_on_scans(t->info->task))
        point_out_one_class(t->score);
    if (t->args->report)
        TRY(write_report(t->args, t->context, &t->history, t->model, t->held_out, t->score, error));
    if (t->args->json)
        return print_json(json_summary(t), error);
    print_summary(t);
    return PLEAT_OK;
}
