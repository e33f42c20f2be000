/* Winograd and FFT with a transform of its own for each axis, which also serves volumes and NCHW.
 *
 * The transforms are nested. A *strip* is a row of tiles, and is first transformed along the two
 * *outer* axes, depth and height, where whole runs of pixels are alike. That leaves a convolution
 * along the row at each outer point. Those are done one at a time: the transform along the row, the
 * products and the inverse transform all stay in the nearest cache. So only the outer points ever
 * travel, in the order of memory, and the products fetch them ahead.
 *
 * Fused, each thread takes a block of strips past all the filters. Swept is for filters that
 * outweigh the tiles: the threads share a block, and each takes a *slab* of result channels, whose
 * filters it transforms as it goes, unless they were *stored* ahead of time.
 *
 * The input gradient correlates dy with the turned filters, and the gradient of those filters is
 * the correlation of dy with x. So a fused run can take *both* from one transform of dy. */
#pragma once

#include "conv/deferred.h"
#include "conv/tiled/axis.h"
#include "kernels/axis_transforms.h"
#include "kernels/point_products.h"

/* What a variant's knobs say. */
typedef struct {
    bool fft;               /* down the columns and along the rows; depth is always Winograd's */
    int rows[SPATIAL_AXES]; /* of the lists of axis transforms */
    int64_t tiles;          /* of a block, roughly */
    int64_t chunk;          /* the most sources of one unbroken sum */
    int64_t slab;           /* result channels if swept, and else 0 */
    bool sectioned;         /* if swept: only the filters of one chunk are transformed at a time */
    bool stored;            /* if swept: the filters are packed as outer points, slab by slab */
    bool whole_filters;     /* they are kept as points along the row too, and not as taps */
    bool thin;              /* see thin.c */
} nesting_choice;

/* The list that an axis takes its transform from. */
static inline const axis_transform *transforms_along(const kernel_table *table, value_type type,
                                                     bool fft, int axis)
{
    const axis_transforms_kernels *k =
        axis_transforms_for(table, axis == AXIS_W ? VALUES_FP32 : type);
    return !fft || axis == AXIS_D ? k->winograd : axis == AXIS_H ? k->fft_down : k->fft_across;
}

static inline tile_axis axis_under(const conv_task *task, int axis, const axis_transform *transform)
{
    return transformed_axis(task, axis,
                            transform->size ? transform->size : task->geometry.axes[axis].taps,
                            transform->size > 0 && transform->taps == 0);
}

nesting_choice nesting_choice_of(const conv_variant *variant);

/* A block of strips is [outer point][part][strip][column][channel of the part]. */
typedef struct {
    tensor_side side;
    side_steps steps;
    int64_t channels; /* of a group */
    int64_t part;     /* channels, in whole cache lines: a chunk of sources, or a slab of results */
    int64_t columns;
    int64_t part_floats, point;
} strip_layout;

typedef struct {
    const conv_plan *plan;
    nesting_choice choice;
    bool correlates, gradient; /* it makes results, or sums a weight gradient, or both */
    tile_axis axes[SPATIAL_AXES];
    const axis_transform *of_floats[SPATIAL_AXES], *of_pixels[SPATIAL_AXES];
    const point_products_kernels *products;
    axis_function *clear;       /* of a view without pixels */
    int64_t points, row_points; /* outer ones, and those along the row */
    int64_t fold; /* outer points that go along the row together: 2 if they are a complex number */
    int64_t folded_points; /* the number of such groups */

    /* A row is cut into `segments` strips, of `rounds` tiles in each sub-image. */
    int64_t segments, rounds, strip_tiles, image_strips;
    int64_t block;                        /* strips */
    strip_layout source, result;          /* x and dy, in a weight gradient alone */
    bool streams_strips, streams_results; /* they are written past the cache */

    /* A chunk is the sources of one unbroken sum, and a panel the results of one register tile. */
    int64_t chunk, chunks, section_chunks;
    int64_t width, panels, slab_panels;

    /* A section is the chunks whose filters exist at once: all, unless the choice is sectioned.
     * The filters of one section and one slab are [outer point][chunk][panel], of cells that are
     * [matrix][source][width]. A cell has a matrix for each tap or each point along the row. */
    int64_t matrices, matrix, cell, filter_point;
    int64_t piece, tap_stride; /* sources that are gathered together, as [tap][source][width] */

    /* Along the row, sources become [point][tile][chunk], and results [point][tile][width]. */
    int64_t source_row_point, result_row_point;
    int64_t results_per_panel, results_per_point; /* 0 where the next may take the same place */

    /* Thin sources are staged as [row][column][lane], with a lane for each tile and channel. */
    int64_t lanes, staged_row;

    /* Offsets in a thread's scratch. */
    struct {
        int64_t piece, runs, row_sources, row_results, row_gradients, row_filters;
        int64_t sources, results, filters, end;
    } at;
} nesting;

nesting nesting_of(const conv_plan *plan);

enum { MOST_FETCHED_RUNS = 2048 };

static inline bool is_swept(const nesting *n)
{
    return n->choice.slab > 0;
}

static inline bool does_both(const nesting *n)
{
    return n->correlates && n->gradient;
}

/* The spectra for one line of result channels. */
static inline int64_t thin_slab_floats(const nesting *n)
{
    return n->points * n->axes[AXIS_W].size * n->source.channels * LINE;
}

static inline int64_t filter_floats(const nesting *n)
{
    return n->choice.thin ? n->panels * thin_slab_floats(n) : n->points * n->filter_point;
}

