/* The register-blocked product under every convolution and dense layer. In a build for bf16, its
 * operands are pairs. */
#pragma once

#include "kernels/isa/values.h"

#if defined(BF16_VALUES) && !defined(BF16_INSTRUCTIONS)
#define STEP_PARTS 2 /* one for each value of a pair */
#else
#define STEP_PARTS 1
#endif

/* Narrow tiles are twice as tall, to keep enough sums in flight. */
#define TALL_ROWS (2 * TILE_ROWS)

/* Constant in every instance, so that the sums live in registers. */
typedef struct {
    int rows, vectors;
    bool ragged; /* its last vector has fewer than LANES columns */
    bool columnwise;
    enum {
        ANY_LOOPS,
        ONE_LOOP, /* the sum has just its inner loop */
        PACKED    /* and that walks along a row of a, and down a contiguous panel of b */
    } loops;
} tile_shape;

typedef vec tile_sums[TALL_ROWS][PANEL_VECTORS];

/* The operands in the inner loop. A tall tile has a second pointer for its lower rows. */
typedef struct {
    const float *a[2], *b;
    int64_t a_row, a_step, b_step;
} operands;

/* The columns of vector `j`, if the last has `width`. */
INLINE int64_t vector_width(tile_shape shape, int64_t j, int64_t width)
{
    return j + 1 < shape.vectors ? LANES : width;
}

INLINE bool narrows(const matmul *m)
{
    return IS_BF16 && m->c_type == VALUES_BF16;
}

INLINE int64_t c_bytes(const matmul *m, int64_t count)
{
    return narrows(m) ? 2 * count : 4 * count;
}

INLINE vec multiply_add(vec a, vec b, vec sum)
{
#ifdef BF16_INSTRUCTIONS
    if (IS_BF16)
        return vec_dot_pairs(a, b, sum);
#endif
    return vec_fma(a, b, sum);
}

INLINE vec part_of(vec operand, int64_t part)
{
    return STEP_PARTS > 1 ? vec_of_pair(operand, part) : operand;
}

INLINE void clear_sums(tile_shape shape, tile_sums sums)
{
    FOR_UNROLLED (i, shape.rows)
        FOR_UNROLLED (j, shape.vectors)
            sums[i][j] = vec_zero();
}

INLINE void add_part(tile_shape shape, tile_sums sums, const operands *at, int64_t width,
                     int64_t part)
{
    vec b_vectors[PANEL_VECTORS];
    FOR_UNROLLED (j, shape.vectors)
        b_vectors[j] = part_of(vec_load_n(at->b + j * LANES, vector_width(shape, j, width)), part);
    FOR_UNROLLED (i, shape.rows) {
        const float *a = at->a[i / TILE_ROWS] + i % TILE_ROWS * at->a_row;
        FOR_UNROLLED (j, shape.vectors) {
            const vec a_vector = shape.columnwise
                                     ? vec_load_n(a + j * LANES, vector_width(shape, j, width))
                                 : IS_BF16 ? part_of(vec_set_pair(a), part)
                                           : vec_set(*a);
            sums[i][j] = multiply_add(a_vector, b_vectors[j], sums[i][j]);
        }
    }
}

INLINE void add_step(tile_shape shape, tile_sums sums, operands *at, int64_t width)
{
    add_part(shape, sums, at, width, 0);
    if (STEP_PARTS > 1) {
        /* The operands are loaded again, as there are no registers to keep them in. */
        OPAQUE(at->b);
        FOR_UNROLLED (half, ceil_div(shape.rows, TILE_ROWS))
            OPAQUE(at->a[half]);
        add_part(shape, sums, at, width, 1);
    }
    FOR_UNROLLED (half, ceil_div(shape.rows, TILE_ROWS)) {
        at->a[half] += at->a_step;
        if (shape.loops != PACKED)
            OPAQUE(at->a[half]);
    }
    at->b += at->b_step;
}

