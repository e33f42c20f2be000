/* Winograd's F(4, 5) down the columns of an image of doubles, at the points 0, infinity, 1, -1, 2,
 * -2, 1/2 and -1/2. A filter is cut into *taps*, each five weights of one column. The pixels'
 * transform is made once for all filters, which then take 2 products for each tap and result, in
 * place of 5. */
#pragma once

#include "kernels/family.h"

enum { TAP_ROWS = 5, WINOGRAD_ROWS = 4, WINOGRAD_POINTS = 8 };

/* A pixel counts as faint under this share of the largest that its column of results reads. */
#define FAINT_SHARE (1.0 / 64)

/* Of the rows of a filter, those of tap `index` of a column start here. The last may overlap. */
static inline int64_t first_row_of_tap(int64_t index, int64_t r)
{
    return (index + 1) * TAP_ROWS <= r ? index * TAP_ROWS : r - TAP_ROWS;
}

/* For each column of results. Two columns share all but one of the points under their taps. */
static inline int64_t points_per_column(int64_t r, int64_t s)
{
    return (r + TAP_ROWS - 1) / TAP_ROWS * (s + 1) * (WINOGRAD_POINTS / 2);
}

/* For WINOGRAD_ROWS rows of results, and `tiles` times tile_cols columns. */
typedef struct {
    const double *in;
    int64_t in_row, r, s, tiles;
    double *points; /* in the kernels' own order */
    /* For each column, how many faint pixels it reads, where one of magnitude 0 counts as 1 and one
     * at the threshold as 0. Infinite if they are not finite, or near the ends of the range. */
    double *faint;
} winograd_pixels;

typedef struct {
    const double *points;
    int64_t r, s, tiles, out_row;
    /* For each of `filters`; one may be given twice. */
    const double *weights[2]; /* [point / 2][tap][point % 2] */
    double *out[2];
    double *spare; /* room for all the results */
    bool stream;   /* then the rows of results must start on cache lines */
} winograd_products;

typedef struct filter_winograd_kernels {
    int64_t tile_cols, filters;
    void (*transform)(const winograd_pixels *job);
    void (*multiply)(const winograd_products *job);
    void (*end_stream)(void);
} filter_winograd_kernels;

static inline const filter_winograd_kernels *filter_winograd_kernels_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "filter_winograd");
}
