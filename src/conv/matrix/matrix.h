/* A convolution without padding as one product of matrices, in NHWC or NCHW: x is pixels by
 * features (a window's channels and taps), y is pixels by filters, and w is filters by features.
 * Blocks of both factors are gathered in strands (kernels/strands.h) as they are needed, or read in
 * place, so no tensor is ever unrolled or converted as a whole. */
#pragma once

#include "conv/algorithm.h"
#include "kernels/strands.h"

/* The most lines of the factor that is held in L2, and the most terms of a block. */
enum { KNOB_HELD, KNOB_TERMS };

/* Bits of a variant's kind. */
enum {
    COLUMNS_HELD = 1, /* and otherwise the rows; the other factor passes in strips */
    FILTER_ORDER = 2, /* features are counted as in w, and otherwise as in NHWC */
    AFFINE = 4        /* there are no strands; see affine.c */
};

/* From an index to an offset: nested loops, the innermost first, of which only `a` is used. */
typedef struct {
    strided_loop loops[4];
} index_map;

enum { ROWS, COLUMNS, SIDES, RESULT = SIDES };

/* The rows of the result and its first factor, or its columns and the second. */
typedef struct {
    int64_t count;
    pleat_pass tensor;      /* that the factor is; a tensor goes by the pass that writes it */
    index_map lines, terms; /* in the factor */
    index_map results;
    bool has_bias;
    index_map channels; /* in the bias */
} product_side;

typedef struct {
    product_side sides[SIDES];
    int64_t terms;
    bool reorders; /* the result is dw, with its features still to be put in their order */
} matrix_product;

/* How a product is cut up. A task is a part of each side's lines, and a slot: a run of blocks of
 * terms, which has its own partial result. */
typedef struct {
    const strands_kernels *kernels;
    int64_t lanes, panel;
    bool trios, affine;
    bool packs;            /* the filters are gathered beforehand, for all tasks */
    int held, passing;     /* sides */
    int64_t terms, blocks; /* of a block, and their count */
    int64_t unit[SIDES];   /* parts and strips are multiples of these lines */
    int64_t parts[SIDES], slots;
    bool in_place[SIDES];    /* an affine product reads that factor where it lies */
    bool fetches[SIDES + 1]; /* each factor, and the result, is fetched ahead */
    int64_t at_once[SIDES];  /* the most lines in use: a held part, or a strip */
} matrix_blocking;

/* A task's lines are judged, and redone, in so many stretches of its strips. */
enum { STRETCHES = 16, SAMPLES = 32 };

/* What a guarded run in trios learns of its own accuracy. */
typedef struct {
    int64_t at[SAMPLES][SIDES]; /* some results, in the order of their passing lines */
    int64_t sampled_terms;      /* of each block */
    double *sizes;              /* [slot][sample]: no more than its S, and 0 only if that is */
    double *variances;          /* [task][stretch]: the square of the greatest error */
} findings;

typedef struct {
    const conv_plan *plan;
    matrix_product product;
    matrix_blocking b;
    const float *factors[SIDES], *bias;
    const float *packed; /* the filters' strands, or NULL */
    float *result, *partials, *buffers;
    int64_t buffer_floats; /* of each thread */
    bool stream;
    findings *found; /* optional */
} matrix_job;

/* Some results, and some blocks of their terms. */
typedef struct {
    range lines[SIDES], blocks;
    int64_t slot;
} piece;

/* What a task gathers for the findings. */
typedef struct {
    const matrix_job *job;
    const piece *piece;
    int64_t stretch_lines;
    int count, next; /* of the samples in the piece */
    int samples[SAMPLES];
    double sizes[SAMPLES], variances[STRETCHES];
    line_extremes held; /* in this block */
    double worst;       /* error in this block and stretch */
} watch;

static inline int64_t strand_floats(const matrix_blocking *b)
{
    return odd_lines((b->terms + STRAND_HEADER) * b->lanes);
}

static inline int64_t strand_lines(const matrix_blocking *b, int side, bool trios)
{
    return side == ROWS ? b->kernels->a_lines[trios] : b->lanes;
}

/* Of `lines` lines, for one block of terms. */
static inline int64_t strands_floats(const matrix_blocking *b, int side, bool trios, int64_t lines)
{
    return ceil_div(lines, strand_lines(b, side, trios)) * strand_floats(b);
}

static inline int filters_side(const matrix_product *p)
{
    return p->sides[ROWS].tensor == PLEAT_GRAD_WEIGHT ? ROWS : COLUMNS;
}

/* Whether each two rows of the result take turns in memory. */
static inline bool rows_interleave(const matrix_product *p)
{
    const strided_loop rows = p->sides[ROWS].results.loops[0];
    return p->sides[COLUMNS].results.loops[0].a == 2 && rows.a == 1 && rows.count == 2;
}

static inline int64_t matrix_tasks(const matrix_blocking *b)
{
    return b->parts[ROWS] * b->parts[COLUMNS] * b->slots;
}

/* maps.c */
matrix_product product_of(const conv_task *task, int64_t n, bool filter_order);
/* Of no indices, it only describes the map's runs. */
place_list list_lines(const index_map *map, range indices, place *room);
place_list list_terms(const index_map *map, range indices, place *room);
/* These append to a list for as long as it has room. */
enum { MOST_FETCH_RUNS = 512 };
void add_fetches(fetch_list *list, fetch_run run);
void list_fetches(const float *matrix, const place_list *lines, const place_list *terms,
                  fetch_list *list);

/* blocking.c */
matrix_blocking matrix_blocking_of(const conv_plan *plan, const matrix_product *p, bool trios);

/* pieces.c */
int64_t piece_buffer_floats(const matrix_blocking *b);
piece piece_of_task(const matrix_job *job, int64_t task);
float *slot_result(const matrix_job *job, int64_t slot);
/* A watched piece starts in trios, and may go on with the plain sum. */
void compute_piece(const matrix_job *job, const piece *p, bool trios, watch *watched, int thread);
void pack_filter_strands(const matrix_job *job, float *packed);

/* affine.c */
bool is_affine(const matrix_product *p, int held);
int64_t affine_copy_floats(const matrix_blocking *b, int side);
void compute_affine_piece(const matrix_job *job, const piece *p, int thread);

/* doubts.c */
int64_t findings_floats(const matrix_blocking *b);
findings findings_start(const matrix_job *job, float *memory);
watch watch_start(const matrix_job *job, const piece *p);
/* Takes note of a product of strips, which come in order. */
void watch_strip(watch *w, const strand_product *m, range strip);
/* From a piece's first block, whether more like it would have to be redone. */
bool watch_foresees_doubt(const watch *w);
void watch_finish(const watch *w, int64_t task);
void redo_doubtful_pieces(const matrix_job *job);

/* gaps.c. The pixels of dx that no window reaches. */
int64_t gap_values(const conv_task *task);
void fill_gaps(const conv_plan *plan, const conv_call *call);

/* cost.c */
double matrix_cycles(const conv_plan *plan, const matrix_product *p, const matrix_blocking *b);

/* Stretch `index` of a piece's passing lines. It is whole strips, and may be empty. */
static inline range stretch_of(const matrix_blocking *b, const piece *p, int64_t index)
{
    const range all = p->lines[b->passing];
    const int64_t size = round_up(ceil_div(range_size(all), STRETCHES), b->at_once[b->passing]);
    return (range){min64(all.first + index * size, all.end),
                   min64(all.first + (index + 1) * size, all.end)};
}
