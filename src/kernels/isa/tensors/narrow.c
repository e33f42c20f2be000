/* Depthwise and narrowly grouped convolution. A tile is a few neighbouring results in one vector of
 * channels. Each source pixel is loaded once for each row of taps, and serves all that reach it. */
#include "kernels/isa/values.h"

/* Constant in every instance. */
typedef struct {
    int taps, stride, spacing, tile;
    bool grouped;
} row_shape;

enum { MAX_TAPS = 7, MAX_TILE = 14, GROUP_TAPS = 3, MAX_SOURCES = 15 };

INLINE int64_t tile_sources(row_shape shape)
{
    return ((shape.tile - 1) * shape.stride + shape.taps - 1) / shape.spacing + 1;
}

/* The tap by which a tile's source `i` reaches its result `o`, or -1. */
INLINE int64_t tap_between(row_shape shape, int64_t i, int64_t o)
{
    const int64_t tap = i * shape.spacing - o * shape.stride;
    return tap >= 0 && tap < shape.taps ? tap : -1;
}

/* A bit for each of `count` columns from `first` on that lies in the image. */
INLINE uint64_t columns_inside(int64_t first, int64_t count, int64_t cols)
{
    return ((uint64_t)1 << clamp64(cols - first, 0, count)) -
           ((uint64_t)1 << clamp64(-first, 0, count));
}

typedef struct {
    const value *source; /* of the tile's first column, which may be in the padding */
    value *result;
    uint64_t sources, results; /* the columns that exist */
} tile_place;

/* A tile's source pixels in one vector of channels. */
typedef struct {
    const char *start;
    int64_t down, across; /* bytes */
} tile_source;

/* Every turn reads the sources again, so those of groups are first copied together, with zeros for
 * the padding: in place they would fight over a few sets of L1. */
INLINE tile_source source_of(row_shape shape, const narrow_row *row, const value *start,
                             uint64_t columns, vec copy[GROUP_TAPS][MAX_SOURCES])
{
    const int64_t size = sizeof *start;
    if (!shape.grouped)
        return (tile_source){(const char *)start, row->tap_rows.a * size, row->channels * size};
    for (int64_t r = 0; r < row->tap_rows.count; r++, start += row->tap_rows.a)
        FOR_UNROLLED (i, tile_sources(shape))
            copy[r][i] =
                columns >> i & 1 ? values_load_n(start + i * row->channels, LANES) : vec_zero();
    return (tile_source){(const char *)copy, sizeof copy[0], sizeof copy[0][0]};
}

INLINE vec load_source(row_shape shape, const void *pixel)
{
    return shape.grouped ? vec_load_once(pixel) : values_load_once(pixel);
}

INLINE void correlate_tile(row_shape shape, const narrow_row *row, tile_place at,
                           const float *filters, int64_t c)
{
    vec sums[MAX_TILE], copy[GROUP_TAPS][MAX_SOURCES];
    const tile_source source = source_of(shape, row, at.source + c, at.sources, copy);
    FOR_UNROLLED (o, shape.tile)
        sums[o] = vec_zero();
    for (int turn = shape.grouped ? (int)row->group - 1 : 0;; turn--) {
        for (int64_t r = 0; r < row->tap_rows.count; r++) {
            vec weights[MAX_TAPS];
            FOR_UNROLLED (tap, shape.taps)
                weights[tap] =
                    vec_load(filters + turn * row->turn_floats + r * row->tap_rows.b + tap * LANES);
            const char *pixel = source.start + r * source.down;
            FOR_UNROLLED (i, tile_sources(shape)) {
                if (shape.grouped || __builtin_expect(at.sources >> i & 1, 1)) {
                    const vec x = load_source(shape, pixel);
                    FOR_UNROLLED (o, shape.tile)
                        if (tap_between(shape, i, o) >= 0)
                            sums[o] = vec_fma(x, weights[tap_between(shape, i, o)], sums[o]);
                }
                pixel += source.across;
                if (!shape.grouped)
                    OPAQUE(pixel);
            }
        }
        if (turn == 0)
            break;
        FOR_UNROLLED (o, shape.tile)
            sums[o] = vec_swap_lanes(sums[o], turn ^ (turn - 1));
    }
    const vec bias = row->bias ? vec_load(row->bias + c) : vec_zero();
    value *pixel = at.result + c;
    FOR_UNROLLED (o, shape.tile) {
        const vec y = row->relu ? vec_relu(sums[o] + bias) : sums[o] + bias;
        if (at.results >> o & 1 && LANES == LINE_VALUES && row->stream)
            values_stream(pixel, y);
        else if (at.results >> o & 1)
            values_store_n(pixel, y, LANES);
        pixel += row->channels;
        OPAQUE(pixel);
    }
}

