/* Multiplying strands; see kernels/strands.h. A *cell* is one strand of a by two of b, and is one
 * or two register tiles. */
#pragma once

#include "kernels/isa/strand_gather.h"

#define TRIO_ROWS (LANES / 2)
#define PLAIN_ROWS (LANES == 16 ? 8 : LANES == 8 ? 6 : 4)
#define PLAIN_LINES (LANES == 16 ? 16 : PLAIN_ROWS)

enum { MOST_ROWS = 8, CELL_VECTORS = 2, CELL_COLS = CELL_VECTORS * LANES };

typedef vec cell_sums[MOST_ROWS][CELL_VECTORS];

/* Constant in every instance. */
typedef struct {
    int rows, vectors;
    enum { PLAIN, IN_PLACE, TRIOS } kind;
} strand_tile;

/* One tile's work. Meanwhile it fetches some places, one with each three terms. */
typedef struct {
    const float *a, *b; /* at the tile's first line, unless a is in place */
    int64_t row, col;
    const float *const *upcoming;
    int64_t fetches;
} tile_work;

/* The operands in the inner loop. */
typedef struct {
    const float *a, *b[CELL_VECTORS];
    int64_t rows[MOST_ROWS], a_step, b_step;
} term_cursor;

INLINE void fetch_place(const float *at)
{
    __builtin_prefetch(at, 0, 2);
    __builtin_prefetch(at + LINE, 0, 2);
}

/* Trios use every slot that the processor has for instructions. Left to itself, GCC adds moves. */
INLINE vec add_product(vec sum, vec a, vec b)
{
#if defined(__AVX512F__) && LANES == 16
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}

INLINE void move_on(strand_tile tile, term_cursor *at, int64_t terms)
{
    at->a += terms * at->a_step;
    if (tile.kind == IN_PLACE)
        OPAQUE(at->a);
    FOR_UNROLLED (j, tile.vectors)
        at->b[j] += terms * at->b_step;
}

INLINE void add_term(strand_tile tile, cell_sums sums, term_cursor *at)
{
    vec of_b[CELL_VECTORS];
    FOR_UNROLLED (j, tile.vectors)
        of_b[j] = vec_load(at->b[j]);
    FOR_UNROLLED (i, tile.rows)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = vec_fma(vec_set(at->a[at->rows[i]]), of_b[j], sums[i][j]);
    move_on(tile, at, 1);
}

