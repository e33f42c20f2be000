/* Self-contained HTML pages with charts, and no scripts. */
#pragma once

#include "cli.h"

typedef struct {
    FILE *out;
    char *text;
    size_t size;
} html_page;

/* Write the body to page->out, then save. */
pleat_status html_begin(html_page *page, const char *title, pleat_error *error);
pleat_status html_save(html_page *page, const char *path, pleat_error *error);

/* Writes users' text so that it stays text, in an element or in a quoted attribute. */
void html_text(FILE *out, const char *text);

/* A picture, held in the page itself. */
void html_png(FILE *out, const void *png, int64_t bytes, const char *description);

typedef struct {
    const char *label;
    const double (*points)[2];
    int64_t count;
} series;

typedef struct {
    const char *title, *x_label;
    const series *lines;
    int count;
    bool doubling_x; /* x is the logarithm, to base 2, of what the axis shows */
} chart;

void html_chart(FILE *out, const chart *c);
