/* Real two-dimensional FFTs of square tiles, a cache line of channels at a time.
 *
 * Two real rows ride through one complex FFT, and only rows that have pixels are transformed. By
 * Hermitian symmetry, columns 1 to t/2 - 1 hold all the rest; columns 0 and t/2 are real, and share
 * one more FFT. That leaves t^2/2 - 2 complex frequencies and 4 real ones.
 *
 * A complex frequency becomes three points, so that its product takes three real multiplications
 * instead of four (Gauss): a + ib is (a + b, a, b) in data, and c + id is (c, d - c, c + d) in a
 * filter. From the products (p, q, r), the result is (p - r) + i (p + q). Each point goes straight
 * to its own matrix, so there is no transposition to do. */
#include <stddef.h>
#include <string.h>

#include "kernels/isa/fft_1d.h"
#include "kernels/isa/values.h"

/* One tile's line of channels on its way through a transform. */
typedef struct {
    const tile_view *tile;
    int64_t t, width, vectors; /* width: channels in this line */
    fft_function *fft;
    float *line; /* [t] complex */
    float *
        columns; /* [t / 2][t + 1] complex; the spare entry keeps columns in different cache sets */
} fft_pass;

INLINE cvec load_complex(const float *array, int64_t index, int64_t v)
{
    const float *re = array + index * COMPLEX_STRIDE + v * LANES;
    return (cvec){vec_load(re), vec_load(re + LINE)};
}

INLINE void store_complex(float *array, int64_t index, int64_t v, cvec z)
{
    float *re = array + index * COMPLEX_STRIDE + v * LANES;
    vec_store(re, z.re);
    vec_store(re + LINE, z.im);
}

INLINE float *column(const fft_pass *p, int64_t k)
{
    return p->columns + k * (p->t + 1) * COMPLEX_STRIDE;
}

INLINE void run_fft(const fft_pass *p, bool inverse, float *from, float *to)
{
    const int64_t re = inverse ? LINE : 0, im = LINE - re;
    for (int64_t at = 0; at < p->vectors * LANES; at += LANES)
        p->fft((complex_array){from + at + re, from + at + im},
               (complex_array){to + at + re, to + at + im});
}

/* From entries k and t - k of the spectrum of a + ib, twice entry k of the spectra of a and of b.
 */
INLINE void separate(cvec z, cvec mirror, cvec *a, cvec *b)
{
    *a = (cvec){z.re + mirror.re, z.im - mirror.im};
    *b = (cvec){z.im + mirror.im, mirror.re - z.re};
}

/* The reverse: stores entries k and t - k of the spectrum of a + ib. */
INLINE void store_joined(const fft_pass *p, int64_t k, int64_t v, cvec a, cvec b)
{
    store_complex(p->line, k, v, (cvec){a.re - b.im, a.im + b.re});
    store_complex(p->line, p->t - k, v, (cvec){a.re + b.im, b.re - a.im});
}

/* Asks for one column of the pair of rows after `row`. */
INLINE void fetch_row_pair(const tile_view *tile, const value *pixel, int64_t row)
{
    if (row + 2 < tile->rows.end) {
        __builtin_prefetch(pixel + 2 * tile->row, 0, 2);
        __builtin_prefetch(pixel + 3 * tile->row, 0, 2);
    }
}

INLINE void transform_row_pair(const fft_pass *p, const value *pixels, int64_t row)
{
    const tile_view *tile = p->tile;
    const bool paired = row + 1 < tile->rows.end;
    memset(p->line, 0, (size_t)tile->cols.first * COMPLEX_STRIDE * sizeof(float));
    memset(p->line + tile->cols.end * COMPLEX_STRIDE, 0,
           (size_t)(p->t - tile->cols.end) * COMPLEX_STRIDE * sizeof(float));
    for (int64_t col = tile->cols.first; col < tile->cols.end; col++, pixels += tile->col) {
        fetch_row_pair(tile, pixels, row);
        for (int64_t v = 0; v < p->vectors; v++) {
            const int64_t left = p->width - v * LANES;
            const vec below =
                paired ? values_load_n(pixels + tile->row + v * LANES, left) : vec_zero();
            store_complex(p->line, col, v, (cvec){values_load_n(pixels + v * LANES, left), below});
        }
    }
    run_fft(p, false, p->line, p->line);
    for (int64_t k = 0; k < p->t / 2; k++) {
        for (int64_t v = 0; v < p->vectors; v++) {
            const cvec z = load_complex(p->line, k, v),
                       mirror = load_complex(p->line, k ? p->t - k : p->t / 2, v);
            cvec a = {2 * z.re, 2 * mirror.re}, b = {2 * z.im, 2 * mirror.im};
            if (k > 0)
                separate(z, mirror, &a, &b);
            store_complex(column(p, k), row, v, a);
            if (paired)
                store_complex(column(p, k), row + 1, v, b);
        }
    }
}

INLINE void put(bool stream, float *point, vec v)
{
    if (stream)
        vec_stream(point, v);
    else
        vec_store(point, v);
}

