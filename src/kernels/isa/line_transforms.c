/* Winograd and FFT along one axis, between arrays of floats, for any length of filter. */
#include "kernels/isa/fft_1d.h"
#include "kernels/isa/phases.h"
#include "kernels/isa/winograd_1d.h"

typedef enum { LINE_DATA, LINE_EVALUATE, LINE_INTERPOLATE } line_kind;

/* One vector of each pixel of a run. On the way back, they may be finished. */
typedef struct {
    float *start;
    int64_t stride;
    bool finishes, stream;
    vec bias, floor;
} pixel_column;

INLINE void put_pixel(const pixel_column *column, float *pixel, vec v)
{
    if (!column->finishes)
        vec_store(pixel, v);
    else if (column->stream)
        vec_stream(pixel, vec_max(column->floor, v + column->bias));
    else
        vec_store(pixel, vec_max(column->floor, v + column->bias));
}

/* The data carry the scale, so that points of the filters can be shared. */
INLINE void winograd_to_points(line_kind kind, int t, const line_pass *pass,
                               const pixel_column *column, float *point)
{
    if (t < 4 || t > MAX_TILE)
        __builtin_unreachable();
    const float *pixel = column->start;
    vec in[MAX_TILE], out[MAX_TILE], scales[MAX_TILE], last = vec_zero();
    FOR_UNROLLED (i, t) {
        in[i] = vec_zero();
        if (kind == LINE_DATA || i < 2 || (i < t - 1 && i < pass->pixels)) {
            last = in[i] = vec_load_once(pixel);
            pixel += column->stride;
            OPAQUE(pixel);
        }
    }
    if (kind == LINE_DATA) {
        transform_data(t, in, out);
        evaluate(t, 1, true, (const vec[]){vec_set(1)}, scales);
    } else {
        evaluate(t, t - 1, false, in, out);
        out[t - 1] = last;
    }
    FOR_UNROLLED (i, t) {
        vec_store(point, kind == LINE_DATA ? out[i] * scales[i] : out[i]);
        point += pass->point;
        OPAQUE(point);
    }
}

INLINE void winograd_to_pixels(int t, const line_pass *pass, const float *point,
                               const pixel_column *column)
{
    float *pixel = column->start;
    vec in[MAX_TILE], out[MAX_TILE];
    FOR_UNROLLED (i, t) {
        in[i] = vec_load_once(point);
        point += pass->point;
        OPAQUE(point);
    }
    const vec infinity = in[t - 1];
    in[t - 1] = vec_zero();
    interpolate(t, t - 1, in, out);
    FOR_UNROLLED (i, t - 1) {
        if (i == t - 2 || (i > 0 && i == pass->pixels - 1)) {
            put_pixel(column, pixel, out[i] + infinity);
            return;
        }
        put_pixel(column, pixel, out[i]);
        pixel += column->stride;
        OPAQUE(pixel);
    }
}

/* A real signal of 2n values, taken modulo z^2n + 1, is a complex one modulo z^n - i: its second
 * half becomes the imaginary part. Turning value j by pi * j / 2n makes that an FFT of n points,
 * none of which is special. Each is three real points, for a product by Karatsuba's method. */
INLINE void fft_to_points(line_kind kind, int64_t n, fft_function *fft, const line_pass *pass,
                          const pixel_column *column, float *point, complex_array line)
{
    const float *pixel = column->start;
    for (int64_t j = 0; j < n; j++, pixel += column->stride) {
        const bool whole = kind == LINE_DATA;
        const vec low = whole || j < pass->pixels ? vec_load(pixel) : vec_zero(),
                  high = whole || j + n < pass->pixels ? vec_load(pixel + n * column->stride)
                                                       : vec_zero();
        const float c = pass->turns[2 * j], s = pass->turns[2 * j + 1];
        vec_store(line.re + j * COMPLEX_STRIDE, low * c - high * s);
        vec_store(line.im + j * COMPLEX_STRIDE, low * s + high * c);
    }
    fft(line, line);
    const float scale = kind == LINE_DATA ? 1 / (float)n : 1;
    for (int64_t k = 0; k < n; k++, point += 3 * pass->point) {
        const vec re = vec_load(line.re + k * COMPLEX_STRIDE) * scale,
                  im = vec_load(line.im + k * COMPLEX_STRIDE) * scale;
        vec_store(point, kind == LINE_DATA ? re - im : re);
        vec_store(point + pass->point, kind == LINE_DATA ? -re - im : im);
        vec_store(point + 2 * pass->point, kind == LINE_DATA ? im : re + im);
    }
}

INLINE void fft_to_pixels(int64_t n, fft_function *fft, const line_pass *pass, const float *point,
                          const pixel_column *column, complex_array line)
{
    for (int64_t k = 0; k < n; k++, point += 3 * pass->point) {
        const vec shared = vec_load(point + 2 * pass->point);
        vec_store(line.re + k * COMPLEX_STRIDE, vec_load(point) + shared);
        vec_store(line.im + k * COMPLEX_STRIDE, vec_load(point + pass->point) + shared);
    }
    const complex_array swapped = {line.im, line.re};
    fft(swapped, swapped);
    float *pixel = column->start;
    for (int64_t j = 0; j < min64(n, pass->pixels); j++, pixel += column->stride) {
        const vec re = vec_load(line.re + j * COMPLEX_STRIDE),
                  im = vec_load(line.im + j * COMPLEX_STRIDE);
        const float c = pass->turns[2 * j], s = pass->turns[2 * j + 1];
        put_pixel(column, pixel, re * c + im * s);
        if (j + n < pass->pixels)
            put_pixel(column, pixel + n * column->stride, im * c - re * s);
    }
}

