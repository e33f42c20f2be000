#include "kernels/point_products.h"

#include <stddef.h>

#include "kernels/isa/values.h"

#ifndef BF16_VALUES

enum { MOST_ROWS = 12, ROWS_PER_POINTER = 6, LINE_BYTES = 4 * LINE };

/* Constant in every instance, so that the sums live in registers. */
typedef struct {
    int rows, vectors;
    bool transposed;
} product_shape;

typedef vec product_sums[MOST_ROWS][PANEL_VECTORS];

/* Of b and c. A tile of narrow vectors may cover only part of a line. */
INLINE int64_t row_floats(product_shape shape)
{
    return max64((int64_t)shape.vectors * LANES, LINE);
}

/* One step along the sum. */
INLINE void add_terms(product_shape shape, product_sums sums, const float *a[2], int64_t a_stride,
                      const float **b)
{
    vec b_row[PANEL_VECTORS];
    FOR_UNROLLED (j, shape.vectors)
        b_row[j] = vec_load(*b + j * LANES);
    FOR_UNROLLED (i, shape.rows) {
        const vec factor = vec_set(
            shape.transposed ? a[0][i] : a[i / ROWS_PER_POINTER][i % ROWS_PER_POINTER * a_stride]);
        FOR_UNROLLED (j, shape.vectors)
            sums[i][j] = vec_fma(factor, b_row[j], sums[i][j]);
    }
    FOR_UNROLLED (half, shape.transposed ? 1 : ceil_div(shape.rows, ROWS_PER_POINTER)) {
        a[half] += shape.transposed ? a_stride : 1;
        OPAQUE(a[half]);
    }
    *b += row_floats(shape);
}

/* The fetches of two steps. */
INLINE void fetch_some(product_shape shape, const char *next[FETCH_STREAMS],
                       const int64_t steps[FETCH_STREAMS])
{
    FOR_UNROLLED (i, FETCH_STREAMS) {
        __builtin_prefetch(next[i], 0, 2);
        if (i != FETCH_STRIPS && 4 * shape.rows * shape.vectors > TURN_MULTIPLIES)
            __builtin_prefetch(next[i] + LINE_BYTES, 0, 2);
        next[i] += steps[i];
    }
}

/* A stream that has ended stays on its last line. */
static void start_next_run(fetch_stream *s)
{
    if (s->later_count > 0) {
        s->now = *s->later++;
        s->later_count--;
    } else {
        s->now = (byte_run){(const char *)s, (const char *)(s + 1)};
        s->step = 0;
    }
}

INLINE void multiply_tile(product_shape shape, const point_product *p, const float *a_tile,
                          const float *b, float *c)
{
    fetch_stream *streams = p->streams;
    const int64_t a_stride = p->a_stride;
    const float *a[2] = {a_tile, a_tile + ROWS_PER_POINTER * a_stride};
    const char *next[FETCH_STREAMS];
    FOR_UNROLLED (i, FETCH_STREAMS)
        if (__builtin_expect(streams[i].now.first >= streams[i].now.end, 0))
            start_next_run(&streams[i]);
    int64_t steps[FETCH_STREAMS];
    FOR_UNROLLED (i, FETCH_STREAMS) {
        next[i] = streams[i].now.first;
        steps[i] =
            (streams[i].step * (2 * 64 * shape.rows * shape.vectors / TURN_MULTIPLIES) + 63) >> 6;
    }
    product_sums sums;
    FOR_UNROLLED (i, shape.rows)
        FOR_UNROLLED (j, shape.vectors)
            sums[i][j] = vec_zero();
    for (int64_t pairs = p->depth >> 1; pairs > 0; pairs--) {
        fetch_some(shape, next, steps);
        add_terms(shape, sums, a, a_stride, &b);
        add_terms(shape, sums, a, a_stride, &b);
    }
    FOR_UNROLLED (i, FETCH_STREAMS)
        streams[i].now.first = next[i];
    if (p->depth & 1)
        add_terms(shape, sums, a, a_stride, &b);
    if (p->accumulate)
        FOR_UNROLLED (i, shape.rows)
            FOR_UNROLLED (j, shape.vectors)
                sums[i][j] += vec_load(c + i * row_floats(shape) + j * LANES);
    FOR_UNROLLED (i, shape.rows)
        FOR_UNROLLED (j, shape.vectors)
            vec_store(c + i * row_floats(shape) + j * LANES, sums[i][j]);
}

