/* Depthwise 3x3 filters, which are too light to pay for tiles. The nine weights, or their
 * gradients, stay in registers while a strip of a few rows is swept from left to right. */
#pragma once

#include "kernels/isa/narrow/parts.h"
#include "kernels/isa/values.h"

enum { SIDE = 3, TAPS = SIDE * SIDE, TALLEST_STRIP = 4 };

/* Constant in every instance. */
typedef struct {
    int rows, stride;
    bool gradient;
} strip_shape;

/* What a strip does besides the plain sum. As bits they take one register, and one test a column.
 */
enum { NO_TOP = 1, NO_BOTTOM = 2, RECTIFIES = 4, STREAMS = 8, FETCHES = 16 };

/* Steps are in bytes. */
typedef struct {
    const char *source, *result; /* the next column of each */
    step_multiples source_row, result_row;
    int64_t source_col, result_col;
    int extras;
    vec bias;
} strip;

/* For each tap across, the column of results that it is adding to; or of dy, that it multiplies. */
typedef vec result_column[TALLEST_STRIP];

INLINE vec load_pixel(const void *pixel)
{
    return IS_BF16 ? vec_load_bf16(pixel) : load_held(pixel);
}

INLINE void begin_column(strip_shape shape, strip *s, result_column column)
{
    const char *pixel = s->result;
    FOR_UNROLLED (r, shape.rows)
        column[r] = shape.gradient ? load_pixel(stepped(&pixel, r, s->result_row)) : s->bias;
    if (shape.gradient)
        s->result += s->result_col;
}

INLINE void end_column(strip_shape shape, strip *s, result_column column)
{
    if (shape.gradient)
        return;
    const char *pixel = s->result;
    if (s->extras & RECTIFIES)
        FOR_UNROLLED (r, shape.rows)
            column[r] = vec_relu(column[r]);
    if (LANES == LINE_VALUES && s->extras & STREAMS)
        FOR_UNROLLED (r, shape.rows)
            values_stream(stepped(&pixel, r, s->result_row), column[r]);
    else
        FOR_UNROLLED (r, shape.rows)
            values_store_n(stepped(&pixel, r, s->result_row), column[r], LANES);
    s->result += s->result_col;
}

/* Takes the next column of sources through the taps across that have a bit in `taps`. */
INLINE void take_column(strip_shape shape, strip *s, bool is_padding, int taps,
                        result_column columns[SIDE], vec filter[SIDE][SIDE])
{
    const int last = (shape.rows - 1) * shape.stride + SIDE - 1;
    const char *pixel = s->source;
    s->source += s->source_col;
    if (is_padding)
        return;
    FOR_UNROLLED (i, last + 1) {
        void *from = stepped(&pixel, i, s->source_row);
        if ((i == 0 && s->extras & NO_TOP) || (i == last && s->extras & NO_BOTTOM))
            continue;
        const vec x = load_pixel(from);
        FOR_UNROLLED (tap, TAPS) {
            const int64_t down = tap / SIDE, across = tap % SIDE, r = (i - down) / shape.stride;
            if (!(taps >> across & 1) || r * shape.stride + down != i || r < 0 || r >= shape.rows)
                continue;
            if (shape.gradient)
                filter[down][across] = vec_fma(x, columns[across][r], filter[down][across]);
            else
                columns[across][r] = vec_fma(x, filter[down][across], columns[across][r]);
        }
        hold_until_here(x);
    }
}

INLINE void move_column(strip_shape shape, result_column to, const result_column from)
{
    FOR_UNROLLED (r, shape.rows)
        to[r] = from[r];
}

/* Every column of results moves on to the next tap, and the last tap's is then complete. */
INLINE void unit_step(strip_shape shape, strip *s, bool is_padding, int taps,
                      result_column columns[SIDE], vec filter[SIDE][SIDE])
{
    if (taps & 4)
        move_column(shape, columns[2], columns[1]);
    if (taps & 2)
        move_column(shape, columns[1], columns[0]);
    if (taps & 1)
        begin_column(shape, s, columns[0]);
    take_column(shape, s, is_padding, taps, columns, filter);
    if (taps & 4)
        end_column(shape, s, columns[2]);
}

/* Takes two columns of sources, of which the second also begins the next results, if there are any.
 */
INLINE void double_step(strip_shape shape, strip *s, bool ends_in_padding, bool is_last,
                        result_column columns[SIDE], vec filter[SIDE][SIDE])
{
    move_column(shape, columns[1], columns[0]);
    take_column(shape, s, false, 2, columns, filter);
    move_column(shape, columns[2], columns[1]);
    if (!is_last)
        begin_column(shape, s, columns[0]);
    take_column(shape, s, ends_in_padding, is_last ? 4 : 5, columns, filter);
    end_column(shape, s, columns[2]);
}

