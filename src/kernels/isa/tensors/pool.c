/* Max and average pooling, a vector of channels at a time. */
#include "kernels/isa/values.h"

#include <stddef.h>

/* MAX_ALONE is the forward pass without positions. */
typedef enum { MAX_ALONE, MAX_FORWARD, MAX_BACKWARD, AVERAGE_FORWARD, AVERAGE_BACKWARD } pool_mode;

/* An index is stored as the bits of a value. Those of bf16 count up from 1.0, and so never round.
 */
enum { FIRST_INDEX = IS_BF16 ? 0x3f800000 : 0, INDEX_STEP = IS_BF16 ? 1 << 16 : 1 };

/* Forward reads x and writes y; backward reads dy and writes dx. */
typedef struct {
    const value *from;
    value *to;
    const value *argmax_in;
    value *argmax_out;
} pool_arrays;

/* One window at offset x, its result at offset y, for `width` channels. A maximum's position is
 * its index in the window; the first of equal values wins, and so does any NaN. */
INLINE void pool_window(pool_mode mode, const pool_block *p, int64_t rows, int64_t cols,
                        pool_arrays arrays, int64_t x, int64_t y, int64_t width)
{
    const bool forward = mode == MAX_FORWARD || mode == AVERAGE_FORWARD;
    vec result = values_load_n(arrays.from + (forward ? x : y), width);
    ivec index = (ivec){0} + FIRST_INDEX, best = index;
    if (mode == MAX_BACKWARD)
        best = (ivec)values_load_n(arrays.argmax_in + y, width);
    if (mode == AVERAGE_BACKWARD)
        result *= p->scale;

#pragma GCC unroll 3
    for (int64_t r = 0; r < rows; r++) {
#pragma GCC unroll 3
        for (int64_t s = 0; s < cols; s++, index += INDEX_STEP) {
            const int64_t at = x + r * p->x_row + s * p->x_col;
            if (!forward) {
                vec share = mode == MAX_BACKWARD ? vec_keep(best == index, result) : result;
                if (p->accumulate)
                    share += values_load_n(arrays.to + at, width);
                values_store_n(arrays.to + at, share, width);
            } else if (r > 0 || s > 0) {
                const vec next = values_load_n(arrays.from + at, width);
                const ivec wins = (next > result) | vec_is_nan(next);
                result = mode == MAX_FORWARD ? vec_select(wins, next, result) : result + next;
                best = (ivec)vec_select(wins, (vec)index, (vec)best);
            }
        }
    }

    if (mode == AVERAGE_FORWARD)
        result *= p->scale;
    if (forward)
        values_store_n(arrays.to + y, p->relu ? vec_relu(result) : result, width);
    if (mode == MAX_FORWARD)
        values_store_n(arrays.argmax_out + y, (vec)best, width);
}

/* The next row of windows' share of the rows that are new to it. The processor's own prefetcher
 * loses track of wide pixels that take turns. */
INLINE void fetch_below(const pool_block *p, int64_t rows, const value *window)
{
    for (int64_t r = max64(rows - 2, 0); r < rows; r++)
        for (int64_t at = 0; at < p->x_col_step; at += LINE_VALUES)
            __builtin_prefetch(window + p->x_row_step + r * p->x_row + at, 0, 2);
}

/* vec_max would lose a NaN, which a sum of squares keeps. */
INLINE void window_maximum(const pool_block *p, int64_t rows, int64_t cols, pool_arrays arrays,
                           int64_t x, int64_t y, int64_t width)
{
    vec most = vec_set(p->relu ? 0 : -__builtin_inff()), squares = vec_zero();
#pragma GCC unroll 3
    for (int64_t r = 0; r < rows; r++) {
#pragma GCC unroll 3
        for (int64_t s = 0; s < cols; s++) {
            const vec next = values_load_n(arrays.from + x + r * p->x_row + s * p->x_col, width);
            most = vec_max(next, most);
            squares = vec_fma(next, next, squares);
        }
    }
    values_store_n(arrays.to + y, vec_select(vec_is_nan(squares), squares, most), width);
}

INLINE void pool_vector(pool_mode mode, const pool_block *p, int64_t rows, int64_t cols,
                        pool_arrays arrays, int64_t x, int64_t y, int64_t width)
{
    if (mode == MAX_ALONE)
        window_maximum(p, rows, cols, arrays, x, y, width);
    else
        pool_window(mode, p, rows, cols, arrays, x, y, width);
}

INLINE void pool_windows(pool_mode mode, const pool_block *p, int64_t rows, int64_t cols,
                         pool_arrays arrays)
{
    for (int64_t i = 0; i < p->out_rows; i++) {
        for (int64_t j = 0; j < p->out_cols; j++) {
            const int64_t x = i * p->x_row_step + j * p->x_col_step,
                          y = i * p->y_row + j * p->channels;
            if (mode <= MAX_FORWARD && p->channels > LINE && i + 1 < p->out_rows)
                fetch_below(p, rows, arrays.from + x);
            int64_t c = 0;
            for (; c + LANES <= p->channels; c += LANES)
                pool_vector(mode, p, rows, cols, arrays, x + c, y + c, LANES);
            if (c < p->channels)
                pool_vector(mode, p, rows, cols, arrays, x + c, y + c, p->channels - c);
        }
    }
}

INLINE void pool(pool_mode mode, const pool_block *block, pool_arrays arrays)
{
    const pool_block p = *block;
    if (p.window_rows == 2 && p.window_cols == 2)
        pool_windows(mode, &p, 2, 2, arrays);
    else if (p.window_rows == 3 && p.window_cols == 3 && mode <= MAX_BACKWARD)
        pool_windows(mode, &p, 3, 3, arrays);
    else
        pool_windows(mode, &p, p.window_rows, p.window_cols, arrays);
}

void TYPED(max_pool)(const pool_block *p, const void *x, void *y, void *argmax)
{
    if (argmax)
        pool(MAX_FORWARD, p, (pool_arrays){x, y, NULL, argmax});
    else
        pool(MAX_ALONE, p, (pool_arrays){x, y, NULL, NULL});
}

void TYPED(max_pool_backward)(const pool_block *p, const void *dy, const void *argmax, void *dx)
{
    pool(MAX_BACKWARD, p, (pool_arrays){dy, dx, argmax, NULL});
}

void TYPED(average_pool)(const pool_block *p, const void *x, void *y)
{
    pool(AVERAGE_FORWARD, p, (pool_arrays){x, y, NULL, NULL});
}

void TYPED(average_pool_backward)(const pool_block *p, const void *dy, void *dx)
{
    pool(AVERAGE_BACKWARD, p, (pool_arrays){dy, dx, NULL, NULL});
}
