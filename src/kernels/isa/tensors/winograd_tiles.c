/* Winograd transforms of square tiles: down the columns, then along the rows. */
#include <stddef.h>

#include "kernels/isa/values.h"
#include "kernels/isa/winograd_1d.h"

/* Channels are taken a cache line at a time, because the pixels of a tile are often a power of two
 * apart, and would not stay in L1 for a second visit. */
enum { LINE_VECTORS = LINE / LANES };

enum { MAX_SIDE = 9 };

typedef vec half_done[MAX_SIDE][MAX_SIDE][LINE_VECTORS];

/* From one line of channels to the next. A tile is too many streams for the hardware to follow, so
 * each load and store asks for its successor. */
typedef struct {
    int64_t pixels, points;
} lookahead;

INLINE void fetch(int64_t v, const void *line)
{
    if (v == 0)
        __builtin_prefetch(line);
}

/* `whole`: the tile has all its pixels, and the line all its channels; otherwise `width` of them.
 */
INLINE void forward_line(winograd_step step, bool whole, const tile_view *tile, const value *pixels,
                         float *points, int64_t width, lookahead ahead)
{
    const int64_t vectors = whole ? LINE_VECTORS : ceil_div(width, LANES);
    half_done half;
    vec in[MAX_TILE], out[MAX_TILE];
    for (int64_t col = 0; col < step.n; col++) {
        const range rows = whole || within(tile->cols, col) ? tile->rows : (range){0, 0};
        for (int64_t v = 0; v < vectors; v++) {
            const value *pixel = pixels + (col - tile->cols.first) * tile->col + v * LANES;
            FOR_UNROLLED (i, step.n) {
                in[i] = vec_zero();
                if (whole || within(rows, i)) {
                    in[i] = values_load_n(pixel, whole ? LANES : width - v * LANES);
                    fetch(v, pixel + ahead.pixels);
                    pixel += tile->row;
                    OPAQUE(pixel);
                }
            }
            apply_step(step, in, out);
            FOR_UNROLLED (i, step.t)
                half[i][col][v] = out[i];
        }
    }
    const bool stream = tile->stream && (whole || width == LINE);
    ahead.points = stream ? 0 : ahead.points;
    for (int64_t row = 0; row < step.t; row++) {
        /* A streamed line must be written in one go, so it waits here for all its vectors. */
        vec lines[MAX_TILE][LINE_VECTORS];
        float *point = points + row * step.t * tile->point;
        for (int64_t v = 0; v < vectors; v++) {
            FOR_UNROLLED (j, step.n)
                in[j] = half[row][j][v];
            apply_step(step, in, out);
            float *to = stream ? (float *)&lines[0][v] : point + v * LANES;
            const int64_t stride = stream ? LINE : tile->point;
            FOR_UNROLLED (j, step.t) {
                vec_store(to, out[j]);
                fetch(v, to + ahead.points);
                to += stride;
                OPAQUE(to);
            }
        }
        for (int64_t j = 0; stream && j < step.t; j++, point += tile->point)
            FOR_UNROLLED (v, LINE_VECTORS)
                vec_stream(point + v * LANES, lines[j][v]);
    }
}

INLINE void inverse_line(winograd_step step, bool whole, const tile_view *tile, const float *points,
                         value *pixels, const float *bias, int64_t width, lookahead ahead)
{
    const int64_t vectors = whole ? LINE_VECTORS : ceil_div(width, LANES);
    half_done half;
    vec in[MAX_TILE], out[MAX_TILE];
    for (int64_t col = 0; col < step.t; col++) {
        for (int64_t v = 0; v < vectors; v++) {
            const float *point = points + col * tile->point + v * LANES;
            FOR_UNROLLED (i, step.t) {
                in[i] = vec_load(point);
                fetch(v, point + ahead.points);
                point += step.t * tile->point;
                OPAQUE(point);
            }
            apply_step(step, in, out);
            FOR_UNROLLED (i, step.n)
                half[i][col][v] = out[i];
        }
    }
    const vec floor = vec_set(tile->relu ? 0 : -__builtin_inff());
    for (int64_t row = 0; row < tile->rows.end; row++) {
        for (int64_t v = 0; v < vectors; v++) {
            const int64_t left = whole ? LANES : width - v * LANES;
            const vec shift = bias ? vec_load_n(bias + v * LANES, left) : vec_zero();
            FOR_UNROLLED (j, step.t)
                in[j] = half[row][j][v];
            apply_step(step, in, out);
            value *pixel = pixels + row * tile->row + v * LANES;
            FOR_UNROLLED (j, step.n) {
                if (whole || j < tile->cols.end)
                    values_store_n(pixel, vec_max(floor, out[j] + shift), left);
                fetch(v, pixel + ahead.pixels);
                pixel += tile->col;
                OPAQUE(pixel);
            }
        }
    }
}

