/* Cutting a direct convolution into tiles that fit a cache, and counting the words that then move.
 *
 * A tile sums some source channels into some result channels over a patch of pixels. The source is
 * x in the forward pass, and dy in the input gradient, which is `transposed`. */
#pragma once

#include "tensor/geometry.h"

/* The size of the patches, and of the images that they cut up. */
typedef struct {
    int64_t images, rows, cols;
    int64_t h, w;
} patch_grid;

/* Whole rows where they fit in about `pixels`, and whole images where those do. */
static inline patch_grid patch_grid_of(int64_t n, int64_t h, int64_t w, int64_t pixels)
{
    return (patch_grid){
        .images = even_block(n, pixels / (h * w)),
        .rows = even_block(h, (pixels + w / 2) / w),
        .cols = even_block(w, pixels),
        .h = h,
        .w = w,
    };
}

static inline int64_t patch_count(const patch_grid *grid, int64_t n)
{
    return ceil_div(n, grid->images) * ceil_div(grid->h, grid->rows) *
           ceil_div(grid->w, grid->cols);
}

/* Blocks of results are always the outermost loop. */
typedef enum {
    RESULTS_STAY, /* each patch is finished in turn, while the filters pass over it */
    FILTERS_STAY  /* each block of filters is finished in turn, while the patches pass over it */
} tile_order;

typedef struct {
    int64_t pixels;
    int64_t sources; /* of one group */
    int64_t results; /* of one group, or of several whole ones */
    tile_order order;
} conv_tile;

typedef struct {
    const conv_geometry *geometry;
    bool transposed;
    int64_t words; /* of the cache */
    /* It is a real one: tiles leave it some slack, and pixels count whole, because a slice of their
     * channels can use only a slice of the sets. */
    bool has_sets;
} tile_problem;

patch_grid tile_grid(const tile_problem *p, const conv_tile *tile);

/* Words that must be in the cache together. */
double tile_footprint(const tile_problem *p, const conv_tile *tile);

/* Words loaded and stored, from an empty cache. A tile that does not fit loses its filters between
 * one patch and the next. */
double tile_traffic(const tile_problem *p, const conv_tile *tile);

/* What the kernels need of a tile. */
typedef struct {
    int64_t source_step, result_step; /* blocks are multiples of these, or all the channels */
    int64_t least_pixels, most_pixels, most_sources;
    bool results_stay; /* no other order will do */
} tile_limits;

/* The tile that fits with the least traffic. False, with the largest tile, if none fits. */
bool tile_choose(const tile_problem *p, const tile_limits *limits, conv_tile *tile);