INLINE void gradient_tile(row_shape shape, const narrow_row *row, tile_place at, float *filters,
                          int64_t c)
{
    vec dy[MAX_TILE], copy[GROUP_TAPS][MAX_SOURCES];
    FOR_UNROLLED (o, shape.tile)
        dy[o] = at.results >> o & 1 ? values_load_n(at.result + o * row->channels + c, LANES)
                                    : vec_zero();
    /* A source that no result reads must not bring its NaN. */
    const uint64_t sources =
        at.sources &
        (((uint64_t)1 << ((__builtin_popcountll(at.results) - 1) * shape.stride + shape.taps)) - 1);
    const tile_source source = source_of(shape, row, at.source + c, sources, copy);
    for (int turn = 0;; turn++) {
        for (int64_t r = 0; r < row->tap_rows.count; r++) {
            float *totals = filters + turn * row->turn_floats + r * row->tap_rows.b;
            /* Two sums for each tap keep enough in flight. */
            vec sums[MAX_TAPS][2];
            const int chains = shape.taps * 2 + shape.tile < REGISTERS ? 2 : 1;
            FOR_UNROLLED (tap, shape.taps) {
                sums[tap][0] = vec_load(totals + tap * LANES);
                sums[tap][1] = vec_zero();
            }
            const char *pixel = source.start + r * source.down;
            FOR_UNROLLED (i, tile_sources(shape)) {
                if (shape.grouped || __builtin_expect(sources >> i & 1, 1)) {
                    const vec x = load_source(shape, pixel);
                    FOR_UNROLLED (o, shape.tile) {
                        const int64_t tap = tap_between(shape, i, o);
                        if (tap >= 0)
                            sums[tap][o % chains] = vec_fma(x, dy[o], sums[tap][o % chains]);
                    }
                }
                pixel += source.across;
                if (!shape.grouped)
                    OPAQUE(pixel);
            }
            FOR_UNROLLED (tap, shape.taps)
                vec_store(totals + tap * LANES,
                          chains > 1 ? sums[tap][0] + sums[tap][1] : sums[tap][0]);
        }
        if (!shape.grouped || turn + 1 == row->group)
            break;
        FOR_UNROLLED (o, shape.tile)
            dy[o] = vec_swap_lanes(dy[o], turn ^ (turn + 1));
    }
}

/* Returns the place after `count` values, having asked for them. */
INLINE const value *fetch(const value *next, int64_t count)
{
    for (int64_t i = 0; i < count; i += LINE_VALUES)
        __builtin_prefetch(next + i, 0, 2);
    return next + count;
}

/* The tiles of a row jump about in memory, so the next rows are fetched in order beside them. */
INLINE void run_row(row_shape shape, bool gradient, const narrow_row *given)
{
    const narrow_row row = *given;
    const int64_t vectors = ceil_div(row.channels, LANES);
    /* With a spacing, tiles start where the first tap meets a source. */
    const int64_t start = shape.spacing > 1 ? -(row.pad & 1) : 0,
                  tiles = ceil_div(row.result_cols - start, shape.tile);
    const int64_t source_share = ceil_div(row.next_source_rows * row.source_cols, tiles) * LANES,
                  result_share =
                      row.stream && LANES == LINE_VALUES ? 0 : (int64_t)shape.tile * LANES;
    const value *source = row.source, *next_source = row.next_source;
    value *result = row.result;
    const value *next_result = result + row.result_cols * row.channels;
    for (int64_t col = start; col < row.result_cols; col += shape.tile) {
        const int64_t first = (col * shape.stride - row.pad) / shape.spacing;
        const tile_place at = {source + first * row.channels, result + col * row.channels,
                               columns_inside(first, tile_sources(shape), row.source_cols),
                               columns_inside(col, shape.tile, row.result_cols)};
        for (int64_t i = 0; i < vectors; i++) {
            next_source = fetch(next_source, source_share);
            next_result = fetch(next_result, result_share);
            float *filters = row.filters + i * row.group * row.turn_floats;
            const int64_t c = min64(i * LANES, row.channels - LANES);
            if (gradient)
                gradient_tile(shape, &row, at, filters, c);
            else
                correlate_tile(shape, &row, at, filters, c);
        }
    }
    if (row.stream)
        vec_stream_end();
}

INLINE void run_any_stride(int taps, bool grouped, bool gradient, const narrow_row *row)
{
    if (row->stride == 1)
        run_row((row_shape){taps, 1, 1, 7, grouped}, gradient, row);
    else if (!gradient && row->spreads)
        run_row((row_shape){taps, 1, 2, REGISTERS > 16 ? 14 : 8, grouped}, gradient, row);
    else
        run_row((row_shape){taps, 2, 1, 7, grouped}, gradient, row);
}

#define INSTANCE(name, taps, grouped, gradient)                       \
    static __attribute__((noinline)) void name(const narrow_row *row) \
    {                                                                 \
        run_any_stride(taps, grouped, gradient, row);                 \
    }

INSTANCE(correlate_3, 3, false, false)
INSTANCE(correlate_5, 5, false, false)
INSTANCE(correlate_7, 7, false, false)
INSTANCE(correlate_groups, 3, true, false)
INSTANCE(gradient_3, 3, false, true)
INSTANCE(gradient_5, 5, false, true)
INSTANCE(gradient_7, 7, false, true)
INSTANCE(gradient_groups, 3, true, true)

void TYPED(narrow_correlate)(const narrow_row *row)
{
    (row->group > 1   ? correlate_groups
     : row->taps == 3 ? correlate_3
     : row->taps == 5 ? correlate_5
                      : correlate_7)(row);
}

void TYPED(narrow_gradient)(const narrow_row *row)
{
    (row->group > 1   ? gradient_groups
     : row->taps == 3 ? gradient_3
     : row->taps == 5 ? gradient_5
                      : gradient_7)(row);
}