/* A run that crosses the edge of its tensor goes through `edge`, which has all its pixels. */
INLINE void copy_edge(bool back, const line_pass *pass, range inside, float *pixel, vec *edge)
{
    for (int64_t i = 0; i < pass->pixels; i++, pixel += pass->pixel) {
        if (!back)
            edge[i] = within(inside, i) ? vec_load(pixel) : vec_zero();
        else if (within(inside, i))
            vec_store(pixel, edge[i]);
    }
}

INLINE void fetch_column(const line_pass *pass, const float *pixel)
{
#pragma GCC unroll 2
    for (int64_t i = 0; i < pass->step; i++, pixel += pass->pixel)
        __builtin_prefetch(pixel, 0, 2);
}

/* Without an FFT, it is Winograd's of this size. */
INLINE void run_pass(line_kind kind, int size, bool is_fft, fft_function *fft,
                     const line_pass *shape, const float *from, float *to)
{
    const line_pass pass = *shape;
    const bool back = kind == LINE_INTERPOLATE;
    float *pixels = back ? to : (float *)from, *points = back ? (float *)from : to;
    _Alignas(LINE * sizeof(float)) float room[MAX_FFT * COMPLEX_STRIDE];
    const complex_array line = {room, room + LINE};
    vec edge[MAX_LINE_SIZE];
    pixel_column column = {.finishes = pass.bias || pass.relu || pass.stream,
                           .floor = vec_set(pass.relu ? 0 : -INFINITY)};
    for (int64_t run = 0; run < pass.runs;
         run++, pixels += pass.pixel_run, points += pass.point_run) {
        const range inside = {pass.inside.first - run * pass.step,
                              pass.inside.end - run * pass.step};
        const bool whole = pass.step == 0 || (inside.first <= 0 && inside.end >= pass.pixels);
        column.stride = whole ? pass.pixel : LANES;
        column.stream = whole && pass.stream;
        for (int64_t at = 0; at < pass.floats; at += LANES) {
            column.start = whole ? pixels + at : (float *)edge;
            if (pass.ahead && at % LINE == 0)
                fetch_column(&pass, pixels + at + pass.ahead);
            if (back && pass.bias)
                column.bias = vec_load(pass.bias + at);
            if (!back && !whole)
                copy_edge(false, &pass, inside, pixels + at, edge);
            if (is_fft && back)
                fft_to_pixels(size / 2, fft, &pass, points + at, &column, line);
            else if (is_fft)
                fft_to_points(kind, size / 2, fft, &pass, &column, points + at, line);
            else if (back)
                winograd_to_pixels(size, &pass, points + at, &column);
            else
                winograd_to_points(kind, size, &pass, &column, points + at);
            if (back && !whole)
                copy_edge(true, &pass, inside, pixels + at, edge);
        }
    }
}

__attribute__((noinline)) static void run_fft_pass(line_kind kind, int size, fft_function *fft,
                                                   const line_pass *pass, const float *from,
                                                   float *to)
{
    if (kind == LINE_DATA)
        run_pass(LINE_DATA, size, true, fft, pass, from, to);
    else if (kind == LINE_EVALUATE)
        run_pass(LINE_EVALUATE, size, true, fft, pass, from, to);
    else
        run_pass(LINE_INTERPOLATE, size, true, fft, pass, from, to);
}

#define INSTANCE(name, function, ...)                                     \
    static void name(const line_pass *pass, const float *from, float *to) \
    {                                                                     \
        function(__VA_ARGS__, pass, from, to);                            \
    }
#define INSTANCES(name, function, ...)                              \
    INSTANCE(name##_data, function, LINE_DATA, __VA_ARGS__)         \
    INSTANCE(name##_evaluate, function, LINE_EVALUATE, __VA_ARGS__) \
    INSTANCE(name##_interpolate, function, LINE_INTERPOLATE, __VA_ARGS__)
#define ROW(name, size, points) {size, points, name##_data, name##_evaluate, name##_interpolate},

#define WINOGRAD_SIZES(X) X(4) X(5) X(6) X(7) X(8) X(9) X(10)
#define WINOGRAD_INSTANCES(t) INSTANCES(winograd_##t, run_pass, t, false, NULL)
#define WINOGRAD_ROW(t) ROW(winograd_##t, t, t)
WINOGRAD_SIZES(WINOGRAD_INSTANCES)
const line_transform KERNEL(winograd_lines)[] = {WINOGRAD_SIZES(WINOGRAD_ROW){0}};

#define HALF_SIZES(X) X(8) X(12) X(16) X(24) X(32) X(48) X(64)
#define FFT_INSTANCES(n) INSTANCES(half_##n, run_fft_pass, 2 * (n), KERNEL(fft_##n))
#define FFT_ROW(n) ROW(half_##n, 2 * (n), 3 * (n))
HALF_SIZES(FFT_INSTANCES)
const line_transform KERNEL(fft_lines)[] = {HALF_SIZES(FFT_ROW){0}};
