/* A tile is a few results, held in registers. It loads each source once for a whole run of taps. */
#pragma once

#include "kernels/isa/narrow_parts.h"

/* Constant in every instance. */
typedef struct {
    tile_style style;
    int width, taps;
    bool gradient;
    bool ragged; /* any source may be padding, and not only taps / 2 of them at either end */
} tile_shape;

typedef vec tile_results[WIDEST_NARROW_TILE];

/* One run of one tile. */
typedef struct {
    const float *source;
    float *filters;
    const tap_line *lines, *lines_end;
    step_multiples source_step, tap_step;
    range inside;
} run_place;

INLINE bool is_dense(tile_shape shape)
{
    return shape.style == TILE_DENSE || shape.style == TILE_DENSE_BY_2;
}

INLINE int tile_stride(tile_shape shape)
{
    return shape.style == TILE_DENSE_BY_2 ? 2 : 1;
}

INLINE int tile_sources(tile_shape shape)
{
    return (shape.width - 1) * tile_stride(shape) + shape.taps;
}

/* The result that a tap takes source i to, or -1. */
INLINE int64_t result_reached(tile_shape shape, int64_t i, int64_t tap)
{
    const int64_t o = (i - tap) / tile_stride(shape);
    return i >= tap && o < shape.width && o * tile_stride(shape) + tap == i ? o : -1;
}

INLINE bool is_inside(tile_shape shape, range inside, int64_t i)
{
    const int64_t edge = shape.ragged ? shape.width : shape.taps / 2;
    return (i >= edge || i >= inside.first) && (i < tile_sources(shape) - edge || i < inside.end);
}

INLINE float *place_in_line(tile_shape shape, const char **walker, int64_t i, step_multiples step)
{
    return is_dense(shape) ? (float *)*walker + i * LANES : stepped(walker, i, step);
}

INLINE vec load_source(tile_shape shape, const float *from, lane_mask lanes)
{
    return shape.style == TILE_PLANAR ? vec_load_masked(from, lanes)
           : shape.taps > 1           ? vec_load_once(from)
                                      : vec_load(from);
}

/* In a small tile, a second chain for each sum hides the latency of the multiply-adds. */
INLINE void correlate_run(tile_shape shape, run_place at, tile_results sums)
{
    const bool two_chains =
        shape.taps > 1 && shape.width < 8 && 2 * shape.width + shape.taps + 1 < REGISTERS;
    vec weights[LONGEST_TAP_RUN];
    tile_results second;
    FOR_UNROLLED (o, shape.width)
        second[o] = vec_zero();
    for (const tap_line *line = at.lines; line < at.lines_end; line++) {
        const char *pixel = (const char *)(at.source + line->source),
                   *filters = (const char *)(at.filters + line->filters);
        const lane_mask lanes = mask_of_bits(line->lanes);
        FOR_UNROLLED (tap, shape.taps) {
            const float *weight = place_in_line(shape, &filters, tap, at.tap_step);
            weights[tap] = shape.style == TILE_PLANAR ? vec_set(*weight) : vec_load_once(weight);
        }
        FOR_UNROLLED (i, tile_sources(shape)) {
            const float *from = place_in_line(shape, &pixel, i, at.source_step);
            if (!__builtin_expect(is_inside(shape, at.inside, i), 1))
                continue;
            const vec x = load_source(shape, from, lanes);
            FOR_UNROLLED (tap, shape.taps) {
                const int64_t o = result_reached(shape, i, tap);
                if (o >= 0 && two_chains && tap % 2 == 0)
                    second[o] = vec_fma(x, weights[tap], second[o]);
                else if (o >= 0)
                    sums[o] = vec_fma(x, weights[tap], sums[o]);
            }
        }
    }
    FOR_UNROLLED (o, two_chains ? shape.width : 0)
        sums[o] += second[o];
}

INLINE void gradient_run(tile_shape shape, run_place at, const tile_results dy)
{
    const int chains = shape.width > 4 && shape.width + 2 * shape.taps + 1 < REGISTERS &&
                               (shape.taps <= 3 || shape.width > 8)
                           ? 2
                           : 1;
    for (const tap_line *line = at.lines; line < at.lines_end; line++) {
        const char *pixel = (const char *)(at.source + line->source),
                   *totals = (const char *)(at.filters + line->filters);
        const lane_mask lanes = mask_of_bits(line->lanes);
        vec sums[LONGEST_TAP_RUN][2];
        FOR_UNROLLED (tap, shape.taps)
            sums[tap][0] = sums[tap][1] = vec_zero();
        FOR_UNROLLED (i, tile_sources(shape)) {
            const float *from = place_in_line(shape, &pixel, i, at.source_step);
            if (!__builtin_expect(is_inside(shape, at.inside, i), 1))
                continue;
            const vec x = load_source(shape, from, lanes);
            FOR_UNROLLED (tap, shape.taps) {
                const int64_t o = result_reached(shape, i, tap);
                if (o >= 0)
                    sums[tap][o % chains] = vec_fma(x, dy[o], sums[tap][o % chains]);
            }
        }
        FOR_UNROLLED (tap, shape.taps) {
            float *total = place_in_line(shape, &totals, tap, at.tap_step);
            vec_store(total,
                      vec_load(total) + (chains > 1 ? sums[tap][0] + sums[tap][1] : sums[tap][0]));
        }
    }
}

