/* Direct convolution for depthwise layers and narrow groups; kernels/narrow.h has the arithmetic.
 *
 * The results are cut into *boxes*: a range along each axis of one image, in a *block* of vectors
 * of channels. A thread takes boxes in order, each a few vectors at a time, and may fetch the next
 * box meanwhile. A vector is read and written in place, or copied through a *stage* where the
 * tensor's layout, type or groups do not suit the kernels, or its pixels crowd into a few sets of
 * the cache.
 *
 * The input gradient is the forward pass with every axis of the filter reversed, and taps are
 * numbered that way throughout. */
#pragma once

#include "conv/algorithm.h"
#include "kernels/narrow.h"

enum { KNOB_BLOCK_VECTORS = 0, KNOB_BOX_PLANES = 1, KNOB_BOX_ROWS = 3, KNOB_BOX_COLS = 4 };

/* The bits of KNOB_KIND. */
enum { NARROW_SWEEPS = 1, NARROW_STAGES_SOURCE = 2, NARROW_STAGES_RESULT = 4, NARROW_PLANAR = 8 };

enum { MOST_LANES = 16, MOST_FETCHED_CHUNKS = 4096 };

/* How channels meet in the lanes. With planar tiles, a "vector" is a single channel. */
typedef struct {
    int64_t lanes, channels;            /* of the result */
    int64_t source_group, result_group; /* channels */
    int64_t turns, sheets, taps;
    int64_t vectors, vector_floats; /* of the result's channels, and of the filters of each */
    bool is_aligned;                /* every sheet is a vector of the source as it lies */
    bool broadcasts, is_planar;
} lane_plan;

lane_plan lane_plan_of(const conv_task *task, int64_t lanes, bool is_planar);

/* A last, partial vector starts early. */
static inline int64_t first_channel(const lane_plan *l, int64_t vector)
{
    return max64(min64(vector * l->lanes, l->channels - l->lanes), 0);
}

static inline int64_t used_lanes(const lane_plan *l)
{
    return min64(l->lanes, l->channels);
}

/* The vectors that may be shared out. A partial one overlaps its neighbour, and so goes with it. */
static inline int64_t whole_vectors(const lane_plan *l)
{
    return max64(l->channels / l->lanes, 1);
}

/* Like share_range, but the larger parts are spread evenly. */
static inline range spread_range(int64_t index, int64_t parts, int64_t total)
{
    return (range){index * total / parts, (index + 1) * total / parts};
}

static inline range block_vectors(const lane_plan *l, int64_t block, int64_t blocks)
{
    const range whole = spread_range(block, blocks, whole_vectors(l));
    return (range){whole.first, block + 1 == blocks ? l->vectors : whole.end};
}

/* The first source channel of a vector's first sheet. Each sheet starts `turns` channels later. */
int64_t first_source_channel(const lane_plan *l, int64_t vector);

/* The source channel of each lane, counted from that one. */
void find_source_channels(const lane_plan *l, int64_t vector, int32_t channels[MOST_LANES]);

/* Packs the filters of some vectors, or for the weight gradient unpacks them. */
void move_filters(const conv_task *task, const lane_plan *l, const narrow_kernels *kernels,
                  range vectors, float *w, float *packed);

/* A row's results fall into phases, in each of which a run of taps meets evenly spaced sources. */
typedef struct {
    int64_t phases, source_step; /* columns */
    int64_t tap_step;
    bool has_runs; /* or else each tap is a run of its own */
} row_pattern;

row_pattern row_pattern_of(const conv_task *task, int64_t box_cols);

enum { LONGEST_COVERED = 3 * WIDEST_NARROW_TILE };

/* A task's tiles by their width, and the best way to cover a line of results with them. */
typedef struct {
    tile_kernel *general[WIDEST_NARROW_TILE + 1], *special[WIDEST_NARROW_TILE + 1];
    tile_kernel *leading; /* a spread tile, for a result that the middle tap does not reach */
    tile_kernel *signal, *folded; /* optional, of planar tiles */
    tile_style style;             /* of the special ones */
    uint8_t widest, first_width[LONGEST_COVERED + 1];
} tile_set;

/* Of the first of the tiles that cover so many results. */
static inline int64_t next_tile_width(const tile_set *tiles, int64_t results)
{
    return results > LONGEST_COVERED ? tiles->widest : tiles->first_width[results];
}

