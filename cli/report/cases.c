#include "cases.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "html.h"
#include "scores.h"
#include "windows.h"

enum { PANEL_SIDE = 336 }; /* three of them fill the page's width */

static pleat_status pick_cases(const pleat_evaluation *score, gallery *g, pleat_error *error)
{
    case_ranking ranking;
    TRY(rank_cases(score, &ranking, error));
    g->count = ranking.count < MOST_SHOWN_CASES ? (int)ranking.count : MOST_SHOWN_CASES;
    g->best = (g->count + 1) / 2;
    for (int i = 0; i < g->count; i++)
        g->items[i].index = ranking.items[(i < g->best ? ranking.count : g->count) - 1 - i].index;
    free(ranking.items);
    return PLEAT_OK;
}

pleat_status draw_gallery(const arguments *args, pleat_context *context, const pleat_model *model,
                          const pleat_dataset *data, const pleat_evaluation *score, gallery *g,
                          pleat_error *error)
{
    TRY(pick_cases(score, g, error));
    window_watcher watcher;
    const pleat_window_options options = window_options(args, model, &watcher);
    pleat_windows *windows;
    TRY(pleat_windows_create(context, model, &options, &windows, error));
    pleat_status status = PLEAT_OK;
    watcher.scans = g->count;
    watcher.display.only_on_terminal = true;
    for (shown_case *c = g->items; c < g->items + g->count && status == PLEAT_OK;
         c++, watcher.scan++)
        status = pleat_windows_draw_case(windows, data, c->index, PANEL_SIDE, &c->picture, error);
    clear_progress(&watcher.display);
    pleat_windows_destroy(windows);
    return status;
}

void free_gallery(gallery *g)
{
    for (int i = 0; i < g->count; i++)
        pleat_free(g->items[i].picture);
}

static void write_class_name(FILE *out, const pleat_model *model, int64_t label)
{
    fprintf(out, "<span style=\"color:#%06" PRIx64 "\">&#9632;</span>&nbsp;",
            (uint64_t)pleat_class_colour(label));
    html_text(out, pleat_model_get_info(model)->label_names[label]);
}

void html_class_dice(FILE *out, const pleat_model *model, const pleat_evaluation *score)
{
    fputs("<h2>Dice of each class</h2>\n<table>\n<tr><th>Class<th class=\"n\">Cases"
          "<th class=\"n\">Mean<th class=\"n\">Lowest<th class=\"n\">Highest\n",
          out);
    for (int64_t k = 1; k < score->classes; k++) {
        const class_spread s = spread_of_class(score, k);
        fputs("<tr><td>", out);
        write_class_name(out, model, k);
        fprintf(out, "<td class=\"n\">%" PRId64, s.cases);
        const double figures[] = {score->class_dice[k], s.least, s.most};
        for (int i = 0; i < 3; i++)
            fprintf(out, "<td class=\"n\">%s", score_figure(score, figures[i]).chars);
        fputc('\n', out);
    }
    fputs("</table>\n", out);
}

static void write_caption(FILE *out, const shown_case *c, const pleat_model *model,
                          const pleat_dataset *data, const pleat_evaluation *score)
{
    fprintf(out, "<figcaption><b>%s</b> ", score_figure(score, score->case_scores[c->index]).chars);
    html_text(out, sample_name(data, c->index).chars);
    if (c->picture->planes > 1)
        fprintf(out, ", plane %" PRId64 " of %" PRId64, c->picture->plane + 1, c->picture->planes);
    for (int64_t k = 1; score->class_dice && k < score->classes; k++) {
        const double dice = score->case_class_dice[c->index * score->classes + k];
        if (isnan(dice))
            continue;
        fputs(" &nbsp; ", out);
        write_class_name(out, model, k);
        fprintf(out, ":&nbsp;%.3f", dice);
    }
    fputs("</figcaption>", out);
}

void html_gallery(FILE *out, const gallery *g, const pleat_model *model, const pleat_dataset *data,
                  const pleat_evaluation *score)
{
    const char *panels = score->class_dice ? "the scan, its own mask, and the predicted mask"
                                           : "the input, the target, and the result";
    for (int i = 0; i < g->count; i++) {
        const shown_case *c = &g->items[i];
        if (i == 0 || i == g->best)
            fprintf(out, "<h2>%s cases</h2>\n<p>From the left: %s.</p>\n",
                    i == 0 ? "Best" : "Worst", panels);
        fputs("<figure>", out);
        html_png(out, c->picture->png, c->picture->png_bytes, panels);
        write_caption(out, c, model, data, score);
        fputs("</figure>\n", out);
    }
}