INLINE void reduce(tile_shape shape, const matmul *m, tile_sums sums, const float *a_tile,
                   const float *b_tile, int64_t width, int64_t ahead)
{
    const strided_loop inner = m->inner;
    const int64_t a_row = m->a_row;
    const bool wide = shape.vectors == PANEL_VECTORS;
    const bool fetches = wide || !shape.columnwise;
    prefetcher *upcoming = fetches ? m->upcoming : NULL;
    const int which = upcoming && upcoming->next[0] >= upcoming->end[0];
    if (upcoming && upcoming->next[which] >= upcoming->end[which])
        upcoming = NULL;
    const char *fetch = upcoming ? upcoming->next[which] : (const char *)m;
    const int64_t fetch_step = upcoming ? upcoming->step : 0;
    int64_t laps = m->outermost.extra;
    for (int64_t outer = laps < 0 ? 0 : m->outer.count; outer > 0;) {
        const float *a_run = a_tile, *b_run = b_tile;
        for (int64_t middle = m->middle.count; middle > 0; middle--) {
            operands at = {{a_run, a_run + TILE_ROWS * a_row}, b_run, a_row, inner.a, inner.b};
            int64_t left = inner.count;
            for (; fetches && left >= 2; left -= 2, fetch += 2 * fetch_step) {
                __builtin_prefetch(fetch, 0, 2);
                FOR_UNROLLED (i, 2) {
                    if (wide && !shape.columnwise)
                        __builtin_prefetch(at.b + ahead, 0, 2);
                    if (i == 1 && shape.vectors * 2 <= PANEL_VECTORS)
                        __builtin_prefetch(fetch + fetch_step, 0, 2);
                    add_step(shape, sums, &at, width);
                }
            }
            for (; left > 0; left--)
                add_step(shape, sums, &at, width);
            a_run += m->middle.a;
            b_run += m->middle.b;
        }
        a_tile += m->outer.a;
        b_tile += m->outer.b;
        if (--outer == 0 && laps-- > 0) {
            outer = m->outer.count;
            a_tile += m->outermost.a - outer * m->outer.a;
            b_tile += m->outermost.b - outer * m->outer.b;
        }
    }
    if (upcoming)
        upcoming->next[which] = fetch;
}

INLINE void store_tile(tile_shape shape, bool stream, tile_sums sums, float *c, int64_t c_row,
                       int64_t width)
{
    FOR_UNROLLED (i, shape.rows) {
        FOR_UNROLLED (j, shape.vectors) {
            if (stream)
                vec_stream(c + j * LANES, sums[i][j]);
            else
                vec_store_n(c + j * LANES, sums[i][j], vector_width(shape, j, width));
        }
        c += c_row;
        OPAQUE(c);
    }
}

/* Two whole vectors are narrowed and stored as one. */
INLINE void store_narrowed(tile_shape shape, bool stream, tile_sums sums, bf16 *c, int64_t c_row,
                           int64_t width)
{
    const int64_t twins = (shape.vectors - shape.ragged) / 2;
    FOR_UNROLLED (i, shape.rows) {
        FOR_UNROLLED (j, twins) {
            const vec halves = vec_narrow(sums[i][2 * j], sums[i][2 * j + 1]);
            if (stream)
                vec_stream((void *)(c + 2 * j * LANES), halves);
            else
                memcpy(c + 2 * j * LANES, &halves, sizeof halves);
        }
        FOR_UNROLLED (j, shape.vectors)
            if (j >= 2 * twins)
                vec_store_bf16_n(c + j * LANES, sums[i][j], vector_width(shape, j, width));
        c += c_row;
        OPAQUE(c);
    }
}

