/* Direct convolution in NHWC, with channels in the vector lanes. It reads the tensors in place. */
#pragma once

#include "conv/algorithm.h"

enum {
    KNOB_PIXELS, /* of the patch that stays in cache while the filters pass over it */
    KNOB_DEPTH   /* multiply-adds of one sum between visits to memory; channels, in the weight
                    gradient */
};

/* Kinds besides the usual one. */
enum {
    PIXELS_OUTSIDE = 1, /* a few pixels pass over all the filters, which must fit in L2 */
    IN_PLACE            /* the weight gradient copies no patches */
};

/* A box of pixels of the result (of dy, in the weight gradient). */
typedef struct {
    range images, rows, cols;
} patch;

/* The size of the patches, and of the images that they cut up. */
typedef struct {
    int64_t images, rows, cols;
    int64_t h, w;
} patch_grid;

/* Whole rows where they fit in about `pixels`, and whole images where those do. */
static inline patch_grid patch_grid_of(int64_t n, tensor_side side, int64_t pixels)
{
    return (patch_grid){
        .images = even_block(n, pixels / (side.h * side.w)),
        .rows = even_block(side.h, (pixels + side.w / 2) / side.w),
        .cols = even_block(side.w, pixels),
        .h = side.h,
        .w = side.w,
    };
}

static inline int64_t patch_count(const patch_grid *grid, int64_t n)
{
    return ceil_div(n, grid->images) * ceil_div(grid->h, grid->rows) *
           ceil_div(grid->w, grid->cols);
}

static inline patch patch_at(const patch_grid *grid, int64_t n, int64_t index)
{
    const int64_t across = ceil_div(grid->w, grid->cols), down = ceil_div(grid->h, grid->rows);
    return (patch){block_range(index / across / down, grid->images, n),
                   block_range(index / across % down, grid->rows, grid->h),
                   block_range(index % across, grid->cols, grid->w)};
}

/* The floats from a patch's first pixel to its last; none if it is empty or lacks most of them. */
static inline range patch_floats(tensor_side side, const patch *p)
{
    if (range_size(p->rows) == 0 || 2 * range_size(p->cols) <= side.w)
        return (range){0, 0};
    return (range){pixel_offset(side, p->images.first, p->rows.first, 0),
                   pixel_offset(side, p->images.end - 1, p->rows.end, 0)};
}

static inline patch patch_inputs(const conv_geometry *g, const patch *outputs)
{
    return (patch){outputs->images, axis_inputs(&g->rows, outputs->rows),
                   axis_inputs(&g->cols, outputs->cols)};
}

conv_needs direct_gradient_needs(const conv_plan *plan);
void direct_gradient_run(const conv_plan *plan, const conv_call *call, float *scratch);
