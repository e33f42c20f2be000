/* Tiles of dot products: the weight gradient when vectors hold images instead of channels. */
#include "kernels/isa/isa.h"

#define DOT_ROWS (REGISTERS == 32 ? 6 : 4)
#define DOT_COLS (REGISTERS == 32 ? 4 : 3)

INLINE void dot_tile(int rows, int cols, const dot_products *d, int64_t row, int64_t col)
{
    vec sums[DOT_ROWS][DOT_COLS];
    FOR_UNROLLED (i, rows)
        FOR_UNROLLED (j, cols)
            sums[i][j] = vec_zero();
    int64_t offsets[DOT_COLS];
    FOR_UNROLLED (j, cols)
        offsets[j] = d->b_offsets[col + j];

    const int64_t a_row = d->a_row, length = d->length;
    const int64_t a_skip = d->runs.a - length, b_skip = d->runs.b - length;
    const float *a = d->a + row * a_row, *b = d->b;
    for (int64_t run = d->runs.count; run > 0; run--, a += a_skip, b += b_skip) {
        for (const float *const end = a + length; a != end; a += LANES, b += LANES) {
            OPAQUE(a);
            OPAQUE(b);
            vec b_vectors[DOT_COLS];
            FOR_UNROLLED (j, cols)
                b_vectors[j] = vec_load_once(b + offsets[j]);
            FOR_UNROLLED (i, rows) {
                const vec a_vector = vec_load_once(a + i * a_row);
                FOR_UNROLLED (j, cols)
                    sums[i][j] = vec_fma(a_vector, b_vectors[j], sums[i][j]);
            }
        }
    }

    /* Four totals come out of one round of shuffles, so the tile is taken in that many. */
    const bool accumulate = d->accumulate;
    float *const c = d->c + row * d->c_row + col;
    FOR_UNROLLED (four, (rows * cols + 3) / 4) {
        vec some[4];
        FOR_UNROLLED (i, 4)
            some[i] = sums[(4 * four + i) / cols % rows][(4 * four + i) % cols];
        const float4 totals = vec_sum4(some[0], some[1], some[2], some[3]);
        FOR_UNROLLED (i, min64(4, (int64_t)rows * cols - 4 * four)) {
            float *total = c + (4 * four + i) / cols * d->c_row + (4 * four + i) % cols;
            *total = accumulate ? *total + totals[i] : totals[i];
        }
    }
}

INLINE void dot_row(int rows, const dot_products *d, int64_t row)
{
    int64_t col = 0;
    /* One column alone is slow, so a remainder of one takes a column from the last full tile. */
    for (; d->cols - col >= DOT_COLS && d->cols - col != DOT_COLS + 1; col += DOT_COLS)
        dot_tile(rows, DOT_COLS, d, row, col);
    for (; DOT_COLS > 3 && d->cols - col >= 3; col += 3)
        dot_tile(rows, 3, d, row, col);
    for (; d->cols - col >= 2; col += 2)
        dot_tile(rows, 2, d, row, col);
    if (col < d->cols)
        dot_tile(rows, 1, d, row, col);
}

#define INSTANCE(height)                                             \
    static void dot_row_##height(const dot_products *d, int64_t row) \
    {                                                                \
        dot_row(height, d, row);                                     \
    }
INSTANCE(1)
INSTANCE(2)
INSTANCE(3)
INSTANCE(4)
#if DOT_ROWS == 6
INSTANCE(5)
INSTANCE(6)
#endif

static void (*const by_height[DOT_ROWS])(const dot_products *d, int64_t row) = {
    dot_row_1, dot_row_2, dot_row_3, dot_row_4,
#if DOT_ROWS == 6
    dot_row_5, dot_row_6,
#endif
};

void KERNEL(dot_products)(const dot_products *d)
{
    const int64_t tiles = ceil_div(d->rows, DOT_ROWS);
    for (int64_t tile = 0; tile < tiles; tile++) {
        const range rows = share_range(tile, tiles, d->rows);
        by_height[range_size(rows) - 1](d, rows.first);
    }
}