INLINE void finish(tile_shape shape, const matmul *m, tile_sums sums, void *c_tile, int64_t row,
                   int64_t col, int64_t width)
{
    const int64_t c_row = m->c_row;
    if (m->accumulate) {
        const float *c = c_tile;
        FOR_UNROLLED (i, shape.rows) {
            FOR_UNROLLED (j, shape.vectors)
                sums[i][j] += vec_load_n(c + j * LANES, vector_width(shape, j, width));
            c += c_row;
            OPAQUE(c);
        }
    }
    if (m->col_bias)
        FOR_UNROLLED (j, shape.vectors)
            FOR_UNROLLED (i, shape.rows)
                sums[i][j] +=
                    vec_load_n(m->col_bias + col + j * LANES, vector_width(shape, j, width));
    if (!IS_BF16 && m->row_bias)
        FOR_UNROLLED (i, shape.rows)
            FOR_UNROLLED (j, shape.vectors)
                sums[i][j] += vec_set(m->row_bias[row + i]);
    if (m->relu)
        FOR_UNROLLED (i, shape.rows)
            FOR_UNROLLED (j, shape.vectors)
                sums[i][j] = vec_relu(sums[i][j]);
    const bool stream = !shape.ragged && shape.vectors * LANES % LINE == 0 && m->stream;
    if (narrows(m))
        store_narrowed(shape, stream && shape.vectors * LANES % LINE_VALUES == 0, sums, c_tile,
                       c_row, width);
    else if (!IS_BF16 && stream)
        store_tile(shape, true, sums, c_tile, c_row, width);
    else
        store_tile(shape, false, sums, c_tile, c_row, width);
}

INLINE void prefetch_tile(tile_shape shape, const char *first, int64_t row_stride, int64_t size)
{
    FOR_UNROLLED (i, shape.rows) {
        FOR_UNROLLED (line, ceil_div((int64_t)shape.vectors * LANES, LINE))
            __builtin_prefetch(first + line * LINE * size);
        first += row_stride * size;
        OPAQUE(first);
    }
}

INLINE void compute_tile(tile_shape shape, const matmul *m, int64_t repeat, int64_t row,
                         int64_t col)
{
    const int64_t width = shape.ragged ? m->cols & (LANES - 1) : LANES;
    const int64_t b_col = m->b_panel ? col / PANEL * m->b_panel + col % PANEL : col;
    /* Successive tiles share out the prefetching of the lines in one row of the panel. */
    const int64_t ahead = m->b_ahead + (PANEL > LINE ? row / shape.rows * LINE % PANEL : 0);
    tile_sums sums;
    clear_sums(shape, sums);
    const float *a = m->a + repeat * m->repeat.a + row * m->a_row + (shape.columnwise ? col : 0);
    char *c = (char *)m->c + c_bytes(m, repeat * m->repeat.c + row * m->c_row + col);
    if (shape.columnwise && m->a_ahead)
        prefetch_tile(shape, (const char *)(a + m->a_ahead), m->a_row, sizeof *a);
    if (m->c_ahead)
        prefetch_tile(shape, c + c_bytes(m, m->c_ahead), m->c_row, c_bytes(m, 1));
    reduce(shape, m, sums, a, m->b + repeat * m->repeat.b + b_col, width, ahead);
    finish(shape, m, sums, c, row, col, width);
}

/* A run of the widest tiles, down or across, whose sums have one loop. Such sums are often short,
 * so all that can be worked out beforehand is. */
