/* A product whose rows and terms come from lists. So a register tile may span the rows of several
 * images, and a sum may skip some phases of a filter and share the weights of others. */
#include <stddef.h>

#include "kernels/isa/add_product.h"
#include "kernels/isa/phases.h"

enum { MOST_ROWS = 8, MOST_WIDTH = 6 };

/* Constant in every instance. `width` counts vectors, or with dots columns. */
typedef struct {
    bool dots;
    int height, width;
} listed_shape;

typedef vec listed_sums[MOST_ROWS][MOST_WIDTH];

static void fetch_quota(fetch_queue *queue)
{
    for (int64_t left = queue->quota; left > 0 && queue->next < queue->end;) {
        line_runs *runs = queue->next;
        const int64_t count = min64(left, runs->lines - queue->taken), step = runs->line_step;
        const char *line = runs->start + queue->taken * step;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++, line += step)
            __builtin_prefetch(line, 0, 2);
        left -= count;
        if ((queue->taken += count) < runs->lines)
            return;
        queue->taken = 0;
        if (--runs->runs == 0)
            queue->next++;
        else
            runs->start += runs->run_step;
    }
}

INLINE void add_step(listed_shape shape, const float *a, const int64_t rows[MOST_ROWS],
                     const float *b, int64_t b_col, listed_sums sums)
{
    vec factors[MOST_WIDTH];
    OPAQUE(b);
    FOR_UNROLLED (j, shape.width)
        factors[j] = vec_load(b + j * (shape.dots ? b_col : LANES));
    OPAQUE(a);
    FOR_UNROLLED (i, shape.height) {
        const vec own = shape.dots ? vec_load_once(a + rows[i]) : vec_set(a[rows[i]]);
        FOR_UNROLLED (j, shape.width)
            sums[i][j] = shape.width > 1 ? add_product(sums[i][j], own, factors[j])
                                         : vec_fma(own, factors[j], sums[i][j]);
    }
}

INLINE void sum_terms(listed_shape shape, const listed_product *p, const offset_pair *row,
                      const float *b_tile, const int64_t ahead[2], listed_sums sums)
{
    int64_t rows[MOST_ROWS];
    FOR_UNROLLED (i, shape.height) {
        rows[i] = row[i].a - row[0].a;
        FOR_UNROLLED (j, shape.width)
            sums[i][j] = vec_zero();
    }
    const float *a_tile = p->a + row[0].a;
    const offset_pair *term = p->terms, *end = term + p->term_count;
    if (!shape.dots && p->run.count == 1) {
        OPAQUE(a_tile);
        OPAQUE(b_tile);
        for (; term < end; term++)
            add_step(shape, a_tile + term->a, rows, b_tile + term->other, 0, sums);
        return;
    }
    for (; term < end; term++) {
        const float *a = a_tile + term->a, *b = b_tile + term->other;
        const int64_t a_step = shape.dots ? LANES : p->run.a,
                      b_step = shape.dots ? LANES : p->run.b;
        const float *b_end = b + p->run.count * b_step;
        do {
            __builtin_prefetch(b + ahead[0], 0, 2);
            if (shape.width * LANES > 2 * LINE && !shape.dots)
                __builtin_prefetch(b + ahead[1], 0, 2);
            add_step(shape, a, rows, b, p->run.b, sums);
            a += a_step;
            b += b_step;
        } while (b != b_end);
    }
}

/* All loads come before all stores, as a row may be listed twice. */
INLINE void store_vectors(listed_shape shape, const listed_product *p, const offset_pair *row,
                          int64_t col, listed_sums sums)
{
    float *c[MOST_ROWS];
    FOR_UNROLLED (i, shape.height)
        c[i] = p->c + col + row[i].other;
    if (p->accumulate)
        FOR_UNROLLED (i, shape.height)
            FOR_UNROLLED (j, shape.width)
                sums[i][j] += vec_load(c[i] + j * LANES);
    if (p->bias)
        FOR_UNROLLED (j, shape.width)
            FOR_UNROLLED (i, shape.height)
                sums[i][j] += vec_load(p->bias + col + j * LANES);
    if (p->relu)
        FOR_UNROLLED (i, shape.height)
            FOR_UNROLLED (j, shape.width)
                sums[i][j] = vec_relu(sums[i][j]);
    if (p->stream)
        FOR_UNROLLED (i, shape.height)
            FOR_UNROLLED (j, shape.width)
                vec_stream(c[i] + j * LANES, sums[i][j]);
    else
        FOR_UNROLLED (i, shape.height)
            FOR_UNROLLED (j, shape.width)
                vec_store(c[i] + j * LANES, sums[i][j]);
}

INLINE void store_dots(listed_shape shape, const listed_product *p, const offset_pair *row,
                       int64_t col, listed_sums sums)
{
    float4 totals[MOST_ROWS / 4][MOST_WIDTH];
    float *c = p->c + col;
    FOR_UNROLLED (quad, shape.height / 4) {
        const offset_pair *own = row + 4 * quad;
        FOR_UNROLLED (j, shape.width) {
            totals[quad][j] = vec_sum4(sums[4 * quad][j], sums[4 * quad + 1][j],
                                       sums[4 * quad + 2][j], sums[4 * quad + 3][j]);
            if (p->accumulate)
                totals[quad][j] += (float4){c[own[0].other + j], c[own[1].other + j],
                                            c[own[2].other + j], c[own[3].other + j]};
        }
    }
    FOR_UNROLLED (i, shape.height)
        FOR_UNROLLED (j, shape.width)
            c[row[i].other + j] = totals[i / 4][j][i % 4];
}

