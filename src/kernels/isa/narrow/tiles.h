/* A tile is a few results, held in registers. It loads each source once for a whole run of taps. */
#pragma once

#include "kernels/isa/narrow/parts.h"

/* Constant in every instance. */
typedef struct {
    tile_style style;
    int taps, stride, width;
    bool gradient;
    int height;  /* rows */
    bool single; /* there is one turn, of one line */
    bool ragged; /* any source may be padding, and not only taps / 2 of them at either end */
} tile_shape;

typedef vec tile_results[16];

/* One run of one tile. */
typedef struct {
    const float *source;
    float *filters;
    const tap_line *lines, *lines_end;
    step_multiples source_step, tap_step;
    range inside;
    const result_row *row;
} run_place;

INLINE int tile_size(tile_shape shape)
{
    return shape.height * shape.width;
}

/* Along a line. */
INLINE int tile_sources(tile_shape shape)
{
    return IS_SPREAD(shape.style) ? (shape.width + shape.taps + shape.stride - 2) / 2
                                  : (shape.width - 1) * shape.stride + shape.taps;
}

/* The result that a tap takes source i to, or -1. */
INLINE int64_t result_reached(tile_shape shape, int64_t i, int64_t tap)
{
    const int64_t o = IS_SPREAD(shape.style)          ? 2 * i - tap + shape.stride % 2
                      : (i - tap) % shape.stride == 0 ? (i - tap) / shape.stride
                                                      : -1;
    return o >= 0 && o < shape.width ? o : -1;
}

/* A source that is used only once is best left to be an operand of that multiply-add. */
INLINE bool is_reused(tile_shape shape, int64_t i)
{
    return shape.taps > 1 && !(IS_3X3(shape.style) && shape.stride == 2 && i % 2 == 1);
}

/* An order of the sources in which neighbours reach different results, and so do not wait for each
 * other: 0, taps, 2 * taps and so on, then 1, taps + 1... */
INLINE int64_t spaced_source(tile_shape shape, int64_t step)
{
    const int64_t shorter = tile_sources(shape) / shape.taps, longer = shorter + 1,
                  in_longer = tile_sources(shape) % shape.taps * longer, rest = step - in_longer;
    return step < in_longer ? step % longer * shape.taps + step / longer
                            : rest % shorter * shape.taps + in_longer / longer + rest / shorter;
}

INLINE bool is_planar(tile_shape shape)
{
    return shape.style == TILE_PLANAR || shape.style == TILE_PLANAR_3X3;
}

INLINE bool broadcasts(tile_shape shape)
{
    return shape.style == TILE_3X3_BROADCAST || shape.style == TILE_SPREAD_BROADCAST;
}

INLINE bool is_inside(tile_shape shape, range inside, int64_t i)
{
    const int64_t edge = shape.ragged ? shape.width : shape.taps / 2;
    return (i >= edge || i >= inside.first) && (i < tile_sources(shape) - edge || i < inside.end);
}

INLINE float *source_in_line(tile_shape shape, const char **walker, int64_t i, step_multiples step)
{
    return shape.style == TILE_DENSE ? (float *)*walker + i * LANES : stepped(walker, i, step);
}

INLINE float *weight_in_line(tile_shape shape, const char **walker, int64_t tap,
                             step_multiples step)
{
    return shape.style == TILE_GENERAL || shape.style == TILE_PLANAR
               ? stepped(walker, tap, step)
               : (float *)*walker + tap * LANES;
}

INLINE vec load_source(tile_shape shape, const float *from, int64_t i, lane_mask lanes)
{
    return shape.style == TILE_PLANAR ? vec_load_masked(from, lanes)
           : broadcasts(shape)        ? vec_set(*from)
           : is_reused(shape, i)      ? load_held(from)
                                      : vec_load(from);
}

/* Weights, or for their gradients one or two chains of sums each. */
typedef vec line_filter[LONGEST_TAP_RUN][2];

/* A second chain for each sum hides the latency of the multiply-adds, where there are few sums. */
INLINE bool has_two_chains(tile_shape shape)
{
    if (shape.gradient)
        return shape.width > 4 && shape.width + 2 * shape.taps + 1 < REGISTERS &&
               (shape.taps <= 3 || shape.width > 8);
    return shape.taps > 1 && !IS_SPREAD(shape.style) && shape.width < 8 &&
           2 * shape.width + shape.taps + 1 < REGISTERS;
}

