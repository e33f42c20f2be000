/* The transforms of fast convolution. Each turns a tile into `points` numbers, such that the
 * correlation of two tiles is the inverse transform of the products of their points. Vectors run
 * across channels, so no transform shuffles. */
#pragma once

#include "base/arith.h"

/* One tile, over a run of channels. */
typedef struct {
    int64_t channels;
    range rows, cols; /* the positions that have pixels; others read as zero, and are not written */
    int64_t row, col; /* strides of the pixels, whose pointer is at (rows.first, cols.first) */
    int64_t point;    /* stride of the points, each with room for whole cache lines of channels */
    int64_t next_pixels, next_points; /* from this tile's to the next one's, for prefetching */
    bool stream;                      /* points are written past the cache */
    const float *bias;                /* of an inverse transform; optional */
    bool relu;
    float *scratch; /* the transform's scratch_floats, aligned to a cache line */
} tile_view;

/* Points are floats, and pixels are values of the type that the function was made for. */
typedef void tile_function(const tile_view *tile, const void *from, void *to);

/* With m = size - taps + 1, the forward pass correlates a size x size tile of x with the filter, to
 * give m x m of y. The weight gradient correlates the same tile with m x m of dy. */
typedef struct {
    int size;
    int taps; /* 0 if any filter that fits will do, and the correlation is circular */
    int points;
    int longest_sum; /* products to add in a row, before rounding errors ask for a fresh sum */
    int64_t scratch_floats;
    tile_function *data;               /* x */
    tile_function *filter, *output;    /* w, and back to y */
    tile_function *gradient, *weights; /* dy, and back to dw */
} tile_transform;

/* A one-dimensional transform down the rows of `planes` matrices of `cols` floats, a multiple
 * of 16. It may work in place. */
typedef struct {
    int64_t planes, cols;
    int64_t rows;       /* that exist; later ones read as zero, and are not written */
    int64_t row, point; /* strides */
    int64_t plane,
        point_plane;   /* from one matrix to the next, among the rows and among the points */
    const float *bias; /* of an inverse transform, for each plane; optional */
    bool relu;
} strip_view;

typedef void strip_function(const strip_view *strip, const float *from, float *to);

typedef struct {
    int size, taps;
    strip_function *data, *filter, *output, *gradient, *weights;
    /* The input gradient as the transpose of the forward pass: `spread` transforms dy, and
     * `collect` adds the inverse transform to `size` rows of dx. */
    strip_function *spread, *collect;
} strip_transform;
