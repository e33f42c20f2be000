#include "kernels/point_products.h"

#include <stddef.h>

#include "kernels/isa/add_product.h"
#include "kernels/isa/lane_pairs.h"
#include "kernels/isa/values.h"

#ifndef BF16_VALUES

enum { MOST_ROWS = 16, MOST_PLAIN_ROWS = 12, ROWS_PER_POINTER = 6, LINE_BYTES = 4 * LINE };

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
            sums[i][j] = shape.vectors > 1 ? add_product(sums[i][j], factor, b_row[j])
                                           : vec_fma(factor, b_row[j], sums[i][j]);
    }
    FOR_UNROLLED (half, shape.transposed ? 1 : ceil_div(shape.rows, ROWS_PER_POINTER)) {
        a[half] += shape.transposed ? a_stride : 1;
        OPAQUE(a[half]);
    }
    *b += row_floats(shape);
}

/* A tile of one vector would load a factor for each multiply-add, and wait for the loads. So it
 * takes two neighbouring factors at once, into the even and the odd lanes. Each product then lands
 * either in its own lane of one sum, or in the neighbouring lane of a *crossed* sum. */
INLINE bool takes_two_factors(product_shape shape)
{
    return LANES == LINE && shape.vectors == 1;
}

/* Two steps along the sum, whose factors are neighbours. Column 1 has the crossed sums. */
INLINE void add_two_steps(product_shape shape, product_sums sums, const float *a[2],
                          int64_t a_stride, const float **b)
{
    const vec first = vec_load(*b), second = vec_load(*b + LANES),
              own = vec_alternate(first, second),
              crossed = vec_swap_lanes(vec_alternate(second, first), 1);
    FOR_UNROLLED (i, shape.rows) {
        const vec factors = vec_set_two(a[i / ROWS_PER_POINTER] + i % ROWS_PER_POINTER * a_stride);
        sums[i][0] = add_product(sums[i][0], factors, own);
        sums[i][1] = add_product(sums[i][1], factors, crossed);
    }
    FOR_UNROLLED (half, ceil_div(shape.rows, ROWS_PER_POINTER)) {
        a[half] += 2;
        OPAQUE(a[half]);
    }
    *b += 2 * (int64_t)LANES;
}

/* One step, where the factors of two rows are neighbours. Odd rows have the crossed sums. */
INLINE void add_two_rows(product_shape shape, product_sums sums, const float *a[2],
                         int64_t a_stride, const float **b)
{
    const vec own = vec_load(*b), crossed = vec_swap_lanes(own, 1);
    FOR_UNROLLED (i, shape.rows / 2) {
        const vec factors = vec_set_two(a[0] + 2 * i);
        sums[2 * i][0] = add_product(sums[2 * i][0], factors, own);
        sums[2 * i + 1][0] = add_product(sums[2 * i + 1][0], factors, crossed);
    }
    a[0] += a_stride;
    OPAQUE(a[0]);
    *b += LANES;
}

INLINE void uncross(product_shape shape, product_sums sums)
{
    FOR_UNROLLED (i, shape.transposed ? 0 : shape.rows)
        sums[i][0] += vec_swap_lanes(sums[i][1], 1);
    FOR_UNROLLED (i, shape.transposed ? shape.rows / 2 : 0) {
        const vec own = sums[2 * i][0], other = vec_swap_lanes(sums[2 * i + 1][0], 1);
        sums[2 * i][0] = vec_alternate(own, other);
        sums[2 * i + 1][0] = vec_alternate(other, own);
    }
}

INLINE void add_step(product_shape shape, product_sums sums, const float *a[2], int64_t a_stride,
                     const float **b)
{
    if (takes_two_factors(shape) && shape.transposed)
        add_two_rows(shape, sums, a, a_stride, b);
    else
        add_terms(shape, sums, a, a_stride, b);
}

/* The streams' places, and how far each moves in two steps of a tile. */
typedef struct {
    const char *next[FETCH_STREAMS];
    int64_t steps[FETCH_STREAMS];
} fetch_state;

INLINE void fetch_some(product_shape shape, fetch_state *f)
{
    FOR_UNROLLED (i, FETCH_STREAMS) {
        __builtin_prefetch(f->next[i], 0, 2);
        if (i != FETCH_STRIPS && 4 * shape.rows * shape.vectors > TURN_MULTIPLIES)
            __builtin_prefetch(f->next[i] + LINE_BYTES, 0, 2);
        f->next[i] += f->steps[i];
    }
}

INLINE void resume_stream(product_shape shape, const fetch_stream *streams, int64_t i,
                          fetch_state *f)
{
    const int64_t sixty_fourths = 64 * 2 * shape.rows * shape.vectors / TURN_MULTIPLIES;
    f->next[i] = streams[i].now.first;
    f->steps[i] = (streams[i].step * sixty_fourths + 63) >> 6;
}

