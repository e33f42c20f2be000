/* Winograd and FFT convolution share one driver: cut the images into tiles, transform them,
 * multiply a matrix of tiles by one of filters at each point of the transform, and transform back.
 *
 * Each axis is either transformed or left as it is. Along one that is left, the convolution stays
 * direct: its taps join the channels in the sum of each product. A *strip* is a tile that is
 * transformed only down the rows, which suits layers whose few channels would not repay more.
 *
 * Fused, a thread takes a small block of tiles through all three stages while it is in cache.
 * Staged, the threads take a large block through each stage together, which reads the filters fewer
 * times. Swept is for filters whose points would outweigh all the tiles; see swept.c.
 *
 * With operands of bf16, the points of both factors are rounded to bf16, and paired along the sum:
 * by source channel, or in the weight gradient by tile. Products stay floats. */
#pragma once

#include "conv/tiled/axis.h"

/* KNOB_BLOCK is the tiles of a block, or the columns of a block of strips, or if swept the sources
 * of a chunk. */
enum { KNOB_BLOCK, KNOB_ORDER };
enum { FUSED, STAGED, SWEPT };

/* Grouped layers are taken a window of groups at a time, so that the transforms fill their vectors.
 * The groups of a depthwise window count as one, whose product is taken channel by channel. */
typedef struct {
    const tile_transform *transform, *of_pixels; /* for floats, and for the tensors' values */
    int64_t channel_fold, tile_fold;             /* 2 where they are paired, else 1 */
    int64_t stage_channels; /* that are transformed together, before they are paired */
    bool staged, swept, depthwise;
    tensor_side source, result; /* x and dy, in the weight gradient */
    union {
        tile_axis axes[SPATIAL_AXES];
        struct {
            tile_axis deep, down, across;
        };
    };
    int64_t summed;                          /* of all the axes */
    int64_t plane_tiles, image_tiles, block; /* tiles; the planes of a volume are like images */

    int64_t sources, results; /* channels of a group */
    int64_t window_groups, windows;

    /* A block of transformed tiles is [point][tile][phase][column][channel of the window]. Only
     * strips have several columns, and only their sources several phases. */
    int64_t source_phase, source_tile, source_point, result_tile, result_point; /* strides */

    /* Transformed filters are [window][point][group][chunk][panel][summed][source][width]. A chunk
     * is the sources of one unbroken sum, and a panel the `width` results of one register tile. */
    int64_t chunk, chunks, width, panels;
    int64_t slab_panels; /* if swept, only so many panels of one chunk exist at a time */
    int64_t group_floats, filter_point;

    /* A piece is the filters that are transformed together, as [tap][source][width]. */
    int64_t piece;      /* its sources */
    int64_t piece_taps; /* with the zeros that fill up the phases */
    int64_t tap_stride;

    int64_t thread_floats; /* the transforms' scratch, then a piece, then points to be paired */
} tiling;

const tile_transform *transforms_of(const conv_algorithm *algorithm, const cpu_team *cpu,
                                    value_type type);

tiling tiling_of(const conv_plan *plan);

/* The channels of a window, in the source and in the result. */
range window_sources(const tiling *t, int64_t window);
range window_results(const tiling *t, int64_t window);

/* Some channels of some tiles of a tensor, and their place in a block of points. */
typedef struct {
    range tiles, channels;
    int64_t tile, point; /* strides of the block; its pointer is at the first tile and channel */
    bool stream;
    const tensor_survey *survey; /* of the tensor, if the batch has all its channels; optional */
} tile_batch;

typedef enum { SOURCE_TO_POINTS, GRADIENT_TO_POINTS, POINTS_TO_RESULT } tile_move;

/* Transforms tiles from a tensor into a block, or back. With `team`, all the plan's threads share
 * the work, and `scratch` is theirs, thread_floats apart. Strips need the bias repeated for each of
 * their columns. */
void move_tiles(const conv_plan *plan, const tiling *t, tile_move move, const tile_batch *batch,
                const void *from, void *to, const float *bias, bool team, float *scratch);

/* A forward transform of one tile, whose neighbouring channels become pairs. */
void transform_and_pair_channels(const conv_plan *plan, const tiling *t, const tile_view *tile,
                                 const void *pixels, float *points);

