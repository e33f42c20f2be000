#include "kernels/norm_transforms.h"

#include "kernels/isa/values.h"
#include "kernels/isa/winograd_1d.h"

#ifdef BF16_VALUES

const norm_transforms_kernels TYPED(norm_transforms) = {0};

#else

/* Of the pixels and points of one column. A copy has no transform. */
typedef struct {
    int pixels, points;
    bool copies;
} column_shape;

typedef struct {
    int64_t pixel, point;
    uint64_t real; /* a bit for each position */
} column_steps;

INLINE column_steps steps_of(const axis_view *v)
{
    return (column_steps){v->pixel, v->point,
                          (((uint64_t)1 << range_size(v->real)) - 1) << v->real.first};
}

typedef struct {
    vec mean, scale, shift, slope;
} vector_norm;

/* Floats. The processor loses track of so many rows, and of a copy's short runs. */
enum { ROW_AHEAD = 8 * LINE, COPY_AHEAD = 64 * LINE };

/* Returns the squares. */
INLINE vec normalize_vectors(column_shape shape, column_steps s, vector_norm norm,
                             const float *pixel, float *point)
{
    vec in[MAX_TILE], out[MAX_TILE], squares = vec_zero();
    FOR_UNROLLED (i, shape.pixels) {
        in[i] = vec_zero();
        if (__builtin_expect(s.real >> i & 1, 1)) {
            __builtin_prefetch(pixel + (shape.copies ? COPY_AHEAD : ROW_AHEAD));
            const vec z = vec_fma(vec_load_once(pixel) - norm.mean, norm.scale, norm.shift);
            in[i] = vec_max(norm.slope * z, z);
            squares = vec_fma(in[i], in[i], squares);
            pixel += s.pixel;
            OPAQUE(pixel);
        }
    }
    if (!shape.copies)
        transform_data(shape.points, in, out);
    FOR_UNROLLED (i, shape.points) {
        if (shape.copies && !(s.real >> i & 1))
            break;
        vec_store(point, shape.copies ? in[i] : out[i]);
        point += s.point;
        OPAQUE(point);
    }
    return squares;
}

/* Sums of squares are in the order of their bits, and a NaN of either sign is above them all. */
static uint32_t raised_peak(uint32_t peak, const vec squares[4])
{
    const float4 sums = vec_sum4(squares[0], squares[1], squares[2], squares[3]);
    uint32_t bits[4];
    memcpy(bits, &sums, sizeof bits);
    FOR_UNROLLED (i, 4)
        peak = bits[i] > peak ? bits[i] : peak;
    return peak;
}

INLINE float normalize_columns(column_shape shape, const axis_view *view,
                               const channel_norms *norms, const float *pixels, float *points)
{
    static const float zeros[LANES], ones[LINE] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    const channel_norms n = norms->mean ? *norms : (channel_norms){zeros, ones, zeros, 1};
    const int64_t channels = view->channels, own = norms->mean ? -1 : 0;
    const strided_loop inner = view->inner, outer = view->outer;
    const column_steps s = steps_of(view);
    vec squares[4] = {0};
    uint32_t peak = 0;
    for (int64_t i = 0; i < outer.count; i++, pixels += outer.a, points += outer.b) {
        for (int64_t j = 0; j < inner.count; j++) {
            vec sum = vec_zero();
            for (int64_t c = 0; c < channels; c += LANES) {
                const vector_norm norm = {vec_load(n.mean + (c & own)),
                                          vec_load(n.scale + (c & own)),
                                          vec_load(n.shift + (c & own)), vec_set(n.slope)};
                sum += normalize_vectors(shape, s, norm, pixels + j * inner.a + c,
                                         points + j * inner.b + c);
            }
            squares[j & 3] = sum;
            if ((j & 3) == 3 || j + 1 == inner.count)
                peak = raised_peak(peak, squares);
        }
    }
    float greatest;
    memcpy(&greatest, &peak, sizeof greatest);
    return greatest;
}

