/* The FFT of a plane, one axis at a time and a vector of channels at a time.
 *
 * Down the columns, 2n real pixels are evaluated at the n roots of z^n = -i. Those are half of the
 * roots of z^2n = -1, whose other half would give the conjugates, and none of them is real. So it
 * takes one complex FFT of n points, of (x[j] - i x[j + n]) e^(-2 pi i j / 4n).
 *
 * Along the rows, a frequency becomes three points, as in fft_tiles.c.
 *
 * An FFT has two stages of butterflies. One is joined to the pixels and the other to the points, so
 * nothing is copied, and a few radices make every size. Frequencies stay in the order they fall. */
#include <stddef.h>

#include "kernels/axis_transforms.h"
#include "kernels/isa/butterflies.h"
#include "kernels/isa/values.h"

typedef enum { DOWN, ACROSS_DATA, ACROSS_FILTER, UP, BACK } fft_role;

typedef struct {
    int64_t pixel_radix, point_radix;
    double cosine, sine; /* of a quarter turn over their product, n */
} fft_size;

typedef struct {
    int64_t pixels, points;
} vector_offsets;

/* Pixel i * point_radix + j meets frequency k of the pixels' stage at [j][k]. */
typedef struct {
    cvec middle[MAX_RADIX][MAX_RADIX];
    float twiddles[MAX_RADIX][MAX_RADIX][2];
    axis_view view;
    fft_size size;
    /* In hand. The hardware cannot follow so many streams, so each access asks for a later one. */
    vector_offsets ahead;
    int64_t width;
    vec bias;
} staged_fft;

INLINE bool has_real_pixels(fft_role role)
{
    return role == DOWN || role == UP;
}

/* Swapping the parts on both sides of a transform inverts it, unscaled. */
INLINE cvec swapped(cvec z)
{
    return (cvec){z.im, z.re};
}

INLINE cvec times(cvec z, const float factor[2])
{
    return (cvec){z.re * factor[0] - z.im * factor[1], z.re * factor[1] + z.im * factor[0]};
}

INLINE vec load_pixel(const value *pixel, int64_t position, range present, int64_t width,
                      int64_t ahead)
{
    if ((uint64_t)(position - present.first) >= (uint64_t)range_size(present))
        return vec_zero();
    __builtin_prefetch(pixel + ahead, 0, 2);
    return values_load_n(pixel, width);
}

INLINE void stage_from_pixels(fft_role role, int radix, staged_fft *f, const value *pixels)
{
    const int64_t apart = f->size.point_radix, n = radix * apart, stride = f->view.pixel,
                  second = role == DOWN ? n * stride : f->view.imaginary, ahead = f->ahead.pixels,
                  width = role == DOWN ? f->width : LANES;
    const range present = {role == DOWN ? f->view.real.first : 0, f->view.real.end};
    for (int64_t j = 0; j < apart; j++) {
        cvec in[MAX_RADIX], out[MAX_RADIX];
        FOR_UNROLLED (i, radix) {
            const int64_t at = i * apart + j;
            const value *pixel = pixels + (at - present.first) * stride;
            in[i] = (cvec){
                load_pixel(pixel, at, present, width, ahead),
                load_pixel(pixel + second, role == DOWN ? at + n : at, present, width, ahead)};
            if (role == DOWN)
                in[i] = twiddle((cvec){in[i].re, -in[i].im}, i, (int64_t)4 * radix);
        }
        dft(radix, in, out);
        FOR_UNROLLED (k, radix)
            f->middle[j][k] = role == DOWN || k > 0 ? times(out[k], f->twiddles[j][k]) : out[k];
    }
}

INLINE void store_pixel(fft_role role, const staged_fft *f, value *pixel, vec v, vec floor)
{
    __builtin_prefetch(pixel + f->ahead.pixels, 0, 2);
    if (role == UP)
        values_store_n(pixel, vec_max(floor, v + f->bias), f->width);
    else
        values_store_n(pixel, f->view.accumulate ? v + values_load_n(pixel, LANES) : v, LANES);
}

INLINE void stage_to_pixels(fft_role role, int radix, const staged_fft *f, value *pixels)
{
    const int64_t apart = f->size.point_radix, n = radix * apart, stride = f->view.pixel,
                  second = role == UP ? n * stride : f->view.imaginary, end = f->view.real.end;
    const vec floor = vec_set(f->view.relu ? 0 : -INFINITY);
    for (int64_t j = 0; j < min64(apart, end); j++) {
        cvec in[MAX_RADIX], out[MAX_RADIX];
        FOR_UNROLLED (k, radix)
            in[k] =
                role == UP || k > 0 ? times(f->middle[j][k], f->twiddles[j][k]) : f->middle[j][k];
        dft(radix, in, out);
        FOR_UNROLLED (i, radix) {
            const int64_t at = i * apart + j;
            if (at >= end)
                break;
            const cvec z = swapped(role == UP ? twiddle(out[i], i, (int64_t)4 * radix) : out[i]);
            store_pixel(role, f, pixels + at * stride, z.re, floor);
            if (role == BACK || at + n < end)
                store_pixel(role, f, pixels + at * stride + second, role == UP ? -z.im : z.im,
                            floor);
        }
    }
}

