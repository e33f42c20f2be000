/* The page of --report: curves, scores, the worst mistakes or the cases, and the settings. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cases.h"
#include "html.h"
#include "mistakes.h"
#include "scores.h"
#include "settings.h"
#include "timeline.h"

enum { MOST_POINTS = 400, MOST_CLASSES = 40, MOST_MISTAKES = 20 };

typedef struct {
    double points[MOST_POINTS][2];
    int64_t count;
} curve;

/* A column from 0 on is one of the task_scores. */
enum { LOSS = -3, HELD_OUT_LOSS, HELD_OUT_ACCURACY };

static double cell_of(const history_row *row, int64_t column)
{
    return column == LOSS                ? row->loss
           : column == HELD_OUT_LOSS     ? row->held_out_loss
           : column == HELD_OUT_ACCURACY ? row->held_out_accuracy
           : row->task_scores            ? row->task_scores[column]
                                         : NAN;
}

/* A column of the history, averaged over runs of rows where there are many. */
static series curve_of(const history *h, int64_t column, double unit, const char *label, curve *c)
{
    c->count = 0;
    for (int64_t bin = 0; bin < MOST_POINTS; bin++) {
        double step = 0, sum = 0, count = 0;
        for (int64_t i = bin * h->count / MOST_POINTS; i < (bin + 1) * h->count / MOST_POINTS;
             i++) {
            const double value = cell_of(&h->rows[i], column);
            step += isfinite(value) ? h->rows[i].step : 0;
            sum += isfinite(value) ? value : 0;
            count += isfinite(value) != 0;
        }
        if (count > 0) {
            c->points[c->count][0] = step / count;
            c->points[c->count++][1] = unit * sum / count;
        }
    }
    return (series){label, (const double(*)[2])c->points, c->count};
}

static void write_curves(FILE *out, const history *h, int64_t task)
{
    static const char *const titles[] = {[PLEAT_TASK_CLASSIFY] = "Balanced accuracy",
                                         [PLEAT_TASK_MULTILABEL] = "Mean F1",
                                         [PLEAT_TASK_REGRESSION] = "Mean absolute error"};
    curve curves[4];
    const series lines[] = {curve_of(h, LOSS, 1, "training", &curves[0]),
                            curve_of(h, HELD_OUT_LOSS, 1, "held-out", &curves[1]),
                            curve_of(h, HELD_OUT_ACCURACY, 100, "held-out", &curves[2]),
                            curve_of(h, 0, 1, "held-out", &curves[3])};
    html_chart(out, &(chart){"Loss", "step", lines, 2, false});
    if (lines[2].count > 0)
        html_chart(out, &(chart){"Accuracy, %", "step", lines + 2, 1, false});
    if (lines[3].count > 0)
        html_chart(out, &(chart){titles[task], "step", lines + 3, 1, false});
}

/* A chart has room for the names of a few classes, so many take several. */
static void write_case_curves(FILE *out, const history *h, const pleat_model_info *info)
{
    enum { IN_A_CHART = 4, NAME_BYTES = 16 };
    curve curves[IN_A_CHART];
    series lines[IN_A_CHART] = {curve_of(h, LOSS, 1, "training", &curves[0]),
                                curve_of(h, 0, 1, "held-out", &curves[1])};
    html_chart(out, &(chart){"Loss", "step", lines, 1, false});
    html_chart(out, &(chart){info->task == PLEAT_TASK_SEGMENT ? "Mean Dice" : "PSNR, dB", "step",
                             lines + 1, 1, false});
    char names[IN_A_CHART][NAME_BYTES];
    for (int64_t first = 1; first < h->score_count && h->score_count > 2; first += IN_A_CHART) {
        int count = 0;
        for (; count < IN_A_CHART && first + count < h->score_count; count++) {
            snprintf(names[count], NAME_BYTES, "%s", info->label_names[first + count]);
            lines[count] = curve_of(h, first + count, 1, names[count], &curves[count]);
        }
        html_chart(out, &(chart){"Dice", "step", lines, count, false});
    }
}

/* The classes with the most mistakes, in their own order. */
static int64_t pick_classes(const pleat_evaluation *score, int64_t picked[MOST_CLASSES])
{
    int64_t count = 0, mistakes[MOST_CLASSES];
    for (int64_t i = 0; i < score->classes; i++) {
        const class_score s = score_of_class(score, i);
        int64_t least = 0;
        for (int64_t j = 1; j < count; j++)
            least = mistakes[j] <= mistakes[least] ? j : least;
        if (count == MOST_CLASSES && s.images - s.right <= mistakes[least])
            continue;
        for (count -= count == MOST_CLASSES ? 1 : 0; i >= MOST_CLASSES && least < count; least++) {
            picked[least] = picked[least + 1];
            mistakes[least] = mistakes[least + 1];
        }
        picked[count] = i;
        mistakes[count++] = s.images - s.right;
    }
    return count;
}