/* Takes each source of a line through its taps. `second` has the results' second chains. */
INLINE void take_line(tile_shape shape, run_place at, const tap_line *line, line_filter filter,
                      tile_results results, tile_results second)
{
    const char *pixel = (const char *)(at.source + line->source);
    const lane_mask lanes = mask_of_bits(line->lanes);
    const int chains = 1 + has_two_chains(shape);
    FOR_UNROLLED (step, tile_sources(shape)) {
        const int64_t i =
            shape.style == TILE_DENSE && !shape.gradient ? spaced_source(shape, step) : step;
        const float *from = source_in_line(shape, &pixel, i, at.source_step);
        if (!__builtin_expect(is_inside(shape, at.inside, i), 1))
            continue;
        const vec x = load_source(shape, from, i, lanes);
        FOR_UNROLLED (tap, shape.taps) {
            const int64_t o = result_reached(shape, i, tap);
            if (o >= 0 && shape.gradient)
                filter[tap][o % chains] = vec_fma(x, results[o], filter[tap][o % chains]);
            else if (o >= 0 && chains > 1 && tap % 2 == 0)
                second[o] = vec_fma(x, filter[tap][0], second[o]);
            else if (o >= 0)
                results[o] = vec_fma(x, filter[tap][0], results[o]);
        }
        if (is_reused(shape, i))
            hold_until_here(x);
    }
}

INLINE void correlate_run(tile_shape shape, run_place at, tile_results sums)
{
    tile_results second;
    FOR_UNROLLED (o, shape.width)
        second[o] = vec_zero();
    for (const tap_line *line = at.lines; line < at.lines_end; line++) {
        const char *filters = (const char *)(at.filters + line->filters);
        line_filter weights;
        FOR_UNROLLED (tap, shape.taps) {
            const float *weight = weight_in_line(shape, &filters, tap, at.tap_step);
            weights[tap][0] = shape.style == TILE_PLANAR ? vec_set(*weight) : load_held(weight);
        }
        take_line(shape, at, line, weights, sums, second);
        FOR_UNROLLED (tap, shape.taps)
            hold_until_here(weights[tap][0]);
    }
    FOR_UNROLLED (o, has_two_chains(shape) ? shape.width : 0)
        sums[o] += second[o];
}

