/* Convolution in narrow groups, as in a depthwise layer. Each vector of result channels is a layer
 * of its own, in which a lane of the source meets only its own lane of the filters. Groups of
 * several channels add two loops to that:
 *
 *   turns    in turn t, lane l of the source adds to lane l ^ t of the result
 *   sheets   vectors of source channels, for groups that the turns do not cover
 *
 * A vector's filters are [turn][sheet][tap][lane]. Padding is skipped, never multiplied. The weight
 * gradient takes the same arguments as the forward pass, but reads `result` and adds to `filters`.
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

/* One vector of channels, in a tensor or in a copy of it. */
typedef struct {
    void *source, *result; /* at the first pixel that the box holds of each */
    float *filters;
    const float *bias; /* optional; a whole vector */
    bool relu, stream;
    fetch_list *upcoming; /* optional */
} narrow_vector;

/* A row of taps that is not in the padding. Offsets count floats. */
typedef struct {
    int64_t source, filters;
} tap_line;

/* A row of results. Its lines start where those of the row before end. */
typedef struct {
    int64_t result;
    const tap_line *lines_end;
} result_row;

/* Taps along a row, of which tap t takes source i + t to result i. */
enum { LONGEST_TAP_RUN = 7 };

typedef struct {
    int64_t taps; /* up to the longest, but not 6 */
    int64_t source, filters;
    range inside; /* the sources that are not padding */
} tap_run;

/* Evenly spaced results along a row, which all have the same runs. */
typedef struct {
    int64_t result, count;
    const tap_run *runs, *runs_end;
} result_phase;

/* A box of results, for any filter, stride and dilation. */
enum { WIDEST_NARROW_TILE = 8 };

typedef struct {
    const result_row *rows, *rows_end;
    const tap_line *lines;
    const result_phase *phases, *phases_end;
    int64_t source_step, result_step, tap_step; /* within a phase and a run */
    int64_t turns, turn_floats;
} tiled_box;

/* A box of results, for one turn and one sheet of a 3x3 filter. */
typedef struct {
    int64_t rows, cols; /* at least 2 columns */
    int64_t stride;     /* 1 or 2 */
    int64_t source_row, source_col, result_row, result_col;
    bool top, bottom, left, right; /* whether the outermost sources there are padding */
    bool flipped;                  /* the taps are taken backward */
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
    bool stream;
    fetch_list *upcoming; /* optional */
} stage_copy;

typedef struct narrow_kernels {
    /* Indexed by whether it is the weight gradient. Tiles take floats only. */
    void (*tiles[2])(const tiled_box *box, const narrow_vector *v);
    void (*sweep[2])(const swept_box *box, const narrow_vector *v);
    void (*pixels_to_stage)(const stage_copy *copy);
    void (*pixels_from_stage)(const stage_copy *copy); /* of channels 0, 1, 2... */
    /* Floats only, with a step of 1 between pixels. */
    void (*planes_to_stage)(const stage_copy *copy);
    void (*planes_from_stage)(const stage_copy *copy);
    void (*end_streaming)(void); /* before another thread reads what was streamed */
} narrow_kernels;

static inline const narrow_kernels *narrow_kernels_for(const kernel_table *table, value_type type)
{
    return kernels_of_family(table, type, "narrow");
}
