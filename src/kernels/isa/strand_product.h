/* Multiplying strands; see kernels/strands.h. A *cell* is one strand of a by two of b, and is one
 * or two register tiles. */
#pragma once

#include "kernels/isa/isa.h"
#include "kernels/strands.h"

#define TRIO_ROWS (LANES / 2)
#define PLAIN_ROWS (LANES == 16 ? 8 : LANES == 8 ? 6 : 4)
#define PLAIN_LINES (LANES == 16 ? 16 : PLAIN_ROWS)

enum { MOST_ROWS = 8, CELL_VECTORS = 2, CELL_COLS = CELL_VECTORS * LANES, PACE_BITS = 16 };

typedef vec cell_sums[MOST_ROWS][CELL_VECTORS];

/* Constant in every instance. */
typedef struct {
    int rows, vectors;
    bool trios;
} strand_tile;

/* What goes from tile to tile. Each trio of terms fetches entry `fetched` >> PACE_BITS of a list.
 */
typedef struct {
    const strand_product *p;
    const float *const *upcoming;
    int64_t fetched, pace;
} tile_work;

INLINE void fetch_place(const float *at)
{
    __builtin_prefetch(at, 0, 2);
    __builtin_prefetch(at + LINE, 0, 2);
}

INLINE void add_term(strand_tile tile, cell_sums sums, const float *a, const float *b,
                     int64_t apart)
{
    vec of_b[CELL_VECTORS];
    FOR_UNROLLED (j, tile.vectors)
        of_b[j] = vec_load(b + j * apart);
    FOR_UNROLLED (i, tile.rows)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = vec_fma(vec_set(a[i]), of_b[j], sums[i][j]);
}

INLINE void add_trio(strand_tile tile, cell_sums sums, const float *a, const float *b,
                     int64_t apart)
{
    vec of_b[3][CELL_VECTORS];
    FOR_UNROLLED (term, 3)
        FOR_UNROLLED (j, tile.vectors)
            of_b[term][j] = vec_load_once(b + j * apart + term * LANES);
    FOR_UNROLLED (i, tile.rows) {
        const vec first = vec_set(a[i]), second = vec_set(a[i + LANES]),
                  third = vec_set(a[i + 2 * LANES]);
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = vec_fma(first + of_b[1][j], second + of_b[0][j],
                                 vec_fma(third, of_b[2][j], sums[i][j]));
    }
}

/* What is left to do for one vector of results, of which `count` exist. */
INLINE vec finished(const strand_product *p, vec sum, const float *old, int64_t row, int64_t col,
                    int64_t count)
{
    if (p->accumulate)
        sum += vec_load_n(old, count);
    if (p->col_bias)
        sum += vec_load_n(p->col_bias + col, count);
    if (p->row_bias)
        sum += vec_set(p->row_bias[row]);
    return p->relu ? vec_relu(sum) : sum;
}

/* Stores a tile that lacks rows or columns, or whose columns are not one run. */
static void scatter_tile(const strand_product *product, const float *sums, int64_t row,
                         int64_t rows, int64_t first)
{
    const strand_product p = *product;
    const int64_t end = min64(first + CELL_COLS, p.cols.count);
    const place *down = p.rows.at + row;
    rows = min64(rows, p.rows.count - row);
    for (int64_t col = first, count; col < end; col += count) {
        count = min64(min64(p.cols.at[col].run, end - col), LANES);
        const float *from = sums + (col - first);
        for (int64_t i = 0; i < rows; i++, from += CELL_COLS) {
            float *to = p.c + down[i].offset + p.cols.at[col].offset;
            if (p.cols.step == 1) {
                vec_store_first(to, finished(&p, vec_load(from), to, row + i, col, count), count);
                continue;
            }
            float values[LANES] = {0};
            for (int64_t j = 0; j < count && p.accumulate; j++)
                values[j] = to[j * p.cols.step];
            vec_store(values, finished(&p, vec_load(from), values, row + i, col, count));
            for (int64_t j = 0; j < count; j++)
                to[j * p.cols.step] = values[j];
        }
    }
}

INLINE void store_whole_tile(strand_tile tile, const strand_product *p, cell_sums sums, int64_t row,
                             int64_t col)
{
    const place *down = p->rows.at + row;
    float *c[CELL_VECTORS];
    FOR_UNROLLED (j, tile.vectors)
        c[j] = p->c + p->cols.at[col + j * LANES].offset;
    if (p->accumulate)
        FOR_UNROLLED (i, tile.rows)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] += vec_load(c[j] + down[i].offset);
    if (p->col_bias || p->row_bias)
        FOR_UNROLLED (i, tile.rows)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] += p->col_bias ? vec_load(p->col_bias + col + j * LANES)
                                          : vec_set(p->row_bias[row + i]);
    if (p->relu)
        FOR_UNROLLED (i, tile.rows)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] = vec_relu(sums[i][j]);
    const bool stream = p->stream;
    FOR_UNROLLED (i, tile.rows) {
        const int64_t offset = down[i].offset;
        FOR_UNROLLED (j, tile.vectors) {
            if (stream)
                vec_stream(c[j] + offset, sums[i][j]);
            else
                vec_store(c[j] + offset, sums[i][j]);
        }
    }
}

