/* The microkernel table. Each instruction set has one, built from the same sources. Kernels never
 * allocate or start threads. Strides count floats, or in a tensor its values. */
#pragma once

#include "base/bf16.h"
#include "kernels/activation.h"
#include "kernels/filter.h"
#include "kernels/transforms.h"

/* A loop over two arrays: how often it runs, and how far it moves in each. */
typedef struct {
    int64_t count, a, b;
} strided_loop;

/* `extra` more products of the same shape, each this far from the one before. */
typedef struct {
    int64_t extra, a, b, c;
} matmul_repeat;

/* Two arrays that will be needed soon. Products that are given this fetch them into cache a little
 * at each step, so that waiting for memory overlaps with arithmetic. */
typedef struct {
    const char *next[2], *end[2];
    int64_t step; /* bytes */
} prefetcher;

/* Spreads the arrays over `steps` steps of a tile; either may have no floats. */
static inline prefetcher prefetcher_of(const void *a, int64_t a_floats, const void *b,
                                       int64_t b_floats, int64_t steps)
{
    return (prefetcher){{a, b},
                        {(const char *)a + 4 * a_floats, (const char *)b + 4 * b_floats},
                        min64(ceil_div(4 * (a_floats + b_floats), max64(steps, 1)), 32)};
}

/* c[i][j] = the sum, over up to four nested loops, of a[i * a_row + ...] * b[j + ...]. Loops that
 * walk over filter taps make this a convolution, with no unrolled copy of the input. */
typedef struct {
    int64_t rows, cols;
    strided_loop inner, middle, outer; /* a count of 0 is an empty sum; see ONCE */
    struct {
        int64_t extra, a, b;
    } outermost; /* optional; it runs `extra` + 1 times */
    const float *a, *b;
    void *c;
    value_type c_type; /* bf16 only in a product of pairs, and never to accumulate */
    int64_t a_row, c_row;
    int64_t b_panel; /* from one panel of b's columns to the next; 0 if they are contiguous */
    int64_t b_ahead; /* each step prefetches this far ahead of b */
    int64_t a_ahead, c_ahead; /* if not 0, each tile prefetches its own place this far on */
    prefetcher *upcoming;     /* optional */
    matmul_repeat repeat;
    const float *col_bias, *row_bias; /* optional; a product of pairs has none for rows */
    bool accumulate, relu;
    bool across; /* finish each row of tiles in turn: a stays in L1 instead of b */
    bool stream; /* write tiles past the cache; c and its strides must be whole cache lines */
} matmul;

#define ONCE ((strided_loop){1, 0, 0})

static inline void join_two_loops(strided_loop *inner, strided_loop *outer)
{
    if (inner->count == 1)
        *inner = *outer;
    else if (outer->a == inner->count * inner->a && outer->b == inner->count * inner->b)
        inner->count *= outer->count;
    else
        return;
    *outer = ONCE;
}

/* Makes inner loops as long as they can be, by folding in the loops that merely continue them. */
static inline void join_three_loops(strided_loop *inner, strided_loop *middle, strided_loop *outer)
{
    join_two_loops(middle, outer);
    join_two_loops(inner, middle);
    join_two_loops(middle, outer);
}

static inline void matmul_join_loops(matmul *m)
{
    join_three_loops(&m->inner, &m->middle, &m->outer);
}

/* The same for four loops, the innermost first. */
static inline void join_four_loops(strided_loop loops[4])
{
    join_three_loops(&loops[1], &loops[2], &loops[3]);
    join_two_loops(&loops[0], &loops[1]);
    join_three_loops(&loops[1], &loops[2], &loops[3]);
}

static inline void matmul_set_loops(matmul *m, strided_loop loops[4])
{
    join_four_loops(loops);
    m->inner = loops[0];
    m->middle = loops[1];
    m->outer = loops[2];
    m->outermost.extra = loops[3].count - 1;
    m->outermost.a = loops[3].a;
    m->outermost.b = loops[3].b;
}

/* c[i][j] = the dot product of row i of a with the row of b at b_offsets[j]. A row is `runs.count`
 * runs of `length` floats, a multiple of 16. */
typedef struct {
    int64_t rows, cols, length;
    strided_loop runs;
    const float *a, *b;
    float *c;
    int64_t a_row, c_row;
    const int32_t *b_offsets;
    bool accumulate;
} dot_products;

