/* How a bank is applied, and the blocks of an image that it is applied to. */
#pragma once

#include "backend/context.h"
#include "base/arith.h"
#include "kernels/filter_winograd.h"

typedef enum { FILTER_DIRECT, FILTER_SEPARABLE, FILTER_FFT, FILTER_WINOGRAD } filter_algorithm;

/* How an FFT stores its spectra: as the image's values are, or for floats in 16 bits. */
typedef enum { SPECTRUM_WHOLE, SPECTRUM_FP16 } spectrum_type;

/* All that the bits of a result depend on, besides the instruction set. */
typedef struct {
    filter_algorithm algorithm;
    int value_bytes;        /* 4 or 8 */
    int64_t t, r, s;        /* t is 1 unless the filters are 3-D */
    int64_t depth;          /* the most planes of results in a block */
    int64_t tile_h, tile_w; /* of the FFT */
    spectrum_type spectra;
} filter_method;

static inline bool has_fp16_spectra(const filter_method *m)
{
    return m->spectra == SPECTRUM_FP16;
}

/* Of one filter: [t][r][s], or if it is separable a column and then a row. */
static inline int64_t method_weights(const filter_method *m)
{
    return m->algorithm == FILTER_SEPARABLE ? m->r + m->s : m->t * m->r * m->s;
}

/* The most planes of pixels in a block. */
static inline int64_t method_planes(const filter_method *m)
{
    return m->depth + m->t - 1;
}

/* Blocks that start at multiples of this many rows give the same bits as one large block. */
static inline int64_t method_row_unit(const filter_method *m)
{
    return m->algorithm == FILTER_FFT        ? m->tile_h - m->r + 1
           : m->algorithm == FILTER_WINOGRAD ? WINOGRAD_ROWS
                                             : 1;
}

/* Columns that one FFT tile yields: whole cache lines, where that loses little. */
static inline int64_t method_tile_cols(const filter_method *m)
{
    const int64_t cols = m->tile_w - m->s + 1;
    return cols >= (int64_t)8 * LINE ? cols - cols % LINE : cols;
}

/* Some rows of an image in memory. */
typedef struct {
    const void *start; /* or NULL */
    int64_t bytes, stride_bytes;
} memory_rows;

/* Hands an FFT the pixels of a flat block as it gets to them, so that they are never copied further
 * than the cache. */
typedef struct {
    /* Both take a part of the padded image. The first tells where the image has those pixels, and a
     * row more, but for padding at their sides; and whether all are there, as values. */
    memory_rows (*find)(const void *user, range rows, range cols, bool *are_values);
    void (*copy)(const void *user, range rows, range cols, char *to, int64_t row_bytes);
    const void *user;
} pixel_source;

/* out[f][z][y][x] = the sum of weights[f][l][i][j] * in[z + l][y + i][x + j]. Strides count values.
 */
typedef struct {
    const void *in; /* with its halos, and CORRELATE_SLACK_BYTES more to read */
    void *out;
    int64_t planes, rows, cols;
    int64_t in_plane, in_row, out_filter, out_plane, out_row;
    bool past_cache; /* whether to write `out` without keeping it in cache */
    /* If `in` is NULL, where the pixels come from, and the first one's place there. */
    const pixel_source *source;
    int64_t top, left;
} filter_block;

/* Rows [rows) and columns [cols) of all planes of a block, as a block. */
filter_block block_part(const filter_method *m, const filter_block *block, range rows, range cols);

static inline const void *block_pixel(const filter_method *m, const filter_block *b, int64_t z,
                                      int64_t y, int64_t x)
{
    return (const char *)b->in + (z * b->in_plane + y * b->in_row + x) * m->value_bytes;
}

static inline void *block_result(const filter_method *m, const filter_block *b, int64_t filter,
                                 int64_t z, int64_t y, int64_t x)
{
    return (char *)b->out +
           (filter * b->out_filter + z * b->out_plane + y * b->out_row + x) * m->value_bytes;
}

/* Some rows of plane z. */
typedef struct {
    int64_t z, first, end;
} plane_rows;

/* Planes of `rows` rows, as items of work that have up to `size` rows of one plane. */
typedef struct {
    int64_t planes, rows, size;
} row_groups;

static inline row_groups result_groups(const filter_block *b, int64_t size)
{
    return (row_groups){b->planes, b->rows, size};
}

static inline row_groups pixel_groups(const filter_method *m, const filter_block *b, int64_t size)
{
    return (row_groups){b->planes + m->t - 1, b->rows + m->r - 1, size};
}

static inline int64_t group_count(row_groups groups)
{
    return groups.planes * ceil_div(groups.rows, groups.size);
}

static inline plane_rows group_at(row_groups groups, int64_t item)
{
    const int64_t each = ceil_div(groups.rows, groups.size);
    const range rows = block_range(item % each, groups.size, groups.rows);
    return (plane_rows){item / each, rows.first, rows.end};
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
