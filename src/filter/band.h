/* Some whole rows of one plane, with the padding that the boundary gives them. */
#pragma once

#include "filter/problem.h"

typedef struct {
    const filter_problem *problem;
    char *values;
    int64_t row_stride; /* in values */
    int64_t plane;
    range rows;          /* that it holds, as rows of the image, which may lie outside it */
    double file_seconds; /* spent reading files so far */
} band;

/* For `rows` rows of results. */
int64_t band_bytes(const filter_problem *problem, int64_t rows);

/* Free b->values afterwards. */
pleat_status band_create(const filter_problem *problem, int64_t rows, band *b, pleat_error *error);

/* Makes it hold what those rows of results need, keeping the rows that it has already. */
pleat_status band_fill(band *b, const raster *image, int64_t plane, range result_rows, int threads,
                       pleat_error *error);