INLINE void apply_run(tile_shape shape, run_place at, tile_results results)
{
    if (shape.gradient)
        gradient_run(shape, at, results);
    else
        correlate_run(shape, at, results);
}

INLINE range inside_of(const tap_run *run, const tile_column *column)
{
    return (range){run->inside.first - column->shift, run->inside.end - column->shift};
}

/* The sums start as the bias. The weight gradient holds dy in their place. */
INLINE void begin_tile(tile_shape shape, const float *first, step_multiples step, int64_t lanes,
                       vec bias, tile_results results)
{
    const char *pixel = (const char *)first;
    FOR_UNROLLED (o, shape.width)
        results[o] = !shape.gradient              ? bias
                     : shape.style == TILE_PLANAR ? vec_load_first(stepped(&pixel, o, step), lanes)
                                                  : vec_load(stepped(&pixel, o, step));
}

INLINE void end_tile(tile_shape shape, const narrow_vector *v, float *first, step_multiples step,
                     int64_t lanes, tile_results results)
{
    const char *pixel = (const char *)first;
    if (shape.gradient)
        return;
    if (v->relu)
        FOR_UNROLLED (o, shape.width)
            results[o] = vec_relu(results[o]);
    if (lanes < LANES)
        FOR_UNROLLED (o, shape.width)
            vec_store_first(stepped(&pixel, o, step), results[o], lanes);
    else if (shape.style != TILE_PLANAR && LANES == LINE && v->stream)
        FOR_UNROLLED (o, shape.width)
            vec_stream(stepped(&pixel, o, step), results[o]);
    else
        FOR_UNROLLED (o, shape.width)
            vec_store(stepped(&pixel, o, step), results[o]);
}

/* What a kernel does to a tile in one turn. */
typedef void turn_work(tile_shape shape, const tiled_box *box, const tile_column *column,
                       run_place at, tile_results results);

/* Takes a column of tiles down the box, so that rows of sources are reused from L1. `at` is that of
 * turn 0. The turns count down to that, which leaves each sum in its own lane. */
INLINE void run_column(tile_shape shape, const tiled_box *box, const tile_column *column,
                       const narrow_vector *v, run_place at, turn_work *work)
{
    const int last_turn = (int)box->turns - 1;
    const vec bias =
        !shape.gradient && v->bias ? vec_swap_lanes(vec_load(v->bias), last_turn) : vec_zero();
    float *const last_filters = at.filters + last_turn * box->turn_floats;
    at.lines_end = box->lines;
    for (const result_row *row = box->rows; row < box->rows_end; row++) {
        fetch_beside(v->upcoming, shape.width);
        at.lines = at.lines_end;
        at.lines_end = row->lines_end;
        at.filters = last_filters;
        tile_results results;
        begin_tile(shape, (float *)v->result + column->result + row->result,
                   hidden_multiples_of(box->result_step * (int64_t)sizeof(float)), LANES, bias,
                   results);
        FOR_UNROLLED (o, shape.gradient ? shape.width : 0)
            results[o] = last_turn ? vec_swap_lanes(results[o], last_turn) : results[o];
        for (int turn = last_turn;; turn--, at.filters -= box->turn_floats) {
            work(shape, box, column, at, results);
            if (turn == 0)
                break;
            FOR_UNROLLED (o, shape.width)
                results[o] = vec_swap_lanes(results[o], turn ^ (turn - 1));
        }
        end_tile(shape, v, (float *)v->result + column->result + row->result,
                 hidden_multiples_of(box->result_step * (int64_t)sizeof(float)), LANES, results);
    }
}

/* A file lists its shapes as X(style, taps, width), and has a function run_tiles. Expanding the
 * list with these gives the kernels, and the rows of their table. A shape that the registers cannot
 * hold is never compiled. */
#define TILE_FITS(style, taps, width) ((width) + (taps) + ((style) == TILE_PLANAR) < REGISTERS)
#define TILE_KERNEL(name, style, taps, width, gradient)                               \
    static inline void name(const tiled_box *box, const tile_column *column,          \
                            const narrow_vector *v)                                   \
    {                                                                                 \
        run_tiles((tile_shape){style, width, taps, gradient, false}, box, column, v); \
    }
#define TILE_KERNELS(style, taps, width)                                         \
    TILE_KERNEL(correlate_##style##_##taps##_##width, style, taps, width, false) \
    TILE_KERNEL(gradient_##style##_##taps##_##width, style, taps, width, true)
#define TILE_ROW(style, taps, width)                                                 \
    [(taps) / 2 + 4 * ((style) == TILE_DENSE_BY_2)][width] = {                       \
        TILE_FITS(style, taps, width) ? correlate_##style##_##taps##_##width : NULL, \
        TILE_FITS(style, taps, width) ? gradient_##style##_##taps##_##width : NULL},

/* By taps / 2, with a stride of 2 after the others; by width; and by whether it is the gradient. */
typedef tile_kernel *const tile_table[8][WIDEST_NARROW_TILE + 1][2];

INLINE tile_kernel *find_in(tile_table table, int64_t taps, int64_t stride, int64_t width,
                            bool gradient)
{
    return taps % 2 == 1 && taps <= LONGEST_TAP_RUN
               ? table[taps / 2 + 4 * (stride - 1)][width][gradient]
               : NULL;
}
