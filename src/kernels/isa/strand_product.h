/* Multiplying strands; see kernels/strands.h. A *cell* is one strand of a by two of b, and is one
 * or two register tiles. */
#pragma once

#include "kernels/isa/add_product.h"
#include "kernels/isa/strand_gather.h"

#define TRIO_ROWS (LANES / 2)
#define PLAIN_ROWS (LANES == 16 ? 8 : LANES == 8 ? 6 : 4)
#define PLAIN_LINES (LANES == 16 ? 16 : PLAIN_ROWS)

enum { MOST_ROWS = 8, CELL_VECTORS = 2, CELL_COLS = CELL_VECTORS * LANES };

typedef vec cell_sums[MOST_ROWS][CELL_VECTORS];

/* Constant in every instance. */
typedef struct {
    int rows, vectors;
    bool trios;
} strand_tile;

/* One tile's work. Meanwhile it fetches some places: one with each three terms, or two if `dense`.
 */
typedef struct {
    const float *a, *b; /* at the tile's first line */
    int64_t row, col;
    fetch_run *upcoming;
    int64_t fetches, unfetched;
    bool dense;
} tile_work;

/* The operands in the inner loop. */
typedef struct {
    const float *a, *b[CELL_VECTORS];
} term_cursor;

INLINE void fetch_next(fetch_run *run)
{
    __builtin_prefetch(run->next, 0, 2);
    __builtin_prefetch(run->next + LINE, 0, 2);
    run->next += run->step;
    run->count--;
}

INLINE vec add_loaded_product(vec sum, const float *a, vec b)
{
#if defined(__AVX512F__) && LANES == 16
    __asm__ volatile("vfmadd231ps %1%{1to16%}, %2, %0" : "+v"(sum) : "m"(*a), "v"(b));
    return sum;
#else
    return add_product(sum, vec_set(*a), b);
#endif
}

INLINE void move_on(strand_tile tile, term_cursor *at, int64_t terms)
{
    at->a += terms * LANES;
    FOR_UNROLLED (j, tile.vectors)
        at->b[j] += terms * LANES;
}

INLINE void add_term(strand_tile tile, cell_sums sums, term_cursor *at)
{
    vec of_b[CELL_VECTORS];
    FOR_UNROLLED (j, tile.vectors)
        of_b[j] = vec_load(at->b[j]);
    FOR_UNROLLED (i, tile.rows)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = i % 2 || tile.vectors == 1
                             ? add_loaded_product(sums[i][j], at->a + i, of_b[j])
                             : add_product(sums[i][j], vec_set(at->a[i]), of_b[j]);
    move_on(tile, at, 1);
}