/* Returns the next point, and moves on. */
INLINE float *next_point(float **points, int64_t stride, int64_t ahead)
{
    float *point = *points;
    __builtin_prefetch(point + ahead);
    *points += stride;
    OPAQUE(*points);
    return point;
}

/* A filter is conjugated, which makes the product a correlation, and carries the scale. */
INLINE void stage_to_points(fft_role role, int radix, const staged_fft *f, float *points)
{
    const int64_t count = f->size.pixel_radix, stride = f->view.point, ahead = f->ahead.points;
    const float scale = 1 / (float)(count * radix);
    for (int64_t k = 0; k < count; k++) {
        cvec in[MAX_RADIX], out[MAX_RADIX];
        FOR_UNROLLED (j, radix)
            in[j] = f->middle[j][k];
        dft(radix, in, out);
        FOR_UNROLLED (j, radix) {
            const cvec z = out[j];
            const vec scaled = z.re * scale, of_data[] = {z.re + z.im, z.re, z.im},
                      of_filter[] = {scaled, z.im * -scale - scaled, z.im * -scale + scaled};
            FOR_UNROLLED (i, role == DOWN ? 2 : 3)
                vec_store(next_point(&points, stride, ahead),
                          role == ACROSS_FILTER ? of_filter[i] : of_data[i + (role == DOWN)]);
        }
    }
}

/* It leaves the parts swapped. */
INLINE void stage_from_points(fft_role role, int radix, staged_fft *f, float *points)
{
    const int64_t count = f->size.pixel_radix, stride = f->view.point, ahead = f->ahead.points;
    for (int64_t k = 0; k < count; k++) {
        cvec in[MAX_RADIX], out[MAX_RADIX];
        FOR_UNROLLED (j, radix) {
            vec p[3];
            FOR_UNROLLED (i, role == UP ? 2 : 3)
                p[i] = vec_load_once(next_point(&points, stride, ahead));
            in[j] = swapped(role == UP ? (cvec){p[0], p[1]} : (cvec){p[0] - p[2], p[0] + p[1]});
        }
        dft(radix, in, out);
        FOR_UNROLLED (j, radix)
            f->middle[j][k] = out[j];
    }
}

/* clang-format off */
#define CASE(radix, stage, ...) case radix: stage(role, radix, __VA_ARGS__); break;
#define POINT_RADICES(...) CASE(4, __VA_ARGS__) CASE(6, __VA_ARGS__) CASE(8, __VA_ARGS__)
#define SHORT_RADICES(...) CASE(2, __VA_ARGS__) CASE(3, __VA_ARGS__) CASE(4, __VA_ARGS__) CASE(5, __VA_ARGS__)
#define PIXEL_RADICES(...) SHORT_RADICES(__VA_ARGS__) CASE(6, __VA_ARGS__) CASE(7, __VA_ARGS__) CASE(8, __VA_ARGS__)
#define RUN_STAGE(RADICES, radix, ...) switch (radix) { RADICES(__VA_ARGS__) default: break; }
/* clang-format on */

typedef void vector_function(staged_fft *f, value *pixels, float *points);

static void down_vector(staged_fft *f, value *pixels, float *points)
{
    const fft_role role = DOWN;
    RUN_STAGE(SHORT_RADICES, f->size.pixel_radix, stage_from_pixels, f, pixels)
    RUN_STAGE(POINT_RADICES, f->size.point_radix, stage_to_points, f, points)
}

static void up_vector(staged_fft *f, value *pixels, float *points)
{
    const fft_role role = UP;
    RUN_STAGE(POINT_RADICES, f->size.point_radix, stage_from_points, f, points)
    RUN_STAGE(SHORT_RADICES, f->size.pixel_radix, stage_to_pixels, f, pixels)
}

#ifndef BF16_VALUES
__attribute__((noinline)) static void start_across(staged_fft *f, value *pixels)
{
    const fft_role role = ACROSS_DATA;
    RUN_STAGE(PIXEL_RADICES, f->size.pixel_radix, stage_from_pixels, f, pixels)
}

static void data_vector(staged_fft *f, value *pixels, float *points)
{
    const fft_role role = ACROSS_DATA;
    start_across(f, pixels);
    RUN_STAGE(POINT_RADICES, f->size.point_radix, stage_to_points, f, points)
}

static void filter_vector(staged_fft *f, value *pixels, float *points)
{
    const fft_role role = ACROSS_FILTER;
    start_across(f, pixels);
    RUN_STAGE(POINT_RADICES, f->size.point_radix, stage_to_points, f, points)
}

static void back_vector(staged_fft *f, value *pixels, float *points)
{
    const fft_role role = BACK;
    RUN_STAGE(POINT_RADICES, f->size.point_radix, stage_from_points, f, points)
    RUN_STAGE(PIXEL_RADICES, f->size.pixel_radix, stage_to_pixels, f, pixels)
}
#endif