/* Writes the points of one frequency for a whole line. A filter is conjugated, which makes the
 * product a correlation, and carries the scale of all three transforms. */
INLINE void put_frequency(const fft_pass *p, bool filter, bool stream, const float *spectrum,
                          int64_t index, float *point)
{
    const float scale = 0.25F / (float)(p->t * p->t);
    FOR_UNROLLED (which, 3) {
        if (!stream)
            __builtin_prefetch(point + (which + 24) * p->tile->point);
        for (int64_t v = 0; v < p->vectors; v++) {
            const cvec z = load_complex(spectrum, index, v);
            const vec of_data[] = {z.re + z.im, z.re, z.im};
            const vec of_filter[] = {z.re * scale, (z.im + z.re) * -scale, (z.re - z.im) * scale};
            put(stream, point + which * p->tile->point + v * LANES,
                filter ? of_filter[which] : of_data[which]);
        }
    }
}

/* The points are the 4 real frequencies, then the complex ones of the shared column, then the rest.
 */
INLINE void put_shared_column(const fft_pass *p, bool filter, bool stream, float *points)
{
    const int64_t t = p->t, step = p->tile->point;
    const float scale = filter ? 0.25F / (float)(t * t) : 1;
    for (int64_t which = 0; which < 4; which++)
        for (int64_t v = 0; v < p->vectors; v++)
            put(stream, points + which * step + v * LANES,
                scale * vec_load(p->line + which / 2 * (t / 2) * COMPLEX_STRIDE + which % 2 * LINE +
                                 v * LANES));
    for (int64_t k = 1; k < t / 2; k++) {
        for (int64_t v = 0; v < p->vectors; v++) {
            cvec a, b;
            separate(load_complex(p->line, k, v), load_complex(p->line, t - k, v), &a, &b);
            store_complex(p->line, k, v, (cvec){0.5F * a.re, 0.5F * a.im});
            store_complex(p->line, t - k, v, (cvec){0.5F * b.re, 0.5F * b.im});
        }
        put_frequency(p, filter, stream, p->line, k, points + (6 * k - 2) * step);
        put_frequency(p, filter, stream, p->line, t - k, points + (6 * k + 1) * step);
    }
}

INLINE int64_t first_point_of_column(const fft_pass *p, int64_t k)
{
    return 3 * k * p->t - 2;
}

INLINE void transform_columns(const fft_pass *p, bool filter, bool stream, float *points)
{
    const int64_t step = p->tile->point;
    run_fft(p, false, column(p, 0), p->line);
    put_shared_column(p, filter, stream, points);
    for (int64_t k = 1; k < p->t / 2; k++) {
        run_fft(p, false, column(p, k), p->line);
        float *point = points + first_point_of_column(p, k) * step;
        for (int64_t j = 0; j < p->t; j++, point += 3 * step)
            put_frequency(p, filter, stream, p->line, j, point);
    }
}

INLINE void forward_line(const fft_pass *p, bool filter, const value *pixels, float *points)
{
    const tile_view *tile = p->tile;
    for (int64_t row = tile->rows.first; row < tile->rows.end; row += 2)
        transform_row_pair(p, pixels + (row - tile->rows.first) * tile->row, row);
    /* Only whole lines gain from streaming. */
    if (tile->stream && p->width == LINE)
        transform_columns(p, filter, true, points);
    else
        transform_columns(p, filter, false, points);
}

INLINE cvec get_frequency(const float *point, int64_t step)
{
    const vec shared = vec_load(point);
    return (cvec){shared - vec_load(point + 2 * step), shared + vec_load(point + step)};
}

INLINE void invert_columns(const fft_pass *p, const float *points)
{
    const int64_t t = p->t, step = p->tile->point;
    for (int64_t v = 0; v < p->vectors; v++) {
        const float *point = points + v * LANES;
        store_complex(p->line, 0, v, (cvec){vec_load(point), vec_load(point + step)});
        store_complex(p->line, t / 2, v,
                      (cvec){vec_load(point + 2 * step), vec_load(point + 3 * step)});
        for (int64_t k = 1; k < t / 2; k++)
            store_joined(p, k, v, get_frequency(point + (6 * k - 2) * step, step),
                         get_frequency(point + (6 * k + 1) * step, step));
    }
    run_fft(p, true, p->line, column(p, 0));
    for (int64_t k = 1; k < t / 2; k++) {
        const float *point = points + first_point_of_column(p, k) * step;
        for (int64_t j = 0; j < t; j++, point += 3 * step) {
            /* These are too many streams for the hardware to follow. */
            FOR_UNROLLED (which, 3)
                __builtin_prefetch(point + (which + 24) * step);
            for (int64_t v = 0; v < p->vectors; v++)
                store_complex(p->line, j, v, get_frequency(point + v * LANES, step));
        }
        run_fft(p, true, p->line, column(p, k));
    }
}