INLINE void compute_run(tile_shape shape, const matmul *m, int64_t repeat, int64_t row, int64_t col,
                        int64_t tiles)
{
    const int64_t a_row = m->a_row, c_row = m->c_row, c_ahead = m->c_ahead, depth = m->inner.count;
    const int64_t b_panel = m->b_panel ? m->b_panel : PANEL;
    const int64_t down = m->across ? 0 : shape.rows, across = m->across ? PANEL : 0;
    const int64_t a_next = down * a_row, b_next = across / PANEL * b_panel,
                  c_next = c_bytes(m, down * c_row + across), c_size = c_bytes(m, 1);
    const float *a = m->a + repeat * m->repeat.a + row * a_row;
    const float *b = m->b + repeat * m->repeat.b + col / PANEL * b_panel;
    char *c = (char *)m->c + c_bytes(m, repeat * m->repeat.c + row * c_row + col);
    const bool plain =
        !m->accumulate && !m->col_bias && !m->row_bias && !m->relu && !m->stream && !narrows(m);
    prefetcher idle = {{(const char *)m, (const char *)m}, {(const char *)m, (const char *)m}, 0};
    prefetcher *upcoming = m->upcoming ? m->upcoming : &idle;
    for (; tiles > 0; tiles--, a += a_next, b += b_next, c += c_next, row += down, col += across) {
        const int which = upcoming->next[0] >= upcoming->end[0];
        const char *fetch = upcoming->next[which];
        const int64_t fetch_step = fetch < upcoming->end[which] ? 2 * upcoming->step : 0;
        const int64_t ahead = m->b_ahead + (PANEL > LINE ? row / shape.rows * LINE % PANEL : 0);
        operands at = {{a, a},
                       b,
                       a_row,
                       shape.loops == PACKED ? 1 : m->inner.a,
                       shape.loops == PACKED ? PANEL : m->inner.b};
        tile_sums sums;
        clear_sums(shape, sums);
        if (c_ahead)
            prefetch_tile(shape, c + c_ahead * c_size, c_row, c_size);
        for (int64_t pairs = depth >> 1; pairs > 0; pairs--, fetch += fetch_step) {
            __builtin_prefetch(fetch, 0, 2);
            FOR_UNROLLED (i, 2) {
                __builtin_prefetch(at.b + ahead, 0, 2);
                add_step(shape, sums, &at, LANES);
            }
        }
        if (depth & 1)
            add_step(shape, sums, &at, LANES);
        upcoming->next[which] = fetch;
        if (plain)
            store_tile(shape, false, sums, (void *)c, c_row, LANES);
        else
            finish(shape, m, sums, c, row, col, LANES);
    }
}

/* A plain product usually goes down first, so that a panel of b stays in L1. A columnwise one has
 * little reuse, and goes across, in the order of memory. */
INLINE void compute_tiles(tile_shape shape, const matmul *m, range rows, range cols)
{
    const int64_t tile_cols = (int64_t)shape.vectors * LANES;
    if (shape.loops != ANY_LOOPS) {
        const int64_t down = range_size(rows) / shape.rows, across = range_size(cols) / PANEL;
        for (int64_t repeat = 0; repeat <= m->repeat.extra; repeat++)
            for (int64_t run = 0; run < (m->across ? down : across); run++)
                compute_run(shape, m, repeat, rows.first + (m->across ? run * shape.rows : 0),
                            cols.first + (m->across ? 0 : run * PANEL), m->across ? across : down);
        return;
    }
    const int64_t stripe = shape.columnwise || m->across ? range_size(cols) : tile_cols;
    for (int64_t repeat = 0; repeat <= m->repeat.extra; repeat++)
        for (int64_t first = cols.first; first < cols.end; first += stripe)
            for (int64_t row = rows.first; row < rows.end; row += shape.rows)
                for (int64_t col = first; col < first + stripe; col += tile_cols)
                    compute_tile(shape, m, repeat, row, col);
}

typedef void tiles_function(const matmul *m, range rows, range cols);

/* A family is the tiles of one width, in every height. */
#define SHORT_HEIGHTS(X, ...) \
    X(1, __VA_ARGS__)         \
    X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__)
#define TALL_HEIGHTS(X, ...)      \
    SHORT_HEIGHTS(X, __VA_ARGS__) \
    X(7, __VA_ARGS__)             \
    X(8, __VA_ARGS__) X(9, __VA_ARGS__) X(10, __VA_ARGS__) X(11, __VA_ARGS__) X(12, __VA_ARGS__)