INLINE void add_three(strand_tile tile, cell_sums sums, term_cursor *at)
{
    if (tile.kind != TRIOS) {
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
                  third = vec_set(at->a[i + 2 * LANES]);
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
        vec_store_n(to + done, finished(p, mixed, to + done, row, 0, 2 * count - done),
                    2 * count - done);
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
    if (p->relu)
        FOR_UNROLLED (i, tile.rows)
            FOR_UNROLLED (j, tile.vectors)
                sums[i][j] = vec_relu(sums[i][j]);
    const bool stream = width == LANES && p->stream;
    FOR_UNROLLED (i, tile.rows) {
        const int64_t offset = down[i].offset;
        FOR_UNROLLED (j, tile.vectors) {
            if (stream)
                vec_stream(c[j] + offset, sums[i][j]);
            else
                vec_store_n(c[j] + offset, sums[i][j], widths[j]);
        }
    }
}

INLINE term_cursor first_term(strand_tile tile, const strand_product *p, const tile_work *work)
{
    term_cursor at = {
        .a = work->a, .b = {work->b, work->b + p->b.stride}, .a_step = LANES, .b_step = LANES};
    FOR_UNROLLED (i, tile.rows)
        at.rows[i] = i;
    if (tile.kind == IN_PLACE) {
        at.a_step = p->a.step;
        at.b_step = p->b.step;
    }
    if (tile.kind == IN_PLACE && p->a.in_place) {
        const place *lines = p->a.in_place + work->row;
        const int64_t last = p->rows.count - 1 - work->row;
        at.a += lines->offset;
        FOR_UNROLLED (i, tile.rows - 1)
            at.rows[i + 1] = lines[min64(i + 1, last)].offset - lines->offset;
    }
    return at;
}

INLINE void compute_strand_tile(strand_tile tile, const strand_product *p, const tile_work *work)
{
    const term_cursor first = first_term(tile, p, work);
    term_cursor at = first;
    cell_sums sums;
    FOR_UNROLLED (i, tile.rows)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = tile.kind == TRIOS ? vec_set(at.a[STRAND_CORRECTION * LANES + i]) +
                                                  vec_load(at.b[j] + STRAND_CORRECTION * LANES)
                                            : vec_zero();
    for (const float *const *next = work->upcoming, *const *end = next + work->fetches; next < end;
         next++) {
        fetch_place(*next);
        add_three(tile, sums, &at);
    }
    int64_t left = p->terms - 3 * work->fetches;
    for (; left >= 3; left -= 3)
        add_three(tile, sums, &at);
    for (; left > 0; left--)
        add_term(tile, sums, &at);
    FOR_UNROLLED (i, tile.kind == TRIOS ? tile.rows : 0)
        FOR_UNROLLED (j, tile.vectors)
            sums[i][j] = sums[i][j] * vec_set(first.a[STRAND_SCALE * LANES + i]) *
                         vec_load(first.b[j] + STRAND_SCALE * LANES);

    const int64_t row = work->row, col = work->col;
    const int64_t last = col + (tile.vectors - 1) * LANES,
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

typedef void strand_tile_function(const strand_product *p, const tile_work *work);

#define STRAND_TILE(name, ...)                                       \
    static void name(const strand_product *p, const tile_work *work) \
    {                                                                \
        compute_strand_tile((strand_tile){__VA_ARGS__}, p, work);    \
    }
#define STRAND_TILES(family, rows, kind)             \
    STRAND_TILE(family##_whole, rows, 2, kind)       \
    STRAND_TILE(family##_thin, rows, 1, kind)        \
    STRAND_TILE(family##_short, (rows) / 2, 2, kind) \
    static strand_tile_function *const family[] = {family##_whole, family##_thin, family##_short}
STRAND_TILES(plain_tiles, PLAIN_ROWS, PLAIN);
STRAND_TILES(in_place_tiles, PLAIN_ROWS, IN_PLACE);
STRAND_TILES(trio_tiles, TRIO_ROWS, TRIOS);

/* The lines of c that a tile will write, which may be any that exist. */
INLINE void fetch_results(const strand_product *p, int64_t row, int64_t rows, int64_t col)
{
    const place *across = p->cols.at + col;
    const int64_t last = min64(CELL_COLS, p->cols.count - col) - 1;
    const float *left = p->c + across->offset, *right = p->c + across[last].offset,
                *middle = p->c + across[(last + 1) / 2].offset;
    /* Rows that take turns in memory share out its lines. */
    const int64_t shift = p->cols.step == 2 ? LINE : 0;
    for (int64_t i = row; i < min64(row + rows, p->rows.count); i++) {
        const int64_t offset = p->rows.at[i].offset, shifted = offset + (i & 1) * shift;
        __builtin_prefetch(left + shifted, 1);
        if (CELL_COLS > LINE)
            __builtin_prefetch(middle + shifted, 1);
        __builtin_prefetch(right + offset, 1);
    }
}

static void multiply_strands(const strand_product *p)
{
    strand_tile_function *const *tiles = p->trios                              ? trio_tiles
                                         : p->a.in_place || p->b.step != LANES ? in_place_tiles
                                                                               : plain_tiles;
    const int64_t height = p->trios ? TRIO_ROWS : PLAIN_ROWS,
                  lines = p->trios ? LANES : PLAIN_LINES, down = ceil_div(p->rows.count, lines),
                  across = ceil_div(p->cols.count, CELL_COLS),
                  share =
                      min64(ceil_div(p->upcoming.count, ceil_div(p->rows.count, height) * across),
                            p->terms / 3);
    const float *const *const listed = p->upcoming.at + p->upcoming.count;
    tile_work work = {.upcoming = p->upcoming.at};
    for (int64_t cell = 0, i = 0, j = 0; cell < down * across; cell++) {
        const float *a = p->a.start + i * p->a.stride;
        const int64_t first = i * lines, end = min64(first + lines, p->rows.count);
        work.b = p->b.start + CELL_VECTORS * j * p->b.stride;
        work.col = j * CELL_COLS;
        if (p->across ? ++j == across : ++i == down) {
            i = p->across ? i + 1 : 0;
            j = p->across ? 0 : j + 1;
        }
        for (work.row = first; work.row < end; work.row += height, work.upcoming += work.fetches) {
            if (p->fetches_results && i < down && j < across)
                fetch_results(p, i * lines + work.row - first, height, j * CELL_COLS);
            work.a = p->a.in_place ? a : a + (work.row - first);
            work.fetches = min64(share, listed - work.upcoming);
            tiles[work.col + LANES >= p->cols.count ? 1
                  : 2 * (end - work.row) <= height  ? 2
                                                    : 0](p, &work);
        }
    }
    for (; work.upcoming < listed; work.upcoming++)
        fetch_place(*work.upcoming);
    if (p->stream)
        vec_stream_end();
}
