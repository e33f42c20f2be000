/* One driver for the layers that square tiles do not suit: strided ones, filters along one axis,
 * and very few channels.
 *
 * Along each axis, the taps are dealt into the *phases* of the stride, and a long phase is cut into
 * *segments*. Each *part* that this leaves is a short correlation of stride 1. An axis is either
 * transformed, by Winograd or an FFT, or summed directly, which is a transform of one point and
 * segments of one tap. All the parts are added up in the products, at each point. A phase that is a
 * tap short skips Winograd's point at infinity, so 3 taps at stride 2 take 2m + 1 products for m
 * results. In the input gradient, the phases are those of the result, and each is a *group* of
 * parts with sums of its own.
 *
 * A block of tiles is *staged* in cache first: padded, widened to floats, with the channels and the
 * phases side by side. So nothing after that knows of layouts, types or edges. Segment q of tile i
 * reads the same sources as segment 0 of tile i + q, so those are staged once, in a *slot*.
 *
 * Fused, each thread takes blocks of its own, and the filters are transformed beforehand. Swept,
 * all threads share a large block, and each transforms a piece of the filters just before use. */
#pragma once

#include "conv/algorithm.h"
#include "kernels/phases.h"

/* KNOB_KIND holds the size of each axis' transform in a byte, D lowest; 0 if it has none.
 * KNOB_TENSOR_GROUPS is set only in the plan of one group: how many such the tensors hold. */
enum { KNOB_TILES, KNOB_SWEPT, KNOB_TENSOR_GROUPS = KNOB_KIND + 1 };

/* Boxes of tiles have one more axis: the images, or with a dilation their sub-images. */
enum { AXIS_IMAGES = SPATIAL_AXES, BOX_AXES };

typedef struct {
    range along[BOX_AXES];
} tile_box;

typedef struct {
    const line_transform *transform; /* NULL if the axis is summed directly */
    int64_t points, step;            /* of a tile: its products, and its results in each phase */
    int64_t phases, segments, segment_taps;
    int64_t spacing, sub_images; /* from a dilation */
    /* In an input gradient, so many phases of the result read their sources one pixel later. */
    int64_t late_phases;
} phased_axis;

/* Phase p of staged pixel v is the tensor's pixel (v * stride + p) * spacing + origin + sub-image.
 * Tile i has the slots from i * advance to i * advance + halo, and slot j the `span` staged pixels
 * from j * step on. */
typedef struct {
    int64_t extent, origin, stride, phases;
    int64_t span, advance, halo;
} side_axis;

/* The sources or the results, as [point][image][slot D][slot H][slot W][phase][channel]. */
typedef struct {
    side_axis axes[SPATIAL_AXES];
    int64_t channels;
    side_steps tensor;
    int64_t slot[BOX_AXES], phase, channel, point; /* strides */
    int64_t floats;                                /* of all the points */
    int64_t row_slots;                             /* along W, that are staged together */
    int64_t ahead; /* from a pixel of the tensor to one that is moved a little later */
    bool in_place; /* nothing is staged: the products find the pixels in their tensor */
    bool by_plane; /* W comes last instead, as it does in the tensor */
    bool unstaged; /* the transform along W takes the tensor's own pixels */
} staged_side;

typedef struct {
    phased_axis axes[SPATIAL_AXES];
    staged_side source, result; /* the weight gradient reads both */
    bool is_fft, is_direct, swept;
    bool backward; /* dy is the source, and the filters are turned round */
    bool dots;     /* results are so few that source channels fill the lanes */
    bool joint;    /* results are so few that all their phases share vectors, as one group */

    bool spills;           /* a block outgrows L2 */
    bool queues_pixels;    /* the products fetch the pixels of the next block */
    int64_t term_channels; /* that have terms of their own, being too few for a loop; else 1 */
    int64_t points, groups, group_parts; /* group_parts: at most */

    /* Sources are staged a block at a time, and results a batch. Only direct sums, which have the
     * most to gain from L1, have several batches in a block. */
    int64_t tiles[BOX_AXES], block[BOX_AXES], batch[BOX_AXES];

    /* A *piece* of the filters is a chunk of the sources and a panel of the results. It holds a
     * *matrix* [source][width], or with dots [result][width], for each point of each part. */
    int64_t chunk, chunks, panel, panels, width;
    int64_t matrix_floats, matrices, group_matrices; /* group_matrices: at most */
} phasing;