INLINE void transform_line(winograd_step step, bool whole, const tile_view *tile, const void *from,
                           void *to, int64_t channel)
{
    const int64_t width = min64(tile->channels - channel, LINE);
    const lookahead ahead = {channel + LINE_VALUES < tile->channels
                                 ? LINE_VALUES
                                 : tile->next_pixels - channel / LINE_VALUES * LINE_VALUES,
                             channel + LINE < tile->channels ? LINE : tile->next_points - channel};
    if (is_inverse(step))
        inverse_line(step, whole, tile, (const float *)from + channel, (value *)to + channel,
                     tile->bias ? tile->bias + channel : NULL, width, ahead);
    else
        forward_line(step, whole, tile, (const value *)from + channel, (float *)to + channel, width,
                     ahead);
}

INLINE void transform_tile(winograd_step step, const tile_view *view, const void *from, void *to)
{
    const tile_view tile = *view;
    int64_t channel = 0;
    if (range_size(tile.rows) == step.n && range_size(tile.cols) == step.n)
        for (; channel + LINE <= tile.channels; channel += LINE)
            transform_line(step, true, &tile, from, to, channel);
    for (; channel < tile.channels; channel += LINE)
        transform_line(step, false, &tile, from, to, channel);
    if (tile.stream)
        vec_stream_end();
}

#define INSTANCE(name, ...)                                             \
    static void name(const tile_view *tile, const void *from, void *to) \
    {                                                                   \
        transform_tile((winograd_step){__VA_ARGS__}, tile, from, to);   \
    }
#define DATA_INSTANCE(t) INSTANCE(data_##t, DATA, t, t)
#define INSTANCES(t, n)                                 \
    INSTANCE(evaluate_##t##_##n, EVALUATE_SCALED, t, n) \
    INSTANCE(interpolate_##t##_##n, INTERPOLATE, t, n)
#define ROW(t, r, m, longest_sum)                                                        \
    {                                                                                    \
        t, r, (t) * (t), longest_sum, 0, data_##t, OF_FILTERS(evaluate_##t##_##r),       \
            interpolate_##t##_##m, evaluate_##t##_##m, OF_FILTERS(interpolate_##t##_##r) \
    }

/* clang-format off */
DATA_INSTANCE(4) INSTANCES(4, 2)
DATA_INSTANCE(5) INSTANCES(5, 3)
DATA_INSTANCE(6) INSTANCES(6, 4)
DATA_INSTANCE(7) INSTANCES(7, 5)
DATA_INSTANCE(8) INSTANCES(8, 4) INSTANCES(8, 5) INSTANCES(8, 6) INSTANCES(8, 7)
DATA_INSTANCE(9) INSTANCES(9, 7)
#ifndef BF16_VALUES
INSTANCES(4, 3) INSTANCES(6, 3) INSTANCES(7, 3) INSTANCES(8, 2) INSTANCES(8, 3) INSTANCES(9, 3)
#endif

const tile_transform TYPED(winograd_tiles)[] = {
    ROW(8, 2, 7, 128),
    ROW(4, 3, 2, 256),
    ROW(5, 3, 3, 256),
    ROW(6, 3, 4, 256),
    ROW(7, 3, 5, 256),
    ROW(8, 3, 6, 128),
    ROW(9, 3, 7, 64),
    ROW(8, 4, 5, 128),
    ROW(8, 5, 4, 128),
    {0},
};
/* clang-format on */
