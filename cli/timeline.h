/* Showing the ranks' time lines, measured or planned. */
#pragma once

#include "cli.h"

typedef struct {
    const char *name, *colour;
    char letter;
} activity_style;

/* timeline.c */
extern const activity_style activity_styles[PLEAT_ACTIVITIES];

typedef struct {
    char chars[64];
} row_label;

row_label label_of_row(const pleat_timeline_row *row);
double row_computing_seconds(const pleat_timeline_row *row);

/* Collective. NULL for a lone process, or if no step had a full batch. */
pleat_timeline *measured_timeline(pleat_context *context);

/* These take NULL, which is nothing in text, and null in JSON. */
void print_timeline(const pleat_timeline *line);
json_t *timeline_json(const pleat_timeline *line);

/* report/timeline_chart.c: a section of a page, if there is a line. */
void html_timeline(FILE *out, const char *heading, const pleat_timeline *line);
