/* Narrow groups with any filter. A tile is a few results of one row, held in registers. It loads
 * each source once for a run of taps, and moves down the box, so that rows are reused from L1. */
#include "kernels/isa/narrow_parts.h"

/* Constant in every instance. */
typedef struct {
    int tile;
    bool gradient;
    int taps;
    bool ragged; /* any source may be padding, and not only taps / 2 of them at either end */
} run_shape;

/* One run of one tile. Steps are in bytes. */
typedef struct {
    const float *source;
    float *filters;
    const tap_line *lines, *lines_end;
    int64_t source_step, tap_step;
    range inside;
} run_place;

INLINE bool is_inside(run_shape shape, range inside, int64_t i)
{
    const int64_t edge = shape.ragged ? shape.tile : shape.taps / 2;
    return (i >= edge || i >= inside.first) &&
           (i < shape.tile + shape.taps - 1 - edge || i < inside.end);
}

/* A second chain for each sum hides the latency of the multiply-adds, where registers allow. */
INLINE void correlate_run(run_shape shape, run_place at, vec sums[WIDEST_NARROW_TILE])
{
    const bool two_chains = shape.taps > 1 && 2 * shape.tile + shape.taps < REGISTERS;
    vec second[WIDEST_NARROW_TILE], weights[LONGEST_TAP_RUN];
    FOR_UNROLLED (o, shape.tile)
        second[o] = vec_zero();
    for (const tap_line *line = at.lines; line < at.lines_end; line++) {
        const char *pixel = (const char *)(at.source + line->source),
                   *weight = (const char *)(at.filters + line->filters);
        FOR_UNROLLED (tap, shape.taps)
            weights[tap] = vec_load_once((const float *)stepped(&weight, tap, at.tap_step));
        FOR_UNROLLED (i, shape.tile + shape.taps - 1) {
            const float *from = (const float *)stepped(&pixel, i, at.source_step);
            if (!__builtin_expect(is_inside(shape, at.inside, i), 1))
                continue;
            const vec x = shape.taps > 1 ? vec_load_once(from) : vec_load(from);
            FOR_UNROLLED (tap, shape.taps) {
                const int64_t o = i - tap;
                if (o >= 0 && o < shape.tile && two_chains && tap % 2 == 0)
                    second[o] = vec_fma(x, weights[tap], second[o]);
                else if (o >= 0 && o < shape.tile)
                    sums[o] = vec_fma(x, weights[tap], sums[o]);
            }
        }
    }
    FOR_UNROLLED (o, two_chains ? shape.tile : 0)
        sums[o] += second[o];
}

INLINE void gradient_run(run_shape shape, run_place at, const vec dy[WIDEST_NARROW_TILE])
{
    const int chains = shape.taps <= 3 && shape.tile > 4 ? 2 : 1;
    for (const tap_line *line = at.lines; line < at.lines_end; line++) {
        const char *pixel = (const char *)(at.source + line->source),
                   *totals = (const char *)(at.filters + line->filters);
        vec sums[LONGEST_TAP_RUN][2];
        FOR_UNROLLED (tap, shape.taps)
            sums[tap][0] = sums[tap][1] = vec_zero();
        FOR_UNROLLED (i, shape.tile + shape.taps - 1) {
            const float *from = (const float *)stepped(&pixel, i, at.source_step);
            if (!__builtin_expect(is_inside(shape, at.inside, i), 1))
                continue;
            const vec x = shape.taps > 1 ? vec_load_once(from) : vec_load(from);
            FOR_UNROLLED (tap, shape.taps) {
                const int64_t o = i - tap;
                if (o >= 0 && o < shape.tile)
                    sums[tap][o % chains] = vec_fma(x, dy[o], sums[tap][o % chains]);
            }
        }
        FOR_UNROLLED (tap, shape.taps) {
            float *total = (float *)stepped(&totals, tap, at.tap_step);
            vec_store(total,
                      vec_load(total) + (chains > 1 ? sums[tap][0] + sums[tap][1] : sums[tap][0]));
        }
    }
}

INLINE void run_of(run_shape shape, int taps, run_place at, vec results[WIDEST_NARROW_TILE])
{
    shape.taps = taps;
    if (shape.gradient)
        gradient_run(shape, at, results);
    else
        correlate_run(shape, at, results);
}

INLINE void any_run(run_shape shape, int64_t taps, run_place at, vec results[WIDEST_NARROW_TILE])
{
    const int64_t edge = taps >> 1;
    if (__builtin_expect(at.inside.first > edge || at.inside.end < shape.tile + taps - 1 - edge,
                         0)) {
        shape.ragged = true;
        for (; taps > 0; taps--, at.inside.first--, at.inside.end--) {
            if (at.inside.first < shape.tile && at.inside.end > 0)
                run_of(shape, 1, at, results);
            at.source += at.source_step / (int64_t)sizeof(float);
            at.filters += at.tap_step / (int64_t)sizeof(float);
        }
    } else if (taps == 3) {
        run_of(shape, 3, at, results);
    } else if (taps < 3) {
        if (taps == 1)
            run_of(shape, 1, at, results);
        else
            run_of(shape, 2, at, results);
    } else if (taps == 5) {
        run_of(shape, 5, at, results);
    } else if (taps == 4) {
        run_of(shape, 4, at, results);
    } else {
        run_of(shape, LONGEST_TAP_RUN, at, results);
    }
}