typedef struct {
    vec bias, origin, first, second;
    bool is_new, streams;
} vector_moments;

INLINE void gather_vectors(column_shape shape, column_steps s, vector_moments *m,
                           const float *point, float *pixel)
{
    vec in[MAX_TILE], out[MAX_TILE], first = vec_zero(), second = vec_zero();
    FOR_UNROLLED (i, shape.points) {
        in[i] = !shape.copies || s.real >> i & 1 ? vec_load_once(point) : vec_zero();
        point += s.point;
        OPAQUE(point);
    }
    if (!shape.copies)
        interpolate(shape.points, shape.pixels, in, out);
    FOR_UNROLLED (i, shape.pixels) {
        if (__builtin_expect(!(s.real >> i & 1), 0))
            break;
        const vec y = (shape.copies ? in[i] : out[i]) + m->bias;
        if (i == 0 && __builtin_expect(m->is_new, 0)) {
            m->origin = y;
            m->is_new = false;
        }
        first += y - m->origin;
        second = vec_fma(y - m->origin, y - m->origin, second);
        if (CAN_STREAM(float) && m->streams)
            vec_stream(pixel, y);
        else
            vec_store(pixel, y);
        pixel += s.pixel;
        OPAQUE(pixel);
    }
    m->first += first;
    m->second += second;
}

/* A few columns at a time, whose sums stay in registers. That also keeps each sum short. */
INLINE void gather_columns(column_shape shape, const axis_view *view,
                           const running_moments *moments, const float *points, float *pixels)
{
    enum { COLUMNS = 8 };
    const running_moments sums = *moments;
    const strided_loop inner = view->inner, outer = view->outer;
    const column_steps s = steps_of(view);
    bool is_new = sums.is_new;
    for (int64_t i = 0; i < outer.count; i++, pixels += outer.a, points += outer.b) {
        for (int64_t first = 0; first < inner.count; first += COLUMNS, is_new = false) {
            for (int64_t c = 0; c < view->channels; c += LANES) {
                vector_moments m = {.bias = view->bias ? vec_load(view->bias + c) : vec_zero(),
                                    .origin = vec_load(sums.origin + c),
                                    .is_new = is_new,
                                    .streams = view->streams};
                for (int64_t j = first; j < min64(first + COLUMNS, inner.count); j++)
                    gather_vectors(shape, s, &m, points + j * inner.b + c,
                                   pixels + j * inner.a + c);
                vec_store(sums.origin + c, m.origin);
                vec_store(sums.first + c, is_new ? m.first : m.first + vec_load(sums.first + c));
                vec_store(sums.second + c,
                          is_new ? m.second : m.second + vec_load(sums.second + c));
            }
        }
    }
    if (CAN_STREAM(float) && view->streams && !shape.copies)
        vec_stream_end();
}

#define INSTANCES(name, size, results, copies)                                                     \
    static float normalize_##name(const axis_view *view, const channel_norms *norms,               \
                                  const float *pixels, float *points)                              \
    {                                                                                              \
        return normalize_columns((column_shape){size, size, copies}, view, norms, pixels, points); \
    }                                                                                              \
    static void gather_##name(const axis_view *view, const running_moments *moments,               \
                              const float *points, float *pixels)                                  \
    {                                                                                              \
        gather_columns((column_shape){results, size, copies}, view, moments, points, pixels);      \
    }
#define WINOGRAD(size) INSTANCES(size, size, (size)-2, false)
#define ROW(size) [size] = {normalize_##size, gather_##size}

/* clang-format off */
WINOGRAD(4) WINOGRAD(6) WINOGRAD(7) WINOGRAD(8) WINOGRAD(9)
INSTANCES(copy, COPIED_PIXELS, COPIED_PIXELS, true)

const norm_transforms_kernels TYPED(norm_transforms) = {
    {ROW(4), ROW(6), ROW(7), ROW(8), ROW(9)}, {normalize_copy, gather_copy}};
/* clang-format on */

#endif
