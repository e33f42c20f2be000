/* Cutting a direct convolution into tiles that fit a cache, and counting the words that then move.
 *
 * A tile sums some source channels into some result channels over a patch of pixels. The source is
 * x in the forward pass, and dy in the input gradient, which is `transposed`. */
#pragma once

#include "tensor/geometry.h"

/* The size of the patches, and of the images or volumes that they cut up. */
typedef struct {
    int64_t images;
    union {
        int64_t size[SPATIAL_AXES];
        struct {
            int64_t planes, rows, cols;
        };
    };
    tensor_shape whole;
} patch_grid;

/* Whole rows where they fit in about `pixels`, and whole planes and images where those do. */
static inline patch_grid patch_grid_of(int64_t n, tensor_shape whole, int64_t pixels)
{
    return (patch_grid){
        .images = even_block(n, pixels / shape_pixels(whole)),
        .planes = even_block(whole.d, pixels / (whole.h * whole.w)),
        .rows = even_block(whole.h, (pixels + whole.w / 2) / whole.w),
        .cols = even_block(whole.w, pixels),
        .whole = whole,
    };
}

static inline int64_t patches_along(const patch_grid *grid, int axis)
{
    return ceil_div(grid->whole.size[axis], grid->size[axis]);
}

static inline int64_t patch_count(const patch_grid *grid, int64_t n)
{
    return ceil_div(n, grid->images) * patches_along(grid, AXIS_D) * patches_along(grid, AXIS_H) *
           patches_along(grid, AXIS_W);
}

/* Of a whole patch. */
static inline int64_t grid_pixels(const patch_grid *grid)
{
    return grid->images * grid->planes * grid->rows * grid->cols;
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
