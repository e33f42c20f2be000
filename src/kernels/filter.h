/* The kernels that filter single-channel images, with neighbouring pixels in the vector lanes.
 * There is a table for float and one for double; "value" means that type, and strides count them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The kernels load whole vectors, and so up to this far past the last pixel that they need. */
#define CORRELATE_SLACK_BYTES 128

typedef enum {
    PUT_STORE,
    PUT_ADD,
    PUT_STREAM /* past the cache, where the alignment allows */
} put_mode;

/* out[f][y][x] = the sum of weights[f][i][j] * in[y + i][x + j], always in the order of the
 * weights, so that the bits of an output do not depend on how the work is cut up. */
typedef struct {
    const void *in, *weights;
    void *out;
    int64_t filters, rows, cols, r, s;
    int64_t in_row, weights_row, weights_filter, out_row, out_filter;
    put_mode put;
} correlation;

/* A complex FFT of n points: 16, 48, 80, 112 or 144 times a power of two. Frequencies come out in a
 * scrambled order, which the inverse takes. filter_radix.h has the stages, and a row's roots. */
typedef struct {
    int64_t n;
    const void *roots; /* first e^(-2 pi i j / n) for each j < n, as pairs of values */
} fft_axis;

/* Two real tiles of an image are the parts of a complex one: [strip][row][real, imaginary][lane].
 * This is `lanes` of its rows, and their transform except for the stages across the lanes. */
typedef struct {
    fft_axis axis;
    void *tile; /* the first of these rows, in the first strip */
    int64_t strip_stride;
    void *work; /* 2 * lanes * axis.n values, aligned as `tile` is: to a cache line */
    /* The image has this many of the rows, and columns of each tile. The rest count as `fill`. */
    int64_t rows, cols[2];
    int64_t row_stride, second_tile; /* in the image */
    bool stream;                     /* as PUT_STREAM, for the inverse */
    bool weighs; /* for the inverse, which then also takes rows that the image lacks */
    float fill, gain;
    /* Unless NULL, these rows are worth fetching into cache, in place of the image's next. */
    const void *soon;
    int64_t soon_bytes, soon_stride; /* of a row, and between them, in bytes */
} fft_rows;

/* The work on one strip, down its columns and across its lanes, in the order of the fields. */
typedef struct {
    fft_axis axis;
    void *strip;
    int64_t strip_stride;
    bool forward;         /* transform it in place */
    const void *spectrum; /* unless NULL, to = the unscaled inverse of strip * conj(spectrum) */
    void *to;             /* may be `strip` or `spectrum` */
    float gain;           /* unless 0, the spectrum is from `narrow` */
} fft_strip;

/* What some pixels hold. Kernels add to one, which starts as EMPTY_CENSUS. */
typedef struct {
    double largest, smallest; /* magnitudes, of those that are finite and not 0 */
    double squares;           /* their sum, which may have overflowed or lost its terms */
    int64_t count;
    bool negative; /* whether any may be */
} census;

#define EMPTY_CENSUS ((census){.smallest = __builtin_inf()})

/* A cell is a square of pixels, and a run is some pixels of one column. The floor of a cell is the
 * least sum of magnitudes among the runs that start in it. */
enum { CELL = 16, RUN = 4 };

/* Some weights that follow each other in a row of a filter. */
typedef struct {
    int32_t row, first, end;
    float share; /* of the filter's magnitudes */
} stretch;

/* Adds up `unit` |weight| |pixel| for CELL neighbouring windows, a stretch at a time, until the
 * sums of those in `lanes`, which has a bit for each, reach `enough`, or `taps` are spent. */
typedef struct {
    const void *in;
    const double *weights;
    const stretch *stretches;
    int64_t in_row, s, count;
    double unit, enough;
    uint32_t lanes; /* becomes those that fell short */
    int64_t taps;   /* becomes those that are left */
} witness;

/* Sums in doubles, of `unit` times the weights: out[x] for the window that starts at in[x]. `out`
 * needs room for a line more. */
typedef struct {
    const void *in;
    const double *weights;
    int64_t in_row, r, s;
    double unit;
    bool magnitudes; /* of both pixels and weights */
} wide_sum;

