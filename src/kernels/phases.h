/* The kernels of conv/phases/ : copies between a tensor and a staged row,
 * transforms along one axis, and a product that follows lists of offsets. Only the copies touch a
 * tensor's own values. */
#pragma once

#include "kernels/family.h"

/* Some pixels of one row of a tensor. Pixel i is staged at (phase + i) / period * major +
 * (phase + i) % period * minor, with its channels side by side. */
typedef struct {
    int64_t pixels, channels;
    int64_t pixel, channel; /* steps through the tensor; one of them is 1 */
    int64_t phase, period, major, minor;
    int64_t ahead;     /* each pixel of a plane prefetches the one this far on */
    const float *bias; /* on the way back; optional */
    bool relu;
    bool stream; /* to planes, whose whole vectors must then be cache lines */
} staged_row;

/* Copies of a plane of `rows` x `cols` floats, as the taps along a row see it. Pixel (i, j) of copy
 * s is the plane's (i * row_step + row_origin, j * col_step + col_origin + s), or else 0. A copy is
 * `count` such pixels in rows of `width`, from (first_row, first_col) on, and a vector of zeros. */
typedef struct {
    int64_t rows, cols, width;
    int64_t row_step, row_origin, col_step, col_origin;
    int64_t first_row, first_col, count;
    int64_t copies, copy_floats;
} unrolled_plane;

/* `runs` transforms, each between `pixels` pixels and the points, of `floats` floats side by side.
 * It reads and writes whole vectors, and may work in place. */
typedef struct {
    int64_t pixels, floats, runs;
    int64_t pixel, point;         /* strides within a run */
    int64_t pixel_run, point_run; /* and from one run to the next */
    const float *turns;           /* of an FFT: cos and sin of pi * j / size, for j < size / 2 */

    /* Where the pixels are a tensor's own: */
    int64_t step;      /* pixels from one run to the next; 0 if they all exist */
    int64_t ahead;     /* each pixel prefetches this far on, unless it is 0 */
    range inside;      /* those that exist; others read as zero, and are not written */
    const float *bias; /* optional */
    bool relu, stream; /* streaming needs whole cache lines */
} line_pass;

typedef void line_function(const line_pass *pass, const float *from, float *to);

/* The correlation of `size` sources with a filter is interpolate(data(sources) * evaluate(filter)).
 * The last two are each other's transpose, so with dy for the filter that gives its gradient.
 *
 * Winograd's last point is infinity, which takes the last pixel alone. At the others, a filter of
 * one tap is itself. */
typedef struct {
    int size, points;
    line_function *data, *evaluate, *interpolate;
} line_transform;

enum { MAX_LINE_SIZE = 128 };

/* `runs` runs of `lines` cache lines each. Steps are in bytes. */
typedef struct {
    const char *start;
    int64_t lines, line_step, runs, run_step;
} line_runs;

/* Memory that will be needed soon. A product asks for `quota` lines with each register tile. */
typedef struct {
    line_runs *next, *end;
    int64_t taken; /* lines of the first run of `next` */
    int64_t quota;
} fetch_queue;

/* One offset into a, and one into the product's other array. */
typedef struct {
    int64_t a, other;
} offset_pair;

/* A list of rows goes on with so many copies of its last, which fill up a register tile. */
enum { SPARE_ROWS = 7 };

static inline void add_spare_rows(offset_pair *end)
{
    for (int i = 0; i < SPARE_ROWS; i++)
        end[i] = end[-1];
}

/* c[row.other + j] = the sum, over the terms and along the run, of
 * a[row.a + term.a + ...] * b[term.other + ... + j]. It reads and writes whole vectors. */
typedef struct {
    const float *a, *b;
    float *c;
    const offset_pair *rows, *terms;
    int64_t row_count, term_count, cols;
    strided_loop run;      /* of at least 1 step */
    int64_t b_ahead;       /* each step prefetches this far ahead of b */
    fetch_queue *upcoming; /* two of them */
    const float *bias;     /* optional */
    bool accumulate, relu;
    bool stream; /* write c past the cache; it must lie in whole cache lines */
} listed_product;

typedef struct phases_kernels {
    void (*stage)(const staged_row *row, const void *values, float *staged);
    void (*unstage)(const staged_row *row, const float *staged, void *values);

    /* `plane` is NULL for one of zeros. */
    void (*unroll)(const unrolled_plane *u, const float *plane, float *copies);

    /* Each list is in order of size, and ends with a row of size 0. */
    const line_transform *winograd, *fft;

    void (*multiply)(const listed_product *p);
    /* The same for few columns, with the run in the lanes: it is `count` vectors side by side, and
     * the columns of b are `run.b` apart. It has no bias or ReLU, and writes only `cols` floats. */
    void (*multiply_dots)(const listed_product *p);
    void (*end_stream)(void); /* after streaming, before others read the results */
} phases_kernels;

/* The columns of the widest tile of dots. */
static inline int64_t most_dot_cols(const kernel_table *table)
{
    return table->panel == 4 * table->lanes ? 6 : 3;
}

static inline const phases_kernels *phases_kernels_for(const kernel_table *table, value_type type)
{
    return kernels_of_family(table, type, "phases");
}