static inline int64_t slab_count(const nesting *n)
{
    return ceil_div(n->panels, n->slab_panels);
}

/* Whether the filters come as they are, and each task transforms its own. */
static inline bool transforms_filters(const nesting *n)
{
    return is_swept(n) && !n->choice.stored;
}

static inline int64_t all_strips(const nesting *n, int64_t images)
{
    return images * n->image_strips;
}

/* outer.c. Some columns of pixels along the outer axes, and their place among the points. */
typedef struct {
    range real[2];               /* see axis_view */
    int64_t pixel[2];            /* strides */
    strided_loop columns, parts; /* a: among the pixels, b: among the points */
    int64_t channels, point;     /* channels: of each part */
    bool typed;                  /* the pixels have the tensors' type, and are not floats */
    const float *bias;
    bool relu, streams;
} outer_view;

/* The outer axis whose transform meets the pixels. The other, the far one, works in place. */
static inline int near_axis(const nesting *n)
{
    return n->axes[AXIS_H].size > 1 ? AXIS_H : AXIS_D;
}

/* From one point to the next along an outer axis. */
static inline int64_t outer_step(const nesting *n, const outer_view *view, int axis)
{
    return axis == AXIS_D ? n->axes[AXIS_H].size * view->point : view->point;
}

void transform_near(const nesting *n, transform_role role, const outer_view *view,
                    const void *pixels, float *points);
void transform_far(const nesting *n, transform_role role, const outer_view *view, float *points);
void transform_outer(const nesting *n, transform_role role, const outer_view *view,
                     const void *pixels, float *points);

/* joined.c. In place of transform_outer, from the place that a value would have in a whole x. */
void transform_joined(const nesting *n, transform_role role, const conv_join *join,
                      int64_t first_value, const outer_view *view, float *points);

/* norms.c. In place of transform_outer, if the tile allows. The first returns the peak of these
 * channels; the view of the second has one part. */
bool does_norms(const nesting *n);
float normalize_outer(const nesting *n, const deferred_source *source, int64_t first_value,
                      outer_view view, float *points);
void gather_outer(const nesting *n, const conv_call *call, int64_t strip, int64_t channel,
                  const outer_view *view, float *pixels, float *points);

/* strips.c. Where a strip is in a tensor. Along the row, its positions are its columns. */
typedef struct {
    int64_t image, tile[SPATIAL_AXES];
    range real[SPATIAL_AXES];
    int64_t first[SPATIAL_AXES]; /* pixel */
} strip_place;

strip_place place_of_strip(const nesting *n, bool source, int64_t strip);
int64_t strip_offset(const nesting *n, bool source, const strip_place *p, int64_t channel);

/* Moves some parts of some strips between a tensor and their block. */
typedef struct {
    const conv_call *call;
    transform_role role;
    int64_t group;
    range strips, parts; /* of the results, only one part */
    float *points;       /* at the first of each */
} strip_move;

void move_strips(const nesting *n, const strip_move *move);
void survey_strips(const nesting *n, const conv_call *call, transform_role role, range strips);

/* Runs of memory for the products to fetch. Those past MOST_FETCHED_RUNS are dropped. */
typedef struct {
    byte_run *runs;
    int64_t count, bytes;
} run_list;

void list_run(run_list *list, const void *first, int64_t bytes);
void list_pixels(const nesting *n, const conv_call *call, transform_role role, range strips,
                 run_list *list);

/* filters.c. The filters that join some chunks to a slab, and their gradient. */
typedef struct {
    int64_t group;
    range chunks, panels;
} filter_section;

/* Unless it is swept or thin, a group is one slab. */
static inline filter_section whole_slab(const nesting *n, int64_t group, int64_t slab)
{
    return (filter_section){group, {0, n->chunks}, block_range(slab, n->slab_panels, n->panels)};
}

/* Between the taps of a cell and their points. */
axis_view filters_along_row(const nesting *n, int64_t sources);

int64_t section_pieces(const nesting *n, const filter_section *section);
void pack_section(const nesting *n, const filter_section *section, range pieces, const float *w,
                  float *filters, float *scratch);
void unpack_section(const nesting *n, const filter_section *section, float *filters, float *dw,
                    float *scratch);
void list_weights(const nesting *n, const filter_section *section, const float *w, run_list *list);

/* rows.c. A block of strips meets a section of filters. */
typedef struct {
    filter_section section;
    int64_t strips;
    const float *sources;
    float *results;        /* in a weight gradient they are read, before any are written */
    float *filters, *sums; /* sums: the filters' gradient */
    bool adds;             /* to those */
    run_list upcoming;
    float *scratch;
} block_product;

void multiply_block(const nesting *n, const block_product *product);

/* thin.c. Their filters are spectra, a slab after another. */
void pack_thin_slab(const nesting *n, int64_t slab, const float *w, float *spectra, float *scratch);
void unpack_thin_slab(const nesting *n, int64_t slab, const float *spectra, float *dw,
                      float *scratch);
void run_thin_block(const nesting *n, const conv_call *call, range strips,
                    const block_product *product);

/* fused.c and swept.c. */
int64_t nested_runs(const nesting *n, int64_t blocks);
int64_t fused_nesting_scratch(const nesting *n);
void run_fused_nesting(const nesting *n, const conv_call *call, float *scratch);
int64_t swept_nesting_scratch(const nesting *n);
void run_swept_nesting(const nesting *n, const conv_call *call, float *scratch);

double nested_cycles(const nesting *n);
