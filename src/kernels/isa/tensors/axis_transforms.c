#include "kernels/axis_transforms.h"

#include <stddef.h>

#include "kernels/isa/values.h"
#include "kernels/isa/winograd_1d.h"

/* What a loop must be ready for; each takes in those before it. */
typedef enum { BARE, FINISHED, PARTIAL } generality;

INLINE void forward_vector(winograd_step step, generality g, const axis_view *v, const value *pixel,
                           float *point, int64_t width)
{
    vec in[MAX_TILE], out[MAX_TILE];
    FOR_UNROLLED (i, step.n) {
        in[i] = vec_zero();
        if (g < PARTIAL || within(v->real, i)) {
            in[i] = width >= LANES ? values_load_once(pixel) : values_load_n(pixel, width);
            pixel += v->pixel;
            OPAQUE(pixel);
        }
    }
    apply_step(step, in, out);
    FOR_UNROLLED (i, step.t) {
        vec_store(point, out[i]);
        point += v->point;
        OPAQUE(point);
    }
}

INLINE vec bias_at(const axis_view *v, int64_t channel, int64_t width)
{
    return v->bias ? vec_load_n(v->bias + channel, width) : vec_zero();
}

INLINE void finish_vector(const axis_view *v, value *pixel, vec sum, vec bias, int64_t width)
{
    if (!IS_BF16 && v->accumulate)
        bias = values_load_n(pixel, width);
    values_store_n(pixel, vec_max(vec_set(v->relu ? 0 : -__builtin_inff()), sum + bias), width);
}

INLINE void inverse_vector(winograd_step step, generality g, const axis_view *v, const float *point,
                           value *pixel, vec bias, int64_t width)
{
    vec in[MAX_TILE], out[MAX_TILE];
    FOR_UNROLLED (i, step.t) {
        in[i] = vec_load_once(point);
        point += v->point;
        OPAQUE(point);
    }
    apply_step(step, in, out);
    FOR_UNROLLED (i, step.n) {
        if (g == BARE)
            values_store_n(pixel, out[i], LANES);
        else if (g == FINISHED || i < v->real.end)
            finish_vector(v, pixel, out[i], bias, width);
        pixel += v->pixel;
        OPAQUE(pixel);
    }
}

INLINE void transform_runs(winograd_step step, generality g, const axis_view *v, value *pixels,
                           float *points)
{
    for (int64_t i = 0; i < v->outer.count; i++) {
        value *pixel = pixels + i * v->outer.a;
        float *point = points + i * v->outer.b;
        for (int64_t j = v->inner.count; j > 0; j--, pixel += v->inner.a, point += v->inner.b) {
            int64_t c = 0;
            do {
                const int64_t width = g == PARTIAL ? v->channels - c : LANES;
                if (is_inverse(step))
                    inverse_vector(step, g, v, point + c, pixel + c,
                                   g == BARE ? vec_zero() : bias_at(v, c, width), width);
                else
                    forward_vector(step, g, v, pixel + c, point + c, width);
                c += LANES;
            } while (c < v->channels);
        }
    }
}

/* Runs that follow each other on both sides become one. */
INLINE axis_view with_long_runs(const axis_view *view)
{
    axis_view v = *view;
    if (v.inner.count == 1) {
        v.inner = v.outer;
        v.outer = ONCE;
    }
    if (!v.bias && v.inner.a == v.channels && v.inner.b == v.channels) {
        v.channels *= v.inner.count;
        v.inner = v.outer;
        v.outer = ONCE;
    }
    return v;
}

INLINE void transform(winograd_step step, const axis_view *view, value *pixels, float *points)
{
    const axis_view v = with_long_runs(view);
    if (range_size(v.real) < step.n || v.channels % LANES != 0)
        transform_runs(step, PARTIAL, &v, pixels, points);
    else if (is_inverse(step) && (v.bias || v.relu || v.accumulate))
        transform_runs(step, FINISHED, &v, pixels, points);
    else
        transform_runs(step, BARE, &v, pixels, points);
}

/* The four transforms of the plain sum. */
typedef enum { COPY, REPEAT, ADD_UP, COPY_BACK } plain_step;

