/* A model's plan as an HTML page. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "html.h"
#include "plan.h"

static void write_summary(FILE *out, const model_plan *plan)
{
    const pleat_hardware *h = plan->info->hardware;
    fprintf(out,
            "<p>%sparameters and a batch of %" PRId64 ", on %" PRId64 " ranks of %s linked at %s. "
            "The chosen split is <b>%s</b>. A data split hides its all-reduce at %s, or at %s with "
            "the sum taken in the network.</p>\n",
            figure(plan->info->parameters, " ").chars, plan->info->batch, plan->ranks,
            figure(h->flops, "FLOP/s").chars, bit_rate(h->link_gbps).chars,
            plan->ways[WAY_CHOSEN]->parallel, bit_rate(plan->ring_gbps).chars,
            bit_rate(plan->in_network_gbps).chars);
    fputs("<table><tr><th>Split<th class=n>Step<th class=n>On messages<th class=n>Efficiency"
          "<th class=n>Sent<th class=n>Memory of a rank\n",
          out);
    for (int way = 0; way < WAYS; way++) {
        const pleat_step_estimate *e = plan->ways[way];
        if (e)
            fprintf(out,
                    "<tr><td>%s%s<td class=n>%s<td class=n>%s<td class=n>%s<td class=n>%s"
                    "<td class=n>%s%s\n",
                    e->parallel, way == WAY_CHOSEN ? " (chosen)" : "", duration(e->seconds).chars,
                    duration(e->seconds - e->compute_seconds).chars,
                    percentage(e->efficiency).chars, figure(e->bytes_sent, "B").chars,
                    figure(e->memory, "B").chars, e->fits ? "" : ", too much");
    }
    fputs("</table>\n", out);
}

static void write_advice(FILE *out, const model_plan *plan)
{
    if (!plan->advice)
        return;
    fputs("<h2>Changes that would pay</h2>\n<table><tr><th>Flags<th>Gain<th>Effect on training\n",
          out);
    for (const pleat_advice *a = plan->advice; a; a = a->next)
        fprintf(out, "<tr><td><code>%s</code><td>%s<td>%s\n", a->flags, gain(plan, a).chars,
                a->effect[0] ? a->effect : "none beyond rounding");
    fputs("</table>\n", out);
}

static void write_timeline(FILE *out, const char *split, const char *how,
                           const pleat_timeline *line)
{
    char heading[128];
    snprintf(heading, sizeof heading, "Time line of %s, %s", split, how);
    html_timeline(out, heading, line);
}

/* The chosen split comes first, and is not repeated. */
static void write_timelines(FILE *out, const model_plan *plan)
{
    const char *chosen = plan->ways[WAY_CHOSEN]->parallel;
    write_timeline(out, chosen, "as planned", plan->timelines[WAY_CHOSEN]);
    write_timeline(out, chosen, "as measured", plan->measured);
    for (int way = 0; way < WAY_CHOSEN; way++)
        if (plan->ways[way] && strcmp(plan->ways[way]->parallel, chosen) != 0)
            write_timeline(out, plan->ways[way]->parallel, "as planned", plan->timelines[way]);
}

/* Blue where the link is enough and orange where it is not, each deeper the further from it. */
static void write_heat_map(FILE *out, const model_plan *plan)
{
    static const double speeds[] = {100, 50, 20, 10, 5, 2, 1, 0.5};
    const pleat_hardware *h = plan->info->hardware;
    fprintf(out,
            "<h2>Gbit/s that hide the all-reduce</h2>\n<p>For each rank and direction, round a "
            "ring. Blue: the link of %s is enough. Orange: it is the limit.</p>\n"
            "<div class=grid><table><tr><th>Speed of a rank \\ ranks",
            bit_rate(h->link_gbps).chars);
    for (int i = 1; i < DOUBLINGS; i++)
        fprintf(out, "<td><b>%d</b>", 1 << i);
    for (size_t row = 0; row < sizeof speeds / sizeof *speeds; row++) {
        fprintf(out, "\n<tr><td style=\"text-align:right\">%s",
                figure(speeds[row] * h->flops, "FLOP/s").chars);
        for (int i = 1; i < DOUBLINGS; i++) {
            const double gbps = speeds[row] * plan->scaling[i].ring_gbps;
            const double decades =
                log10(gbps / (1 << i <= h->node_ranks ? h->node_gbps : h->link_gbps));
            fprintf(out, "<td style=\"min-width:3.6em;background:hsl(%d,75%%,%.0f%%)\">%s",
                    decades > 0 ? 26 : 207, 92 - 11 * fmin(fabs(decades), 3),
                    figure(gbps, "").chars);
        }
    }
    fputs("</table></div>\n", out);
}