/* One row of results gets `scale` times `from`, where marks[x] has `bit`. */
typedef struct {
    const void *from;
    bool wide; /* `from` has doubles, and not values */
    const uint32_t *marks;
    uint32_t bit;
    double scale;
    double zero_up_to, most, slack; /* what is up to `slack` past `most` counts as that */
    bool first;                     /* the results have nothing yet, and so count as 0 */
} layer_row;

/* Which of CELL columns of results meet an infinite product of either sign. `up` and `down` mark
 * the pixels that are +Inf and -Inf. A weight of 0 counts as both signs, since either is NaN. */
typedef struct {
    const uint32_t *up, *down;
    const double *weights;
    int64_t marks_row, r, s;
    const int64_t *samples; /* three taps to try first */
    const uint32_t *wanted; /* it may stop once these have met both */
    uint32_t *plus, *minus;
} sign_trace;

/* The kernels that bound an FFT's error, and work around it. Marks have a word for each column,
 * with a bit for each of 32 rows, and room for a cell more. */
typedef struct {
    /* Takes up to CELL of `rows`, and writes a floor for each cell. It counts nothing and finds no
     * smallest pixel; an infinity becomes the largest, and a NaN shows in the squares. */
    void (*survey)(const void *in, int64_t in_row, int64_t rows, int64_t cols, double *floors,
                   census *found);
    /* Finds only the largest and the smallest, which is 0 if it is denormal. */
    void (*extent)(const void *in, int64_t in_row, int64_t rows, int64_t cols, census *found);
    /* Marks the pixels with above < magnitude <= upto, in up to 32 rows. */
    void (*select)(const void *in, int64_t in_row, int64_t rows, int64_t cols, double above,
                   double upto, uint32_t *marks, census *found);
    /* Marks the pixels that are NaN, +Inf and -Inf. */
    void (*mark_outliers)(const void *in, int64_t cols, uint32_t *const marks[3], uint32_t bit);
    /* to |= the 32 bits from bit `shift` on, of `low` and then `high`. Neither lies before `to`. */
    void (*merge_marks)(uint32_t *to, const uint32_t *low, const uint32_t *high, int shift,
                        int64_t cols);
    void (*trace_signs)(const sign_trace *t);
    /* Writes +Inf, -Inf, or NaN where both have the bit. */
    void (*put_outliers)(const uint32_t *plus, const uint32_t *minus, uint32_t bit, int64_t cols,
                         void *out);
    /* A bit for each of up to CELL values whose magnitude is at most `limit`, and so not NaN. */
    uint32_t (*under)(const void *values, int64_t count, double limit);
    int64_t (*count_under)(const void *values, int64_t count, double limit); /* of any number */
    void (*witness)(witness *w);
    void (*sum_windows)(const wide_sum *sum, int64_t cols, double *out);
    double (*sum_window)(const wide_sum *sum); /* never of magnitudes */
    /* to[y][x] += pixel * weights[y][x]. Rows of weights are whole lines of doubles. */
    void (*spread)(double pixel, const double *weights, int64_t weights_row, int64_t rows,
                   int64_t cols, double *to, int64_t to_row);
    /* `unit` times the marked pixels, and 0 for the others: as doubles if `wide`. */
    void (*take_layer)(const void *in, int64_t cols, const uint32_t *marks, uint32_t bit,
                       double unit, bool wide, void *to);
    void (*add_layer)(const layer_row *row, int64_t cols, void *out);
} guard_kernels;

typedef struct {
    int lanes;
    void (*correlate)(const correlation *c);
    void (*rows_forward)(const fft_rows *job, const void *image);
    /* With a gain, these return the sum of the squares of that times: each product of spectra; and
     * the results in every fourth row. If the second `weighs`, it returns the greatest sum of the
     * squares of a row's frequencies. */
    float (*filter_strip)(const fft_strip *job);
    float (*rows_inverse)(const fft_rows *job, void *image);
    /* In place, for whole and aligned vectors. */
    void (*scale)(void *values, int64_t count, double factor);
    /* For floats: a strip of n rows in 16 bits, which takes n + 1 vectors. */
    void (*narrow)(const float *strip, int64_t n, void *narrowed);
    const guard_kernels *guard;
} filter_kernels;