INLINE void store_results(run_shape shape, const narrow_vector *v, const char *pixel, int64_t step,
                          vec results[WIDEST_NARROW_TILE])
{
    if (v->relu)
        FOR_UNROLLED (o, shape.tile)
            results[o] = vec_relu(results[o]);
    if (LANES == LINE && v->stream)
        FOR_UNROLLED (o, shape.tile)
            vec_stream((float *)stepped(&pixel, o, step), results[o]);
    else
        FOR_UNROLLED (o, shape.tile)
            vec_store((float *)stepped(&pixel, o, step), results[o]);
}

/* The tiles that start at result `first` of a phase, in every row. The turns count down to 0, which
 * leaves each sum in its own lane. */
INLINE void tile_column(run_shape shape, const tiled_box *box, const narrow_vector *v,
                        const result_phase *phase, int64_t first)
{
    const float *source = (const float *)v->source + first * box->source_step;
    float *result = (float *)v->result + phase->result + first * box->result_step;
    const int last_turn = (int)box->turns - 1;
    const vec bias =
        !shape.gradient && v->bias ? vec_swap_lanes(vec_load(v->bias), last_turn) : vec_zero();
    const int64_t size = sizeof(float), result_step = box->result_step * size;
    run_place at = {.lines_end = box->lines,
                    .source_step = box->source_step * size,
                    .tap_step = box->tap_step * size};
    for (const result_row *row = box->rows; row < box->rows_end; row++) {
        fetch_beside(v->upcoming, shape.tile);
        at.lines = at.lines_end;
        at.lines_end = row->lines_end;
        const char *pixel = (const char *)(result + row->result);
        vec results[WIDEST_NARROW_TILE];
        FOR_UNROLLED (o, shape.tile)
            results[o] =
                shape.gradient ? vec_load((const float *)stepped(&pixel, o, result_step)) : bias;
        for (int turn = last_turn, swap = shape.gradient ? last_turn : 0; turn >= 0;
             swap = turn ^ (turn - 1), turn--) {
            if (swap)
                FOR_UNROLLED (o, shape.tile)
                    results[o] = vec_swap_lanes(results[o], swap);
            for (const tap_run *run = phase->runs; run < phase->runs_end; run++) {
                at.source = source + run->source;
                at.filters = v->filters + turn * box->turn_floats + run->filters;
                at.inside = (range){run->inside.first - first, run->inside.end - first};
                any_run(shape, run->taps, at, results);
            }
        }
        if (!shape.gradient)
            store_results(shape, v, pixel, result_step, results);
    }
}

typedef void column_function(const tiled_box *box, const narrow_vector *v,
                             const result_phase *phase, int64_t first);

#define INSTANCE(name, width, is_gradient)                                                    \
    static void name(const tiled_box *box, const narrow_vector *v, const result_phase *phase, \
                     int64_t first)                                                           \
    {                                                                                         \
        tile_column((run_shape){.tile = (width), .gradient = (is_gradient)}, box, v, phase,   \
                    first);                                                                   \
    }
#define INSTANCES(width) \
    INSTANCE(correlate_##width, width, false) INSTANCE(gradient_##width, width, true)

INSTANCES(1)
INSTANCES(2)
INSTANCES(3)
INSTANCES(4)
INSTANCES(5)
INSTANCES(6)
INSTANCES(7)
INSTANCES(8)

static column_function *const columns[WIDEST_NARROW_TILE][2] = {
    {correlate_1, gradient_1}, {correlate_2, gradient_2}, {correlate_3, gradient_3},
    {correlate_4, gradient_4}, {correlate_5, gradient_5}, {correlate_6, gradient_6},
    {correlate_7, gradient_7}, {correlate_8, gradient_8}};

/* With as few tiles as may be, and as equal. */
static void cover_box(const tiled_box *box, const narrow_vector *v, bool gradient)
{
    for (const result_phase *phase = box->phases; phase < box->phases_end; phase++) {
        int64_t first = 0, width = WIDEST_NARROW_TILE;
        for (int64_t left = ceil_div(phase->count, width); left > 0; left--, first += width) {
            while ((width - 1) * left >= phase->count - first)
                width--;
            columns[width - 1][gradient](box, v, phase, first);
        }
    }
}

void KERNEL(narrow_tiles)(const tiled_box *box, const narrow_vector *v)
{
    cover_box(box, v, false);
}

void KERNEL(narrow_tiles_gradient)(const tiled_box *box, const narrow_vector *v)
{
    cover_box(box, v, true);
}