/* phasing.c */
const line_transform *line_transforms(const cpu_team *cpu, bool is_fft);
bool phases_use_fft(const conv_algorithm *algorithm);
phasing phasing_of(const conv_plan *plan);

static inline int64_t taps_of_a_phase(const conv_axis *a)
{
    return ceil_div(a->taps, a->stride);
}

/* At most so many channels are too few for the lanes. */
enum { THIN_CHANNELS = 4 };

/* The largest tiles amplify rounding errors so much that only this many terms may be added in a
 * row. */
enum { DELICATE_SUM = 64 };

static inline bool amplifies_most(const phasing *p)
{
    return !p->is_fft && p->axes[AXIS_D].points == 1 && p->points > 64;
}

static inline int64_t box_tiles(const int64_t sizes[BOX_AXES])
{
    return sizes[AXIS_D] * sizes[AXIS_H] * sizes[AXIS_W] * sizes[AXIS_IMAGES];
}

static inline int64_t slots_for(const side_axis *a, int64_t tiles)
{
    return (tiles - 1) * a->advance + a->halo + 1;
}

static inline int64_t side_phases(const staged_side *side)
{
    return side->axes[AXIS_D].phases * side->axes[AXIS_H].phases * side->axes[AXIS_W].phases;
}

/* The columns of a group's products. */
static inline int64_t group_results(const phasing *p)
{
    return p->result.channels * (p->joint ? side_phases(&p->result) : 1);
}

/* boxes.c. Boxes of these sizes cover `whole` in the order of memory. */
tile_box box_of_all_tiles(const phasing *p, int64_t n);
int64_t tile_box_count(const tile_box *whole, const int64_t sizes[BOX_AXES]);
tile_box tile_box_at(const tile_box *whole, const int64_t sizes[BOX_AXES], int64_t index);

/* parts.c. A part along one axis. Tap i of it is the filter's tap first_tap + i * tap_step. */
typedef struct {
    int64_t taps, first_tap, tap_step;
    int64_t points; /* that have matrices of their own: 1 if they share one, and 0 without taps */
    int64_t used_points;
    int64_t slot, source_phase, result_phase;
} axis_part;

axis_part part_along(const conv_plan *plan, const phasing *p, int axis, int64_t phase,
                     int64_t segment);

typedef struct {
    axis_part along[SPATIAL_AXES];
    int64_t source, result; /* offsets in a point of a tile */
    int64_t matrix;         /* the first, among those of its group */
} filter_part;

typedef struct {
    range parts;
    int64_t first_matrix, matrices;
} part_group;

/* What a run looks things up in. The terms of group g at point i are terms[starts[g * points + i]]
 * and on, each an offset in the sources and one in the group's matrices. */
typedef struct {
    filter_part *parts;
    part_group *groups;
    offset_pair *terms;
    int64_t *starts;
    int64_t *repeats; /* like starts: the terms from here on use matrices that earlier points did */
} part_tables;

/* The terms of all groups at all points. */
int64_t count_terms(const conv_plan *plan, const phasing *p);
int64_t part_table_floats(const phasing *p);
part_tables list_parts(const conv_plan *plan, const phasing *p, float *memory);

/* The tiles of a batch of these sizes. The weight gradient takes `run` of them at each entry. */
typedef struct {
    int64_t sizes[BOX_AXES], count, run;
    offset_pair entries[];
} tile_list;

/* job.c. A thread's scratch. */
typedef struct {
    float *row;               /* staged, before or after its transform along W */
    float *taps;              /* of a piece, as [tap] matrices */
    float *matrices;          /* swept, one group's; in a fused weight gradient, all */
    tile_list *list;          /* of its last batch */
    offset_pair *rows;        /* of a weight gradient's product */
    float *sources, *results; /* swept, these are the same for all threads */
} workbench;

/* One run, or one packing of the filters. */
typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    phasing p;
    const phases_kernels *kernels;
    part_tables tables;
    float turns[MAX_LINE_SIZE];
    workbench first_bench;
    int64_t thread_floats; /* from one thread's to the next */
    bool stream;           /* the results go past the cache */
    int64_t shares;        /* of the blocks, each one task */
    float *partials;       /* of a weight gradient, after the first, which is dw */
} phases_job;

int64_t phases_scratch(const conv_plan *plan, const phasing *p);
void phases_start(phases_job *job, const conv_plan *plan, const conv_call *call, float *scratch);
workbench phases_workbench(const phases_job *job, int thread);

