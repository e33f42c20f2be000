/* Bands hold floats, so the builds for bf16 have no kernels. */
#include "kernels/bands.h"

#include "kernels/isa/values.h"

#ifdef BF16_VALUES
const bands_kernels TYPED(bands) = {0};
#else
#include "kernels/isa/band_depthwise.h"
#include "kernels/isa/band_product.h"

/* So many rows are taken together, since one vector's activation is a long chain. Past the last
 * row, that one is taken again. */
enum { ROWS_TOGETHER = 4 };

INLINE void map_vectors(activation kind, const band_map *m, const int64_t rows[ROWS_TOGETHER],
                        int64_t col, int64_t width)
{
    vec v[ROWS_TOGETHER];
    FOR_UNROLLED (i, ROWS_TOGETHER)
        v[i] = vec_load_n(m->from + rows[i] * m->from_row + col, width);
    if (m->scale) {
        const vec scale = vec_load_n(m->scale + col, width),
                  shift = m->shift ? vec_load_n(m->shift + col, width) : vec_zero();
        FOR_UNROLLED (i, ROWS_TOGETHER)
            v[i] = vec_fma(v[i], scale, shift);
    }
    if (m->addend)
        FOR_UNROLLED (i, ROWS_TOGETHER)
            v[i] += vec_load_n(m->addend + rows[i] * m->addend_row + col, width);
    FOR_UNROLLED (i, ROWS_TOGETHER)
        v[i] = vec_activate(kind, m->function.settings, v[i]);
    if (m->share != 0)
        FOR_UNROLLED (i, ROWS_TOGETHER)
            v[i] = vec_fma(v[i], vec_set(m->share),
                           m->accumulates ? vec_load_n(m->to + rows[i] * m->to_row + col, width)
                                          : vec_zero());
    if (m->to)
        FOR_UNROLLED (i, ROWS_TOGETHER)
            vec_store_n(m->to + rows[i] * m->to_row + col, v[i], width);
    if (m->sums) {
        FOR_UNROLLED (i, ROWS_TOGETHER - 1)
            if (rows[i + 1] > rows[i])
                v[0] += v[i + 1];
        vec_store_n(m->sums + col, vec_load_n(m->sums + col, width) + v[0], width);
    }
}

INLINE void map_rows(activation kind, const band_map *map)
{
    const band_map m = *map;
    for (int64_t row = 0; row < m.rows; row += ROWS_TOGETHER) {
        int64_t rows[ROWS_TOGETHER], col = 0;
        FOR_UNROLLED (i, ROWS_TOGETHER)
            rows[i] = min64(row + i, m.rows - 1);
        for (; col + LANES <= m.cols; col += LANES)
            map_vectors(kind, &m, rows, col, LANES);
        if (col < m.cols)
            map_vectors(kind, &m, rows, col, m.cols % LANES);
    }
}

#define MAP_INSTANCE(kind)                    \
    static void map_##kind(const band_map *m) \
    {                                         \
        map_rows(kind, m);                    \
    }
#define MAP_ENTRY(kind) [kind] = map_##kind,

MAP_INSTANCE(ACTIVATION_NONE)
INLINE_ACTIVATIONS(MAP_INSTANCE)

static void map_band(const band_map *m)
{
    static void (*const instances[])(const band_map *) = {MAP_ENTRY(ACTIVATION_NONE)
                                                              INLINE_ACTIVATIONS(MAP_ENTRY)};
    instances[m->function.kind](m);
}

/* The rows of the matrix are read in the order of memory, and fetched this many floats ahead. */
enum { MATRIX_AHEAD = 1024 };

INLINE float4 four_dot_products(const float *const rows[ROWS_TOGETHER], const float *x,
                                int64_t count)
{
    vec sums[ROWS_TOGETHER] = {0};
    const float *ahead = rows[0] + max64(ROWS_TOGETHER * count, MATRIX_AHEAD);
    for (int64_t at = 0; at < count; at += LANES) {
        const vec factor = vec_load_n(x + at, count - at);
        FOR_UNROLLED (line, ceil_div((int64_t)ROWS_TOGETHER * LANES, LINE))
            __builtin_prefetch(ahead + ROWS_TOGETHER * at + line * LINE, 0, 2);
        FOR_UNROLLED (i, ROWS_TOGETHER)
            sums[i] = vec_fma(vec_load_n(rows[i] + at, count - at), factor, sums[i]);
    }
    return vec_sum4(sums[0], sums[1], sums[2], sums[3]);
}

static void multiply_vectors(const matrix_vectors *m)
{
    for (int64_t row = 0; row < m->rows; row += ROWS_TOGETHER) {
        const float *rows[ROWS_TOGETHER];
        FOR_UNROLLED (i, ROWS_TOGETHER)
            rows[i] = m->matrix + min64(row + i, m->rows - 1) * m->cols;
        for (int64_t vector = 0; vector < m->vectors; vector++) {
            const float4 sums = four_dot_products(rows, m->x + vector * m->cols, m->cols);
            FOR_UNROLLED (i, ROWS_TOGETHER)
                if (row + i < m->rows)
                    m->y[vector * m->y_vector + row + i] =
                        sums[i] + (m->bias ? m->bias[row + i] : 0);
        }
    }
}

const bands_kernels TYPED(bands) = {PANEL_TILE_ROWS, multiply_panel, convolve_depthwise, map_band,
                                    multiply_vectors};
#endif