/* A stream that has ended asks for itself. */
INLINE void start_next_run(fetch_stream *s)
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
                          const float *b, float *c, fetch_state *f)
{
    const int64_t a_stride = p->a_stride;
    const float *a[2] = {a_tile, a_tile + ROWS_PER_POINTER * a_stride};
    FOR_UNROLLED (i, FETCH_STREAMS) {
        if (__builtin_expect(f->next[i] >= p->streams[i].now.end, 0)) {
            start_next_run(&p->streams[i]);
            resume_stream(shape, p->streams, i, f);
        }
    }
    product_sums sums;
    FOR_UNROLLED (i, shape.rows)
        FOR_UNROLLED (j, PANEL_VECTORS)
            sums[i][j] = vec_zero();
    for (int64_t pairs = p->depth >> 1; pairs > 0; pairs--) {
        fetch_some(shape, f);
        if (takes_two_factors(shape) && !shape.transposed) {
            add_two_steps(shape, sums, a, a_stride, &b);
        } else {
            add_step(shape, sums, a, a_stride, &b);
            add_step(shape, sums, a, a_stride, &b);
        }
    }
    if (p->depth & 1)
        add_step(shape, sums, a, a_stride, &b);
    if (takes_two_factors(shape))
        uncross(shape, sums);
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
    fetch_state f;
    FOR_UNROLLED (i, FETCH_STREAMS)
        resume_stream(shape, p->streams, i, &f);
    for (int64_t point = points.first; point < points.end; point++) {
        const float *a = p->a + point * p->a_point + row * a_row, *b = p->b + point * p->b_point;
        float *c = p->c + point * p->c_point + row * row_floats(shape);
        for (int64_t i = 0; i < tiles; i++) {
            for (int64_t col = 0; col < row_floats(shape); col += (int64_t)shape.vectors * LANES)
                multiply_tile(shape, p, a, b + col, c + col, &f);
            a += shape.rows * a_row;
            c += shape.rows * row_floats(shape);
        }
    }
    FOR_UNROLLED (i, FETCH_STREAMS)
        p->streams[i].now.first = f.next[i];
}

typedef void tiles_function(const point_product *p, range points, int64_t row, int64_t tiles);

#define INSTANCE(rows, vectors, transposed)                                                   \
    static void tiles_##rows##_##vectors##_##transposed(const point_product *p, range points, \
                                                        int64_t row, int64_t tiles)           \
    {                                                                                         \
        multiply_tiles((product_shape){rows, vectors, transposed}, p, points, row, tiles);    \
    }
#define INSTANCES(rows, vectors) INSTANCE(rows, vectors, 0) INSTANCE(rows, vectors, 1)
/* clang-format off */
#define ENTRIES(rows, vectors)                                         \
    [(vectors) - 1][0][(rows) / 2 - 1] = tiles_##rows##_##vectors##_0, \
    [(vectors) - 1][1][(rows) / 2 - 1] = tiles_##rows##_##vectors##_1,

#define SHORT(X, vectors) X(2, vectors) X(4, vectors) X(6, vectors)
#define TALL(X, vectors) SHORT(X, vectors) X(8, vectors) X(10, vectors) X(12, vectors)
#if LANES == LINE
#define SHAPES(X) TALL(X, 1) TALL(X, 2) SHORT(X, 3) X(8, 3) SHORT(X, 4)
INSTANCE(14, 1, 1) INSTANCE(16, 1, 1)
#define TALLEST [0][1][6] = tiles_14_1_1, [0][1][7] = tiles_16_1_1
#elif PANEL_VECTORS == 4
#define SHAPES(X) SHORT(X, 4)
#else
#define SHAPES(X) SHORT(X, 2)
#endif
#ifndef TALLEST
#define TALLEST
#endif
    /* clang-format on */

    SHAPES(INSTANCES)

    /* [vectors - 1][transposed][pairs of rows - 1] */
    static tiles_function *const instances[PANEL_VECTORS][2][MOST_ROWS / 2] = {SHAPES(ENTRIES)
                                                                                   TALLEST};

/* Covers the rows with tiles of nearly one height. */
static void multiply(const point_product *p)
{
    const int vectors = (int)min64(p->width, PANEL) / LANES;
    tiles_function *const *family = instances[vectors - 1][p->transposed];
    const int pairs = (int)(p->rows + 1) / 2,
              most = (int)min64(p->transposed && vectors == 1 ? MOST_ROWS : MOST_PLAIN_ROWS,
                                TILE_ROWS * PANEL_VECTORS / vectors) /
                     2;
    const int tiles = (pairs + most - 1) / most, height = pairs / tiles, taller = pairs % tiles;
    /* The tiles of each height take all the points in turn, if those are in L1. */
    const int64_t together =
        taller == 0 || (p->transposed && p->points * (p->b_point + p->a_point) <= 6 * KIB)
            ? p->points
            : 1;
    for (int64_t point = 0; point < p->points; point += together) {
        const range points = {point, point + together};
        if (taller > 0)
            family[height](p, points, 0, taller);
        family[height - 1](p, points, (int64_t)2 * taller * (height + 1), tiles - taller);
    }
}

#endif

const struct point_products_kernels TYPED(point_products) = {OF_FILTERS(multiply)};