static inline int64_t packed_matrix_floats(const phasing *p)
{
    return p->chunks * p->panels * p->matrices * p->matrix_floats;
}

/* staging.c */
typedef enum { STAGE_SOURCES, STAGE_GRADIENTS, UNSTAGE_RESULTS } staging_step;

/* Swept, all threads share the work. */
void move_tile_box(const phases_job *job, staging_step step, const tile_box *box,
                   const void *tensor, int thread);

/* Transforms some axes of an array [D][H][W] in place, between `pixels` and `points` of each. An
 * axis of one point is left alone, and so is W unless `with_w`. */
typedef struct {
    float *start;
    int64_t stride, floats;
    int64_t pixels[SPATIAL_AXES], points[SPATIAL_AXES];
    bool with_w;
} point_array;

void transform_array(const phases_job *job, staging_step step, const point_array *array);

/* boxes.c. Tells a survey of the pixels that belong to these tiles and to no others. */
void survey_tile_box(const phasing *p, const staged_side *side, const tile_box *box,
                     const tensor_survey *survey);

enum { MOST_FETCHED_RUNS = 64 };

/* Queues the pixels of a box, to be fetched during so many register tiles. */
fetch_queue queue_tile_box(const phases_job *job, const staged_side *side, const tile_box *box,
                           const void *tensor, int64_t register_tiles,
                           line_runs room[MOST_FETCHED_RUNS]);

/* Queues some channels of a point, in some phases of all the slots, in the same way. */
fetch_queue queue_point(const staged_side *side, const float *point, int64_t channels,
                        int64_t phases, int64_t register_tiles, line_runs room[MOST_FETCHED_RUNS]);

/* pieces.c. Pieces are counted by panel, then by chunk. */
typedef struct {
    range sources, results;
} filter_piece;

filter_piece filter_piece_at(const phasing *p, int64_t index);

/* Where a group of a piece lies among all the matrices. */
static inline int64_t group_offset(const phases_job *job, int64_t piece, int64_t group)
{
    return (piece * job->p.matrices + job->tables.groups[group].first_matrix) *
           job->p.matrix_floats;
}

void gather_piece_taps(const phases_job *job, const filter_piece *piece, const float *w,
                       float *taps);
void taps_to_matrices(const phases_job *job, int64_t group, const float *taps, float *matrices);
/* The transposes of both, for a weight gradient. It spoils the matrices. */
void matrices_to_gradient(const phases_job *job, const filter_piece *piece, float *matrices,
                          float *taps, float *dw);
void phases_pack(const conv_plan *plan, const float *w, float *packed, float *scratch);

/* walk.c. A batch whose operands are ready. */
typedef struct {
    const float *sources;
    float *results;
    const tile_list *list;
    fetch_queue *upcoming; /* two */
} staged_batch;

/* Runs a product, during which a block that spills fetches the operands of its next point. */
void multiply_point(const phases_job *job, listed_product *product, int64_t sources, bool has_next);

/* What the threads of a swept job share. */
typedef struct {
    const phases_job *job;
    const staged_batch *batch;
} swept_batch;

typedef void batch_function(const phases_job *job, const staged_batch *batch, int thread);

/* Stages each batch of some blocks, has it multiplied, and puts any results in their place. */
void phases_walk(const phases_job *job, range blocks, batch_function *multiply, int thread);
int64_t phases_blocks(const phasing *p, int64_t n);

/* correlate.c and gradient.c */
void phases_correlate(const conv_plan *plan, const conv_call *call, float *scratch);
void phases_gradient(const conv_plan *plan, const conv_call *call, float *scratch);
int64_t blocks_summed_together(const phasing *p);
int64_t phases_partials(const conv_plan *plan, const phasing *p, int64_t n);

/* groups.c */
conv_plan plan_of_a_group(const conv_plan *plan);
conv_needs needs_of_groups(const conv_plan *plan, conv_needs own);
void run_groups(const conv_plan *plan, const conv_call *call, float *scratch);

/* cost.c */
/* One call of each product. A sum is `loops` terms of `depth` steps, or `vectors`, in all. */
double cost_listed(const cpu_team *cpu, double rows, int64_t cols, double depth, double loops);
double cost_listed_dots(const cpu_team *cpu, double rows, int64_t cols, double vectors,
                        double loops);
double phases_multiplies(const conv_plan *plan, const phasing *p);
double phases_cycles(const conv_plan *plan, const phasing *p);
