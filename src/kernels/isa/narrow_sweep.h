/* Depthwise 3x3 filters, which are too light to pay for tiles. The nine weights, or their
 * gradients, stay in registers while a strip of a few rows is swept from left to right. */
#pragma once

#include "kernels/isa/narrow_parts.h"
#include "kernels/isa/values.h"

enum { SIDE = 3, TALLEST_STRIP = REGISTERS > 16 ? 4 : 2, TALLEST_STRIDED_STRIP = 2 };

/* Constant in every instance. */
typedef struct {
    int rows, stride;
    bool gradient;
} strip_shape;

/* Steps are in bytes. */
typedef struct {
    const char *source, *result; /* the next column of each */
    step_multiples source_row, result_row;
    int64_t source_col, result_col;
    bool top, bottom, relu, stream;
    vec bias;
} strip;

/* For each tap across, the column of results that it is adding to; or of dy, that it multiplies. */
typedef vec result_column[TALLEST_STRIP];

/* Asks for the next cache line of channels, which a later strip will need. */
INLINE void *fetching_next(void *pixel)
{
    __builtin_prefetch((const value *)pixel + LINE_VALUES);
    return pixel;
}

INLINE void begin_column(strip_shape shape, strip *s, result_column column)
{
    const char *pixel = s->result;
    FOR_UNROLLED (r, shape.rows)
        column[r] = shape.gradient
                        ? values_load_once(fetching_next(stepped(&pixel, r, s->result_row)))
                        : s->bias;
    if (shape.gradient)
        s->result += s->result_col;
}

INLINE void end_column(strip_shape shape, strip *s, result_column column)
{
    if (shape.gradient)
        return;
    const char *pixel = s->result;
    if (s->relu)
        FOR_UNROLLED (r, shape.rows)
            column[r] = vec_relu(column[r]);
    if (LANES == LINE_VALUES && s->stream)
        FOR_UNROLLED (r, shape.rows)
            values_stream(stepped(&pixel, r, s->result_row), column[r]);
    else
        FOR_UNROLLED (r, shape.rows)
            values_store_n(fetching_next(stepped(&pixel, r, s->result_row)), column[r], LANES);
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
        if ((i == 0 && s->top) || (i == last && s->bottom))
            continue;
        const vec x = values_load_once(i > 0 ? fetching_next(from) : from);
        FOR_UNROLLED (tap, SIDE * SIDE) {
            const int64_t down = tap / SIDE, across = tap % SIDE, r = (i - down) / shape.stride;
            if (!(taps >> across & 1) || r * shape.stride + down != i || r < 0 || r >= shape.rows)
                continue;
            if (shape.gradient)
                filter[down][across] = vec_fma(x, columns[across][r], filter[down][across]);
            else
                columns[across][r] = vec_fma(x, filter[down][across], columns[across][r]);
        }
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

INLINE void sweep_strip(strip_shape shape, const swept_box *box, strip s, fetch_list *upcoming,
                        vec filter[SIDE][SIDE])
{
    result_column columns[SIDE];
    fetch_beside(upcoming, shape.stride == 1 ? 2 * shape.rows : shape.rows);
    unit_step(shape, &s, box->left, 1, columns, filter);
    if (shape.stride == 2) {
        for (int64_t left = box->cols - 1; left > 0; left--) {
            fetch_beside(upcoming, shape.rows);
            double_step(shape, &s, false, false, columns, filter);
        }
        double_step(shape, &s, box->right, true, columns, filter);
        return;
    }
    unit_step(shape, &s, false, 3, columns, filter);
    for (int64_t left = box->cols - 2; left > 0; left--) {
        fetch_beside(upcoming, shape.rows);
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
    const strip s = {.source = (const char *)v->source +
                               ((first * shape.stride - box->top) * box->source_row -
                                box->left * box->source_col) *
                                   size,
                     .result = (const char *)v->result + first * box->result_row * size,
                     .source_row = hidden_multiples_of(box->source_row * size),
                     .source_col = box->source_col * size,
                     .result_row = hidden_multiples_of(box->result_row * size),
                     .result_col = box->result_col * size,
                     .top = box->top && first == 0,
                     .bottom = box->bottom && first + shape.rows == box->rows,
                     .relu = v->relu,
                     .stream = v->stream,
                     .bias = !shape.gradient && v->bias ? vec_load(v->bias) : vec_zero()};
    float *const weights = v->filters;
    vec filter[SIDE][SIDE];
    FOR_UNROLLED (tap, SIDE * SIDE)
        filter[tap / SIDE][tap % SIDE] =
            shape.gradient ? vec_zero() : vec_load(weights + tap * LANES);
    sweep_strip(shape, box, s, v->upcoming, filter);
    FOR_UNROLLED (tap, shape.gradient ? SIDE * SIDE : 0)
        vec_store(weights + tap * LANES,
                  vec_load(weights + tap * LANES) + filter[tap / SIDE][tap % SIDE]);
}

typedef void strip_sweeper(const swept_box *box, const narrow_vector *v, int64_t first);

#define STRIP(name, rows, stride, gradient)                                       \
    static void name(const swept_box *box, const narrow_vector *v, int64_t first) \
    {                                                                             \
        if ((rows) <= TALLEST_STRIP)                                              \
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
    static strip_sweeper *const strips[2][4][2] = {
        {{correlate_1_by_1, gradient_1_by_1},
         {correlate_2_by_1, gradient_2_by_1},
         {correlate_3_by_1, gradient_3_by_1},
         {correlate_4_by_1, gradient_4_by_1}},
        {{correlate_1_by_2, gradient_1_by_2}, {correlate_2_by_2, gradient_2_by_2}}};
    const int64_t tallest = box->stride == 1 ? TALLEST_STRIP : TALLEST_STRIDED_STRIP;
    for (int64_t first = 0, rows; first < box->rows; first += rows) {
        const int64_t left = box->rows - first;
        rows = left > tallest && left < 2 * tallest ? (left + 1) / 2 : min64(left, tallest);
        strips[box->stride - 1][rows - 1][gradient](box, v, first);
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