/* `tiles` register tiles, one below the other from `row` on, at some points. */
INLINE void multiply_tiles(product_shape shape, const point_product *p, range points, int64_t row,
                           int64_t tiles)
{
    const int64_t a_row = shape.transposed ? 1 : p->a_stride;
    for (int64_t point = points.first; point < points.end; point++) {
        const float *a = p->a + point * p->a_point + row * a_row, *b = p->b + point * p->b_point;
        float *c = p->c + point * p->c_point + row * row_floats(shape);
        for (int64_t i = 0; i < tiles; i++) {
            for (int64_t col = 0; col < row_floats(shape); col += (int64_t)shape.vectors * LANES)
                multiply_tile(shape, p, a, b + col, c + col);
            a += shape.rows * a_row;
            c += shape.rows * row_floats(shape);
        }
    }
}

typedef void tiles_function(const point_product *p, range points, int64_t row, int64_t tiles);

#define INSTANCE(rows, vectors, transposed)                                                   \
    static void tiles_##rows##_##vectors##_##transposed(const point_product *p, range points, \
                                                        int64_t row, int64_t tiles)           \
    {                                                                                         \
        multiply_tiles((product_shape){rows, vectors, transposed}, p, points, row, tiles);    \
    }
#define INSTANCES(rows, vectors) INSTANCE(rows, vectors, 0) INSTANCE(rows, vectors, 1)
#define ENTRIES(rows, vectors)                                       \
    [(vectors)-1][0][(rows) / 2 - 1] = tiles_##rows##_##vectors##_0, \
                                  [(vectors)-1][1][(rows) / 2 - 1] = tiles_##rows##_##vectors##_1,

/* clang-format off */
#define SHORT(X, vectors) X(2, vectors) X(4, vectors) X(6, vectors)
#define TALL(X, vectors) SHORT(X, vectors) X(8, vectors) X(10, vectors) X(12, vectors)
#if LANES == LINE
#define SHAPES(X) TALL(X, 1) TALL(X, 2) SHORT(X, 3) X(8, 3) SHORT(X, 4)
#elif PANEL_VECTORS == 4
#define SHAPES(X) SHORT(X, 4)
#else
#define SHAPES(X) SHORT(X, 2)
#endif
/* clang-format on */

SHAPES(INSTANCES)

/* [vectors - 1][transposed][pairs of rows - 1] */
static tiles_function *const instances[PANEL_VECTORS][2][MOST_ROWS / 2] = {SHAPES(ENTRIES)};

/* Covers the rows with tiles of nearly one height. */
static void multiply(const point_product *p)
{
    const int vectors = (int)min64(p->width, PANEL) / LANES;
    tiles_function *const *family = instances[vectors - 1][p->transposed];
    const int pairs = (int)(p->rows + 1) / 2, most = vectors == 3                  ? 4
                                                     : 2 * vectors > PANEL_VECTORS ? 3
                                                                                   : 6;
    const int tiles = (pairs + most - 1) / most, height = pairs / tiles, taller = pairs % tiles;
    if (taller == 0) {
        family[height - 1](p, (range){0, p->points}, 0, tiles);
        return;
    }
    for (int64_t point = 0; point < p->points; point++) {
        family[height](p, (range){point, point + 1}, 0, taller);
        family[height - 1](p, (range){point, point + 1}, (int64_t)2 * taller * (height + 1),
                           tiles - taller);
    }
}

#endif

const struct point_products_kernels TYPED(point_products) = {OF_FILTERS(multiply)};
