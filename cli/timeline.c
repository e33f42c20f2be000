/* The ranks' time lines as text, and as JSON. */
#include "timeline.h"

#include <inttypes.h>
#include <math.h>

enum { COLUMNS = 64, MOST_PRINTED_ROWS = 16 };

const activity_style activity_styles[] = {
    [PLEAT_ACTIVITY_FORWARD] = {"forward", "#7db7e0", 'f'},
    [PLEAT_ACTIVITY_BACKWARD] = {"backward", "#2b7bba", 'B'},
    [PLEAT_ACTIVITY_WEIGHTS] = {"weight gradients", "#1b4a73", 'W'},
    [PLEAT_ACTIVITY_OTHER] = {"input and update", "#8c5cb5", 'u'},
    [PLEAT_ACTIVITY_SENDING] = {"sending", "#e07b22", 's'},
    [PLEAT_ACTIVITY_WAITING] = {"waiting", "#d5d9df", '.'},
    [PLEAT_ACTIVITY_IN_FLIGHT] = {"a message on its way", "#f0b984", '-'}};

row_label label_of_row(const pleat_timeline_row *row)
{
    row_label label;
    if (row->ranks == 1)
        snprintf(label.chars, sizeof label.chars, "rank %" PRId64, row->rank);
    else
        snprintf(label.chars, sizeof label.chars, "ranks %" PRId64 " to %" PRId64, row->rank,
                 row->rank + row->ranks - 1);
    return label;
}

double row_computing_seconds(const pleat_timeline_row *row)
{
    double seconds = 0;
    for (int activity = 0; activity < PLEAT_ACTIVITY_SENDING; activity++)
        seconds += row->seconds[activity];
    return seconds;
}

pleat_timeline *measured_timeline(pleat_context *context)
{
    pleat_timeline *line;
    pleat_context_timeline(context, &line, NULL);
    return line;
}

typedef struct {
    char chars[COLUMNS + 1];
} row_letters;

/* Each column has the letter of what took most of its time. */
static row_letters letters_of(const pleat_timeline *line, const pleat_timeline_row *row)
{
    row_letters letters = {""};
    for (int column = 0; column < COLUMNS && line->slots > 0; column++) {
        const int64_t first = column * line->slots / COLUMNS,
                      end = ((column + 1) * line->slots + COLUMNS - 1) / COLUMNS;
        double most = 0;
        letters.chars[column] = ' ';
        for (int activity = 0; activity <= PLEAT_ACTIVITY_WAITING; activity++) {
            double sum = 0;
            for (int64_t slot = first; slot < end; slot++)
                sum += row->shares[slot * PLEAT_ACTIVITIES + activity];
            if (sum > most)
                letters.chars[column] = activity_styles[activity].letter;
            most = fmax(most, sum);
        }
    }
    return letters;
}

void print_timeline(const pleat_timeline *line)
{
    if (!line || line->seconds == 0)
        return;
    printf("%-*s computing waiting sending\n", COLUMNS + 8, "  rank");
    const int64_t stride = (line->row_count - 1) / MOST_PRINTED_ROWS + 1;
    for (int64_t i = 0; i < line->row_count; i += stride) {
        const pleat_timeline_row *row = &line->rows[i];
        const double percent = 100 / line->seconds;
        printf("%6" PRId64 "  %s %8.0f%% %6.0f%% %6.0f%%\n", row->rank, letters_of(line, row).chars,
               percent * row_computing_seconds(row), percent * row->seconds[PLEAT_ACTIVITY_WAITING],
               percent * row->seconds[PLEAT_ACTIVITY_SENDING]);
    }
    printf("%6s", "");
    for (int activity = 0; activity <= PLEAT_ACTIVITY_WAITING; activity++)
        printf("  %c %s", activity_styles[activity].letter, activity_styles[activity].name);
    putchar('\n');
}

json_t *timeline_json(const pleat_timeline *line)
{
    if (!line)
        return json_null();
    json_t *rows = json_array();
    for (const pleat_timeline_row *row = line->rows; row < line->rows + line->row_count; row++)
        json_array_append_new(
            rows, json_pack("{s:I, s:I, s:o, s:o, s:o, s:s}", "rank", (json_int_t)row->rank,
                            "ranks", (json_int_t)row->ranks, "computing_seconds",
                            json_number(row_computing_seconds(row)), "waiting_seconds",
                            json_number(row->seconds[PLEAT_ACTIVITY_WAITING]), "sending_seconds",
                            json_number(row->seconds[PLEAT_ACTIVITY_SENDING]), "line",
                            letters_of(line, row).chars));
    return json_pack("{s:o, s:o}", "seconds", json_number(line->seconds), "rows", rows);
}