#define INSTANCE(height, family, ...)                                      \
    static void family##_##height(const matmul *m, range rows, range cols) \
    {                                                                      \
        compute_tiles((tile_shape){height, __VA_ARGS__}, m, rows, cols);   \
    }
#define ENTRY(height, family) family##_##height,
#define FAMILY(family, HEIGHTS, ...)       \
    HEIGHTS(INSTANCE, family, __VA_ARGS__) \
    static tiles_function *const family[] = {HEIGHTS(ENTRY, family)}

FAMILY(widest, SHORT_HEIGHTS, PANEL_VECTORS, false, false, ANY_LOOPS);
FAMILY(one_loop_wide, SHORT_HEIGHTS, PANEL_VECTORS, false, false, ONE_LOOP);
FAMILY(packed, SHORT_HEIGHTS, PANEL_VECTORS, false, false, PACKED);
#if PANEL_VECTORS == 4
FAMILY(triple, SHORT_HEIGHTS, 3, false, false, ANY_LOOPS);
FAMILY(twin, TALL_HEIGHTS, 2, false, false, ANY_LOOPS);
FAMILY(ragged_twin, TALL_HEIGHTS, 2, true, false, ANY_LOOPS);
#endif
FAMILY(single, TALL_HEIGHTS, 1, false, false, ANY_LOOPS);
FAMILY(ragged, TALL_HEIGHTS, 1, true, false, ANY_LOOPS);

/* Covers the rows with tiles of nearly one height: 14 rows are 5 + 5 + 4, never 6 + 6 + 2. Tiles of
 * both heights take their turn on each `stripe` of columns. */
INLINE void cover(tiles_function *const *family, int64_t tallest, const matmul *m, range cols,
                  int64_t stripe)
{
    if (cols.first == cols.end)
        return;
    if (m->rows <= tallest || m->rows % tallest == 0) {
        family[min64(m->rows, tallest) - 1](m, (range){0, m->rows}, cols);
        return;
    }
    const int64_t tiles = ceil_div(m->rows, tallest), height = m->rows / tiles;
    const int64_t split = (m->rows - tiles * height) * (height + 1);
    for (int64_t col = cols.first; col < cols.end; col += stripe) {
        const range some = {col, min64(col + stripe, cols.end)};
        if (split > 0)
            family[height](m, (range){0, split}, some);
        family[height - 1](m, (range){split, m->rows}, some);
    }
}

INLINE void multiply(const matmul *m)
{
    if (m->rows == 0)
        return;
    const int64_t panels_end = m->cols / PANEL * PANEL, vectors_end = m->cols / LANES * LANES;
    range rest = {panels_end, vectors_end}, tail = {vectors_end, m->cols};
    const bool one_loop = m->middle.count == 1 && m->outer.count == 1 && m->outermost.extra == 0;
    cover(!one_loop                                ? widest
          : m->inner.a == 1 && m->inner.b == PANEL ? packed
                                                   : one_loop_wide,
          TILE_ROWS, m, (range){0, panels_end}, m->across ? m->cols : PANEL);
#if PANEL_VECTORS == 4
    if (range_size(rest) / LANES == 3)
        cover(triple, COUNT_OF(triple), m, rest, PANEL);
    if (range_size(rest) / LANES == 2)
        cover(twin, COUNT_OF(twin), m, rest, PANEL);
    /* A lone vector loads as often as it multiplies, so two of those are better as one tile. */
    if (range_size(rest) == LANES && vectors_end < m->cols) {
        cover(ragged_twin, COUNT_OF(ragged_twin), m, (range){panels_end, m->cols}, PANEL);
        rest.end = rest.first;
        tail.end = tail.first;
    }
#endif
    if (range_size(rest) == LANES)
        cover(single, COUNT_OF(single), m, rest, PANEL);
    cover(ragged, COUNT_OF(ragged), m, tail, PANEL);
    if (m->stream)
        vec_stream_end();
}
