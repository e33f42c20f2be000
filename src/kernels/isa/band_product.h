/* The product of a band of pixels with one panel of filters; see kernels/bands.h. */
#pragma once

#include "kernels/bands.h"
#include "kernels/isa/activations.h"
#include "kernels/isa/add_product.h"

enum { TALLEST_TILE = 12, ROWS_PER_POINTER = 6 };

/* Constant in every instance, so that the sums live in registers. */
typedef struct {
    int rows, vectors;
} panel_tile;

typedef vec panel_sums[TALLEST_TILE][WIDEST_PANEL];

typedef struct {
    const float *a[2], *b;          /* a tall tile has a second pointer for its lower rows */
    int64_t rows[ROWS_PER_POINTER]; /* bytes from a pointer to each of its rows */
} panel_operands;

INLINE void add_panel_term(panel_tile tile, panel_sums sums, panel_operands *at)
{
    vec of_b[WIDEST_PANEL];
    FOR_UNROLLED (j, tile.vectors)
        of_b[j] = vec_load(at->b + j * LANES);
    FOR_UNROLLED (i, tile.rows) {
        const char *a = (const char *)at->a[i / ROWS_PER_POINTER];
        const vec factor = vec_set(*(const float *)(a + at->rows[i % ROWS_PER_POINTER]));
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = tile.vectors > 1 ? add_product(sums[i][j], factor, of_b[j])
                                          : vec_fma(factor, of_b[j], sums[i][j]);
    }
    FOR_UNROLLED (half, ceil_div(tile.rows, ROWS_PER_POINTER)) {
        at->a[half]++;
        OPAQUE(at->a[half]);
    }
    at->b += (int64_t)tile.vectors * LANES;
}

/* The offsets of rows 2 and 4 are left to the scaling of an address, which saves two registers. */
INLINE panel_operands operands_at(const panel_product *p, int64_t row)
{
    const float *a = p->a + row * p->a_row;
    int64_t one = p->a_row * (int64_t)sizeof *a, three = 3 * one, five = 5 * one;
    OPAQUE(one);
    OPAQUE(three);
    OPAQUE(five);
    return (panel_operands){
        {a, a + ROWS_PER_POINTER * p->a_row}, p->b, {0, one, 2 * one, three, 4 * one, five}};
}

INLINE void fetch_panel_tile(panel_tile tile, const float *first, int64_t row_stride)
{
    FOR_UNROLLED (i, tile.rows) {
        FOR_UNROLLED (line, ceil_div((int64_t)tile.vectors * LANES, LINE))
            __builtin_prefetch(first + line * LINE);
        first += row_stride;
        OPAQUE(first);
    }
}

/* The columns of vector j, if the last has `width`. */
INLINE int64_t panel_lanes(panel_tile tile, int64_t j, int64_t width)
{
    return j + 1 < tile.vectors ? LANES : width;
}

INLINE void store_panel_tile(panel_tile tile, const panel_product *p, panel_sums sums, int64_t row,
                             int64_t width)
{
    if (p->addend) {
        const float *addend = p->addend + row * p->addend_row;
        FOR_UNROLLED (i, tile.rows) {
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] += vec_load_n(addend + j * LANES, panel_lanes(tile, j, width));
            addend += p->addend_row;
            OPAQUE(addend);
        }
    }
    if (p->bounds.applies)
        FOR_UNROLLED (i, tile.rows)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] = vec_clamp(sums[i][j], p->bounds.low, p->bounds.high);
    const int64_t c_row = p->c_row;
    float *c = p->c + row * c_row;
    FOR_UNROLLED (i, tile.rows) {
        FOR_UNROLLED (j, tile.vectors)
            vec_store_n(c + j * LANES, sums[i][j], panel_lanes(tile, j, width));
        c += c_row;
        OPAQUE(c);
    }
}

INLINE void multiply_panel_tiles(panel_tile tile, panel_product *p, range rows)
{
    const int64_t width = p->cols - (int64_t)(tile.vectors - 1) * LANES;
    fetch_cursor first = p->fetches[0], second = p->fetches[1];
    for (int64_t row = rows.first; row < rows.end; row += tile.rows) {
        panel_sums sums;
        FOR_UNROLLED (j, tile.vectors) {
            const vec bias =
                p->bias ? vec_load_n(p->bias + j * LANES, panel_lanes(tile, j, width)) : vec_zero();
            FOR_UNROLLED (i, tile.rows)
                sums[i][j] = bias;
        }
        if (p->fetches_results) {
            if (p->addend)
                fetch_panel_tile(tile, p->addend + row * p->addend_row, p->addend_row);
            fetch_panel_tile(tile, p->c + row * p->c_row, p->c_row);
        }
        panel_operands at = operands_at(p, row);
        const float *end = at.b + p->depth * tile.vectors * LANES;
        /* With an odd term after the loop instead, GCC spills sums inside it. */
        do {
            __builtin_prefetch(first.next, 0, 2);
            __builtin_prefetch(second.next, 0, 2);
            first.next += first.step;
            second.next += second.step;
            add_panel_term(tile, sums, &at);
            if (at.b >= end)
                break;
            add_panel_term(tile, sums, &at);
        } while (at.b < end);
        store_panel_tile(tile, p, sums, row, width);
    }
    p->fetches[0].next = first.next;
    p->fetches[1].next = second.next;
}

typedef void panel_tiles_function(panel_product *p, range rows);

/* clang-format off */
#define UP_TO_4(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors)
#define UP_TO_6(X, vectors) UP_TO_4(X, vectors) X(5, vectors) X(6, vectors)
#define UP_TO_8(X, vectors) UP_TO_6(X, vectors) X(7, vectors) X(8, vectors)
#define UP_TO_12(X, vectors) UP_TO_8(X, vectors) X(9, vectors) X(10, vectors) X(11, vectors) X(12, vectors)
#if PANEL_VECTORS == 4
#define PANEL_TILES(X) UP_TO_12(X, 1) UP_TO_12(X, 2) UP_TO_8(X, 3) UP_TO_6(X, 4)
#define PANEL_TILE_ROWS {0, 12, 12, 8, 6}
#else
#define PANEL_TILES(X) UP_TO_12(X, 1) UP_TO_6(X, 2) UP_TO_4(X, 3)
#define PANEL_TILE_ROWS {0, 12, 6, 4, 0}
#endif
/* clang-format on */

#define PANEL_TILE_INSTANCE(height, vectors)                                   \
    static void panel_tiles_##height##_##vectors(panel_product *p, range rows) \
    {                                                                          \
        multiply_panel_tiles((panel_tile){height, vectors}, p, rows);          \
    }
#define PANEL_TILE_ENTRY(height, vectors) [vectors][height] = panel_tiles_##height##_##vectors,

PANEL_TILES(PANEL_TILE_INSTANCE)

/* Covers the rows with tiles of nearly one height. */
static void multiply_panel(panel_product *p)
{
    static panel_tiles_function *const instances[WIDEST_PANEL + 1][TALLEST_TILE + 1] = {
        PANEL_TILES(PANEL_TILE_ENTRY)};
    static const int64_t tallest[] = PANEL_TILE_ROWS;
    const int64_t vectors = ceil_div(p->cols, LANES), tiles = ceil_div(p->rows, tallest[vectors]),
                  height = p->rows / tiles, split = p->rows % tiles * (height + 1);
    if (split > 0)
        instances[vectors][height + 1](p, (range){0, split});
    instances[vectors][height](p, (range){split, p->rows});
}
