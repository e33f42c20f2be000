/* Winograd's transforms along one axis. */
#include "kernels/axis_transforms.h"

#include <stddef.h>

#include "kernels/isa/values.h"
#include "kernels/isa/winograd_1d.h"

/* What a loop must be ready for; each takes in those before it. */
typedef enum {
    BARE,
    GENERAL, /* positions without pixels, and all the options of a view */
    RAGGED   /* part of a vector */
} generality;

/* The plain sum copies data and filters, repeats a gradient, and adds its points up. */
typedef enum { WINOGRAD, COPY, REPEAT, ADD_UP, COPY_BACK } plain_kind;

typedef struct {
    plain_kind plain;
    winograd_step winograd;
} transform_kind;

/* Two loops over vectors, and all that their body needs. A stride of the bias is in floats. */
typedef struct {
    strided_loop tight, loose;
    int64_t tight_bias, loose_bias;
    int64_t width; /* of each vector */
    value *pixels;
    float *points;
    const float *bias;
} vector_loops;

typedef struct {
    int64_t pixel, point, size;
    uint64_t real; /* a bit for each position */
    bool accumulate, streams;
    vec floor;
} axis_steps;

INLINE bool has_pixel(generality g, const axis_steps *s, int64_t position)
{
    return g == BARE || s->real >> position & 1;
}

INLINE void forward_vector(winograd_step step, generality g, const axis_steps *s,
                           const value *pixel, float *point, int64_t width)
{
    vec in[MAX_TILE], out[MAX_TILE];
    FOR_UNROLLED (i, step.n) {
        in[i] = vec_zero();
        if (__builtin_expect(has_pixel(g, s, i), 1)) {
            in[i] = g == RAGGED ? values_load_n(pixel, width) : values_load_once(pixel);
            pixel += s->pixel;
            OPAQUE(pixel);
        }
    }
    apply_step(step, in, out);
    FOR_UNROLLED (i, step.t) {
        vec_store(point, out[i]);
        point += s->point;
        OPAQUE(point);
    }
}

INLINE void finish_vector(generality g, const axis_steps *s, value *pixel, vec sum, vec bias,
                          int64_t width)
{
    if (g == BARE)
        values_store_n(pixel, sum, LANES);
    else if (CAN_STREAM(value) && g == GENERAL && s->streams)
        values_stream(pixel, vec_max(s->floor, sum + bias));
    else if (!IS_BF16 && s->accumulate)
        values_store_n(pixel, sum + values_load_n(pixel, width), width);
    else
        values_store_n(pixel, vec_max(s->floor, sum + bias), width);
}

INLINE void inverse_vector(winograd_step step, generality g, const axis_steps *s,
                           const float *point, value *pixel, vec bias, int64_t width)
{
    vec in[MAX_TILE], out[MAX_TILE];
    FOR_UNROLLED (i, step.t) {
        in[i] = vec_load_once(point);
        point += s->point;
        OPAQUE(point);
    }
    apply_step(step, in, out);
    FOR_UNROLLED (i, step.n) {
        if (__builtin_expect(!has_pixel(g, s, i), 0))
            break;
        finish_vector(g, s, pixel, out[i], bias, width);
        pixel += s->pixel;
        OPAQUE(pixel);
    }
}

INLINE void plain_vector(plain_kind kind, generality g, const axis_steps *s, value *pixel,
                         float *point, vec bias, int64_t width)
{
    vec sum = vec_zero();
    for (int64_t i = 0; i < s->size; i++, point += s->point) {
        if (kind == ADD_UP) {
            sum += vec_load(point);
        } else if (kind == COPY_BACK) {
            finish_vector(g, s, pixel + i * s->pixel, vec_load(point), bias, width);
        } else if (has_pixel(g, s, kind == COPY ? i : 0)) {
            vec_store(point, values_load_n(pixel, width));
            pixel += kind == COPY ? s->pixel : 0;
        } else {
            vec_store(point, vec_zero());
        }
    }
    if (kind == ADD_UP && has_pixel(g, s, 0))
        finish_vector(g, s, pixel, sum, bias, width);
}

INLINE void transform_vectors(transform_kind kind, generality g, const axis_view *view,
                              const vector_loops *l)
{
    const int64_t real = range_size(view->real), width = g == RAGGED ? l->width : LANES;
    const axis_steps s = {view->pixel,
                          view->point,
                          view->size,
                          real > 0 ? UINT64_MAX >> (64 - real) << view->real.first : 0,
                          view->accumulate,
                          view->streams,
                          vec_set(view->relu ? 0 : -__builtin_inff())};
    const bool finishes =
        g != BARE && (kind.plain ? kind.plain >= ADD_UP : is_inverse(kind.winograd));
    const strided_loop tight = l->tight;
    for (int64_t i = 0; i < l->loose.count; i++) {
        value *pixel = l->pixels + i * l->loose.a;
        float *point = l->points + i * l->loose.b;
        for (int64_t j = 0; j < tight.count; j++, pixel += tight.a, point += tight.b) {
            const vec bias =
                finishes && l->bias
                    ? vec_load_n(l->bias + i * l->loose_bias + j * l->tight_bias, width)
                    : vec_zero();
            if (kind.plain)
                plain_vector(kind.plain, g, &s, pixel, point, bias, width);
            else if (is_inverse(kind.winograd))
                inverse_vector(kind.winograd, g, &s, point, pixel, bias, width);
            else
                forward_vector(kind.winograd, g, &s, pixel, point, width);
        }
    }
}