static void write_confusion(FILE *out, const pleat_evaluation *score, const char *const *names)
{
    int64_t picked[MOST_CLASSES];
    const int64_t count = pick_classes(score, picked);
    fprintf(out,
            "<h2>Confusion matrix</h2>\n<p>Rows are true classes, and columns are "
            "predictions.%s</p>\n<div class=\"grid\"><table>\n<tr><th>",
            count < score->classes ? " These are the classes with the most mistakes." : "");
    for (int64_t j = 0; j < count; j++) {
        fputs("<th class=\"up\">", out);
        html_text(out, names[picked[j]]);
    }
    fputs("<th class=\"n\">accuracy\n", out);
    for (int64_t i = 0; i < count; i++) {
        const class_score s = score_of_class(score, picked[i]);
        fputs("<tr><th>", out);
        html_text(out, names[picked[i]]);
        for (int64_t j = 0; j < count; j++) {
            const int64_t images = confusion_count(score, picked[i], picked[j]);
            fprintf(out, "<td style=\"background:rgba(%s,%.2f)\">%" PRId64,
                    i == j ? "43,123,186" : "224,123,34",
                    images ? 0.6 * sqrt((double)images / (double)s.images) : 0, images);
        }
        fprintf(out, s.images ? "<td>%.1f%%\n" : "<td>\n",
                100.0 * (double)s.right / (double)s.images);
    }
    fputs("</table></div>\n", out);
}

static void write_table(FILE *out, const pleat_evaluation *score, const pleat_model *model)
{
    enum { MOST_ROWS = 1000 };
    fputs("<h2>Scores</h2>\n<table>", out);
    int64_t row = -1;
    for (int shown = 0; row < score->classes && shown <= MOST_ROWS; row++) {
        shown += table_has_row(score, row);
        for (int column = 0; column < table_columns(score) && table_has_row(score, row); column++) {
            fprintf(out, column == 0 ? "\n<tr><%s>" : "<%s class=\"n\">", row < 0 ? "th" : "td");
            html_text(out, table_cell(score, model, row, column).chars);
        }
    }
    fprintf(out, "\n</table>\n%s",
            row < score->classes ? "<p>pleat eval lists the rest.</p>\n" : "");
}

static void write_headline(FILE *out, const history *h, const pleat_model *model,
                           const pleat_evaluation *score)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    if (score->case_scores)
        fprintf(out, "<p>A mean %s of <b>%s</b>", score->class_dice ? "Dice" : "PSNR",
                score_figure(score, score->class_dice ? score->dice : score->psnr).chars);
    else if (score->labels)
        fprintf(out, "<p><b>%.2f%%</b> accuracy (balanced %.2f%%%s, loss %.4f)",
                100 * score->accuracy, 100 * score->balanced_accuracy, top5_text(score).chars,
                score->loss);
    else
        fprintf(out, "<p><b>%s</b>", describe_scores(score, model).chars);
    fprintf(out, " on %" PRId64 " %s%s", score->samples, h ? "held-out " : "",
            score->case_scores ? "cases" : "images");
    if (h)
        fprintf(out, ", after %" PRId64 " steps", info->kept_step);
    if (h && info->kept_step < info->step)
        fprintf(out, " of %" PRId64 ": epoch %" PRId64 " scored best, and was kept", info->step,
                info->best_epoch);
    fprintf(out, ". The model has %" PRId64 " parameters", info->parameters);
    fprintf(out,
            score->classes > 0 && !score->number_scores ? " and %" PRId64 " classes.</p>\n"
                                                        : ".</p>\n",
            score->classes);
}

static pleat_status write_page(const arguments *args, pleat_context *context, const history *h,
                               const pleat_model *model, const pleat_dataset *data,
                               const pleat_evaluation *score, const gallery *cases,
                               mistake_list worst, pleat_error *error)
{
    const pleat_model_info *info = pleat_model_get_info(model);
    char title[1024];
    snprintf(title, sizeof title, "%s on %s", args->operands[0], args->data);
    html_page page;
    TRY(html_begin(&page, title, error));
    write_headline(page.out, h, model, score);
    if (h && score->case_scores)
        write_case_curves(page.out, h, info);
    else if (h)
        write_curves(page.out, h, score->task);
    if (score->class_dice)
        html_class_dice(page.out, model, score);
    if (table_columns(score) > 0)
        write_table(page.out, score, model);
    if (score->labels)
        write_confusion(page.out, score, info->label_names);
    html_gallery(page.out, cases, model, data, score);
    html_mistakes(page.out, context, model, data, score, worst);
    html_settings(page.out, args, context, model, data, h != NULL);
    html_timeline(page.out, "Time line of the last full step", h ? h->timeline : NULL);
    return html_save(&page, args->report, error);
}

pleat_status write_report(const arguments *args, pleat_context *context, const history *h,
                          const pleat_model *model, const pleat_dataset *data,
                          const pleat_evaluation *score, pleat_error *error)
{
    gallery cases = {0};
    mistake_list worst = {0};
    pleat_status status = score->case_scores
                              ? draw_gallery(args, context, model, data, score, &cases, error)
                              : worst_mistakes(score, MOST_MISTAKES, &worst, error);
    if (status == PLEAT_OK && launch_leads())
        status = write_page(args, context, h, model, data, score, &cases, worst, error);
    free_gallery(&cases);
    free(worst.items);
    return status;
}
