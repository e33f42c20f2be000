/* The products of Winograd's algorithm for a few tiles, from 3x3 filters that are kept as taps. The
 * filters' points are up to nine times as many, so they are made in registers as they are used. */
#pragma once

#include "kernels/family.h"

enum { FILTER_TAPS = 3, MOST_TAP_POINTS = 9, MOST_TAP_TILES = 6 };

/* One register tile: all the tiles at two points. Along the row they are a pair +a and -a (see
 * isa/winograd_1d.h), or else each takes a single tap. The two may be the same. */
typedef struct {
    /* If not 0, the taps are first evaluated down the column at this point and its negative, which
     * makes two more rows of taps. */
    float new_rows;
    float pair;               /* a, or 0 */
    int32_t rows[2], taps[2]; /* a pair has only the first row, and all of its taps */
    int32_t points[2];
    float scales[2]; /* of the products */
} two_points;

typedef struct {
    int count;
    two_points steps[MOST_TAP_POINTS * MOST_TAP_POINTS / 2 + 2]; /* the first is also the last */
} tap_schedule;

/* At each point, results[tile][filter] = the sum over some sources, for `width` filters. It
 * fetches the taps and the sources that follow its own. */
typedef struct {
    const tap_schedule *schedule;
    int64_t tiles, depth, width; /* the depth is whole cache lines, and the width vectors */
    const float *taps;           /* [tap down][source][tap across][filter] */
    const float *sources;        /* [point][line of sources][tile][source] */
    float *results;
    int64_t source_point, result_point;
    bool accumulate, is_last; /* of the products that make up a sum */
    float *scratch;           /* two thirds of the size of the taps */
} tap_product;

typedef struct tap_products_kernels {
    int64_t widest;
    void (*schedule)(int points_down, int points_across, tap_schedule *made);
    void (*multiply)(const tap_product *p);
} tap_products_kernels;

static inline const tap_products_kernels *tap_products_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "tap_products");
}
