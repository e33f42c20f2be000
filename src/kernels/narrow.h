/* Convolution in narrow groups, as in a depthwise layer. Each vector of result channels is a layer
 * of its own, in which a lane of the source meets only its own lane of the filters. Groups of
 * several channels add two loops to that:
 *
 *   turns    in turn t, lane l of the source adds to lane l ^ t of the result
 *   sheets   vectors of source channels, for groups that the turns do not cover
 *
 * Groups of whole vectors may *broadcast* instead: each source channel then has lines of its own,
 * and there are no turns.
 *
 * A vector's filters are [sheet][turn][tap][lane]. Padding is skipped, never multiplied. The weight
 * gradient takes the same arguments as the forward pass, but reads `result` and adds to `filters`.
 *
 * *Planar* tiles turn this around, for depthwise layers in NCHW: the lanes hold neighbouring pixels
 * of a row, and the results of a tile lie under each other. They multiply the padding at the sides.
 */
#pragma once

#include "kernels/family.h"

/* Memory that will be needed soon. Kernels fetch it evenly, beside their own work. */
enum { FETCH_CHUNK_BYTES = 256, FETCH_FRACTION_BITS = 16 };

typedef struct {
    const char *const *chunks;
    int64_t done, count;
    int64_t due, due_a_pixel; /* chunks, in fixed point */
} fetch_list;

/* Neighbouring vectors of channels, in a tensor or in a copy of it. */
typedef struct {
    int64_t count;
    void *source, *result; /* at the first pixel that the box holds of each */
    float *filters;
    const float *bias; /* optional; whole vectors */
    bool relu, stream;
    fetch_list *upcoming; /* optional */
} narrow_vector;

/* A line of taps that is not in the padding: a row, or for planar tiles a column. Offsets count
 * floats. */
typedef struct {
    int64_t source;
    int32_t filters;
    uint32_t lanes; /* for planar tiles: a bit for each whose source exists */
} tap_line;

/* A row of results, or for planar tiles a strip. Its lines start where those before end. */
typedef struct {
    int64_t result;
    const tap_line *lines_end;
    int32_t lanes; /* of a strip */
    /* For tiles of 3x3: 2 rows or, with a stride or at the end, 1; and whether their first or last
     * row of sources is padding. */
    uint8_t height;
    bool no_top, no_bottom;
} result_row;

enum { LONGEST_TAP_RUN = 7, LONGEST_SPLIT_RUN = 5, WIDEST_NARROW_TILE = 14, FOLDED_ROWS = 8 };

/* Taps along a line. Tap t takes source i + t to result i, or in a tile with a stride, source
 * i * stride + t. */
typedef struct {
    int64_t taps, source, filters;
    range inside; /* the sources that are not padding */
} tap_run;

/* A box of results, as rows and columns of tiles. */
typedef struct {
    const result_row *rows, *rows_end;
    const tap_line *lines;
    const struct tile_column *columns, *columns_end;
    int64_t source_step, result_step, tap_step; /* within a tile and a run */
    int64_t turns, turn_floats;
    int64_t source_row, result_row;                 /* for tiles of 3x3 */
    int64_t next_source, next_result, next_filters; /* from one vector to the next */
} tiled_box;

typedef void tile_kernel(const tiled_box *box, const struct tile_column *column,
                         const narrow_vector *v);

typedef struct tile_column {
    tile_kernel *kernel;
    int64_t result;
    int64_t shift; /* of its sources along the runs, which other columns share */
    const tap_run *runs, *runs_end;
    range strips; /* planar tiles take only these of the box's rows */
} tile_column;

/* General tiles take any runs of up to LONGEST_SPLIT_RUN taps. The others take one run of an odd
 * length, of whose sources at most taps / 2 at either end are padding. */
typedef enum {
    TILE_GENERAL,
    TILE_DENSE, /* for sources and taps that follow each other without gaps */
    TILE_3X3,   /* a line is a whole plane of taps */
    TILE_3X3_BROADCAST,
    /* For an input gradient with a stride of 2: tap t takes source i to result 2 * i - t + 1, or
     * without the 1. That is chosen by a "stride" of 1 or 2. */
    TILE_SPREAD,
    TILE_SPREAD_BROADCAST,
    TILE_PLANAR,
    TILE_PLANAR_3X3, /* a line is a plane of taps, and a strip leaves two lanes for its halo */
    TILE_FOLDED,     /* a whole plane, whose rows (up to FOLDED_ROWS) are its `strips` */
    TILE_STYLES
} tile_style;

#define IS_3X3(style) ((style) == TILE_3X3 || (style) == TILE_3X3_BROADCAST)
#define IS_SPREAD(style) ((style) == TILE_SPREAD || (style) == TILE_SPREAD_BROADCAST)

/* A swept box is cut into strips of a few rows, about equally tall. */
static inline int64_t next_strip_rows(int64_t rows, int64_t stride, bool has_32_registers)
{
    const int64_t tallest = has_32_registers && stride == 1 ? 4 : 2;
    return rows > tallest && rows < 2 * tallest ? (rows + 1) / 2 : min64(rows, tallest);
}

/* A box of results, for one vector of a depthwise 3x3 filter. */
typedef struct {
    int64_t rows, cols; /* at least 2 columns */
    int64_t stride;     /* 1 or 2 */
    int64_t source_row, source_col, result_row, result_col;
    bool top, bottom, left, right; /* whether the outermost sources there are padding */
} swept_box;

/* Copies between a tensor and a *stage*, which holds floats as [pixel][lane]. In the loops, `a` is
 * the tensor's step and `b` the stage's. */
typedef struct {
    void *tensor;
    float *stage;
    strided_loop inner, middle, outer;
    int64_t channel_step;    /* 1 for pixels */
    const int32_t *channels; /* of each lane, in the order of their groups; NULL for 0, 1, 2... */
    int64_t lanes;           /* in use; the others are filled from those */
    /* With plain channels, so many vectors that follow each other go to as many stages. */
    int64_t vectors, stage_floats;
    bool stream;
    fetch_list *upcoming; /* optional */
} stage_copy;

typedef struct narrow_kernels {
    /* NULL if there is no kernel for tiles of this width. They take floats only. */
    tile_kernel *(*find_tiles[TILE_STYLES])(int64_t taps, int64_t stride, int64_t width,
                                            bool gradient);
    void (*sweep[2])(const swept_box *box, const narrow_vector *v); /* [is the weight gradient] */
    void (*pixels_to_stage)(const stage_copy *copy);
    void (*pixels_from_stage)(const stage_copy *copy); /* of channels 0, 1, 2... */
    /* Floats only, with a step of 1 between pixels. A stage may be filled backward. */
    void (*planes_to_stage)(const stage_copy *copy);
    void (*planes_from_stage)(const stage_copy *copy);
    void (*stream_planes)(const stage_copy *copy); /* from the stage of planar tiles */
    void (*sum_lanes)(const float *vectors, float *sums, int64_t count);
    void (*end_streaming)(void); /* before another thread reads what was streamed */
} narrow_kernels;

static inline const narrow_kernels *narrow_kernels_for(const kernel_table *table, value_type type)
{
    return kernels_of_family(table, type, "narrow");
}