/* For so many columns of results. */
INLINE void fetch_ahead(strip_shape shape, strip *s, const narrow_vector *v, int columns)
{
    OPAQUE(s->extras);
    if (s->extras & FETCHES)
        fetch_beside(v->upcoming, (int64_t)columns * shape.rows);
}

INLINE void sweep_strip(strip_shape shape, const swept_box *box, strip s, const narrow_vector *v,
                        vec filter[SIDE][SIDE])
{
    result_column columns[SIDE];
    fetch_ahead(shape, &s, v, 3 - shape.stride);
    unit_step(shape, &s, box->left, 1, columns, filter);
    if (shape.stride == 2) {
        for (int64_t left = box->cols - 1; left > 0; left--) {
            fetch_ahead(shape, &s, v, 1);
            double_step(shape, &s, false, false, columns, filter);
        }
        double_step(shape, &s, box->right, true, columns, filter);
        return;
    }
    unit_step(shape, &s, false, 3, columns, filter);
    int64_t left = box->cols - 2;
    /* After three steps, every column is back in its own registers. */
    for (; shape.rows == (REGISTERS > 16 ? TALLEST_STRIP : 2) && left >= SIDE; left -= SIDE) {
        fetch_ahead(shape, &s, v, SIDE);
        FOR_UNROLLED (step, SIDE)
            unit_step(shape, &s, false, 7, columns, filter);
    }
    for (; left > 0; left--) {
        fetch_ahead(shape, &s, v, 1);
        unit_step(shape, &s, false, 7, columns, filter);
    }
    unit_step(shape, &s, false, 6, columns, filter);
    unit_step(shape, &s, box->right, 4, columns, filter);
}

/* The strip that starts at row `first`. */
INLINE void run_strip(strip_shape shape, const swept_box *box, const narrow_vector *v,
                      int64_t first)
{
    const int64_t size = sizeof(value);
    const strip s = {
        .source = (const char *)v->source + ((first * shape.stride - box->top) * box->source_row -
                                             box->left * box->source_col) *
                                                size,
        .result = (const char *)v->result + first * box->result_row * size,
        .source_row = hidden_multiples_of(box->source_row * size),
        .source_col = box->source_col * size,
        .result_row = hidden_multiples_of(box->result_row * size),
        .result_col = box->result_col * size,
        .extras = (box->top && first == 0) * NO_TOP |
                  (box->bottom && first + shape.rows == box->rows) * NO_BOTTOM |
                  v->relu * RECTIFIES | v->stream * STREAMS | (v->upcoming != NULL) * FETCHES,
        .bias = !shape.gradient && v->bias ? vec_load(v->bias) : vec_zero()};
    float *const weights = v->filters;
    vec filter[SIDE][SIDE];
    FOR_UNROLLED (tap, TAPS)
        filter[tap / SIDE][tap % SIDE] =
            shape.gradient ? vec_zero() : vec_load(weights + tap * LANES);
    sweep_strip(shape, box, s, v, filter);
    FOR_UNROLLED (tap, shape.gradient ? TAPS : 0)
        vec_store(weights + tap * LANES,
                  vec_load(weights + tap * LANES) + filter[tap / SIDE][tap % SIDE]);
}

typedef void strip_sweeper(const swept_box *box, const narrow_vector *v, int64_t first);

#define STRIP(name, rows, stride, gradient)                                       \
    static void name(const swept_box *box, const narrow_vector *v, int64_t first) \
    {                                                                             \
        if ((rows) <= 2 || REGISTERS > 16)                                        \
            run_strip((strip_shape){rows, stride, gradient}, box, v, first);      \
    }
#define STRIPS(rows, stride)                                   \
    STRIP(correlate_##rows##_by_##stride, rows, stride, false) \
    STRIP(gradient_##rows##_by_##stride, rows, stride, true)

STRIPS(1, 1)
STRIPS(2, 1)
STRIPS(3, 1)
STRIPS(4, 1)
STRIPS(1, 2)
STRIPS(2, 2)

INLINE void sweep_box(const swept_box *box, const narrow_vector *v, bool gradient)
{
    static strip_sweeper *const strips[2][TALLEST_STRIP + 1][2] = {
        {[1] = {correlate_1_by_1, gradient_1_by_1},
         [2] = {correlate_2_by_1, gradient_2_by_1},
         [3] = {correlate_3_by_1, gradient_3_by_1},
         [4] = {correlate_4_by_1, gradient_4_by_1}},
        {[1] = {correlate_1_by_2, gradient_1_by_2}, [2] = {correlate_2_by_2, gradient_2_by_2}}};
    for (int64_t first = 0, rows; first < box->rows; first += rows) {
        rows = next_strip_rows(box->rows - first, box->stride, REGISTERS > 16);
        strips[box->stride - 1][rows][gradient](box, v, first);
    }
}

static void sweep(const swept_box *box, const narrow_vector *v)
{
    sweep_box(box, v, false);
}

static void sweep_gradient(const swept_box *box, const narrow_vector *v)
{
    sweep_box(box, v, true);
}