/* `a` points into its strand's header, at the lane of `row`. */
INLINE void compute_strand_tile(strand_tile tile, tile_work *work, const float *a, const float *b,
                                int64_t row, int64_t col)
{
    const strand_product *p = work->p;
    const int64_t apart = p->b.stride, pace = work->pace;
    cell_sums sums;
    FOR_UNROLLED (i, tile.rows)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = tile.trios ? vec_set(a[STRAND_CORRECTION * LANES + i]) +
                                          vec_load(b + j * apart + STRAND_CORRECTION * LANES)
                                    : vec_zero();
    const float *a_term = a + STRAND_HEADER * LANES, *b_term = b + STRAND_HEADER * LANES;
    const float *const *upcoming = work->upcoming;
    int64_t fetched = work->fetched, left = p->terms;
    for (; left >= 3; left -= 3, a_term += 3 * LANES, b_term += 3 * LANES, fetched += pace) {
        fetch_place(upcoming[fetched >> PACE_BITS]);
        if (tile.trios)
            add_trio(tile, sums, a_term, b_term, apart);
        else
            FOR_UNROLLED (term, 3)
                add_term(tile, sums, a_term + term * LANES, b_term + term * LANES, apart);
    }
    for (; left > 0; left--, a_term += LANES, b_term += LANES)
        add_term(tile, sums, a_term, b_term, apart);
    work->fetched = fetched;
    FOR_UNROLLED (i, tile.trios ? tile.rows : 0)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = sums[i][j] * vec_set(a[STRAND_SCALE * LANES + i]) *
                         vec_load(b + j * apart + STRAND_SCALE * LANES);

    const int64_t last = col + (tile.vectors - 1) * LANES;
    if (row + tile.rows <= p->rows.count && last + LANES <= p->cols.count && p->cols.step == 1 &&
        p->cols.at[col].run >= LANES && p->cols.at[last].run >= LANES) {
        store_whole_tile(tile, p, sums, row, col);
        return;
    }
    /* The spare row is read, and not used. */
    _Alignas(vec) float spilled[(MOST_ROWS + 1) * CELL_COLS];
    FOR_UNROLLED (i, tile.rows + 1)
        FOR_UNROLLED (j, CELL_VECTORS)
            vec_store(spilled + i * CELL_COLS + j * LANES,
                      i < tile.rows && j < tile.vectors ? sums[i][j] : vec_zero());
    scatter_tile(p, spilled, row, tile.rows, col);
}

typedef void strand_tile_function(tile_work *work, const float *a, const float *b, int64_t row,
                                  int64_t col);

#define STRAND_TILE(name, ...)                                                                  \
    static void name(tile_work *work, const float *a, const float *b, int64_t row, int64_t col) \
    {                                                                                           \
        compute_strand_tile((strand_tile){__VA_ARGS__}, work, a, b, row, col);                  \
    }
STRAND_TILE(plain_whole, PLAIN_ROWS, 2, false)
STRAND_TILE(plain_thin, PLAIN_ROWS, 1, false)
STRAND_TILE(plain_short, PLAIN_ROWS / 2, 2, false)
STRAND_TILE(trio_whole, TRIO_ROWS, 2, true)
STRAND_TILE(trio_thin, TRIO_ROWS, 1, true)
STRAND_TILE(trio_short, TRIO_ROWS / 2, 2, true)

/* The lines of c that a tile will write, which may be any that exist. */
INLINE void fetch_results(const strand_product *p, int64_t row, int64_t rows, int64_t col)
{
    const int64_t last = min64(col + CELL_COLS, p->cols.count) - 1;
    const float *left = p->c + p->cols.at[col].offset, *right = p->c + p->cols.at[last].offset;
    const float *middle = p->c + p->cols.at[(col + last + 1) / 2].offset;
    for (int64_t i = row; i < min64(row + rows, p->rows.count); i++) {
        const int64_t offset = p->rows.at[i].offset;
        __builtin_prefetch(left + offset, 1);
        if (CELL_COLS > LINE)
            __builtin_prefetch(middle + offset, 1);
        __builtin_prefetch(right + offset, 1);
    }
}

static void multiply_strands(const strand_product *p)
{
    static strand_tile_function *const tiles[2][3] = {{plain_whole, plain_thin, plain_short},
                                                      {trio_whole, trio_thin, trio_short}};
    const int64_t height = p->trios ? TRIO_ROWS : PLAIN_ROWS, lines = p->a.lines,
                  down = ceil_div(p->rows.count, lines),
                  across = ceil_div(p->cols.count, CELL_COLS),
                  steps = ceil_div(p->rows.count, height) * across * (p->terms / 3),
                  paced = min64(p->upcoming.count, steps);
    const float *const idle = p->b.start;
    tile_work work = {p, paced ? p->upcoming.at : &idle, 0,
                      paced ? (paced << PACE_BITS) / steps : 0};
    for (int64_t cell = 0, i = 0, j = 0; cell < down * across; cell++) {
        const float *a = p->a.start + i * p->a.stride,
                    *b = p->b.start + CELL_VECTORS * j * p->b.stride;
        const int64_t first = i * lines, end = min64(first + lines, p->rows.count),
                      col = j * CELL_COLS;
        if (p->across ? ++j == across : ++i == down) {
            i = p->across ? i + 1 : 0;
            j = p->across ? 0 : j + 1;
        }
        for (int64_t row = first; row < end; row += height) {
            if (!p->stream && i < down && j < across)
                fetch_results(p, i * lines + row - first, height, j * CELL_COLS);
            const int kind = col + LANES >= p->cols.count ? 1 : 2 * (end - row) <= height ? 2 : 0;
            tiles[p->trios][kind](&work, a + (row - first), b, row, col);
        }
    }
    for (int64_t i = paced; i < p->upcoming.count; i++)
        fetch_place(p->upcoming.at[i]);
    if (p->stream)
        vec_stream_end();
}
