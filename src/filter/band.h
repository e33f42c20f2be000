/* Some whole rows of some planes of a volume, with the padding that the boundary gives them. */
#pragma once

#include "filter/method.h"
#include "filter/problem.h"

/* Some results of one volume. */
typedef struct {
    int64_t volume;
    range planes, rows;
} band_place;

typedef struct {
    const filter_problem *problem;
    char *values;
    int64_t plane_stride, row_stride; /* in values */
    band_place held;                  /* as pixels of the image, which may lie outside it */
    double file_seconds;              /* spent reading files so far */
} band;

/* For so many planes and rows of results. */
int64_t band_bytes(const filter_problem *problem, int64_t planes, int64_t rows);

/* Free b->values afterwards. */
pleat_status band_create(const filter_problem *problem, int64_t planes, int64_t rows, band *b,
                         pleat_error *error);

/* Makes it hold what those results need, keeping the rows or planes that it has already. */
pleat_status band_fill(band *b, const raster *image, band_place results, int threads,
                       pleat_error *error);

/* Those results as a block, without a place for them. */
filter_block band_block(const band *b, band_place results);

/* Fills the ends of a row of the band, whose middle has the image's pixels. */
void band_pad_row(const filter_problem *problem, int value_bytes, void *row);