typedef void loops_function(const axis_view *view, const vector_loops *loops);

/* Tensors of bf16 do without the bare loops, which would save little and take long to compile. */
INLINE void transform_loops(transform_kind kind, const axis_view *v, const vector_loops *loops)
{
    if (loops->width < LANES)
        transform_vectors(kind, RAGGED, v, loops);
    else if (kind.plain || IS_BF16 || range_size(v->real) < kind.winograd.n ||
             (is_inverse(kind.winograd) && (v->bias || v->relu || v->accumulate || v->streams)))
        transform_vectors(kind, GENERAL, v, loops);
    else
        transform_vectors(kind, BARE, v, loops);
}

/* Makes the view's three loops into calls of two, whose tight one is not too short. Runs that
 * follow each other on both sides become one. */
__attribute__((noinline)) static void transform(loops_function *function, const axis_view *v,
                                                value *pixels, float *points)
{
    enum { SHORTEST_LOOP = 4 };
    const int64_t whole = v->channels / LANES * LANES;
    strided_loop vectors = {whole / LANES, LANES, LANES}, inner = v->inner, outer = v->outer;
    if (whole < v->channels) {
        function(v, &(vector_loops){inner, outer, 0, 0, v->channels - whole, pixels + whole,
                                    points + whole, v->bias ? v->bias + whole : NULL});
    }
    const bool joins = !v->bias && inner.a == whole && inner.b == whole;
    if (joins || inner.count == 1) {
        vectors.count *= inner.count;
        inner = outer;
        outer = ONCE;
    }
    vector_loops loops = {vectors, inner, LANES, 0, LANES, pixels, points, v->bias};
    if (vectors.count < SHORTEST_LOOP)
        loops = (vector_loops){inner, vectors, 0, LANES, LANES, pixels, points, v->bias};
    for (int64_t i = 0; i < outer.count; i++, loops.pixels += outer.a, loops.points += outer.b)
        function(v, &loops);
    if (CAN_STREAM(value) && v->streams)
        vec_stream_end();
}

#define INSTANCE(name, pixels, points, ...)                                    \
    static void name##_loops(const axis_view *view, const vector_loops *loops) \
    {                                                                          \
        transform_loops((transform_kind){__VA_ARGS__}, view, loops);           \
    }                                                                          \
    static void name(const axis_view *view, const void *from, void *to)        \
    {                                                                          \
        transform(name##_loops, view, (value *)(pixels), (float *)(points));   \
    }
#define FORWARD(name, ...) INSTANCE(name, from, to, __VA_ARGS__)
#define INVERSE(name, ...) INSTANCE(name, to, from, __VA_ARGS__)
#define DATA_OF(t) FORWARD(data_##t, .winograd = {DATA, t, t})
#define BOTH_WAYS(t, n)                                              \
    FORWARD(evaluate_##t##_##n, .winograd = {EVALUATE_SCALED, t, n}) \
    INVERSE(interpolate_##t##_##n, .winograd = {INTERPOLATE, t, n})
/* clang-format off */
#define ROW(t, r, m)                                                                      \
    {t, t, r, {data_##t, OF_FILTERS(evaluate_##t##_##r), evaluate_##t##_##m,                 \
            interpolate_##t##_##m, OF_FILTERS(interpolate_##t##_##r)}}

FORWARD(copy, .plain = COPY)
FORWARD(repeat, .plain = REPEAT)
INVERSE(add_up, .plain = ADD_UP)
DATA_OF(4) BOTH_WAYS(4, 2)
DATA_OF(6) BOTH_WAYS(6, 2) BOTH_WAYS(6, 4)
DATA_OF(7) BOTH_WAYS(7, 5)
DATA_OF(8) BOTH_WAYS(8, 4) BOTH_WAYS(8, 6)
DATA_OF(9) BOTH_WAYS(9, 7)
DATA_OF(10) BOTH_WAYS(10, 4)
#ifndef BF16_VALUES
INVERSE(copy_back, .plain = COPY_BACK)
BOTH_WAYS(4, 3) BOTH_WAYS(6, 3) BOTH_WAYS(6, 5) BOTH_WAYS(7, 3) BOTH_WAYS(8, 3) BOTH_WAYS(8, 5)
BOTH_WAYS(9, 3) BOTH_WAYS(10, 7)
#endif

static const axis_transform rows[] = {
    [PLAIN_SUM] = {0, 0, 0, {copy, OF_FILTERS(copy), repeat, add_up, OF_FILTERS(copy_back)}},
    ROW(4, 3, 2), ROW(6, 3, 4), ROW(7, 3, 5), ROW(8, 3, 6), ROW(9, 3, 7),
    ROW(6, 5, 2), ROW(8, 5, 4),
    ROW(10, 7, 4),
    {0},
};
/* clang-format on */

extern const axis_transform TYPED(fft_down)[], TYPED(fft_across)[];

const struct axis_transforms_kernels TYPED(axis_transforms) = {rows, TYPED(fft_down),
                                                               OF_FILTERS(TYPED(fft_across))};
