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

#include "kernels/isa/fft_stages.h"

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

__attribute__((noinline)) static void end_across(staged_fft *f, value *pixels)
{
    const fft_role role = BACK;
    RUN_STAGE(PIXEL_RADICES, f->size.pixel_radix, stage_to_pixels, f, pixels)
}

static void back_vector(staged_fft *f, value *pixels, float *points)
{
    const fft_role role = BACK;
    RUN_STAGE(POINT_RADICES, f->size.point_radix, stage_from_points, f, points)
    end_across(f, pixels);
}

static void thin_output_vector(staged_fft *f, value *pixels, float *points)
{
    const fft_role role = THIN;
    RUN_STAGE(POINT_RADICES, f->size.point_radix, thin_stage, f, points, false)
    end_across(f, pixels);
}

static void thin_gradient_vector(staged_fft *f, value *pixels, float *points)
{
    const fft_role role = THIN;
    start_across(f, pixels);
    RUN_STAGE(POINT_RADICES, f->size.point_radix, thin_stage, f, points, true)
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

static int64_t place_of(range present, int64_t position, int64_t stride)
{
    return position >= present.first && position < present.end ? (position - present.first) * stride
                                                               : ABSENT;
}

/* In the order in which the stage of the pixels takes them. */
static void find_places(fft_role role, const staged_fft *f, int64_t stride, pixel_places *places)
{
    const int64_t apart = f->size.point_radix, n = f->size.pixel_radix * apart;
    for (int64_t j = 0; j < apart; j++) {
        for (int64_t at = j; at < n; at += apart, places++) {
            places->re = place_of(f->view.real, at, stride);
            places->im = has_real_pixels(role) ? place_of(f->view.real, at + n, stride)
                                               : places->re + f->view.imaginary;
        }
    }
}

/* The last channels of real pixels do not fill a vector, and go through a copy that does. */
static void transform_ragged(fft_role role, vector_function *function, staged_fft *f, value *pixels,
                             float *points)
{
    const int64_t count = range_size(f->view.real), stride = f->view.pixel,
                  whole = f->view.channels / LANES * LANES, width = f->view.channels - whole;
    const strided_loop inner = f->view.inner, outer = f->view.outer;
    _Alignas(vec) value copy[MOST_POINTS][LANES];
    find_places(role, f, LANES, f->places);
    f->ahead = (vector_offsets){0, inner.b};
    f->bias = f->view.bias ? vec_load_n(f->view.bias + whole, width) : vec_zero();
    f->view.streams = f->view.streams && role == DOWN;
    for (int64_t o = 0; o < outer.count; o++) {
        for (int64_t i = 0; i < inner.count; i++) {
            value *run = pixels + o * outer.a + i * inner.a + whole;
            for (int64_t j = 0; role == DOWN && j < count; j++)
                values_store_n(copy[j], values_load_n(run + j * stride, width), LANES);
            function(f, copy[0], points + o * outer.b + i * inner.b + whole);
            for (int64_t j = 0; role == UP && j < count; j++)
                values_store_n(run + j * stride, values_load_n(copy[j], LANES), width);
        }
    }
}

/* The whole vectors of a view. */
typedef struct {
    int64_t channel, inner, outer;
    vector_offsets at;
} vector_cursor;

INLINE void next_vector(const axis_view *v, vector_cursor *c)
{
    c->at = (vector_offsets){c->at.pixels + LANES, c->at.points + LANES};
    if ((c->channel += LANES) + LANES <= v->channels)
        return;
    c->channel = 0;
    if (++c->inner >= v->inner.count) {
        c->inner = 0;
        c->outer++;
    }
    c->at = (vector_offsets){c->outer * v->outer.a + c->inner * v->inner.a,
                             c->outer * v->outer.b + c->inner * v->inner.b};
}

__attribute__((noinline)) static void transform(fft_role role, vector_function *function,
                                                const fft_size *size, const axis_view *v,
                                                value *pixels, float *points)
{
    enum { VECTORS_AHEAD = 2 * LINE / LANES };
    staged_fft f;
    f.view = *v;
    f.size = *size;
    f.bias = vec_zero();
    find_twiddles(role, &f);
    find_places(role, &f, v->pixel, f.places);
    vector_cursor later = {0};
    for (int i = 0; i < VECTORS_AHEAD; i++)
        next_vector(v, &later);
    const int64_t end = v->inner.count > 0 && v->channels >= LANES ? v->outer.count : 0;
    for (vector_cursor c = {0}; c.outer < end; next_vector(v, &c), next_vector(v, &later)) {
        f.ahead = (vector_offsets){later.at.pixels - c.at.pixels, later.at.points - c.at.points};
        if (v->bias)
            f.bias = vec_load(v->bias + c.channel);
        if (role == THIN) {
            f.sources = v->thin.points + c.inner * v->thin.channels +
                        c.outer * 3 * size->pixel_radix * size->point_radix * v->thin.point;
            /* The tiles take turns at fetching the next real and imaginary parts. */
            f.ahead.points = v->outer.b + (c.inner & 1) * v->point;
        }
        function(&f, pixels + c.at.pixels, points + c.at.points);
    }
    if (v->channels % LANES)
        transform_ragged(role, function, &f, pixels, points);
    if (CAN_STREAM(value) && v->streams)
        vec_stream_end();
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
    INSTANCE(back, BACK, __VA_ARGS__, to, from)            \
    INSTANCE(thin_output, THIN, __VA_ARGS__, to, from)     \
    INSTANCE(thin_gradient, THIN, __VA_ARGS__, from, to)
#define ACROSS_ROW(n, first, second) \
    {n,                              \
     3 * (n),                        \
     0,                              \
     {data_##n, filter_##n, filter_##n, back_##n, back_##n, thin_output_##n, thin_gradient_##n}},

SIZES(ACROSS_INSTANCES)

const axis_transform TYPED(fft_across)[] = {SIZES(ACROSS_ROW){0}};
#endif