/* A rows x cols matrix, and its transpose. Column j of the matrix is the line of the transpose that
 * starts at (j / period) * major + (j % period) * minor. */
typedef struct {
    int64_t rows, cols, row_stride;
    int64_t period, major, minor;
    int64_t padded_rows; /* to_lines goes on with zeros up to here */
} transposition;

static inline transposition plain_transposition(int64_t rows, int64_t cols, int64_t row_stride,
                                                int64_t line_stride)
{
    return (transposition){rows, cols, row_stride, cols, 0, line_stride, 0};
}

/* A rectangle of pooling windows of one shape, with `channels` values to a pixel. */
typedef struct {
    int64_t out_rows, out_cols, window_rows, window_cols, channels;
    int64_t x_row, x_col;           /* within a window, down and across */
    int64_t x_row_step, x_col_step; /* between windows */
    int64_t y_row;
    float scale;     /* of an average */
    bool relu;       /* forward: rectify the maximum */
    bool accumulate; /* backward: add to dx, because windows overlap */
} pool_block;

/* Pixels of a batch norm, each `channels` values. With z = (x - mean) * scale + shift, f the
 * activation (no sigmoid or tanh), and dz = f'(z) * dy:
 *
 *   moments        first += x - mean, and second += (x - mean)^2
 *   forward        result = f(z + addend)
 *   gradient_sums  first += dz, second += dz * (x - mean), and result = dz; here dy has the addend
 *                  added, and y stands in for z
 *   backward       result = dz * scale + (x - mean) * second + first */
typedef struct {
    int64_t pixels, channels;
    const void *x, *dy;
    const void *y, *addend; /* optional */
    void *result;           /* may be dy; optional in gradient_sums */
    const float *mean, *scale, *shift;
    float *first, *second; /* with room for whole cache lines */
    activation activation;
    activation_settings settings;
    bool stream; /* see worth_streaming */
} norm_block;

/* A result that no cache can hold need not be read before it is written, if it is whole lines. */
static inline bool worth_streaming(value_type type, const void *result, int64_t pixels,
                                   int64_t channels)
{
    const int64_t line = LINE * sizeof(float), pixel = value_bytes(type, channels);
    return pixels * pixel > 32 * MIB && pixel % line == 0 && (intptr_t)result % line == 0;
}

/* One step of SGD or AdamW, by PyTorch's formulas. */
typedef struct {
    float rate, weight_decay;
    float gradient_scale; /* from clipping */
    float momentum;       /* AdamW's first beta */
    bool nesterov;
    /* AdamW's. Shares are one minus the betas, and corrections undo the moments' start at zero. */
    float first_share, second_share, epsilon, first_correction, second_correction;
} update_step;

typedef struct {
    const void *start;
    value_type type;
    int64_t rows, cols, row_stride;
} value_matrix;

/* The kernels that read and write a network's tensors, for one type of value. Their arithmetic,
 * filters and sums are in floats. */
typedef struct {
    /* Each list ends with a row of size 0. Only those of floats transform filters. */
    const tile_transform *winograd_tiles, *winograd_rows, *fft_tiles;

    /* `argmax` is laid out like y, and may be NULL in max_pool. */
    void (*max_pool)(const pool_block *p, const void *x, void *y, void *argmax);
    void (*max_pool_backward)(const pool_block *p, const void *dy, const void *argmax, void *dx);
    void (*average_pool)(const pool_block *p, const void *x, void *y);
    void (*average_pool_backward)(const pool_block *p, const void *dy, void *dx);

    void (*norm_moments)(const norm_block *b);
    void (*norm_forward)(const norm_block *b);
    void (*norm_gradient_sums)(const norm_block *b);
    void (*norm_backward)(const norm_block *b);

    /* Writes each row's sum of squares. With `scales`, one for each column, it writes the sums of
     * the scaled absolute values, and of their squares. */
    void (*row_magnitudes)(const value_matrix *m, const float *scales, float *sums, float *squares);
    /* Adds each column's squares, and its absolute values unless `sums` is NULL. */
    void (*column_magnitudes)(const value_matrix *m, float *sums, float *squares);
} tensor_kernels;

