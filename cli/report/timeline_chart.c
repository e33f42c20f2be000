/* The ranks' time lines as a picture: a bar for each, in which the activities of a slot are
 * stacked.
 */
#include <math.h>

#include "timeline.h"

/* In pixels. The totals stand to the right of the bars. */
enum { LEFT = 150, WIDTH = 700, TOTAL_WIDTH = 70, TOP = 20, BAR = 24, STRIP = 4, PITCH = 36 };

/* The area that the activities from `first` to `last` take together, standing on `base`. */
static void draw_area(FILE *out, const pleat_timeline *line, const pleat_timeline_row *row,
                      int first, int last, int64_t base, int height)
{
    fprintf(out, "<path fill=\"%s\" d=\"M%d %ld", activity_styles[last].colour, LEFT, (long)base);
    long level = 0;
    for (int64_t slot = 0; slot < line->slots; slot++) {
        double share = 0;
        for (int activity = first; activity <= last; activity++)
            share += row->shares[slot * PLEAT_ACTIVITIES + activity];
        const long next = lround(fmin(share, 1) * height);
        if (next != level)
            fprintf(out, "H%.1fv%ld",
                    LEFT + WIDTH * (double)slot * line->slot_seconds / line->seconds, level - next);
        level = next;
    }
    fprintf(out, "H%dv%ldz\"/>\n", LEFT + WIDTH, level);
}

static void draw_total(FILE *out, int column, int64_t y, const char *text)
{
    fprintf(out, "<text x=\"%d\" y=\"%ld\" text-anchor=\"end\">%s</text>",
            LEFT + WIDTH + (column + 1) * TOTAL_WIDTH, (long)y, text);
}

static void draw_row(FILE *out, const pleat_timeline *line, int64_t index)
{
    const pleat_timeline_row *row = &line->rows[index];
    const int64_t base = TOP + index * PITCH + BAR, text = base - 8;
    fprintf(out, "<text x=\"%d\" y=\"%ld\" text-anchor=\"end\">%s</text>\n", LEFT - 8, (long)text,
            label_of_row(row).chars);
    for (int last = PLEAT_ACTIVITY_WAITING; last >= 0; last--)
        draw_area(out, line, row, 0, last, base, BAR);
    draw_area(out, line, row, PLEAT_ACTIVITY_IN_FLIGHT, PLEAT_ACTIVITY_IN_FLIGHT, base + STRIP + 1,
              STRIP);
    const double totals[] = {row_computing_seconds(row), row->seconds[PLEAT_ACTIVITY_WAITING],
                             row->seconds[PLEAT_ACTIVITY_SENDING]};
    for (int column = 0; column < 3; column++) {
        char percent[16];
        snprintf(percent, sizeof percent, "%.0f%%", 100 * totals[column] / line->seconds);
        draw_total(out, column, text, percent);
    }
}

void html_timeline(FILE *out, const char *heading, const pleat_timeline *line)
{
    if (!line || line->seconds == 0)
        return;
    const int64_t bottom = TOP + line->row_count * PITCH + 8;
    fprintf(out, "<h2>%s</h2>\n<p>", heading);
    for (const activity_style *s = activity_styles; s < activity_styles + PLEAT_ACTIVITIES; s++)
        fprintf(out, "<span style=\"color:%s\">&#9632;</span>&nbsp;%s &nbsp; ", s->colour, s->name);
    fprintf(out, "</p>\n<svg viewBox=\"0 0 %d %ld\" style=\"width:100%%\" role=\"img\">",
            LEFT + WIDTH + 3 * TOTAL_WIDTH, (long)bottom + 8);
    for (int column = 0; column < 3; column++)
        draw_total(out, column, TOP - 6,
                   (const char *[]){"computing", "waiting", "sending"}[column]);
    for (int64_t i = 0; i < line->row_count; i++)
        draw_row(out, line, i);
    const bool in_seconds = line->seconds >= 1;
    for (int quarter = 0; quarter <= 4; quarter++)
        fprintf(out, "<text x=\"%d\" y=\"%ld\" text-anchor=\"middle\">%.3g %s</text>\n",
                LEFT + WIDTH * quarter / 4, (long)bottom,
                line->seconds * quarter / 4 * (in_seconds ? 1 : 1e3), in_seconds ? "s" : "ms");
    fputs("</svg>\n", out);
}
