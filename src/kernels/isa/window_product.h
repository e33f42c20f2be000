/* The products of kernels/windows.h. A tile sums in *laps* of LINE terms. Each lap fetches a few
 * cache lines ahead, and takes the tile's rows of a as vectors to the extra columns. */
#pragma once

#include "kernels/isa/add_product.h"
#include "kernels/isa/window_moves.h"

#if REGISTERS == 32
#define WINDOW_ROWS 8
#else
#define WINDOW_ROWS 4
#endif

enum { HALF_ROWS = 4, LAP_FETCHES = 8, MOST_EXTRAS = LANES / 4 };

/* Constant in every instance. */
typedef struct {
    int rows, vectors;
    bool copies; /* it reads b in place, and leaves a panel for the tiles below it */
} window_tile;

typedef struct {
    const float *a, *b;
    float *c;
    int64_t extras;
    /* For so many laps, it fetches a line in each of LAP_FETCHES rows. */
    const float *fetch;
    int64_t fetch_laps, fetch_row, fetch_step;
    /* A tile that copies may instead fetch a whole row of the next panel with each term. */
    int64_t b_row, b_ahead;
    float *panel;
} window_work;

typedef vec window_sums[WINDOW_ROWS][PANEL_WIDTH];

typedef struct {
    const float *a[2], *b;
    float *panel;
    int64_t a_row, three_rows, b_row, b_ahead;
} window_cursor;

INLINE const float *row_of_a(const window_cursor *at, int64_t row)
{
    return at->a[row / HALF_ROWS] +
           (row % HALF_ROWS == 3 ? at->three_rows : row % HALF_ROWS * at->a_row);
}

INLINE void add_terms(window_tile tile, window_sums sums, window_cursor *at, int terms)
{
    FOR_UNROLLED (term, terms) {
        vec of_b[PANEL_WIDTH];
        FOR_UNROLLED (j, tile.vectors) {
            of_b[j] = vec_load_once(at->b + j * LANES);
            if (tile.copies)
                vec_store(at->panel + j * LANES, of_b[j]);
            if (tile.copies && j * LANES % LINE == 0)
                __builtin_prefetch(at->b + at->b_ahead + j * LANES, 0, 2);
        }
        FOR_UNROLLED (i, tile.rows)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] = add_product(sums[i][j], vec_set(row_of_a(at, i)[term]), of_b[j]);
        at->b += tile.copies ? at->b_row : PANEL_FLOATS;
        at->panel += tile.copies ? PANEL_FLOATS : 0;
    }
    FOR_UNROLLED (half, ceil_div(tile.rows, HALF_ROWS)) {
        at->a[half] += terms;
        OPAQUE(at->a[half]);
    }
}

/* These sums stay in memory, since the tile has all the registers. */
INLINE void add_extra_lap(window_tile tile, const window_cursor *at, const float *extra, vec *sums)
{
    FOR_UNROLLED (part, LINE / LANES) {
        const vec of_extra = vec_load_once(extra + part * LANES);
        const float *a = at->a[0] + part * LANES;
        FOR_UNROLLED (i, tile.rows) {
            __asm__ volatile("" : "+r"(a)); /* or each row takes a register all through the lap */
            sums[i] = add_product(sums[i], vec_load_once(a), of_extra);
            a += at->a_row;
        }
    }
}

static __attribute__((noinline)) void store_extras(const window_product *p,
                                                   vec (*sums)[WINDOW_ROWS], int64_t rows, float *c)
{
    for (int64_t e = 0; e < p->extras; e++) {
        for (int64_t first = 0; first < rows; first += 4) {
            const vec *four = sums[e] + first;
            const float4 totals = vec_sum4(four[0], four[1], four[2], four[3]);
            for (int64_t i = first; i < min64(first + 4, rows); i++)
                c[i * p->c_row + e] = totals[i - first] + (p->accumulate ? c[i * p->c_row + e] : 0);
        }
    }
}

INLINE void store_window_tile(window_tile tile, const window_product *p, window_sums sums, float *c)
{
    const int64_t c_row = p->c_row;
    const bool accumulate = p->accumulate, stream = LANES == LINE && !tile.copies && p->stream;
    FOR_UNROLLED (i, tile.rows) {
        if (accumulate)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] += vec_load(c + j * LANES);
        FOR_UNROLLED (j, tile.vectors) {
            if (stream)
                vec_stream(c + j * LANES, sums[i][j]);
            else
                vec_store(c + j * LANES, sums[i][j]);
        }
        c += c_row;
        OPAQUE(c);
    }
}