/* The most pixels in a window of max pooling that an `argmax` of bf16 can tell apart. */
#define MAX_BF16_WINDOW 16384

/* A *pair* is two bf16 values in the room of one float. A sum of products of pairs takes half the
 * steps, and whoever walks the operands can treat them as floats. */
typedef struct {
    bool native; /* the processor multiplies pairs; otherwise they are widened first */
    void (*widen)(const bf16 *from, float *to, int64_t count);
    void (*narrow)(const float *from, bf16 *to, int64_t count);
    /* Pairs neighbouring columns, and an odd last one with 0. `stream` asks for whole lines. */
    void (*pair_columns)(const value_matrix *from, float *pairs, int64_t row_stride, bool stream);
    /* Pairs each value with its like in `second`, or with 0 if that is NULL. The result is laid out
     * as by copy_panels. */
    void (*pair_matrices)(const value_matrix *first, const void *second, float *panels,
                          int64_t width, int64_t panel_stride, bool stream);
    void (*matmul)(const matmul *m); /* a and b hold pairs */
    double (*fma_loop)(int64_t rounds);
} bf16_kernels;

typedef struct {
    const char *name;
    int64_t lanes;     /* floats in a vector */
    int64_t panel;     /* columns of the widest matmul tile */
    int64_t tile_rows; /* and its rows */

    void (*matmul)(const matmul *m);
    /* The same, but each column has its own a: a[i * a_row + j + ...]. Depthwise convolution. */
    void (*matmul_columnwise)(const matmul *m);
    void (*dot_products)(const dot_products *d);
    const strip_transform *winograd_strips; /* ends with a row of size 0 */

    const tensor_kernels *tensors[2]; /* by value_type */
    const bf16_kernels *bf16;

    void (*to_lines)(const transposition *t, const float *matrix, float *lines);
    void (*from_lines)(const transposition *t, const float *lines, float *matrix);

    /* Copies a matrix into panels [rows][width] that lie `panel_stride` apart. `width` is a
     * multiple of the lanes, and the last vector of a row is filled up with zeros. */
    void (*copy_panels)(const float *matrix, int64_t rows, int64_t row_stride, int64_t cols,
                        float *panels, int64_t width, int64_t panel_stride);

    /* From here on, a result may be the same array as an input. */
    void (*activate)(activation kind, activation_settings s, const float *x, float *y,
                     int64_t count);
    /* For `at`, see derives_from_output. */
    void (*activate_backward)(activation kind, activation_settings s, const float *at,
                              const float *dy, float *dx, int64_t count);
    void (*add)(const float *a, const float *b, float *sum, int64_t count, bool relu);
    /* sums[j] = (accumulate ? sums[j] : 0) + the sum over i of matrix[i * row_stride + j]. */
    void (*sum_rows)(const float *matrix, int64_t rows, int64_t row_stride, float *sums,
                     int64_t cols, bool accumulate);
    float (*sum)(const float *values, int64_t count);
    float (*sum_squares)(const float *values, int64_t count);
    /* to = from * scale + shift. */
    void (*scale_floats)(const float *from, float scale, float shift, float *to, int64_t count);
    void (*scale_bytes)(const uint8_t *from, float scale, float shift, float *to, int64_t count);
    void (*sgd)(const update_step *step, const float *gradient, float *velocity, float *weights,
                int64_t count);
    void (*adamw)(const update_step *step, const float *gradient, float *first, float *second,
                  float *weights, int64_t count);

    const filter_kernels *filter_fp32, *filter_fp64;

    /* Independent multiply-adds and nothing else. Returns how many operations that was. */
    double (*fma_loop)(int64_t rounds);
} kernel_table;

/* About how many steps of its tiles a matmul of this shape takes. */
static inline int64_t matmul_steps(const kernel_table *kernels, int64_t rows, int64_t cols,
                                   int64_t depth)
{
    const int64_t steps = rows * depth / kernels->tile_rows;
    return 2 * cols <= kernels->panel ? steps / 2 : steps * ceil_div(cols, kernels->panel);
}

/* The tables that this processor can run, from index 0 (portable) to the widest; then NULL. */
const kernel_table *kernels_at(int index);

/* The widest table that is no wider than the instruction set named `cap`, or than any if that is
 * NULL. NULL if the name is unknown. */
const kernel_table *kernels_select(const char *cap);