typedef struct {
    double re, im;
} factor;

INLINE factor product(factor a, factor b)
{
    return (factor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* Down the columns they take in the rest of the pixels' factors, and on the way up the scale. */
static void find_twiddles(fft_role role, staged_fft *f)
{
    const fft_size size = f->size;
    const double scale = role == UP ? 1 / (double)(size.pixel_radix * size.point_radix) : 1;
    factor quarter = {1, 0};
    for (int64_t j = 0; j < size.point_radix; j++) {
        const factor half = product(quarter, quarter), whole = product(half, half);
        factor w = has_real_pixels(role) ? product(quarter, (factor){scale, 0}) : (factor){1, 0};
        for (int64_t k = 0; k < size.pixel_radix; k++, w = product(w, whole)) {
            f->twiddles[j][k][0] = (float)w.re;
            f->twiddles[j][k][1] = (float)w.im;
        }
        quarter = product(quarter, (factor){size.cosine, -size.sine});
    }
}

typedef struct {
    int64_t channel, inner, outer;
} vector_cursor;

INLINE void next_vector(const axis_view *v, vector_cursor *at)
{
    if ((at->channel += LANES) < v->channels)
        return;
    at->channel = 0;
    if (++at->inner < v->inner.count)
        return;
    at->inner = 0;
    at->outer++;
}

INLINE vector_offsets offsets_of(const axis_view *v, vector_cursor at)
{
    return (vector_offsets){at.outer * v->outer.a + at.inner * v->inner.a + at.channel,
                            at.outer * v->outer.b + at.inner * v->inner.b + at.channel};
}

__attribute__((noinline)) static void transform(fft_role role, vector_function *function,
                                                const fft_size *size, const axis_view *v,
                                                value *pixels, float *points)
{
    enum { VECTORS_AHEAD = 2 * LINE / LANES };
    staged_fft f;
    f.view = *v;
    f.size = *size;
    find_twiddles(role, &f);
    vector_cursor later = {0};
    for (int i = 0; i < VECTORS_AHEAD; i++)
        next_vector(v, &later);
    for (vector_cursor at = {0}; at.outer < v->outer.count && v->inner.count > 0;
         next_vector(v, &at), next_vector(v, &later)) {
        const vector_offsets here = offsets_of(v, at), there = offsets_of(v, later);
        f.ahead = (vector_offsets){there.pixels - here.pixels, there.points - here.points};
        f.width = v->channels - at.channel;
        f.bias = v->bias ? vec_load_n(v->bias + at.channel, f.width) : vec_zero();
        function(&f, pixels + here.pixels, points + here.points);
    }
}

/* Each n, and its radices for the pixels and the points. */
/* clang-format off */
#define SMALL_SIZES(X) X(8, 2, 4) X(12, 3, 4) X(16, 4, 4) X(18, 3, 6) X(20, 5, 4) X(24, 4, 6)
#define SHORT_SIZES(X) SMALL_SIZES(X) X(30, 5, 6) X(32, 4, 8)
#define SIZES(X) SMALL_SIZES(X) X(28, 7, 4) X(30, 5, 6) X(32, 4, 8) \
    X(36, 6, 6) X(40, 5, 8) X(42, 7, 6) X(48, 6, 8) X(56, 7, 8) X(64, 8, 8)
/* clang-format on */

#define INSTANCE(name, role, n, first, second, pixels, points)                             \
    static void name##_##n(const axis_view *view, const void *from, void *to)              \
    {                                                                                      \
        const fft_size size = {first, second, __builtin_cos(M_PI_2 / (n)),                 \
                               __builtin_sin(M_PI_2 / (n))};                               \
        transform(role, name##_vector, &size, view, (value *)(pixels), (float *)(points)); \
    }
#define DOWN_INSTANCES(...) \
    INSTANCE(down, DOWN, __VA_ARGS__, from, to) INSTANCE(up, UP, __VA_ARGS__, to, from)
#define DOWN_ROW(n, first, second) \
    {2 * (n), 2 * (n), 0, {down_##n, down_##n, down_##n, up_##n, up_##n}},

SHORT_SIZES(DOWN_INSTANCES)

const axis_transform TYPED(fft_down)[] = {SHORT_SIZES(DOWN_ROW){0}};

#ifndef BF16_VALUES
#define ACROSS_INSTANCES(...)                              \
    INSTANCE(data, ACROSS_DATA, __VA_ARGS__, from, to)     \
    INSTANCE(filter, ACROSS_FILTER, __VA_ARGS__, from, to) \
    INSTANCE(back, BACK, __VA_ARGS__, to, from)
#define ACROSS_ROW(n, first, second) \
    {n, 3 * (n), 0, {data_##n, filter_##n, filter_##n, back_##n, back_##n}},

SIZES(ACROSS_INSTANCES)

const axis_transform TYPED(fft_across)[] = {SIZES(ACROSS_ROW){0}};
#endif
