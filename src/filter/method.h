/* How a bank is applied, and the blocks of an image that it is applied to. */
#pragma once

#include "backend/context.h"
#include "base/arith.h"

typedef enum { FILTER_DIRECT, FILTER_SEPARABLE, FILTER_FFT } filter_algorithm;

/* How an FFT stores its spectra: as the image's values are, or for floats in 16 bits. */
typedef enum { SPECTRUM_WHOLE, SPECTRUM_FP16 } spectrum_type;

/* All that the bits of a result depend on, besides the instruction set. */
typedef struct {
    filter_algorithm algorithm;
    int value_bytes; /* 4 or 8 */
    int64_t r, s;
    int64_t tile_h, tile_w; /* of the FFT */
    spectrum_type spectra;
} filter_method;

static inline bool has_fp16_spectra(const filter_method *m)
{
    return m->spectra == SPECTRUM_FP16;
}

/* Of one filter: [r][s], or if it is separable a column and then a row. */
static inline int64_t method_weights(const filter_method *m)
{
    return m->algorithm == FILTER_SEPARABLE ? m->r + m->s : m->r * m->s;
}

/* Blocks that start at multiples of this many rows give the same bits as one large block. */
static inline int64_t method_row_unit(const filter_method *m)
{
    return m->algorithm == FILTER_FFT ? m->tile_h - m->r + 1 : 1;
}

/* Columns that one FFT tile yields: whole cache lines, where that loses little. */
static inline int64_t method_tile_cols(const filter_method *m)
{
    const int64_t cols = m->tile_w - m->s + 1;
    return cols >= (int64_t)8 * LINE ? cols - cols % LINE : cols;
}

/* out[f][y][x] = the sum of weights[f][i][j] * in[y + i][x + j]. Strides count values. */
typedef struct {
    const void *in; /* (rows + r - 1) x (cols + s - 1), and CORRELATE_SLACK_BYTES more to read */
    void *out;
    int64_t rows, cols;
    int64_t in_row, out_row, out_filter;
    bool past_cache; /* whether to write `out` without keeping it in cache */
} filter_block;

/* Rows [rows) and columns [cols) of a block, as a block. */
filter_block block_part(const filter_method *m, const filter_block *block, range rows, range cols);

static inline const void *block_pixel(const filter_method *m, const filter_block *b, int64_t y,
                                      int64_t x)
{
    return (const char *)b->in + (y * b->in_row + x) * m->value_bytes;
}

static inline void *block_result(const filter_method *m, const filter_block *b, int64_t filter,
                                 int64_t y, int64_t x)
{
    return (char *)b->out + (filter * b->out_filter + y * b->out_row + x) * m->value_bytes;
}

/* An FFT takes a block as pairs of tiles that lie side by side, a row of them after another. */
static inline int64_t pairs_across(const filter_method *m, const filter_block *b)
{
    return ceil_div(b->cols, 2 * method_tile_cols(m));
}

static inline int64_t block_pairs(const filter_method *m, const filter_block *b)
{
    return pairs_across(m, b) * ceil_div(b->rows, method_row_unit(m));
}

static inline range pair_rows(const filter_method *m, const filter_block *b, int64_t pair)
{
    return block_range(pair / pairs_across(m, b), method_row_unit(m), b->rows);
}

static inline range pair_cols(const filter_method *m, const filter_block *b, int64_t pair)
{
    return block_range(pair % pairs_across(m, b), 2 * method_tile_cols(m), b->cols);
}

static inline filter_block pair_block(const filter_method *m, const filter_block *b, int64_t pair)
{
    return block_part(m, b, pair_rows(m, b, pair), pair_cols(m, b, pair));
}

/* As fft_axis has them. */
void write_roots(void *roots, int64_t n, int value_bytes);

static inline const filter_kernels *kernels_for_values(const cpu_team *cpu, int value_bytes)
{
    return value_bytes == 8 ? cpu->kernels->filter_fp64 : cpu->kernels->filter_fp32;
}

/* Where the parts of one allocation start, each on a cache line, and where the last ends. */
void place_parts(const int64_t *bytes, int count, int64_t *start);