INLINE void plain_vector(plain_step step, const axis_view *v, value *pixel, float *point, vec bias,
                         int64_t width)
{
    vec sum = vec_zero();
    for (int64_t i = 0; i < v->size; i++, point += v->point) {
        const int64_t position = step == REPEAT ? 0 : i;
        if (step == ADD_UP)
            sum += vec_load(point);
        else if (step == COPY_BACK)
            finish_vector(v, pixel + i * v->pixel, vec_load(point), bias, width);
        else if (within(v->real, position))
            vec_store(point, values_load_n(pixel + (position - v->real.first) * v->pixel, width));
        else
            vec_store(point, vec_zero());
    }
    if (step == ADD_UP && v->real.end > 0)
        finish_vector(v, pixel, sum, bias, width);
}

INLINE void transform_plainly(plain_step step, const axis_view *view, value *pixels, float *points)
{
    const axis_view v = with_long_runs(view);
    for (int64_t i = 0; i < v.outer.count; i++)
        for (int64_t j = 0; j < v.inner.count; j++)
            for (int64_t c = 0; c < v.channels; c += LANES)
                plain_vector(step, &v, pixels + i * v.outer.a + j * v.inner.a + c,
                             points + i * v.outer.b + j * v.inner.b + c,
                             bias_at(&v, c, v.channels - c), v.channels - c);
}

#define FORWARD(name, body, ...)                                        \
    static void name(const axis_view *view, const void *from, void *to) \
    {                                                                   \
        body(__VA_ARGS__, view, (value *)from, to);                     \
    }
#define INVERSE(name, body, ...)                                        \
    static void name(const axis_view *view, const void *from, void *to) \
    {                                                                   \
        body(__VA_ARGS__, view, to, (float *)from);                     \
    }
#define DATA_OF(t) FORWARD(data_##t, transform, (winograd_step){DATA, t, t})
#define BOTH_WAYS(t, n)                                                            \
    FORWARD(evaluate_##t##_##n, transform, (winograd_step){EVALUATE_SCALED, t, n}) \
    INVERSE(interpolate_##t##_##n, transform, (winograd_step){INTERPOLATE, t, n})
/* clang-format off */
#define ROW(t, r, m)                                                                      \
    {t, r, {data_##t, OF_FILTERS(evaluate_##t##_##r), evaluate_##t##_##m,                 \
            interpolate_##t##_##m, OF_FILTERS(interpolate_##t##_##r)}}

FORWARD(copy, transform_plainly, COPY)
FORWARD(repeat, transform_plainly, REPEAT)
INVERSE(add_up, transform_plainly, ADD_UP)
DATA_OF(4) BOTH_WAYS(4, 2)
DATA_OF(6) BOTH_WAYS(6, 2) BOTH_WAYS(6, 4)
DATA_OF(7) BOTH_WAYS(7, 5)
DATA_OF(8) BOTH_WAYS(8, 4) BOTH_WAYS(8, 6)
DATA_OF(9) BOTH_WAYS(9, 7)
DATA_OF(10) BOTH_WAYS(10, 4)
#ifndef BF16_VALUES
INVERSE(copy_back, transform_plainly, COPY_BACK)
BOTH_WAYS(4, 3) BOTH_WAYS(6, 3) BOTH_WAYS(6, 5) BOTH_WAYS(7, 3) BOTH_WAYS(8, 3) BOTH_WAYS(8, 5)
BOTH_WAYS(9, 3) BOTH_WAYS(10, 7)
#endif

static const axis_transform rows[] = {
    [PLAIN_SUM] = {0, 0, {copy, OF_FILTERS(copy), repeat, add_up, OF_FILTERS(copy_back)}},
    ROW(4, 3, 2), ROW(6, 3, 4), ROW(7, 3, 5), ROW(8, 3, 6), ROW(9, 3, 7),
    ROW(6, 5, 2), ROW(8, 5, 4),
    ROW(10, 7, 4),
    {0},
};
/* clang-format on */

const struct axis_transforms_kernels TYPED(axis_transforms) = {rows};