static void write_scaling(FILE *out, const model_plan *plan, bool as_speed)
{
    double points[WAYS][DOUBLINGS][2];
    series lines[WAYS];
    int count = 0;
    for (int way = WAYS - 1; way >= 0; way--) {
        series line = {way_names[way], (const double(*)[2])points[way], 0};
        for (int i = 0; i < DOUBLINGS; i++) {
            const double efficiency = plan->scaling[i].efficiency[way];
            points[way][line.count][0] = i;
            points[way][line.count][1] = efficiency * (as_speed ? 1 << i : 100);
            line.count += !isnan(efficiency);
        }
        lines[count] = line;
        count += line.count > 1;
    }
    html_chart(out, &(chart){as_speed ? "Speed-up" : "Efficiency, %", "ranks", lines, count, true});
}

static pleat_status write_layer(FILE *out, const model_plan *plan, const pleat_planned_layer *layer,
                                pleat_error *error)
{
    pleat_conv_traffic *t;
    TRY(pleat_conv_count_traffic(plan->context, layer->problem, plan->fast_memory, plan->ranks,
                                 plan->info->hardware, &t, error));
    const double ratio = t->tile_words > 0 ? t->tile_words / t->per_rank.best : NAN;
    fputs("<tr><td>", out);
    html_text(out, layer->name);
    fprintf(out,
            "<td class=n>%s<td>%s<td class=n>%s<td class=n>%s<td><div style=\"height:.8em;"
            "width:%.0fpx;background:linear-gradient(90deg,#2b7bba 80px,#e07b22 0)\"></div>\n",
            figure(4 * t->per_rank.best, "B").chars, t->per_rank.binding,
            figure(t->tile_words > 0 ? 4 * t->tile_words : NAN, "B").chars, figure(ratio, "").chars,
            isfinite(ratio) ? 80 * fmin(ratio, 5) : 0);
    pleat_free(t);
    return PLEAT_OK;
}

static pleat_status write_layers(FILE *out, const model_plan *plan, pleat_error *error)
{
    fprintf(
        out,
        "<h2>Traffic against the bound</h2>\n<p>Each rank's direct forward pass, through a "
        "cache of %.10g KiB. Blue is the lower bound, and orange what the tiling adds.</p>\n"
        "<table><tr><th>Layer<th class=n>Bound<th>Set by<th class=n>Tiling<th class=n>Ratio<th>\n",
        plan->fast_memory ? (double)plan->fast_memory / 1024 : 1024);
    for (int64_t i = 0; i < plan->info->layer_count; i++)
        if (plan->info->layers[i]->problem)
            TRY(write_layer(out, plan, plan->info->layers[i], error));
    fputs("</table>\n", out);
    return PLEAT_OK;
}

pleat_status write_plan_report(const model_plan *plan, const char *path, pleat_error *error)
{
    char title[1100];
    snprintf(title, sizeof title, "Plan for %s", printable(plan->name).chars);
    html_page page;
    TRY(html_begin(&page, title, error));
    write_summary(page.out, plan);
    write_advice(page.out, plan);
    write_timelines(page.out, plan);
    write_heat_map(page.out, plan);
    fputs("<h2>Scaling at this batch</h2>\n<p>The best split may join several kinds.</p>\n",
          page.out);
    write_scaling(page.out, plan, false);
    write_scaling(page.out, plan, true);
    const pleat_status status =
        plan->info->layer_count > 0 ? write_layers(page.out, plan, error) : PLEAT_OK;
    if (status == PLEAT_OK)
        return html_save(&page, path, error);
    fclose(page.out);
    free(page.text);
    return status;
}
