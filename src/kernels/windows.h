/* The kernels of conv/unrolled/: copying the windows of a few pixels out in the order of a filter,
 * and products that go through the filters once, where they lie.
 *
 * A *panel* is [row][PANEL_WIDTH vectors]: a few columns of a matrix. */
#pragma once

#include "kernels/family.h"

enum { PANEL_WIDTH = 3, MOST_WINDOW_TAPS = 128 };

/* Some channels of a small tensor as [pixel][channel], and where each window lies in them. */
typedef struct {
    float *pixels;
    const int32_t *places;  /* [tap][output] */
    int64_t tap_stride;     /* of the places */
    int64_t taps, channels; /* channels: a multiple of LINE */
} window_source;

/* c = a b, where b has whole vectors of columns. */
typedef struct {
    int64_t rows, cols, depth;
    const float *a, *b;
    float *c;
    int64_t a_row, c_row;
    bool accumulate;
    bool stream; /* write past the cache */
    /* At most lanes / 4 more columns of b, each stored as a row. They need a depth of whole lines.
     */
    const float *extra;
    int64_t extras, extra_row;
} window_product;

/* A matrix that is copied, and the last steps of a layer. */
typedef struct {
    int64_t rows, cols, from_row, to_row;
    const float *row_bias, *col_bias; /* optional */
    bool relu;
} row_copy;

typedef struct windows_kernels {
    int64_t tile_rows;
    void (*copy)(const row_copy *shape, const float *from, float *to);
    /* Writes the first `outputs` windows, whole vectors of them, as the columns of panels. */
    void (*to_columns)(const window_source *x, int64_t outputs, float *panels);
    /* Writes one window as [channel][tap], in a row of panels. */
    void (*to_row)(const window_source *x, int64_t output, float *row, int64_t panel_stride);
    /* Adds such a row, all in one piece, to the window. */
    void (*add_row)(const window_source *x, int64_t output, const float *row);
    /* For b in panels that follow each other. It fetches ahead a or c, whichever is the filters. */
    void (*multiply_panels)(const window_product *p, bool a_is_filters);
    /* For b in place, `b_row` apart. `panel` has room for one, and the b of `next` is fetched. */
    void (*multiply_filters)(const window_product *p, int64_t b_row, const float *next,
                             float *panel);
} windows_kernels;

static inline const windows_kernels *windows_kernels_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "windows");
}