INLINE void add_three(strand_tile tile, cell_sums sums, term_cursor *at)
{
    if (!tile.trios) {
        FOR_UNROLLED (term, 3)
            add_term(tile, sums, at);
        return;
    }
    vec of_b[3][CELL_VECTORS];
    FOR_UNROLLED (term, 3)
        FOR_UNROLLED (j, tile.vectors)
            of_b[term][j] = vec_load(at->b[j] + term * LANES);
    FOR_UNROLLED (i, tile.rows) {
        const vec first = vec_set(at->a[i]), second = vec_set(at->a[i + LANES]),
                  third = vec_set(at->a[i + 2 * TERM_FLOATS]);
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = add_product(add_product(sums[i][j], third, of_b[2][j]), first + of_b[1][j],
                                     second + of_b[0][j]);
    }
    move_on(tile, at, 3);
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

/* Stores two rows whose columns take turns in memory, as those of two taps do in NCHW. */
INLINE void store_interleaved(const strand_product *p, const float *sums, float *to, int64_t row,
                              int64_t count)
{
    const ivec is_odd = (lane_numbers() & 1) != 0;
    for (int64_t done = 0; done < 2 * count; done += LANES) {
        const ivec order = (lane_numbers() + (int32_t)done) >> 1;
        const vec mixed = vec_select(is_odd, vec_permute(vec_load(sums + CELL_COLS), order),
                                     vec_permute(vec_load(sums), order));
        const vec results = finished(p, mixed, to + done, row, 0, 2 * count - done);
        if (p->stream)
            vec_stream(to + done, results);
        else
            vec_store_n(to + done, results, 2 * count - done);
    }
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
            if (p.cols.step == 2 && !p.col_bias && i + 1 < rows &&
                down[i + 1].offset == down[i].offset + 1) {
                store_interleaved(&p, from, to, row + i++, count);
                from += CELL_COLS;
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

/* For all the rows, and vectors that are each one run. The last has `width` columns. */
INLINE void store_tile(strand_tile tile, const strand_product *p, cell_sums sums, int64_t row,
                       int64_t col, int64_t width)
{
    const int64_t widths[] = {tile.vectors > 1 ? LANES : width, width};
    const place *down = p->rows.at + row;
    float *c[CELL_VECTORS];
    FOR_UNROLLED (j, tile.vectors)
        c[j] = p->c + p->cols.at[col + j * LANES].offset;
    if (p->accumulate)
        FOR_UNROLLED (i, tile.rows)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] += vec_load_n(c[j] + down[i].offset, widths[j]);
    if (p->col_bias)
        FOR_UNROLLED (j, tile.vectors)
            FOR_UNROLLED (i, tile.rows)
                sums[i][j] += vec_load_n(p->col_bias + col + j * LANES, widths[j]);
    if (p->row_bias)
        FOR_UNROLLED (i, tile.rows)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] += vec_set(p->row_bias[row + i]);
    const vec least = vec_set(p->relu ? 0 : -INFINITY);
    const bool stream = width == LANES && p->stream;
    FOR_UNROLLED (i, tile.rows) {
        const int64_t offset = down[i].offset;
        FOR_UNROLLED (j, tile.vectors) {
            const vec result = vec_max(least, sums[i][j]);
            if (stream)
                vec_stream(c[j] + offset, result);
            else
                vec_store_n(c[j] + offset, result, widths[j]);
        }
    }
}

INLINE void compute_strand_tile(strand_tile tile, const strand_product *p, tile_work *work)
{
    const term_cursor first = {work->a, {work->b, work->b + p->b.stride}};
    term_cursor at = first;
    cell_sums sums;
    FOR_UNROLLED (i, tile.rows)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = tile.trios ? vec_set(at.a[STRAND_CORRECTION * TERM_FLOATS + i]) +
                                          vec_load(at.b[j] + STRAND_CORRECTION * TERM_FLOATS)
                                    : vec_zero();
    int64_t left = p->terms;
    const bool dense = work->dense;
    for (int64_t wanted = work->fetches; wanted > 0 && left >= 3;) {
        fetch_run run = *work->upcoming;
        const int64_t some = min64(min64(wanted, run.count), left / 3 << dense),
                      rest = run.count - some;
        for (; run.count > rest; left -= 3) {
            fetch_next(&run);
            if (dense && run.count > rest)
                fetch_next(&run);
            add_three(tile, sums, &at);
        }
        wanted -= some;
        work->unfetched -= some;
        *work->upcoming = run;
        work->upcoming += rest == 0;
    }
    for (; left >= 3; left -= 3)
        add_three(tile, sums, &at);
    for (; left > 0; left--)
        add_term(tile, sums, &at);
    FOR_UNROLLED (i, tile.trios ? tile.rows : 0)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = sums[i][j] * vec_set(first.a[STRAND_SCALE * TERM_FLOATS + i]) *
                         vec_load(first.b[j] + STRAND_SCALE * TERM_FLOATS);

    const int64_t row = work->row, col = work->col;
    const int64_t last = col + (int64_t)(tile.vectors - 1) * LANES,
                  width = min64(p->cols.count - last, LANES);
    if (row + tile.rows <= p->rows.count && p->cols.step == 1 && p->cols.at[last].run >= width &&
        (tile.vectors == 1 || p->cols.at[col].run >= LANES)) {
        if (width == LANES)
            store_tile(tile, p, sums, row, col, LANES);
        else
            store_tile(tile, p, sums, row, col, width);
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

typedef void strand_tile_function(const strand_product *p, tile_work *work);

#define STRAND_TILE(name, ...)                                    \
    static void name(const strand_product *p, tile_work *work)    \
    {                                                             \
        compute_strand_tile((strand_tile){__VA_ARGS__}, p, work); \
    }
#define STRAND_TILES(family, rows, trios)             \
    STRAND_TILE(family##_whole, rows, 2, trios)       \
    STRAND_TILE(family##_thin, rows, 1, trios)        \
    STRAND_TILE(family##_short, (rows) / 2, 2, trios) \
    static strand_tile_function *const family[] = {family##_whole, family##_thin, family##_short}
STRAND_TILES(plain_tiles, PLAIN_ROWS, false);
STRAND_TILES(trio_tiles, TRIO_ROWS, true);

/* The lines of c that a tile will write, which may be any that exist. */
INLINE void fetch_results(const strand_product *p, int64_t row, int64_t rows, int64_t col)
{
    const place *across = p->cols.at + col;
    const int64_t last = min64(CELL_COLS, p->cols.count - col) - 1;
    const float *left = p->c + across->offset, *right = p->c + across[last].offset;
    /* Rows that take turns in memory share out its lines. */
    const int64_t shift = p->cols.step == 2 ? LINE : 0;
    for (int64_t i = row; i < min64(row + rows, p->rows.count); i++) {
        const int64_t offset = p->rows.at[i].offset, shifted = offset + (i & 1) * shift;
        __builtin_prefetch(left + shifted, 1);
        if (CELL_COLS > LINE)
            __builtin_prefetch(p->c + across[(last + 1) / 2].offset + shifted, 1);
        __builtin_prefetch(right + offset, 1);
    }
}

static void multiply_strands(const strand_product *p)
{
    strand_tile_function *const *tiles = p->trios ? trio_tiles : plain_tiles;
    const int64_t height = p->trios ? TRIO_ROWS : PLAIN_ROWS,
                  lines = p->trios ? LANES : PLAIN_LINES, down = ceil_div(p->rows.count, lines),
                  across = ceil_div(p->cols.count, CELL_COLS),
                  share = ceil_div(p->upcoming.places, ceil_div(p->rows.count, height) * across);
    tile_work work = {.upcoming = p->upcoming.runs,
                      .unfetched = p->upcoming.places,
                      .dense = share > p->terms / 3};
    for (int64_t cell = 0, i = 0, j = 0; cell < down * across; cell++) {
        const float *a = p->a.start + i * p->a.stride;
        const int64_t first = i * lines, end = min64(first + lines, p->rows.count);
        work.b = p->b.start + CELL_VECTORS * j * p->b.stride;
        work.col = j * CELL_COLS;
        if (p->across ? ++j == across : ++i == down) {
            i = p->across ? i + 1 : 0;
            j = p->across ? 0 : j + 1;
        }
        for (work.row = first; work.row < end; work.row += height) {
            if (p->fetches_results && i < down && j < across)
                fetch_results(p, i * lines + work.row - first, height, j * CELL_COLS);
            work.a = a + (work.row - first);
            work.fetches = min64(share, work.unfetched);
            tiles[work.col + LANES >= p->cols.count ? 1
                  : 2 * (end - work.row) <= height  ? 2
                                                    : 0](p, &work);
        }
    }
    for (; work.unfetched > 0; work.unfetched--, work.upcoming += work.upcoming->count == 0)
        fetch_next(work.upcoming);
    if (p->stream)
        vec_stream_end();
}