INLINE void invert_row_pair(const fft_pass *p, value *pixels, const float *bias, int64_t row)
{
    const tile_view *tile = p->tile;
    for (int64_t v = 0; v < p->vectors; v++) {
        const cvec a = load_complex(column(p, 0), row, v),
                   b = load_complex(column(p, 0), row + 1, v);
        store_complex(p->line, 0, v, (cvec){a.re, b.re});
        store_complex(p->line, p->t / 2, v, (cvec){a.im, b.im});
    }
    for (int64_t k = 1; k < p->t / 2; k++)
        for (int64_t v = 0; v < p->vectors; v++)
            store_joined(p, k, v, load_complex(column(p, k), row, v),
                         load_complex(column(p, k), row + 1, v));
    run_fft(p, true, p->line, p->line);

    const vec floor = vec_set(tile->relu ? 0 : -INFINITY);
    for (int64_t col = 0; col < tile->cols.end; col++, pixels += tile->col) {
        fetch_row_pair(tile, pixels, row);
        for (int64_t v = 0; v < p->vectors; v++) {
            const int64_t left = p->width - v * LANES;
            const vec shift = bias ? vec_load_n(bias + v * LANES, left) : vec_zero();
            const cvec z = load_complex(p->line, col, v);
            values_store_n(pixels + v * LANES, vec_max(floor, z.re + shift), left);
            if (row + 1 < tile->rows.end)
                values_store_n(pixels + tile->row + v * LANES, vec_max(floor, z.im + shift), left);
        }
    }
}

INLINE void inverse_line(const fft_pass *p, const float *points, value *pixels, const float *bias)
{
    invert_columns(p, points);
    for (int64_t row = 0; row < p->tile->rows.end; row += 2)
        invert_row_pair(p, pixels + row * p->tile->row, bias, row);
}

typedef enum { OF_DATA, OF_FILTER, INVERSE } fft_kind;

INLINE void transform_line(fft_kind kind, fft_pass p, int64_t width, const void *from, void *to,
                           int64_t channel)
{
    p.width = width;
    p.vectors = ceil_div(width, LANES);
    if (kind == INVERSE)
        inverse_line(&p, (const float *)from + channel, (value *)to + channel,
                     p.tile->bias ? p.tile->bias + channel : NULL);
    else
        forward_line(&p, kind == OF_FILTER, (const value *)from + channel, (float *)to + channel);
}

INLINE void transform_tile(fft_kind kind, int64_t t, fft_function *fft, const tile_view *view,
                           const void *from, void *to)
{
    const tile_view tile = *view;
    const fft_pass p = {.tile = &tile,
                        .t = t,
                        .fft = fft,
                        .line = tile.scratch,
                        .columns = tile.scratch + t * COMPLEX_STRIDE};
    /* Rows without pixels are cleared once; nothing below writes to them. */
    for (int64_t k = 0; kind != INVERSE && k < t / 2; k++) {
        memset(column(&p, k), 0, (size_t)tile.rows.first * COMPLEX_STRIDE * sizeof(float));
        memset(column(&p, k) + tile.rows.end * COMPLEX_STRIDE, 0,
               (size_t)(t - tile.rows.end) * COMPLEX_STRIDE * sizeof(float));
    }
    int64_t channel = 0;
    for (; channel + LINE <= tile.channels; channel += LINE)
        transform_line(kind, p, LINE, from, to, channel);
    if (channel < tile.channels)
        transform_line(kind, p, tile.channels - channel, from, to, channel);
    if (kind != INVERSE && tile.stream)
        vec_stream_end();
}

__attribute__((noinline)) static void transform_any(fft_kind kind, int64_t t, fft_function *fft,
                                                    const tile_view *tile, const void *from,
                                                    void *to)
{
    if (kind == OF_DATA)
        transform_tile(OF_DATA, t, fft, tile, from, to);
    else if (kind == OF_FILTER)
        transform_tile(OF_FILTER, t, fft, tile, from, to);
    else
        transform_tile(INVERSE, t, fft, tile, from, to);
}

#define ENTRY_POINT(name, kind, t)                                            \
    static void name##_##t(const tile_view *tile, const void *from, void *to) \
    {                                                                         \
        transform_any(kind, t, KERNEL(fft_##t), tile, from, to);              \
    }
#define INSTANCES(t, first, second)   \
    ENTRY_POINT(data, OF_DATA, t)     \
    ENTRY_POINT(filter, OF_FILTER, t) \
    ENTRY_POINT(inverse, INVERSE, t)
#define ROW(t, first, second)                               \
    {t,                                                     \
     0,                                                     \
     3 * (t) * (t) / 2 - 2,                                 \
     256,                                                   \
     (int64_t)((t) + (t) / 2 * ((t) + 1)) * COMPLEX_STRIDE, \
     data_##t,                                              \
     OF_FILTERS(filter_##t),                                \
     inverse_##t,                                           \
     filter_##t,                                            \
     OF_FILTERS(inverse_##t)},

FFT_SIZES(INSTANCES)

const tile_transform TYPED(fft_tiles)[] = {FFT_SIZES(ROW){0}};