typedef struct {
    tile_view view;
    const void *pixels; /* NULL for zeros */
} tile_operand;

/* The same of two tiles, whose points are paired with each other. */
void transform_and_pair_tiles(const conv_plan *plan, const tiling *t, tile_function *transform,
                              value_type type, const tile_operand tiles[2], float *points);

/* Fetches the pixels that are needed next, during `steps` steps of the products of `tiles`. `next`
 * are the tiles that the thread takes after those, if any. */
prefetcher pixel_prefetcher(const conv_plan *plan, const tiling *t, const conv_call *call,
                            range tiles, range next, int64_t steps);

/* Filters are transformed in pieces, each some source channels of one panel. */
int64_t filter_pieces(const tiling *t);
void pack_piece(const conv_plan *plan, const tiling *t, int64_t window, int64_t piece,
                const float *w, float *points, float *scratch);
void unpack_piece(const conv_plan *plan, const tiling *t, int64_t window, int64_t piece,
                  const float *points, float *dw, float *scratch);

/* Where a window's block of source points is: in the kept spectra if there are any, else in `own`.
 */
tile_batch source_batch(const tiling *t, const conv_plan *plan, const conv_call *call,
                        int64_t window, range tiles, float *own, float **points);
int64_t kept_point_stride(const tiling *t, int64_t n);

/* The runs of blocks that the threads share out. */
static inline int64_t correlate_runs(const conv_plan *plan, int64_t blocks)
{
    return min64(blocks, (int64_t)16 * plan->cpu.threads);
}

int64_t correlate_scratch(const conv_plan *plan, const tiling *t);
void correlate_pack(const conv_plan *plan, const float *w, float *packed, float *scratch);
void correlate_run(const conv_plan *plan, const conv_call *call, float *scratch);

int64_t gradient_slots(const conv_plan *plan, const tiling *t);
int64_t gradient_scratch(const conv_plan *plan, const tiling *t);
void gradient_run(const conv_plan *plan, const conv_call *call, float *scratch);

int64_t swept_scratch(const conv_plan *plan, const tiling *t);
void swept_run(const conv_plan *plan, const conv_call *call, float *scratch);

double tiled_cycles(const conv_plan *plan, const tiling *t);
double strip_cycles(const conv_plan *plan, const tiling *t);

static inline bool has_strips(const tiling *t)
{
    return !t->across.transformed;
}

/* The columns of results that a tile has at each point. A block's tiles all have the same. */
static inline int64_t tile_columns(const tiling *t, int64_t tile)
{
    return has_strips(t)
               ? range_size(block_range(tile % t->across.count, t->across.step, t->result.w))
               : 1;
}

/* The results of a block at one point, as two loops through its sources (a) and results (b). */
typedef struct {
    strided_loop inner, outer;
} block_loops;

static inline block_loops loops_over(const tiling *t, int64_t tiles, int64_t columns)
{
    block_loops loops = {{columns, t->across.stride * t->source.channels, t->result.channels},
                         {tiles, t->source_tile, t->result_tile}};
    join_two_loops(&loops.inner, &loops.outer);
    return loops;
}

/* Small products are one call for many points. Strips have so many columns that only one point of
 * theirs stays in L1. */
static inline bool has_small_products(const tiling *t)
{
    return !has_strips(t) && (t->depthwise || t->group_floats <= 512);
}

static inline int64_t panel_floats(const tiling *t)
{
    return t->summed * t->chunk / t->channel_fold * t->width;
}

static inline int64_t panel_pieces(const tiling *t)
{
    return ceil_div(t->chunk, t->piece);
}

static inline int64_t stage_floats(const tiling *t)
{
    return t->transform->points * t->stage_channels;
}

static inline int64_t block_floats(const tiling *t)
{
    return t->transform->points * (t->source_point + t->result_point);
}

static inline int64_t window_filter_floats(const tiling *t)
{
    return t->transform->points * t->filter_point;
}

static inline bool outgrows_l2(const tiling *t)
{
    return block_floats(t) > 384 * KIB;
}

/* Whether a buffer is too large to be found in cache when it is read again. */
static inline bool outgrows_cache(int64_t floats)
{
    return floats > 2 * MIB;
}
