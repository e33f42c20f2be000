/* Filters of a few neighbouring taps along rows of pixels, where a pixel is 16 images side by side.
 * Such sums are too short for the loops of a general product. */
#pragma once

#include "kernels/family.h"

/* The wide rows have `pixels` + taps - 1 pixels, and the narrow ones `pixels`. */
typedef struct {
    int64_t channels, filters, pixels;
    int64_t wide_step, narrow_step; /* from channel to channel, and from filter to filter */
} lane_rows;

/* For one number of taps. `w` is [filter][channel][tap]. */
typedef struct {
    int64_t taps;
    /* narrow[k][p] is the sum of w[k][c][t] * wide[c][p + t]. */
    void (*correlate)(const lane_rows *r, const float *w, const float *wide, float *narrow);
    /* Its transpose: wide[c][p] is the sum of w[k][c][t] * narrow[k][p - t]. */
    void (*spread)(const lane_rows *r, const float *w, const float *narrow, float *wide);
    /* Adds to w[k][c][t] the sum of narrow[k][p] * wide[c][p + t], over the images too, for `rows`
     * rows that follow each other in both. */
    void (*add_gradient)(const lane_rows *r, int64_t rows, const float *wide, const float *narrow,
                         float *w);
} lane_filter;

typedef struct lane_rows_kernels {
    lane_filter filters[2];
} lane_rows_kernels;

/* NULL if there is none for so many taps. */
static inline const lane_filter *lane_filter_for(const kernel_table *table, int64_t taps)
{
    const lane_rows_kernels *all = kernels_of_family(table, VALUES_FP32, "lane_rows");
    for (int i = 0; i < COUNT_OF(all->filters); i++)
        if (all->filters[i].taps == taps)
            return &all->filters[i];
    return NULL;
}