INLINE void compute_window_tile(window_tile tile, const window_product *p, const window_work *w)
{
    const int64_t extras = tile.copies ? 0 : w->extras, depth = p->depth;
    vec extra_sums[MOST_EXTRAS][WINDOW_ROWS];
    for (int64_t e = 0; e < extras; e++)
        FOR_UNROLLED (i, WINDOW_ROWS)
            *(volatile vec *)&extra_sums[e][i] = vec_zero();
    window_sums sums;
    FOR_UNROLLED (i, tile.rows)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = vec_zero();
    window_cursor at = {{w->a, w->a + HALF_ROWS * p->a_row},
                        w->b,
                        w->panel,
                        p->a_row,
                        3 * p->a_row,
                        w->b_row,
                        w->b_ahead};
    OPAQUE(at.three_rows);
    for (int64_t lap = 0; lap * LINE < depth; lap++) {
        if (!tile.copies && lap < w->fetch_laps) {
            const float *line = w->fetch + lap * w->fetch_step;
            const int64_t fetch_row = w->fetch_row;
            FOR_UNROLLED (i, LAP_FETCHES) {
                __builtin_prefetch(line, 0, 2);
                line += fetch_row;
                OPAQUE(line);
            }
        }
        for (int64_t e = 0; e < extras; e++)
            add_extra_lap(tile, &at, p->extra + e * p->extra_row + lap * LINE, extra_sums[e]);
        int64_t left = min64(depth - lap * LINE, LINE);
        for (; !tile.copies && left >= 2; left -= 2)
            add_terms(tile, sums, &at, 2);
        for (; left > 0; left--)
            add_terms(tile, sums, &at, 1);
    }
    store_window_tile(tile, p, sums, w->c);
    if (extras > 0)
        store_extras(p, extra_sums, tile.rows, w->c + p->cols);
}

typedef void window_tile_function(const window_product *p, const window_work *w);

#define WINDOW_TILE(rows, vectors, copies)                                                        \
    static void tile_##rows##_##vectors##_##copies(const window_product *p, const window_work *w) \
    {                                                                                             \
        compute_window_tile((window_tile){rows, vectors, copies}, p, w);                          \
    }
#define WINDOW_TILE_NAME(rows, vectors, copies) tile_##rows##_##vectors##_##copies,
#define WIDTHS(X, rows) \
    X(rows, 1, 0) X(rows, 1, 1) X(rows, 2, 0) X(rows, 2, 1) X(rows, 3, 0) X(rows, 3, 1)
#define LOW_TILES(X) WIDTHS(X, 1) WIDTHS(X, 2) WIDTHS(X, 3) WIDTHS(X, 4)
#if WINDOW_ROWS == 8
#define ALL_TILES(X) LOW_TILES(X) WIDTHS(X, 5) WIDTHS(X, 6) WIDTHS(X, 7) WIDTHS(X, 8)
#else
#define ALL_TILES(X) LOW_TILES(X)
#endif

ALL_TILES(WINDOW_TILE)

/* For the panel that has the first of `cols` columns. */
INLINE window_tile_function *tile_for(int64_t rows, int64_t cols, bool copies)
{
    static window_tile_function *const tiles[] = {ALL_TILES(WINDOW_TILE_NAME)};
    return tiles[((rows - 1) * PANEL_WIDTH + min64(cols / LANES, PANEL_WIDTH) - 1) * 2 + copies];
}

static void multiply_panels(const window_product *p, bool a_is_filters)
{
    window_work w = {.fetch_row = a_is_filters ? p->a_row : p->c_row, .fetch_step = LINE};
    for (int64_t row = 0; row < p->rows; row += WINDOW_ROWS) {
        const int64_t rows = min64(p->rows - row, WINDOW_ROWS);
        const bool has_more = row + rows < p->rows;
        w.a = p->a + row * p->a_row;
        for (int64_t col = 0; col < p->cols; col += PANEL_FLOATS) {
            const bool is_last = col + PANEL_FLOATS >= p->cols;
            w.b = p->b + col * p->depth;
            w.c = p->c + row * p->c_row + col;
            w.extras = col == 0 ? p->extras : 0;
            if (a_is_filters) {
                w.fetch = w.a + rows * p->a_row;
                w.fetch_laps = is_last && has_more ? p->depth / LINE : 0;
            } else {
                w.fetch = is_last ? w.c - col + rows * p->c_row : w.c + PANEL_FLOATS;
                w.fetch_laps =
                    p->stream || (is_last && !has_more) ? 0 : ceil_div(PANEL_FLOATS, LINE);
            }
            tile_for(rows, p->cols - col, false)(p, &w);
        }
    }
    if (p->stream)
        vec_stream_end();
}

/* The tiles under the first share out the fetching of the next panel, if there are enough.
 * A lone tile is too quick for that distance, and fetches from the next product. */
static void multiply_filters(const window_product *p, int64_t b_row, const float *next,
                             float *panel)
{
    enum { TURNS = LINE / LAP_FETCHES, FETCHERS = TURNS * ((PANEL_FLOATS + LINE - 1) / LINE) };
    const int64_t tiles = ceil_div(p->rows, WINDOW_ROWS), height = p->rows / tiles,
                  taller = p->rows % tiles;
    window_work w = {
        .fetch_row = b_row, .fetch_step = LINE * b_row, .b_row = b_row, .panel = panel};
    for (int64_t col = 0; col < p->cols; col += PANEL_FLOATS) {
        const float *upcoming = col + PANEL_FLOATS < p->cols ? p->b + col + PANEL_FLOATS : next;
        w.b_ahead = tiles > FETCHERS ? 0 : tiles > 1 ? upcoming - (p->b + col) : next - p->b;
        for (int64_t tile = 0, row = 0; tile < tiles; tile++) {
            const int64_t rows = height + (tile < taller), turn = max64(tile - 1, 0);
            w.a = p->a + row * p->a_row;
            w.b = tile == 0 ? p->b + col : panel;
            w.c = p->c + row * p->c_row + col;
            w.fetch = upcoming + turn / TURNS * LINE + turn % TURNS * LAP_FETCHES * b_row;
            w.fetch_laps = tiles > FETCHERS && turn < FETCHERS ? p->depth : 0;
            tile_for(rows, p->cols - col, tile == 0)(p, &w);
            row += rows;
        }
    }
}
