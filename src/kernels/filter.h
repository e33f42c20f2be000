/* The kernels that filter single-channel images, with neighbouring pixels in the vector lanes.
 * There is a table for float and one for double; "value" means that type, and strides count them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `correlate` loads whole vectors, and so up to this far past the last value that it needs. */
#define CORRELATE_SLACK_BYTES 64

/* A pixel beyond these could overflow a transform. Like NaN, it is an outlier. */
#define LARGEST_FP32_PIXEL 0x1p96F
#define LARGEST_FP64_PIXEL 0x1p980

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
    int64_t in_row, weights_filter, out_row, out_filter;
    put_mode put;
} correlation;

/* A complex FFT of n points: a multiple of 16, with no prime factor above 5. Frequencies come out
 * in a scrambled order, which the inverse takes; a product of spectra does not mind. */
typedef struct {
    int64_t n;
    const void *roots; /* e^(-2 pi i j / n) for each j < n, as pairs of values */
} fft_axis;

/* Two real tiles of an image are the real and imaginary parts of one complex tile. That is kept in
 * strips of `lanes` columns: [strip][row][real, imaginary][lane]. This is `lanes` of its rows. */
typedef struct {
    fft_axis axis;
    void *tile; /* the first of these rows, in the first strip */
    int64_t strip_stride;
    void *work; /* 2 * lanes * axis.n values, aligned as `tile` is: to a cache line */
    /* The image has this many of the rows, and columns of each tile. The rest count as `fill`. */
    int64_t rows, cols[2];
    int64_t row_stride, second_tile; /* in the image */
    bool stream;                     /* as PUT_STREAM, for the inverse */
    float fill, gain;
} fft_rows;

/* The work on the columns of one strip, in the order of the fields. */
typedef struct {
    fft_axis axis;
    void *strip;
    int64_t strip_stride;
    bool forward;         /* transform it in place */
    const void *spectrum; /* unless NULL, to = the unscaled inverse of strip * conj(spectrum) */
    void *to;             /* may be `strip` or `spectrum` */
    float gain;           /* unless 0, the spectrum is from `narrow` */
} fft_strip;

typedef struct {
    int lanes;
    void (*correlate)(const correlation *c);
    /* Takes outliers as `fill`, and returns whether there were any. */
    bool (*rows_forward)(const fft_rows *job, const void *image);
    /* With a gain, these return the sum of the squares of that times: each product of spectra; and
     * the results in every fourth row. */
    float (*filter_strip)(const fft_strip *job);
    float (*rows_inverse)(const fft_rows *job, void *image);
    /* In place, for whole and aligned vectors. */
    void (*scale)(void *values, int64_t count, double factor);
    /* For floats: a strip of n rows in 16 bits, which takes n + 1 vectors. */
    void (*narrow)(const float *strip, int64_t n, void *narrowed);
} filter_kernels;
