/* The kernels of inference on *bands*: runs of pixels in NHWC, small enough to stay in cache from
 * one layer to the next. They take only floats, and filters that were packed ahead of time. */
#pragma once

#include "kernels/family.h"
#include "tensor/geometry.h"

/* An activation with its settings. It is one of INLINE_ACTIVATIONS, or none. */
typedef struct {
    activation kind;
    activation_settings settings;
} band_function;

/* Results are held between these as they leave the registers. */
typedef struct {
    bool applies;
    float low, high;
} result_bounds;

/* Memory that will be needed soon. A product moves on by `step` bytes with every two terms of each
 * register tile, and fetches what it finds there. */
typedef struct {
    const char *next;
    int64_t step;
} fetch_cursor;

enum { FETCH_CURSORS = 2, WIDEST_PANEL = 4 /* vectors */ };

/* c[rows][cols] = bias + a[rows][depth] b[depth][cols] + addend, where b is one *panel*: its rows
 * are whole vectors, and follow each other. */
typedef struct {
    int64_t rows, cols, depth;
    const float *a, *b;
    const float *bias, *addend; /* optional; the addend may be c */
    float *c;
    int64_t a_row, addend_row, c_row;
    result_bounds bounds;
    bool fetches_results; /* c and the addend are not in cache */
    fetch_cursor fetches[FETCH_CURSORS];
} panel_product;

enum { MOST_DEPTHWISE_TAPS = 7 };

/* Some rows of a depthwise convolution of one image. It never multiplies padding. */
typedef struct {
    conv_axis down, across;
    range rows;
    int64_t channels;
    const float *x; /* row r is at r % x_rows, so a few rows can serve as a ring */
    int64_t x_rows;
    const float *bias; /* in whole vectors */
    const float *w;    /* [vector][tap][lane] */
    float *y;          /* at the first of the rows */
    int64_t x_pixel, y_pixel;
    result_bounds bounds;
} depthwise_rows;

static inline bool depthwise_rows_take(const conv_axis *down, const conv_axis *across)
{
    return down->taps <= MOST_DEPTHWISE_TAPS &&
           (across->taps == 3 || across->taps == 5 || across->taps == 7) &&
           (across->stride == 1 || (across->stride == 2 && across->dilation == 1)) &&
           across->pad >= 0 && across->pad < axis_reach(across);
}

/* to[rows][cols] = function(from * scale + shift + addend), which may work in place. */
typedef struct {
    int64_t rows, cols;
    const float *from;
    const float *scale, *shift, *addend; /* optional; the first two are for each column */
    float *to, *sums; /* optional; each column's results are added to the second */
    int64_t from_row, addend_row, to_row;
    band_function function;
    float share;      /* unless it is 0, results are multiplied by it, */
    bool accumulates; /* and may then be added to what `to` holds */
} band_map;

/* y[vectors][rows] = x[vectors][cols] times the transpose of matrix[rows][cols], plus the bias. */
typedef struct {
    int64_t vectors, rows, cols;
    const float *matrix, *x;
    const float *bias; /* optional */
    float *y;
    int64_t y_vector;
} matrix_vectors;

typedef struct bands_kernels {
    int64_t tile_rows[WIDEST_PANEL + 1]; /* by the vectors of a panel; 0 if it cannot be so wide */
    void (*multiply)(panel_product *p);
    void (*depthwise)(const depthwise_rows *d);
    void (*map)(const band_map *m);
    void (*multiply_vectors)(const matrix_vectors *m);
} bands_kernels;

static inline const bands_kernels *bands_kernels_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "bands");
}
