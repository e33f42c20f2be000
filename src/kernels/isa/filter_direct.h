/* Direct filtering. A tile is a few lines of a few vectors of pixels, and its lines share each load
 * of the image: they are one row of several filters, or neighbouring rows of one filter. */
#pragma once

#include "kernels/isa/real.h"

enum { TILE_LINES = 4, LINE_VECTORS = REGISTERS == 32 ? 4 : 3, MOST_VECTORS = 8 };

typedef enum { ACROSS_FILTERS, ACROSS_ROWS, ONE_LINE } tile_kind;

typedef struct {
    const real *in, *weights;
    real *out;
} tile_origin;

/* Adds one row of the image to lines [first, end). Each has its own row of `s` weights. */
INLINE void add_row(int first, int end, int vectors, rvec sums[TILE_LINES][MOST_VECTORS],
                    const real *in, const real *weights, int64_t weights_line, int64_t s)
{
    const real *const last = in + s;
    do {
        rvec pixels[MOST_VECTORS];
        FOR_UNROLLED (v, vectors)
            pixels[v] = end - first > 1 ? rvec_load_once(in + v * REAL_LANES)
                                        : rvec_load(in + v * REAL_LANES);
        FOR_UNROLLED (line, end - first)
            FOR_UNROLLED (v, vectors)
                sums[first + line][v] += pixels[v] * weights[line * weights_line];
        weights++;
    } while (++in < last);
}

/* Row i of the image meets row i - line of the filter, so the lines join and leave in turn. */
INLINE void add_staggered_rows(int vectors, rvec sums[TILE_LINES][MOST_VECTORS],
                               const correlation *c, const real *in, const real *weights)
{
    const int64_t r = c->r, s = c->s, step = c->weights_row;
    FOR_UNROLLED (i, TILE_LINES - 1)
        add_row(0, (int)i + 1, vectors, sums, in + i * c->in_row, weights + i * step, -step, s);
    for (int64_t i = TILE_LINES - 1; i < r; i++)
        add_row(0, TILE_LINES, vectors, sums, in + i * c->in_row, weights + i * step, -step, s);
    FOR_UNROLLED (i, TILE_LINES - 1)
        add_row((int)i + 1, TILE_LINES, vectors, sums, in + (r + i) * c->in_row,
                weights + (r - 1) * step, -step, s);
}

/* Columns [x, x + cols), where only a tile of one vector may be partial. */
INLINE void run_tile(tile_kind kind, int vectors, const correlation *c, tile_origin at, int64_t x,
                     int64_t cols, put_mode put)
{
    const int lines = kind == ONE_LINE ? 1 : TILE_LINES;
    rvec sums[TILE_LINES][MOST_VECTORS];
    FOR_UNROLLED (line, lines)
        FOR_UNROLLED (v, vectors)
            sums[line][v] = (rvec){0};
    if (kind == ACROSS_ROWS)
        add_staggered_rows(vectors, sums, c, at.in + x, at.weights);
    else
        for (int64_t i = 0; i < c->r; i++)
            add_row(0, lines, vectors, sums, at.in + x + i * c->in_row,
                    at.weights + i * c->weights_row, c->weights_filter, c->s);

    const int64_t out_line = kind == ACROSS_ROWS ? c->out_row : c->out_filter;
    const int64_t lanes = vectors > 1 ? REAL_LANES : cols;
    FOR_UNROLLED (line, lines) {
        real *const out = at.out + line * out_line + x;
        if (put == PUT_ADD)
            FOR_UNROLLED (v, vectors)
                sums[line][v] += rvec_load_n(out + v * REAL_LANES, lanes);
        if (put == PUT_STREAM && lanes == REAL_LANES)
            FOR_UNROLLED (v, vectors)
                rvec_stream(out + v * REAL_LANES, sums[line][v]);
        else
            FOR_UNROLLED (v, vectors)
                rvec_store_n(out + v * REAL_LANES, sums[line][v], lanes);
    }
}

INLINE void run_lines(tile_kind kind, const correlation *job, tile_origin at)
{
    const correlation c = *job; /* a copy, which stores cannot alias */
    const int vectors = kind == ONE_LINE ? MOST_VECTORS : LINE_VECTORS;
    const int64_t width = (int64_t)vectors * REAL_LANES;
    const int64_t out_line = kind == ONE_LINE ? 0 : kind == ACROSS_ROWS ? c.out_row : c.out_filter;
    const bool alike = out_line % REAL_LANES == 0; /* in their alignment */
    const put_mode put = c.put == PUT_STREAM && !alike ? PUT_STORE : c.put;
    int64_t head = alike ? (int64_t)(-(uintptr_t)at.out % sizeof(rvec) / sizeof(real)) : 0;
    for (int64_t x = 0; x < c.cols; head = 0) {
        for (; !head && x + width <= c.cols; x += width)
            run_tile(kind, vectors, &c, at, x, width, put);
        const int64_t cols = min64(head ? head : REAL_LANES, c.cols - x);
        if (cols > 0)
            run_tile(kind, 1, &c, at, x, cols, put);
        x += cols;
    }
}

static __attribute__((noinline)) void across_filters(const correlation *c, tile_origin at)
{
    run_lines(ACROSS_FILTERS, c, at);
}

static __attribute__((noinline)) void across_rows(const correlation *c, tile_origin at)
{
    run_lines(ACROSS_ROWS, c, at);
}

static __attribute__((noinline)) void one_line(const correlation *c, tile_origin at)
{
    run_lines(ONE_LINE, c, at);
}

static tile_origin origin_of(const correlation *c, int64_t filter, int64_t row)
{
    return (tile_origin){(const real *)c->in + row * c->in_row,
                         (const real *)c->weights + filter * c->weights_filter,
                         (real *)c->out + filter * c->out_filter + row * c->out_row};
}

static void correlate(const correlation *c)
{
    int64_t filter = 0;
    for (; filter + TILE_LINES <= c->filters; filter += TILE_LINES)
        for (int64_t row = 0; row < c->rows; row++)
            across_filters(c, origin_of(c, filter, row));
    for (; filter < c->filters; filter++) {
        int64_t row = 0;
        for (; c->r >= TILE_LINES - 1 && row + TILE_LINES <= c->rows; row += TILE_LINES)
            across_rows(c, origin_of(c, filter, row));
        for (; row < c->rows; row++)
            one_line(c, origin_of(c, filter, row));
    }
    if (c->put == PUT_STREAM)
        vec_stream_end();
}