/* A signal's planar tiles are this many vectors that follow each other. */
enum { SIGNAL_TILE = 8 };

/* Where the parts of a thread's scratch start. */
typedef struct {
    int64_t filters, band, source_stage, result_stage, rows, lines, columns, runs, chunks, end;
} thread_layout;

typedef struct {
    const conv_plan *plan;
    lane_plan lanes;
    row_pattern pattern;
    tile_set tiles;
    tensor_side source, result; /* x and dy, in the weight gradient */
    bool gradient, sweeps, stages_source, stages_result, fetches;
    int64_t bundle; /* neighbouring vectors that are taken together */
    int64_t box[SPATIAL_AXES], source_box[SPATIAL_AXES]; /* the largest */
    int64_t cuts[SPATIAL_AXES];                          /* boxes along each axis */
    int64_t blocks, largest_block, block_boxes;
    int64_t parts; /* of each block's boxes; a *share* is one part of one block */
    int64_t tasks;
    /* The scratch is each part's total of a weight gradient, if there are several, and then each
     * thread's. */
    int64_t packed_floats, totals_floats;
    thread_layout layout;
} narrow_job;

narrow_job narrow_job_of(const conv_plan *plan, int64_t n);

/* The weight gradient is summed over this many pixels, or up to twice that, before it is added to a
 * total, so that no one sum is long. */
static inline int64_t band_pixels(const narrow_job *job)
{
    return job->lanes.is_planar ? 4096 : 1024;
}

/* The results in a strip of planar tiles. */
static inline int64_t strip_lanes(const narrow_job *job)
{
    return job->plan->cpu.kernels->lanes - (job->tiles.style == TILE_PLANAR_3X3 ? 2 : 0);
}

static inline bool has_strips_of_lines(const narrow_job *job)
{
    return job->plan->cpu.kernels->lanes == LINE && job->cuts[AXIS_W] == 1 &&
           job->result.w % LINE == 0;
}

/* Whether those kernels can do the task. */
bool narrow_can_sweep(const conv_task *task);
bool narrow_can_broadcast(const conv_task *task);
bool narrow_can_be_planar(const conv_task *task, const cpu_team *cpu);

tile_set tile_set_of(const narrow_job *job);

/* The sets of L1 that pixels fall into, when they lie so many values apart. */
enum { L1_SETS = 64 };
int64_t sets_reached(value_type type, int64_t step);

/* Whether a result is too large to be found in the cache again; and also written in whole lines. */
bool narrow_has_large_result(const conv_task *task, const cpu_team *cpu);
bool narrow_may_stream(const narrow_job *job);

static inline int64_t box_pixels(const int64_t size[SPATIAL_AXES])
{
    return size[AXIS_D] * size[AXIS_H] * size[AXIS_W];
}

typedef struct {
    int64_t image;
    range vectors, results[SPATIAL_AXES], sources[SPATIAL_AXES];
} narrow_box;

static inline int64_t ranges_pixels(const range along[SPATIAL_AXES])
{
    return range_size(along[AXIS_D]) * range_size(along[AXIS_H]) * range_size(along[AXIS_W]);
}

narrow_box box_at(const narrow_job *job, int64_t index);

/* Where a box's first pixel is in its tensor. */
int64_t box_offset(const side_steps *steps, int64_t image, const range along[SPATIAL_AXES]);

/* Of what the kernels see: a tensor, or a stage, whose `channel` leads to the next stage. */
typedef struct {
    side_steps source, result;
} box_steps;

swept_box swept_box_of(const narrow_job *job, const narrow_box *box, const box_steps *steps);

/* Its tables are written to the thread's scratch. */
tiled_box tiled_box_of(const narrow_job *job, const narrow_box *box, const box_steps *steps,
                       float *scratch);

/* Lists what `next` reads and `box` does not, and with `result` what it writes. */
fetch_list fetch_list_of(const narrow_job *job, const narrow_box *box, const narrow_box *next,
                         const void *source, const void *result, float *scratch);

void narrow_run(const conv_plan *plan, const conv_call *call, float *scratch);

/* In cycles: for one vector of one box, given the taps that a result has on average outside the
 * padding; and for one vector's filters. */
double narrow_box_chores(const narrow_job *job, const double mean_taps[SPATIAL_AXES]);
double narrow_packing_chores(const narrow_job *job);

double narrow_cycles(const narrow_job *job);
