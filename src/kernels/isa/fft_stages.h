/* The stages of butterflies that make up the FFTs of tensors/axis_ffts.c. */
#pragma once

#include "kernels/axis_transforms.h"
#include "kernels/isa/butterflies.h"
#include "kernels/isa/values.h"

typedef enum { DOWN, ACROSS_DATA, ACROSS_FILTER, UP, BACK, THIN } fft_role;

typedef struct {
    int64_t pixel_radix, point_radix;
    double cosine, sine; /* of a quarter turn over their product, n */
} fft_size;

typedef struct {
    int64_t pixels, points;
} vector_offsets;

/* Offsets of the two parts of a complex pixel. Along the rows, only the first is marked ABSENT. */
typedef struct {
    int64_t re, im;
} pixel_places;

enum { ABSENT = -1, MOST_POINTS = MAX_RADIX * MAX_RADIX };

/* Pixel i * point_radix + j meets frequency k of the pixels' stage at [j][k]. */
typedef struct {
    cvec middle[MAX_RADIX][MAX_RADIX];
    float twiddles[MAX_RADIX][MAX_RADIX][2];
    pixel_places places[MOST_POINTS];
    axis_view view;
    fft_size size;
    /* In hand. The hardware cannot follow so many streams, so each access asks for a later one. */
    vector_offsets ahead;
    vec bias;
    const float *sources; /* thin ones, of this tile */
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

INLINE vec load_pixel(const value *pixels, const value *later, int64_t place)
{
    __builtin_prefetch(later + place, 0, 2);
    return values_load_once(pixels + place);
}

INLINE void stage_from_pixels(fft_role role, int radix, staged_fft *f, const value *pixels)
{
    const value *later = pixels + f->ahead.pixels;
    const pixel_places *places = f->places;
    OPAQUE(later);
    for (int64_t j = 0, count = f->size.point_radix; j < count; j++) {
        cvec in[MAX_RADIX], out[MAX_RADIX];
        FOR_UNROLLED (i, radix) {
            const pixel_places at = *places++;
            in[i] = (cvec){vec_zero(), vec_zero()};
            if (__builtin_expect(at.re != ABSENT, 1))
                in[i].re = load_pixel(pixels, later, at.re);
            if (__builtin_expect((role == DOWN ? at.im : at.re) != ABSENT, 1))
                in[i].im = load_pixel(pixels, later, at.im);
            if (role == DOWN)
                in[i] = twiddle((cvec){in[i].re, -in[i].im}, i, (int64_t)4 * radix);
        }
        dft(radix, in, out);
        FOR_UNROLLED (k, radix)
            f->middle[j][k] = role == DOWN || k > 0 ? times(out[k], f->twiddles[j][k]) : out[k];
    }
}

typedef struct {
    value *pixels, *later;
    vec bias, floor;
    bool streams, accumulate;
} pixel_store;

INLINE void store_pixel(fft_role role, const pixel_store *s, int64_t place, vec v)
{
    if (role == UP)
        v = vec_max(s->floor, v + s->bias);
    if (CAN_STREAM(value) && role == UP && s->streams) {
        values_stream(s->pixels + place, v);
        return;
    }
    __builtin_prefetch(s->later + place, 0, 2);
    if (role != UP && s->accumulate)
        v += values_load_n(s->pixels + place, LANES);
    values_store_n(s->pixels + place, v, LANES);
}

INLINE void stage_to_pixels(fft_role role, int radix, const staged_fft *f, value *pixels)
{
    pixel_store s = {pixels,          pixels + f->ahead.pixels,
                     f->bias,         vec_set(f->view.relu ? 0 : -INFINITY),
                     f->view.streams, f->view.accumulate};
    const pixel_places *places = f->places;
    OPAQUE(s.later);
    for (int64_t j = 0, count = min64(f->size.point_radix, f->view.real.end); j < count;
         j++, places += radix) {
        cvec in[MAX_RADIX], out[MAX_RADIX];
        FOR_UNROLLED (k, radix)
            in[k] =
                role == UP || k > 0 ? times(f->middle[j][k], f->twiddles[j][k]) : f->middle[j][k];
        dft(radix, in, out);
        FOR_UNROLLED (i, radix) {
            const pixel_places at = places[i];
            if (at.re == ABSENT)
                break;
            const cvec z = swapped(role == UP ? twiddle(out[i], i, (int64_t)4 * radix) : out[i]);
            store_pixel(role, &s, at.re, z.re);
            if (role == BACK || at.im != ABSENT)
                store_pixel(role, &s, at.im, role == UP ? -z.im : z.im);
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
    const bool streams = f->view.streams; /* NOLINT(clang-analyzer-deadcode.DeadStores) */
    for (int64_t k = 0; k < count; k++) {
        cvec in[MAX_RADIX], out[MAX_RADIX];
        FOR_UNROLLED (j, radix)
            in[j] = f->middle[j][k];
        dft(radix, in, out);
        FOR_UNROLLED (j, radix) {
            const cvec z = out[j];
            const vec scaled = z.re * scale, of_data[] = {z.re + z.im, z.re, z.im},
                      of_filter[] = {scaled, z.im * -scale - scaled, z.im * -scale + scaled};
            if (CAN_STREAM(value) && role == DOWN && streams) {
                vec_stream(points, z.re);
                vec_stream(points + stride, z.im);
                points += 2 * stride;
                continue;
            }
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

/* sum + x conj(z), where x is the next frequency of one thin source. */
INLINE cvec add_thin_product(cvec sum, const float **x, int64_t stride, cvec z)
{
    const vec re = vec_set((*x)[stride]), im = vec_set((*x)[2 * stride]);
    *x += 3 * stride;
    OPAQUE(*x);
    return (cvec){sum.re + re * z.re + im * z.im, sum.im + im * z.re - re * z.im};
}

/* With `gradient` it ends a transform, and else it starts an inverse one, with the parts swapped.
 */
INLINE void thin_stage(fft_role role, int radix, staged_fft *f, float *spectra, bool gradient)
{
    const int64_t count = f->size.pixel_radix, stride = f->view.point,
                  channels = f->view.thin.channels, apart = f->view.thin.point,
                  ahead = f->ahead.points;
    for (int64_t k = 0; k < count; k++) {
        cvec in[MAX_RADIX], out[MAX_RADIX];
        FOR_UNROLLED (j, radix)
            in[j] = gradient ? f->middle[j][k] : (cvec){vec_zero(), vec_zero()};
        if (gradient)
            dft(radix, in, out);
        for (int64_t c = 0; c < channels; c++) {
            const float *x = f->sources + k * radix * 3 * apart + c;
            float *point = spectra + k * radix * 2 * stride + c * LINE;
            FOR_UNROLLED (j, radix) {
                __builtin_prefetch(point + ahead, 0, 2);
                const cvec z = {vec_load_once(point), vec_load_once(point + stride)};
                if (gradient) {
                    const cvec sum = add_thin_product(z, &x, apart, out[j]);
                    vec_store(point, sum.re);
                    vec_store(point + stride, sum.im);
                } else {
                    in[j] = swapped(add_thin_product(swapped(in[j]), &x, apart, z));
                }
                point += 2 * stride;
                OPAQUE(point);
            }
        }
        if (gradient)
            continue;
        dft(radix, in, out);
        FOR_UNROLLED (j, radix)
            f->middle[j][k] = out[j];
    }
}
