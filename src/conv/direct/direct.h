/* Direct convolution in NHWC, with channels in the vector lanes. It reads the tensors in place,
 * unless it must make pairs of bf16 of their values. It never multiplies padding. */
#pragma once

#include "conv/algorithm.h"
#include "conv/cache_tiles.h"

/* The sizes of a conv_tile. The weight gradient has only the first two. */
enum { KNOB_PIXELS, KNOB_SOURCES, KNOB_RESULTS = KNOB_KIND + 1 };

/* Kinds besides the usual one, in which results stay. */
enum {
    PIXELS_OUTSIDE = 1, /* a few pixels pass over all the filters, which must fit in L2 */
    FILTERS_HELD,       /* the tile's order is FILTERS_STAY */
    IN_PLACE            /* the weight gradient copies no patches */
};

/* Tiles are made for this cache, and for half and twice as much, on every machine. So a checkpoint
 * finds its variants anywhere, and the cost model picks the one that suits the real cache. */
#define DIRECT_CACHE_FLOATS (MIB / 4)

/* A box of pixels of the result (of dy, in the weight gradient). */
typedef struct {
    range images, rows, cols;
} patch;

static inline patch patch_at(const patch_grid *grid, int64_t n, int64_t index)
{
    const int64_t across = ceil_div(grid->w, grid->cols), down = ceil_div(grid->h, grid->rows);
    return (patch){block_range(index / across / down, grid->images, n),
                   block_range(index / across % down, grid->rows, grid->h),
                   block_range(index % across, grid->cols, grid->w)};
}

/* The values from a patch's first pixel to its last; none if it is empty or lacks most of them. */
static inline range patch_values(tensor_side side, const patch *p)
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

static inline int64_t rows_spanned(const conv_axis *axis, int64_t outputs)
{
    return min64((outputs - 1) * axis->stride + axis_reach(axis), axis->in);
}

/* A box of pixels in memory. `start` is its first pixel, at (first_row, first_col) of the image. */
typedef struct {
    const float *start;
    int64_t first_row, first_col;
    int64_t image, row, col; /* strides */
} box_view;

static inline box_view view_of(const float *tensor, tensor_side side, const patch *box)
{
    return (box_view){tensor +
                          pixel_offset(side, box->images.first, box->rows.first, box->cols.first),
                      box->rows.first,
                      box->cols.first,
                      pixel_offset(side, 1, 0, 0),
                      pixel_offset(side, 0, 1, 0),
                      side.channels};
}

static inline const float *view_pixel(const box_view *view, int64_t row, int64_t col)
{
    return view->start + (row - view->first_row) * view->row + (col - view->first_col) * view->col;
}

static inline int64_t most_sources(const conv_task *task, const conv_axis *axis, int64_t results)
{
    return is_grad_input(task)
               ? min64(ceil_div(results + axis_reach(axis) - 1, axis->stride), axis->out)
               : rows_spanned(axis, results);
}

/* Filters are packed as [source block][panel][tap][source channel][width], so that those of a tile
 * are contiguous and spread over all cache sets. A panel holds result channels of one group; a
 * depthwise layer is one panel. With pairs, a "source" is two channels, and there is one block of
 * them, so that no partial sum is rounded. */
typedef struct {
    bool depthwise;
    int64_t sources, results; /* channels of a group */
    int64_t copy_floats;      /* of a thread's patch as pairs; 0 if the source is read in place */
    int64_t width, panels_per_group, panels;
    conv_tile tile;
    patch_grid grid;
    int64_t source_blocks, result_blocks;
    int64_t runs, panel_parts; /* a task is a run of patches, and a part of the panels */
} direct_blocking;

/* How the weight gradient is cut up. */
typedef struct {
    bool depthwise;
    int64_t sources, results; /* channels of a group; a depthwise layer is one group */
    int64_t groups, window;   /* window: input channels that are worked on together */
    patch_grid grid;
    int64_t slots, filter_parts, part_filters; /* tasks are slots x parts of the filters */
    /* Patches are copied when a wide pixel would make them fight over a few cache sets. */
    int64_t x_floats, dy_floats; /* of a thread's copies; 0 to read in place */
    int64_t x_width;             /* floats to a pixel in the copy */
} gradient_blocking;

static inline int64_t images_summed(const conv_plan *plan, int64_t n)
{
    return ceil_div(n, operands_per_float(plan->variant.operands));
}

/* Runs the plan on images that may be smaller than its own, and padded otherwise. It keeps the
 * plan's tiles, so the packed filters and the scratch are the same. */
void direct_run_part(const conv_plan *plan, const conv_geometry *part, const conv_call *call,
                     float *scratch);

/* variants.c */
void direct_variants(const conv_task *task, const cpu_team *cpu, variant_list *list);
tile_problem direct_tile_problem(const conv_task *task, int64_t cache_floats);
conv_tile direct_variant_tile(const conv_variant *variant);
/* The tile of least traffic among those that the kernels run well; false if none fits. */
bool direct_best_tile(const conv_task *task, const cpu_team *cpu, int64_t cache_floats,
                      conv_tile *tile);

/* gradient.c */
conv_needs direct_gradient_needs(const conv_plan *plan);
void direct_gradient_run(const conv_plan *plan, const conv_geometry *part, const conv_call *call,
                         float *scratch);

/* cost.c and gradient_cost.c. `packed` is the floats of the packed filters. */
double direct_cycles(const conv_plan *plan, const direct_blocking *b, double packed);
double direct_gradient_cycles(const conv_plan *plan, const gradient_blocking *b);
