/* Direct convolution in NHWC, with channels in the vector lanes. It reads the tensors in place,
 * unless it must make pairs of bf16 of their values. It never multiplies padding. */
#pragma once

#include "conv/algorithm.h"
#include "conv/cache_tiles.h"
#include "tensor/span.h"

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

/* A box of pixels. */
typedef struct {
    range images;
    union {
        range along[SPATIAL_AXES];
        struct {
            range planes, rows, cols;
        };
    };
} patch;

/* Successive patches of a volume lie behind each other, so the planes they share stay in cache. */
static inline patch patch_at(const patch_grid *grid, int64_t n, int64_t index)
{
    static const int order[] = {AXIS_D, AXIS_W, AXIS_H};
    patch at;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const int axis = order[i];
        const int64_t count = patches_along(grid, axis);
        at.along[axis] = block_range(index % count, grid->size[axis], grid->whole.size[axis]);
        index /= count;
    }
    at.images = block_range(index, grid->images, n);
    return at;
}

static inline int64_t patch_pixels(const patch *p)
{
    return range_size(p->images) * range_size(p->planes) * range_size(p->rows) *
           range_size(p->cols);
}

/* Where row `index` of a patch starts, counting through its planes and images. */
static inline int64_t patch_row_offset(tensor_side s, const patch *p, int64_t index)
{
    const int64_t rows = range_size(p->rows), planes = range_size(p->planes);
    return voxel_offset(s, p->images.first + index / rows / planes,
                        p->planes.first + index / rows % planes, p->rows.first + index % rows,
                        p->cols.first);
}

/* The values from a patch's first pixel to its last; none if it is empty or lacks most of them.
 * Parts of planes lie apart, and give the plane that is `back` before the last. */
static inline range patch_values(tensor_side s, const patch *p, int64_t back)
{
    const bool apart = range_size(p->rows) < s.h && range_size(p->images) == 1;
    if (patch_pixels(p) == 0 || 2 * range_size(p->cols) <= s.w ||
        back >= (apart ? range_size(p->planes) : 1))
        return (range){0, 0};
    const int64_t last = p->planes.end - 1 - back;
    return (range){
        voxel_offset(s, p->images.first, apart ? last : p->planes.first, p->rows.first, 0),
        voxel_offset(s, p->images.end - 1, last, p->rows.end, 0)};
}

/* The inputs of a patch of outputs, or if `transposed` the outputs of a patch of inputs. */
static inline patch patch_sources(const conv_geometry *g, bool transposed, const patch *results)
{
    patch box = {.images = results->images};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        box.along[axis] = transposed ? axis_outputs(&g->axes[axis], results->along[axis])
                                     : axis_inputs(&g->axes[axis], results->along[axis]);
    return box;
}

static inline tensor_shape results_shape(const conv_task *task)
{
    return is_grad_input(task) ? geometry_x_shape(&task->geometry)
                               : geometry_y_shape(&task->geometry);
}

/* A box of pixels in memory. `start` is its first pixel, at `first` in the image. */
typedef struct {
    const float *start;
    int64_t first[SPATIAL_AXES];
    int64_t image, plane, row, col; /* strides */
} box_view;

/* Of a box that is stored with the sizes of `s`. */
static inline box_view view_at(const float *start, tensor_side s, const patch *box)
{
    return (box_view){start,
                      {box->planes.first, box->rows.first, box->cols.first},
                      pixel_offset(s, 1, 0, 0),
                      s.h * s.w * s.channels,
                      s.w * s.channels,
                      s.channels};
}

static inline box_view view_of(const float *tensor, tensor_side s, const patch *box)
{
    return view_at(tensor + voxel_offset(s, box->images.first, box->planes.first, box->rows.first,
                                         box->cols.first),
                   s, box);
}

/* Of a copy of just the box, with `width` floats to a pixel. */
static inline box_view view_of_copy(const float *copy, int64_t width, const patch *box)
{
    const tensor_side s = {
        .size = {range_size(box->planes), range_size(box->rows), range_size(box->cols)}, width};
    return view_at(copy, s, box);
}

static inline const float *view_pixel(const box_view *view, int64_t plane, int64_t row, int64_t col)
{
    return view->start + (plane - view->first[AXIS_D]) * view->plane +
           (row - view->first[AXIS_H]) * view->row + (col - view->first[AXIS_W]) * view->col;
}

static inline int64_t most_sources(const conv_task *task, const conv_axis *axis, int64_t results)
{
    return is_grad_input(task)
               ? min64(ceil_div(results + axis_reach(axis) - 1, axis->stride), axis->out)
               : min64((results - 1) * axis->stride + axis_reach(axis), axis->in);
}

/* The most pixels of the source (of x, in the weight gradient) that a patch reads. */
static inline int64_t most_source_pixels(const conv_task *task, const patch_grid *grid)
{
    int64_t pixels = grid->images;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        pixels *= most_sources(task, &task->geometry.axes[axis], grid->size[axis]);
    return pixels;
}

/* Fetches two ranges of values during products of this shape. Tiles of up to half a panel can
 * fetch a cache line at every step, twice as much as the others. */
static inline prefetcher product_prefetcher(const conv_plan *plan, const void *first, range a,
                                            const void *second, range b, int64_t cols,
                                            int64_t steps)
{
    const bool is_narrow = 2 * cols <= plan->cpu.kernels->panel;
    prefetcher made = tensor_prefetcher(plan->task.type, first, a, second, b, steps << is_narrow);
    made.step <<= is_narrow;
    return made;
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

/* With few channels, the taps of a row join them to fill the rows of a tile. But then each output
 * at a padded edge is a product of its own, and long filters have many of those. */
static inline bool joins_taps(const conv_geometry *g, const gradient_blocking *b)
{
    const int64_t tap_step = g->cols.dilation * (b->x_floats ? b->x_width : g->c);
    return b->depthwise || (tap_step == b->window && b->window == b->sources &&
                            (b->sources < 12 || g->cols.pad < 4));
}

/* The outputs among `some` for which a tap is not in the padding. */
static inline range outputs_of_tap(const conv_axis *axis, int64_t tap, range some)
{
    const range met = axis_outputs_of_tap(axis, tap);
    return (range){max64(some.first, met.first), min64(some.end, met.end)};
}

/* As span_next, for the products of a weight gradient along a row. Taps that are not joined have a
 * span each. Some spans have no taps. */
static inline bool next_gradient_span(const conv_axis *axis, bool joined, range outputs, span *s)
{
    if (joined)
        return span_next(axis, false, outputs, s);
    const int64_t tap = s->tap + s->tap_step;
    const range met = outputs_of_tap(axis, tap, outputs);
    *s = (span){.count = range_size(met),
                .taps = met.first < met.end,
                .dst = met.first,
                .src = axis_input(axis, met.first, tap),
                .src_step = axis->stride,
                .tap = tap,
                .tap_step = 1};
    return tap < axis->taps;
}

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
