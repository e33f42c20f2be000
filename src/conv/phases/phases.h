/* What the files of the driver share. phasing.h explains it, and defines its terms. */
#pragma once

#include "conv/phases/phasing.h"

/* parts.c. A part along all the axes. */
typedef struct {
    axis_part along[SPATIAL_AXES];
    int64_t source, result; /* offsets in a point of a tile */
    int64_t matrix;         /* the first, among those of its branch */
} filter_part;

typedef struct {
    range parts;
    int64_t first_matrix, matrices;
} part_branch;

/* What a run looks things up in. The terms of branch g at point i are terms[starts[g * points + i]]
 * and on, each an offset in the sources and one in the branch's matrices. */
typedef struct {
    filter_part *parts;
    part_branch *branches;
    offset_pair *terms;
    int64_t *starts;
    int64_t *repeats; /* like starts: the terms from here on use matrices that earlier points did */
} part_tables;

/* The terms of all branches at all points. */
int64_t count_terms(const conv_plan *plan, const phasing *p);
int64_t part_table_floats(const phasing *p);
part_tables list_parts(const conv_plan *plan, const phasing *p, float *memory);

/* job.c. The tiles of a batch of these sizes. The weight gradient takes `run` of them at each
 * entry. */
typedef struct {
    int64_t sizes[BOX_AXES], count, run;
    offset_pair entries[];
} tile_list;

/* A thread's scratch. */
typedef struct {
    float *row;               /* staged, before or after its transform along W */
    float *taps;              /* of a piece, as [tap] matrices */
    float *matrices;          /* swept, one branch's; in a fused weight gradient, all */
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

/* staging.c */
typedef enum { STAGE_SOURCES, STAGE_GRADIENTS, UNSTAGE_RESULTS } staging_step;

/* The box is in the block with this number. Swept, all threads share the work. */
void move_tile_box(const phases_job *job, staging_step step, const tile_box *box, int64_t block,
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

/* boxes.c. Boxes of these sizes cover `whole` in the order of memory. */
tile_box box_of_all_tiles(const phasing *p, int64_t n);
int64_t tile_box_count(const tile_box *whole, const int64_t sizes[BOX_AXES]);
tile_box tile_box_at(const tile_box *whole, const int64_t sizes[BOX_AXES], int64_t index);

/* Tells a survey of the pixels that belong to these tiles and to no others. */
void survey_tile_box(const phasing *p, const staged_side *side, const tile_box *box,
                     const tensor_survey *survey);

enum { MOST_FETCHED_RUNS = 64 };

/* Queues the pixels of a box, to be fetched during so many register tiles. */
fetch_queue queue_tile_box(const phases_job *job, const staged_side *side, const tile_box *box,
                           const void *tensor, int64_t register_tiles,
                           line_runs room[MOST_FETCHED_RUNS]);

/* Queues some channels of a point, in all its slots and phases, in the same way. */
fetch_queue queue_point(const staged_side *side, const float *point, int64_t channels,
                        int64_t register_tiles, line_runs room[MOST_FETCHED_RUNS]);

/* pieces.c. Pieces are counted by panel, then by chunk. */
typedef struct {
    range sources, results;
} filter_piece;

filter_piece filter_piece_at(const phasing *p, int64_t index);

/* Where a branch of a piece lies among all the matrices. */
static inline int64_t branch_offset(const phases_job *job, int64_t piece, int64_t branch)
{
    return (piece * job->p.matrices + job->tables.branches[branch].first_matrix) *
           job->p.matrix_floats;
}

void gather_piece_taps(const phases_job *job, const filter_piece *piece, const float *w,
                       float *taps);
void taps_to_matrices(const phases_job *job, int64_t branch, const float *taps, float *matrices);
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

/* Runs a product, during which a block that spills fetches the sources of its next point. */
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

/* A block is one share of the moments, unless it has several images. */
int64_t phases_moment_shares(const phasing *p);

/* correlate.c and gradient.c */
void phases_correlate(const conv_plan *plan, const conv_call *call, float *scratch);
void phases_gradient(const conv_plan *plan, const conv_call *call, float *scratch);
int64_t blocks_summed_together(const phasing *p);
int64_t phases_partials(const conv_plan *plan, const phasing *p, int64_t n);

/* groups.c */
conv_plan plan_of_a_group(const conv_plan *plan);
conv_needs needs_of_groups(const conv_plan *plan, conv_needs own);
void run_groups(const conv_plan *plan, const conv_call *call, float *scratch);

/* cost.c. One call of each product. A sum is `loops` terms of `depth` steps, or `vectors`, in all.
 */
double cost_listed(const cpu_team *cpu, double rows, int64_t cols, double depth, double loops);
double cost_listed_dots(const cpu_team *cpu, double rows, int64_t cols, double vectors,
                        double loops);
double phases_multiplies(const conv_plan *plan, const phasing *p);
double phases_cycles(const conv_plan *plan, const phasing *p);