INLINE void multiply_tiles(listed_shape shape, const listed_product *p, range rows, int64_t col)
{
    const float *b = p->b + col * (shape.dots ? p->run.b : 1);
    /* Successive tiles share out the prefetching of the lines in one step of b. Any two fetch all
     * of a wide one. */
    const uint64_t lines =
        (uint64_t)(shape.dots ? shape.width : ceil_div((int64_t)shape.width * LANES, LINE));
    uint64_t turn = (uint64_t)ceil_div(rows.first, TILE_ROWS);
    for (const offset_pair *row = p->rows + rows.first; row < p->rows + rows.end;
         row += shape.height, turn++) {
        FOR_UNROLLED (i, 2)
            if (p->upcoming[i].next < p->upcoming[i].end)
                fetch_quota(&p->upcoming[i]);
        if (!shape.dots && p->accumulate)
            FOR_UNROLLED (i, shape.height)
                FOR_UNROLLED (line, (int64_t)lines)
                    __builtin_prefetch(p->c + col + row[i].other + line * LINE);
        listed_sums sums;
        const int64_t ahead[] = {p->b_ahead +
                                     (int64_t)(turn % lines) * (shape.dots ? p->run.b : LINE),
                                 p->b_ahead + (int64_t)((turn + 2) % lines) * LINE};
        sum_terms(shape, p, row, b, ahead, sums);
        if (shape.dots)
            store_dots(shape, p, row, col, sums);
        else
            store_vectors(shape, p, row, col, sums);
    }
}

typedef void tiles_function(const listed_product *p, range rows, int64_t col);

#define INSTANCE(name, dots, height, width)                                                 \
    static void name##_##height##_##width(const listed_product *p, range rows, int64_t col) \
    {                                                                                       \
        multiply_tiles((listed_shape){dots, height, width}, p, rows, col);                  \
    }
#define SHORT_INSTANCES(width) INSTANCE(tiles, false, 4, width) INSTANCE(tiles, false, 6, width)
#define TALL_INSTANCES(width) SHORT_INSTANCES(width) INSTANCE(tiles, false, 8, width)
#define SHORT(width) tiles_4_##width, tiles_6_##width
#define TALL(width) SHORT(width), tiles_8_##width

/* By width, then by height: 4, 6 and 8. */
/* clang-format off */
#if PANEL_VECTORS == 4
TALL_INSTANCES(1) TALL_INSTANCES(2) TALL_INSTANCES(3) SHORT_INSTANCES(4) INSTANCE(dots, true, 4, 6)
static tiles_function *const by_shape[][3] = {{TALL(1)}, {TALL(2)}, {TALL(3)}, {SHORT(4)}};
#else
TALL_INSTANCES(1) SHORT_INSTANCES(2)
static tiles_function *const by_shape[][3] = {{TALL(1)}, {SHORT(2)}};
#endif
INSTANCE(dots, true, 8, 1) INSTANCE(dots, true, 4, 2) INSTANCE(dots, true, 4, 3)
    /* clang-format on */

    void KERNEL(multiply_listed)(const listed_product *p)
{
    const int64_t rows = max64(p->row_count + (p->row_count & 1), 4);
    for (int64_t col = 0; col < p->cols; col += PANEL) {
        tiles_function *const *by_height =
            by_shape[min64(ceil_div(p->cols - col, LANES), PANEL_VECTORS) - 1];
        const int64_t tallest = by_height[2] ? MOST_ROWS : TILE_ROWS,
                      over = by_height[2] ? rows % MOST_ROWS : rows % TILE_ROWS;
        /* Two rows more than whole tiles make one of those into two shorter ones. */
        const int64_t last = over == 2 ? 4 : over, shorter = over == 2 ? tallest - 2 : 0,
                      whole = rows - last - shorter;
        if (whole > 0)
            by_height[tallest / 2 - 2](p, (range){0, whole}, col);
        if (shorter > 0)
            by_height[shorter / 2 - 2](p, (range){whole, whole + shorter}, col);
        if (last > 0)
            by_height[last / 2 - 2](p, (range){rows - last, rows}, col);
    }
}

void KERNEL(multiply_listed_dots)(const listed_product *p)
{
    static tiles_function *const by_cols[] = {dots_8_1, dots_4_2, dots_4_3};
    const range rows = {0, p->row_count};
    int64_t col = 0;
#if PANEL_VECTORS == 4
    for (; col + MOST_WIDTH <= p->cols; col += MOST_WIDTH)
        dots_4_6(p, rows, col);
#endif
    const int64_t width = p->cols - col == 4 ? 2 : COUNT_OF(by_cols);
    for (; col < p->cols; col += width)
        by_cols[min64(width, p->cols - col) - 1](p, rows, col);
}
