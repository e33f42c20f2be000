/* The products of Winograd's algorithm for a few tiles, from 3x3 filters that are kept as taps. The
 * filters' points are up to nine times as many, so they are made in registers as they are used. */
#pragma once

#include "kernels/family.h"

enum { FILTER_TAPS = 3, MOST_TAP_POINTS = 9 };

/* Along one axis; see isa/winograd_1d.h. */
typedef struct {
    int size;
    float pairs[MOST_TAP_POINTS / 2]; /* the points +a and -a */
    float scales[MOST_TAP_POINTS];    /* of the products at each point */
} tap_points;

/* At each point, results[tile][lane] = the sum over some sources, for one vector of filters. */
typedef struct {
    const tap_points *down, *across;
    int64_t tiles, depth; /* the depth is whole cache lines */
    const float *taps;    /* [tap down][source][tap across][lane]; it fetches as many after them */
    const float *sources; /* [point][line of sources][tile][source] */
    float *results;
    int64_t source_point, result_point, result_tile;
    bool accumulate;
    float *scratch; /* two thirds of the size of the taps */
} tap_product;

typedef struct tap_products_kernels {
    int64_t most_tiles;
    tap_points (*points_of)(int size);
    void (*multiply)(const tap_product *p);
} tap_products_kernels;

static inline const tap_products_kernels *tap_products_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "tap_products");
}