INLINE void gradient_run(tile_shape shape, run_place at, tile_results dy)
{
    for (const tap_line *line = at.lines; line < at.lines_end; line++) {
        const char *totals = (const char *)(at.filters + line->filters);
        line_filter sums;
        FOR_UNROLLED (tap, shape.taps)
            sums[tap][0] = sums[tap][1] = vec_zero();
        take_line(shape, at, line, sums, dy, NULL);
        FOR_UNROLLED (tap, shape.taps) {
            float *total = weight_in_line(shape, &totals, tap, at.tap_step);
            const vec sum = has_two_chains(shape) ? sums[tap][0] + sums[tap][1] : sums[tap][0];
            vec_store(total, vec_load(total) + sum);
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

/* Where a tile's results are. */
typedef struct {
    const char *walker, *second_row;
    step_multiples step;
} result_place;

INLINE result_place result_place_of(const tiled_box *box, const float *first)
{
    return (result_place){(const char *)first, (const char *)(first + box->result_row),
                          hidden_multiples_of(box->result_step * (int64_t)sizeof(float))};
}

/* They must be taken in order. */
INLINE float *result_at(tile_shape shape, result_place *at, int64_t o)
{
    if (o == shape.width)
        at->walker = at->second_row;
    return stepped(&at->walker, o % shape.width, at->step);
}

/* The sums start as the bias. The weight gradient holds dy in their place. */
INLINE void begin_tile(tile_shape shape, const tiled_box *box, const float *first, int64_t lanes,
                       vec bias, tile_results results)
{
    if (!shape.gradient) {
        FOR_UNROLLED (o, tile_size(shape))
            results[o] = bias;
        return;
    }
    result_place at = result_place_of(box, first);
    FOR_UNROLLED (o, tile_size(shape))
        results[o] = is_planar(shape) ? vec_load_first(result_at(shape, &at, o), lanes)
                                      : load_held(result_at(shape, &at, o));
}

INLINE void end_tile(tile_shape shape, const tiled_box *box, const narrow_vector *v, float *first,
                     int64_t lanes, tile_results results)
{
    if (shape.gradient)
        return;
    result_place at = result_place_of(box, first);
    if (v->relu)
        FOR_UNROLLED (o, tile_size(shape))
            results[o] = vec_relu(results[o]);
    if (lanes < LANES)
        FOR_UNROLLED (o, tile_size(shape))
            vec_store_first(result_at(shape, &at, o), results[o], lanes);
    else if (shape.style != TILE_PLANAR_3X3 && LANES == LINE && v->stream)
        FOR_UNROLLED (o, tile_size(shape))
            vec_stream(result_at(shape, &at, o), results[o]);
    else
        FOR_UNROLLED (o, tile_size(shape))
            vec_store(result_at(shape, &at, o), results[o]);
}

/* What a kernel does to a tile in one turn. */
typedef void turn_work(tile_shape shape, const tiled_box *box, const tile_column *column,
                       run_place at, tile_results results);

/* One tile in each vector. `at` is that of the first, in turn 0. The turns count down to that,
 * which leaves each sum in its own lane. */
INLINE void run_vectors(tile_shape shape, const tiled_box *box, const tile_column *column,
                        const narrow_vector *v, run_place at, turn_work *work)
{
    float *result = (float *)v->result + column->result + at.row->result;
    for (int64_t i = 0; i < v->count; i++) {
        fetch_beside(v->upcoming, tile_size(shape));
        int turn = shape.single || broadcasts(shape) ? 0 : (int)box->turns - 1;
        vec bias = !shape.gradient && v->bias ? vec_load(v->bias + i * LANES) : vec_zero();
        if (turn > 0)
            bias = vec_swap_lanes(bias, turn);
        tile_results results;
        begin_tile(shape, box, result, LANES, bias, results);
        if (shape.gradient && turn > 0)
            FOR_UNROLLED (o, tile_size(shape))
                results[o] = vec_swap_lanes(results[o], turn);
        for (at.filters += turn * box->turn_floats;; turn--, at.filters -= box->turn_floats) {
            work(shape, box, column, at, results);
            if (turn == 0)
                break;
            FOR_UNROLLED (o, tile_size(shape))
                results[o] = vec_swap_lanes(results[o], turn ^ (turn - 1));
        }
        end_tile(shape, box, v, result, LANES, results);
        at.source += box->next_source;
        at.filters += box->next_filters;
        result += box->next_result;
    }
}

/* Takes a column of tiles down the box, so that rows of sources are reused from L1. */
INLINE void run_column(tile_shape shape, const tiled_box *box, const tile_column *column,
                       const narrow_vector *v, run_place at, turn_work *work)
{
    at.lines_end = box->lines;
    for (at.row = box->rows; at.row < box->rows_end; at.row++) {
        at.lines = at.lines_end;
        at.lines_end = at.row->lines_end;
        tile_shape tall = shape;
        tall.height = 2;
        if (!IS_3X3(shape.style) || shape.stride > 1 || at.row->height == 1) {
            run_vectors(shape, box, column, v, at, work);
        } else if (shape.style == TILE_3X3 && shape.width >= (REGISTERS > 16 ? 7 : 4) &&
                   box->turns == 1 && at.lines + 1 == at.lines_end) {
            tall.single = true;
            run_vectors(tall, box, column, v, at, work);
        } else {
            run_vectors(tall, box, column, v, at, work);
        }
    }
}

/* Where a column's one run starts, with steps that are not constant. */
INLINE run_place place_of_run(const tiled_box *box, const tile_column *column,
                              const narrow_vector *v)
{
    return (run_place){.source = (const float *)v->source + column->runs->source +
                                 column->shift * box->source_step,
                       .filters = v->filters,
                       .source_step =
                           hidden_multiples_of(box->source_step * (int64_t)sizeof(float)),
                       .inside = inside_of(column->runs, column)};
}

INLINE void one_run(tile_shape shape, const tiled_box *box, const tile_column *column, run_place at,
                    tile_results results)
{
    apply_run(shape, at, results);
}
